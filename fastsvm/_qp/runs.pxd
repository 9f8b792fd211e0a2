from libc.math cimport fabs, isfinite

from .._native.loops cimport Index


cdef inline Index run_start(const Index* ends, Index number) noexcept nogil:
    return ends[number - 1] if number else 0


cdef inline double careful_sum(const double* values, Index n, double total) noexcept nogil:
    """`total` plus the values, by Neumaier's summation."""
    cdef double lost = 0, before
    cdef Index k
    for k in range(n):
        before, total = total, total + values[k]
        lost += (before - total) + values[k] if fabs(before) >= fabs(values[k]) else (values[k] - total) + before
    return total + lost if isfinite(total) else total


cdef for_each_problem(values, Index count)
