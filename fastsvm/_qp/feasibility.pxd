from .._native.loops cimport Index


cdef void continue_from(
    const double* beta, const double* last_low, const double* last_high, const double* low, const double* high,
    Index n, double growth, double* start,
) noexcept nogil
cdef double spread_sum(double* values, const double* lows, const double* highs, Index n, double total) noexcept nogil
cdef void restore_sum(double* values, const double* lows, const double* highs, Index n, double total) noexcept nogil
