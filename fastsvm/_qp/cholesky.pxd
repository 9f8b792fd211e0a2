cimport cython
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.memory cimport Buffer
from .._native.pool cimport ThreadPool


@cython.final
cdef class Cholesky:
    cdef ThreadPool pool
    cdef Buffer memory
    cdef double* lower  # entry (i, j) is lower[j * stride + i]
    cdef int stride, size
    cdef bint is_definite  # whether every pivot so far was positive
    cdef int first, panel, panel_end  # the job in hand
    cdef vector[double] spare, zeros, ridges, cosines, sines

    cdef int reset(self, Index capacity) except -1 nogil
    cdef int extend(self, Index size, double ridge) except -1 nogil
    cdef void _factor_diagonal(self) noexcept nogil
    cdef int remove(self, Index place) except -1 nogil
    cdef void solve(self, double* values, bint transposed) noexcept nogil
