# The rounding errors of kernel values. docs/maths.md derives what is here, under "Rounding".
#
# The solver works with an estimate: a computed K(x, z) is off by less than value_error(x) · magnitude(z),
# and the errors of a sum add up like independent ones. Verification in float64 corrects that estimate.
# Prediction has no such check, so it works with the worst case.

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt

from .._native.loops cimport EXP_ABS, EXP_DOT, EXP_OVERLAP, EXP_SQUARE, Form, Index


cdef extern from *:
    # The errors that occur are about a tenth of the estimate, and seldom above a quarter of it. The solver
    # steers by the first, and allows the second for whoever recomputes its answer.
    const double ESTIMATE_OVER_TYPICAL "10.0", LARGE_ERROR_SHARE "0.25"
    # A checker who sums an expansion class by class rounds each step at the size of a class's sum. This is
    # five deviations of that error, in units of ε · √(terms) · Σ|term|.
    const double CLASS_SUM_ERROR "0.25"


cdef inline double value_error(
    Form form, double norm, double n_terms, double polynomial_size, bint is_float64
) noexcept nogil:
    """The estimate for a row of this norm. `polynomial_size` is the degree times the row's magnitude."""
    # The errors of a long sum partly cancel, and the constant covers the kernel's function.
    cdef double unit = (4 + sqrt(n_terms)) * (DBL_EPSILON if is_float64 else FLT_EPSILON)
    # Under an exponential only near rows count, and their norms are close to this row's.
    if form == EXP_SQUARE or form == EXP_ABS:
        return unit if is_float64 else unit * (1 + (norm if form == EXP_ABS else sqrt(norm)) / 4)
    if form == EXP_DOT or form == EXP_OVERLAP:
        return unit * (1 + norm / 3)
    return unit * polynomial_size


cdef inline double worst_error(Form form, double norm, Index n_terms, int degree, Index n_summed) noexcept nogil:
    """The most that float32 can move Σ c·K(x, z), over size(x) · Σ |c| · size(z).

    `n_summed` is the longest run of additions in float32.
    """
    cdef double n_roundings = n_terms + 6, in_value = max(degree, 1) * n_roundings
    # A far vector's exponent has a large error, but its value falls faster than that grows.
    if form == EXP_DOT:
        in_value = 0.35 * n_roundings * (2 * sqrt(norm) + 1.1) ** 2
    elif form == EXP_SQUARE:
        in_value = 1.1 * sqrt(norm) + 0.4 * n_roundings
    elif form == EXP_ABS:
        in_value = 1.4 * norm + 0.4 * n_roundings
    elif form == EXP_OVERLAP:
        in_value = 2.1 * n_roundings * (2 * norm + 0.6)
    # The bound is of the first order. Past a hundredth, the higher orders would count.
    if not FLT_EPSILON * in_value < 0.02:
        return INFINITY
    return 0.51 * FLT_EPSILON * (in_value + n_summed + 16)  # the 16 are in the function and the coefficient
