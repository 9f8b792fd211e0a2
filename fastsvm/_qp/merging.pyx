"""Variables with equal rows, targets and groups act as one, whose bounds are the sums of theirs."""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs
from libcpp.vector cimport vector

import numpy as np

from .._native.loops cimport Index
from .._native.memory cimport doubles, elements, indices
from .runs cimport run_start

# A copy is compared with this many earlier targets of its row, or a regression could take quadratic time.
cdef Index MOST_TARGETS = 8


def merged(problem, first_copies):
    """The problems on the merged variables, and each given variable's place among those."""
    cdef Index n = len(problem.ids), count = len(problem.ends), number, k, row, other, size = 0, first, _
    places, kept, ends = np.empty(n, np.intp), np.empty(n, np.intp), np.empty(count, np.intp)
    cdef const Index* ids = indices(problem.ids, n)
    cdef const Index* end = indices(problem.ends, count)
    cdef const Index* first_copy = indices(first_copies, len(first_copies))
    cdef const double* target = doubles(problem.target, n)
    cdef const char* group = elements(problem.groups, n, "B?", 1)
    cdef Index* place = indices(places, n)
    cdef Index* own = indices(kept, n)
    cdef Index* new_end = indices(ends, count)
    cdef vector[Index] latest, earlier  # each row's last merged variable, and each one's last before it
    latest.resize(2 * len(first_copies), -1)
    earlier.resize(n)
    with nogil:
        for number in range(count):
            first = size
            for k in range(run_start(end, number), end[number]):
                row = 2 * first_copy[ids[k]] + (group[k] if group else 0)
                other, place[k] = latest[row], size
                for _ in range(MOST_TARGETS):
                    if other < first or target[own[other]] == target[k]:
                        place[k] = size if other < first else other
                        break
                    other = earlier[other]
                if place[k] == size:
                    own[size], earlier[size], latest[row] = k, latest[row], size
                    size += 1
            new_end[number] = size
    kept = kept[:size]
    fields = {name: getattr(problem, name) for name in ("ids", "target", "groups", "low", "high", "start")}
    fields = {
        name: np.bincount(places, values, size) if name in ("low", "high", "start") else values.take(kept)
        for name, values in fields.items() if values is not None
    }
    return problem._replace(ends=ends, **fields), places


def shared_back(problem, fewer, result, places):
    """From `fewer`'s result, the given problem's. Copies fill to their bounds in turn, so at most one is free."""
    cdef Index n = len(places), k
    beta, remainders = np.empty(n), result.beta.copy()
    cdef const Index* place = indices(places, n)
    cdef const double* low = doubles(problem.low, n)
    cdef const double* high = doubles(problem.high, n)
    cdef const double* whole = doubles(result.beta, len(remainders))
    cdef const double* summed_low = doubles(fewer.low, len(remainders))
    cdef const double* summed_high = doubles(fewer.high, len(remainders))
    cdef double* left = doubles(remainders, len(remainders))
    cdef double* out = doubles(beta, n)
    cdef double bound, rest, rounding
    cdef bint is_bounded
    cdef vector[Index] n_taken
    n_taken.resize(len(remainders))
    with nogil:
        for k in range(n):
            rest, rounding = left[place[k]], 2 * DBL_EPSILON * n_taken[place[k]] * fabs(whole[place[k]])
            bound = high[k] if whole[place[k]] > 0 else low[k]
            # A sum of bounds has to come apart into those bounds, even those that its rounding has lost.
            is_bounded = whole[place[k]] == (summed_high if whole[place[k]] > 0 else summed_low)[place[k]]
            if is_bounded or rest and fabs(rest - bound) <= rounding:
                rest = bound
            out[k] = min(max(rest, low[k]), high[k])
            left[place[k]], n_taken[place[k]] = rest - out[k], n_taken[place[k]] + (out[k] != 0)
    return result._replace(beta=beta, residual=result.residual.take(places), ends=problem.ends)
