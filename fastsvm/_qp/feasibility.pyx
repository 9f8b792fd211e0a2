"""Makes a β feasible."""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs

from .._native.loops cimport Index
from .._native.memory cimport doubles

# A prime stride visits every variable once, in an order unrelated to that of the rows.
cdef Index STRIDE = 2654435761


def restore_sum(beta, low, high, double total=0):
    """Change β, which is within its bounds, in place so that it sums to `total`.

    The free variables share the difference, if they can. The rest falls on as few variables as
    possible, non-zero ones first, since every one that leaves a bound is work for the solver.
    """
    cdef Index n = len(beta), k, place = 0, _
    cdef double* values = doubles(beta, n)
    cdef const double* lows = doubles(low, n)
    cdef const double* highs = doubles(high, n)
    cdef double excess = -total, lost = 0, size = 0, room = 0, before, limit, share
    cdef int stage
    for k in range(n):
        before, excess = excess, excess + values[k]
        lost += (before - excess) + values[k] if fabs(before) >= fabs(values[k]) else (values[k] - excess) + before
        size += fabs(values[k])
    excess += lost
    cdef const double* limits = lows if excess > 0 else highs
    cdef double sign = 1 if excess > 0 else -1, left = fabs(excess)

    for k in range(n):
        room += _free_room(values[k], lows[k], highs[k], limits[k])
    share = min(left / room, 1) if room else 0
    for k in range(n):
        before = values[k] - sign * share * _free_room(values[k], lows[k], highs[k], limits[k])
        values[k] = min(max(before, lows[k]), highs[k])
    left -= share * room

    for stage in range(2):
        for _ in range(n):
            if left <= 2 * DBL_EPSILON * size:
                return
            place = (place + STRIDE) % n
            limit = limits[place] if stage else 0 if values[place] * sign > 0 else values[place]
            room = fabs(limit - values[place])
            values[place] = limit if room <= left else values[place] - sign * left
            left -= room


cdef inline double _free_room(double value, double low, double high, double limit) noexcept nogil:
    """How far a free variable can go without crossing zero or more than doubling."""
    return min(fabs(limit - value), fabs(value)) if low < value < high else 0
