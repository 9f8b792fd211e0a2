# The sums behind the objectives, the duality gap and the bias.

from libc.math cimport copysign, fabs

from .slopes cimport MAX_GROUPS, middle


cdef struct Totals:
    double linear  # tᵀβ − ε‖β‖₁
    double quadratic  # βᵀKβ
    double gap  # at the biases given
    double free_sum[MAX_GROUPS]  # of the free variables' slopes
    double free_count[MAX_GROUPS]


cdef inline bint add_variable(
    Totals* totals, int group, double beta, double low, double high, double target, double residual,
    double epsilon, double bias, double largest_beta,
) noexcept nogil:
    """Returns whether it adds anything."""
    # A variable's share of the gap is what it would gain if the residual stayed as it is.
    cdef double excess = residual - bias, margin
    if (beta == 0) & ((excess <= epsilon) | (high == 0)) & ((excess >= -epsilon) | (low == 0)):
        return False
    cdef double[3] choices = [0, high, low]
    cdef double best = choices[(excess > epsilon) + 2 * (excess < -epsilon)]
    totals.gap += excess * (best - beta) - epsilon * (fabs(best) - fabs(beta))
    totals.linear += target * beta - epsilon * fabs(beta)
    totals.quadratic += beta * (target - residual)
    # A variable within rounding of a bound says nothing about the bias.
    margin = 1e-11 * min(largest_beta, high - low)
    cdef bint counts = (low + margin < beta) & (beta < high - margin) & (fabs(beta) > margin)
    totals.free_sum[group] += counts * (residual - copysign(epsilon, beta))
    totals.free_count[group] += counts
    return True


cdef inline void add_totals(Totals* totals, const Totals* other) noexcept nogil:
    cdef int g
    totals.linear += other.linear
    totals.quadratic += other.quadratic
    totals.gap += other.gap
    for g in range(MAX_GROUPS):
        totals.free_sum[g] += other.free_sum[g]
        totals.free_count[g] += other.free_count[g]


cdef inline double bias_within(const Totals* totals, int group, double top, double bottom) noexcept nogil:
    """The mean over the free variables or, without any, the middle of what the others allow."""
    if totals.free_count[group] == 0:
        return middle(top, bottom)
    return min(max(totals.free_sum[group] / totals.free_count[group], bottom), top)
