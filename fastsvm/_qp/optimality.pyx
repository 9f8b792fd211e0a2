"""How far from optimal a β is, given its residuals."""

from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from typing import Any, NamedTuple
import numpy as np

from .._native.loops cimport Index
from .._native.memory cimport doubles, indices
from .runs cimport run_start
from .slopes cimport fall_offset, rise_offset
from .spread cimport Spread, add_score, scaled_tolerance, score_scale, score_size, zero_size
from .totals cimport Totals, add_variable, bias_within

Optimality = NamedTuple("Optimality", [(name, Any) for name in ("violation", "bias", "linear", "quadratic", "gap")])


def measure(problem, beta, residual, bias=None):
    """The violation, the bias, tᵀβ − ε‖β‖₁, βᵀ(K + D)β and the gap, for one problem with one group.

    A bias that is given counts in the violation. Otherwise the best one is found.
    """
    return Optimality(*_measure(problem, beta, residual, bias)[:, 0].tolist())


def measure_each(problem, beta, residual, bias=None):
    """Like `measure`, with an array in each field for the problems in a row."""
    return Optimality(*_measure(problem, beta, residual, bias))


cdef _measure(problem, beta, residual, bias):
    cdef Index n = len(beta), count = len(problem.ends), number, k
    cdef const Index* end = indices(problem.ends, count)
    cdef const double* betas = doubles(beta, n)
    cdef const double* residuals = doubles(residual, n)
    cdef const double* low = doubles(problem.low, n)
    cdef const double* high = doubles(problem.high, n)
    cdef const double* target = doubles(problem.target, n)
    cdef const double* diagonal = doubles(problem.diagonal, n)
    cdef double epsilon = problem.epsilon, top, bottom, largest
    cdef bint is_given = bias is not None
    cdef double middle = bias if is_given else 0
    cdef Totals totals
    cdef int attempt
    found = np.empty((5, count))
    cdef double* out = doubles(found, 5 * count)
    with nogil:
        for number in range(count):
            top, bottom, largest = -INFINITY, INFINITY, 0
            for k in range(run_start(end, number), end[number]):
                top = max(top, residuals[k] + rise_offset(betas[k], high[k], epsilon))
                bottom = min(bottom, residuals[k] + fall_offset(betas[k], low[k], epsilon))
                largest = max(largest, fabs(betas[k]))
            for attempt in range(is_given, 2):
                memset(&totals, 0, sizeof(totals))
                for k in range(run_start(end, number), end[number]):
                    add_variable(
                        &totals, 0, betas[k], low[k], high[k], target[k], residuals[k], epsilon, middle, largest
                    )
                if attempt == 0:
                    middle = bias_within(&totals, 0, top, bottom)
            if diagonal:
                totals.gap = 0
                for k in range(run_start(end, number), end[number]):
                    totals.gap += _smooth_gap(betas[k], low[k], high[k], residuals[k] - middle, epsilon, diagonal[k])
            out[number], out[count + number] = max(top, middle) - min(bottom, middle), middle
            out[2 * count + number], out[3 * count + number] = totals.linear, totals.quadratic
            out[4 * count + number] = max(totals.gap, 0)
    return found


cdef inline double _smooth_gap(
    double beta, double low, double high, double residual, double epsilon, double diagonal
) noexcept nogil:
    """Under a squared loss, what a variable would gain if the scores Kβ stayed as they are."""
    cdef double slope = residual + diagonal * beta
    cdef double best = min(max((slope - min(max(slope, -epsilon), epsilon)) / diagonal, low), high)
    return (best - beta) * (residual - 0.5 * diagonal * (best - beta)) - epsilon * (fabs(best) - fabs(beta))


def own_scale(problem, options, beta, scores, diagonal, double violation, double floor, double scale):
    """`tol` in the scale of the scores Kβ, and their rounding error if they show that w = 0, or else 0.

    `diagonal` is K's, `floor` is the least violation that float64 resolves, and `scale` is the targets'.
    """
    cdef Index n = len(beta), k, _
    cdef const double* betas = doubles(beta, n)
    cdef const double* values = doubles(scores, n)
    cdef const double* diagonals = doubles(diagonal, n)
    cdef const double* low = doubles(problem.low, n)
    cdef const double* high = doubles(problem.high, n)
    cdef bint sums_to_zero = problem.total == 0
    cdef double centre = 0
    cdef Spread sums
    for _ in range(2):
        sums = Spread(0, 0, 0, 0, 0, 0)
        for k in range(n):
            if low[k] < high[k]:
                add_score(&sums, values[k], centre, betas[k], diagonals[k])
        centre = sums.scores / max(sums.count, 1)
    cdef double zero = zero_size(&sums, floor, scale)
    cdef double own = score_scale(&sums, sums_to_zero, options.n_deviations)
    cdef double tol = scaled_tolerance(options.tol, problem.unit, own, violation, zero)
    return tol, zero if score_size(&sums, sums_to_zero) <= zero else 0.0
