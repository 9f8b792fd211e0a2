"""How far from optimal a β is, given its residuals."""

from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from typing import NamedTuple

from .._kernel.loops cimport Index
from .._kernel.memory cimport doubles
from .slopes cimport fall_offset, rise_offset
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
