from libc.stdint cimport int32_t

from .crew cimport Crew
from .loops cimport Index
from .memory cimport Buffer


cdef class Design:
    cdef readonly Index n_rows, n_features
    cdef readonly double intercept, density
    cdef readonly object shift
    cdef readonly double row_cost, outer_cost  # nominal nanoseconds for a product, and for xxᵀ
    cdef object arrays  # owns the memory behind the pointers
    cdef const char* values
    cdef bint is_double

    cdef double dot(self, Index row, const double* vector) noexcept nogil
    cdef void add(self, Index row, double weight, double* vector) noexcept nogil
    cdef double add_squares(self, Index row, double weight, double* vector) noexcept nogil
    cdef void prefetch_row(self, Index row) noexcept nogil
    cdef int add_outer(
        self, const Index* ids, const double* weights, Index n, double sign, double* lower, Crew crew, Buffer scratch
    ) except -1 nogil
    cdef int multiply_into(
        self, const Index* ids, Index n, const double* vector, double* out, Crew crew
    ) except -1 nogil
    cdef int add_rows(
        self, const Index* ids, const double* weights, Index n, double* vector, Crew crew, Buffer scratch
    ) except -1 nogil
