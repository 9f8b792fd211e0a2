cimport cython
from libcpp.vector cimport vector

from .loops cimport Index
from .memory cimport Buffer
from .sweep cimport Sweep


@cython.final
cdef class KernelTable:
    cdef Sweep sweep
    cdef Buffer values
    cdef Index n, stride  # n is zero while the table is empty
    cdef Index bytes_held
    cdef double n_reused
    # The job in hand.
    cdef const Index* keys
    cdef const double* weights
    cdef double* sums
    cdef float* out
    cdef Index n_keys, out_stride, task_length

    cdef Index bytes_for(self, Index n) noexcept nogil
    cdef int fill(self, const Index* ids, Index n) except -1 nogil
    cdef int add(self, const Index* keys, const double* weights, Index n_keys, double* sums) except -1 nogil
    cdef int square(self, const Index* keys, Index n_keys, char* out) except -1 nogil
    cdef const float* _row(self, Index key) noexcept nogil
    cdef void _add_part(self, Index task, const void** pieces) noexcept nogil
    cdef void _gather_rows(self, Index task) noexcept nogil
