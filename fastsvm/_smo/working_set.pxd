cimport cython
from libcpp.vector cimport vector

from .._kernel.matrix cimport KernelMatrix
from .._native.loops cimport Index
from .._native.memory cimport Buffer


cdef struct Entry:  # one variable of a working set
    Index variable
    double beta, start  # now, and when it was chosen
    double low, high
    double residual  # at `start`
    double magnitude
    int group


@cython.final
cdef class WorkingSet:
    cdef vector[Entry] entries
    cdef int n_groups
    cdef double epsilon
    cdef double error_bound[2]  # its rows' typical one, in float32 and in float64
    # Its block of the kernel matrix.
    cdef char* kernel
    cdef Buffer memory  # which holds it, unless the matrix does
    cdef Index stride
    cdef bint is_float64
    cdef bint may_wait  # whether so few variables are likely to move that only their rows should be computed
    cdef vector[char] is_missing  # for each row, or empty if all are there
    cdef void* matrix  # the KernelMatrix that has the missing rows
    # What solving it came to.
    cdef double gain
    cdef Index n_steps

    cdef int compute_block(
        self, KernelMatrix matrix, const Index* positions, const Index* variables, bint is_float64
    ) except -1 nogil
    cdef int require_row(self, Index row) except -1 nogil
    cdef double step_work(self) noexcept nogil
    cdef void undo(self) noexcept nogil
    cdef double distance(self) noexcept nogil
