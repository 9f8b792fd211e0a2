# How much the scores Kβ vary over the training rows. A violation is small only beside that.

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs


cdef struct Spread:  # sums over the rows whose bounds are not both zero
    double count, scores
    double deviations  # |score − centre|, where the centre is the mean from an earlier pass
    double beta, quadratic  # Σβ and βᵀKβ
    double own_terms  # |β| K(x, x): what each row adds to its own score


cdef inline void add_score(Spread* sums, double score, double centre, double beta, double diagonal) noexcept nogil:
    sums.count += 1
    sums.scores += score
    sums.deviations += fabs(score - centre)
    sums.beta += beta
    sums.quadratic += beta * score
    sums.own_terms += fabs(beta) * diagonal


cdef inline double score_size(const Spread* sums, bint sums_to_zero) noexcept nogil:
    """Zero exactly when w = 0. If Σβ = 0, constant scores imply that, and their level does not matter."""
    return (sums.deviations + (0 if sums_to_zero else fabs(sums.scores))) / max(sums.count, 1)


cdef inline double score_scale(const Spread* sums, bint sums_to_zero, double n_deviations) noexcept nogil:
    """The scale of the scores: `n_deviations` times their mean absolute deviation."""
    cdef double deviations = sums.deviations
    if sums_to_zero:
        return n_deviations * deviations / max(sums.count, 1)
    # One-class rows may all lie on the boundary. A new row then differs from them by its own term.
    deviations = max(deviations, sums.own_terms - sums.quadratic / sums.beta)
    return min(n_deviations * deviations / sums.count, score_size(sums, False))


cdef inline double zero_size(const Spread* sums, double floor, double scale) noexcept nogil:
    """The `score_size` up to which w is zero, given the least violation that float64 resolves.

    Rounding above a millionth of the targets' `scale`, or of 1, could hide a real function.
    """
    return min(256 * floor + 16 * DBL_EPSILON * sums.own_terms, 1e-6 * min(scale, 1))


cdef inline double scaled_tolerance(
    double tol, double unit, double scale, double violation, double zero
) noexcept nogil:
    """`tol` times the smaller of the problem's unit and the scores' scale.

    Scores that are smaller than the violation say little about the optimum's, so the tolerance falls
    by at most a factor of 100 before they are measured again. It stops where w counts as zero.
    """
    return min(tol * unit, max(tol * scale, 0.01 * violation, zero / 64))
