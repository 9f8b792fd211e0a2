"""How far from optimal a β is, given its residuals."""

from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from typing import NamedTuple

from .._native.loops cimport Index
from .._native.memory cimport doubles
from .slopes cimport fall_offset, rise_offset
from .spread cimport Spread, add_score, scaled_tolerance, score_scale, score_size, zero_size
from .totals cimport Totals, add_variable, bias_within

Optimality = NamedTuple(
    "Optimality", [("violation", float), ("bias", float), ("linear", float), ("quadratic", float), ("gap", float)]
)


def measure(problem, beta, residual, bias=None):
    """The violation, the bias, tᵀβ − ε‖β‖₁, βᵀKβ and the gap, for a problem with one group.

    A bias that is given counts in the violation. Otherwise the best one is found.
    """
    cdef Index n = len(beta), k
    cdef const double* betas = doubles(beta, n)
    cdef const double* residuals = doubles(residual, n)
    cdef const double* low = doubles(problem.low, n)
    cdef const double* high = doubles(problem.high, n)
    cdef const double* target = doubles(problem.target, n)
    cdef double epsilon = problem.epsilon, top = -INFINITY, bottom = INFINITY, largest = 0
    cdef bint is_given = bias is not None
    cdef double middle = bias if is_given else 0
    cdef Totals totals
    cdef int attempt
    with nogil:
        for k in range(n):
            top = max(top, residuals[k] + rise_offset(betas[k], high[k], epsilon))
            bottom = min(bottom, residuals[k] + fall_offset(betas[k], low[k], epsilon))
            largest = max(largest, fabs(betas[k]))
        for attempt in range(is_given, 2):
            memset(&totals, 0, sizeof(totals))
            for k in range(n):
                add_variable(&totals, 0, betas[k], low[k], high[k], target[k], residuals[k], epsilon, middle, largest)
            if attempt == 0:
                middle = bias_within(&totals, 0, top, bottom)
    violation = max(top, middle) - min(bottom, middle)
    return Optimality(violation, middle, totals.linear, totals.quadratic, totals.gap)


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
