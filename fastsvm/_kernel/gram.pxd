cimport cython
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.memory cimport Buffer
from .products cimport KernelProducts


@cython.final
cdef class GramMatrix:
    cdef KernelProducts products
    cdef Buffer values
    cdef Index n, stride  # n is zero while it is empty
    cdef readonly Index bytes_held
    cdef double n_reused
    cdef vector[Index] places  # of a shared matrix, by id
    # The job in hand.
    cdef const Index* keys
    cdef const double* weights
    cdef double* sums
    cdef float* out
    cdef Index n_keys, out_stride, task_length

    cdef int find(self, const Index* ids, Index n, vector[Index]& places) except -1 nogil
    cdef void read(
        self, Index place, const Index* places, Index n, double gamma_factor, double* out, Index padded
    ) noexcept nogil
    cdef Index bytes_for(self, Index n, bint is_float64) noexcept nogil
    cdef int compute(self, const Index* ids, Index n, bint is_float64) except -1 nogil
    cdef int add(self, const Index* keys, const double* weights, Index n_keys, double* sums) except -1 nogil
    cdef int square(self, const Index* keys, Index n_keys, char* out) except -1 nogil
    cdef const float* _row(self, Index key) noexcept nogil
    cdef void _add_part(self, Index task, const void** pieces) noexcept nogil
    cdef void _gather_rows(self, Index task) noexcept nogil
