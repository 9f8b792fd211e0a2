"""Feasible starts, for one problem or for many in a row."""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, copysign, fabs
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

import numpy as np

from .._native.memory cimport doubles, indices
from .runs cimport careful_sum, run_start

# A prime stride visits every variable once, in an order unrelated to that of the rows.
cdef Index STRIDE = 2654435761
cdef double ROUNDING = 1e-13  # of a sum: less than this is not worth a variable off its bound
cdef double CANCELLED = 0.1  # of β's size, below which its earlier rounding would show


def fill(bounds, totals, keys, ends):
    """Values with each run's total: each at its bound, in the order of the keys, while that lasts."""
    cdef Index n = len(bounds), count = len(ends), k, place
    values = np.zeros(n)
    cdef double* value = doubles(values, n)
    cdef const double* bound = doubles(bounds, n)
    cdef const double* key = doubles(keys, n)
    cdef const double* total = doubles(totals, count)
    cdef const Index* end = indices(ends, count)
    cdef vector[pair[double, Index]] order
    cdef pair[double, Index] each
    cdef double left
    with nogil:
        for k in range(count):
            order.clear()
            for place in range(run_start(end, k), end[k]):
                if bound[place] > 0:
                    order.push_back(pair[double, Index](key[place], place))
            sort(order.begin(), order.end())
            left = total[k]
            for each in order:
                if bound[each.second] > left + ROUNDING * total[k]:
                    value[each.second] = left if left > ROUNDING * total[k] else 0
                    break
                value[each.second] = bound[each.second]
                left -= bound[each.second]
    return values


def restore_sums(beta, low, high, totals, ends):
    """Change β, which is within its bounds, in place so that each run has its total."""
    cdef Index n = len(beta), count = len(ends), k, first
    cdef double* values = doubles(beta, n)
    cdef const double* lows = doubles(low, n)
    cdef const double* highs = doubles(high, n)
    totals = np.full(count, totals, np.float64)
    cdef const double* total = doubles(totals, count)
    cdef const Index* end = indices(ends, count)
    with nogil:
        for k in range(count):
            first = run_start(end, k)
            restore_sum(values + first, lows + first, highs + first, end[k] - first, total[k])


cdef double spread_sum(double* values, const double* lows, const double* highs, Index n, double total) noexcept nogil:
    """Change the free variables to bring the sum as near its total as they can. Returns the excess that is left."""
    cdef double excess = careful_sum(values, n, -total), room = 0, moved
    cdef const double* limits = lows if excess > 0 else highs
    cdef Index k
    for k in range(n):
        room += _free_room(values[k], lows[k], highs[k], limits[k])
    cdef double share = copysign(min(fabs(excess) / room, 1), excess) if room else 0
    for k in range(n):
        moved = values[k] - share * _free_room(values[k], lows[k], highs[k], limits[k])
        values[k] = min(max(moved, lows[k]), highs[k])
    return excess - share * room


cdef void restore_sum(double* values, const double* lows, const double* highs, Index n, double total) noexcept nogil:
    """If most of β cancels, what is left may be no larger than the rounding, and so is restored again."""
    cdef double before = INFINITY, size
    cdef Index k
    while True:
        size = 0
        for k in range(n):
            size += fabs(values[k])
        if not size < CANCELLED * before:
            return
        _move_sum(values, lows, highs, n, total, 2 * DBL_EPSILON * size)
        before = size


cdef void _move_sum(
    double* values, const double* lows, const double* highs, Index n, double total, double rounding
) noexcept nogil:
    """The free variables share the difference, if they can. The rest falls on as few variables as
    possible, non-zero ones first, since every one that leaves a bound is work for the solver.
    """
    cdef double room, limit
    cdef Index place = 0, _
    cdef int stage
    cdef double excess = spread_sum(values, lows, highs, n, total)
    cdef const double* limits = lows if excess > 0 else highs
    cdef double sign = 1 if excess > 0 else -1, left = fabs(excess)
    for stage in range(2):
        for _ in range(n):
            if left <= rounding:
                return
            place = (place + STRIDE) % n
            limit = limits[place] if stage else 0 if values[place] * sign > 0 else values[place]
            room = fabs(limit - values[place])
            values[place] = limit if room <= left else values[place] - sign * left
            left -= room


cdef inline double _free_room(double value, double low, double high, double limit) noexcept nogil:
    """How far a free variable can go without crossing zero or more than doubling."""
    return min(fabs(limit - value), fabs(value)) if low < value < high else 0


cdef void continue_from(
    const double* beta, const double* last_low, const double* last_high, const double* low, const double* high,
    Index n, double growth, double* start,
) noexcept nogil:
    """A start from the solution for bounds that were `growth` times smaller.

    Variables at a bound tend to stay there, so β grows too if most of the support is bounded.
    """
    cdef Index k, n_support = 0, n_bounded = 0
    for k in range(n):
        n_support += beta[k] != 0
        n_bounded += (beta[k] != 0) & ((beta[k] == last_low[k]) | (beta[k] == last_high[k]))
    for k in range(n):
        if 2 * n_bounded < n_support or beta[k] == 0:
            start[k] = beta[k]
        elif beta[k] == last_low[k] or beta[k] == last_high[k]:
            start[k] = high[k] if beta[k] > 0 else low[k]
        else:
            start[k] = min(max(growth * beta[k], low[k]), high[k])


def continued(last, beta, problem, double growth):
    """`continue_from` for one problem, after the `last`, whose solution was β."""
    cdef Index n = len(beta)
    start = np.empty(n)
    continue_from(
        doubles(beta, n), doubles(last.low, n), doubles(last.high, n), doubles(problem.low, n),
        doubles(problem.high, n), n, growth, doubles(start, n),
    )
    return start
