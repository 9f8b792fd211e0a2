# The pieces of one variable's objective: bounds at the ends and, if epsilon > 0, a kink at zero.

from libc.math cimport INFINITY


cdef enum:
    MAX_GROUPS = 2


cdef inline double rise_offset(double beta, double high, double epsilon) noexcept nogil:
    """rise = residual + this. A look-up, since a branch would have to guess each row's class."""
    cdef double[4] choices = [epsilon, -epsilon, -INFINITY, -INFINITY]
    return choices[(beta >= 0) + 2 * (beta >= high)]


cdef inline double fall_offset(double beta, double low, double epsilon) noexcept nogil:
    """fall = residual + this"""
    return -rise_offset(-beta, -low, epsilon)


cdef inline double rise_limit(double beta, double high, double epsilon) noexcept nogil:
    return 0 if epsilon > 0 and beta < 0 < high else high


cdef inline double fall_limit(double beta, double low, double epsilon) noexcept nogil:
    return 0 if epsilon > 0 and low < 0 < beta else low


cdef inline bint is_free(double beta, double low, double high, double epsilon) noexcept nogil:
    return (low < beta) & (beta < high) & ((beta != 0) | (epsilon == 0))


cdef inline double middle(double top, double bottom) noexcept nogil:
    """The bias that a group's largest rise and smallest fall suggest. Either may be absent."""
    if top == -INFINITY:
        return 0 if bottom == INFINITY else bottom
    return top if bottom == INFINITY else 0.5 * (top + bottom)
