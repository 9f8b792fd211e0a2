cimport cython
from libcpp.vector cimport vector

from .._kernel.crew cimport Crew
from .._kernel.loops cimport Index
from .._kernel.memory cimport Buffer


@cython.final
cdef class Cholesky:
    cdef Crew crew
    cdef Buffer memory
    cdef double* lower  # entry (i, j) is lower[j * stride + i]
    cdef int stride, size
    cdef bint is_definite  # whether every pivot so far was positive
    cdef int first, panel, panel_end  # the job in hand
    cdef vector[double] spare, ridges, cosines, sines

    cdef int reset(self, Index capacity) except -1 nogil
    cdef int extend(self, Index size, double ridge) except -1 nogil
    cdef void _factor_diagonal(self) noexcept nogil
    cdef int remove(self, Index place) except -1 nogil
    cdef void solve(self, double* values, bint transposed) noexcept nogil
