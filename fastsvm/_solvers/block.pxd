cimport cython
from libcpp.vector cimport vector

from .._kernel.loops cimport Extremes, Index
from .._kernel.memory cimport Buffer
from .._kernel.sweep cimport Sweep
from .slopes cimport MAX_GROUPS


cdef struct Member:
    Index variable
    double beta, start  # now, and when the block was chosen
    double low, high
    double residual  # at `start`
    double magnitude
    int group


@cython.final
cdef class Block:
    cdef vector[Member] members
    cdef int n_groups
    cdef double epsilon
    cdef double exposure[2]  # the members' typical one, in float32 and in float64
    cdef Buffer kernel
    cdef Index stride
    cdef bint precise
    cdef bint is_lazy  # whether so few members are likely to move that only their rows should be computed
    cdef vector[char] is_missing  # for each row, or empty if all are there
    cdef void* sweep
    cdef double relaxation, gain
    cdef Index n_steps
    # The pair steps' arrays, in the kernel's precision and `padded` long.
    cdef Buffer slopes
    cdef char* diagonal
    cdef char* rises[MAX_GROUPS]
    cdef char* falls[MAX_GROUPS]
    cdef Extremes extremes[MAX_GROUPS]
    cdef Index padded
    cdef double unit, least_curvature

    cdef char* reserve(self, Sweep sweep, bint precise) except NULL nogil
    cdef int defer(self) except -1 nogil
    cdef int _require_row(self, Index i) except -1 nogil
    cdef int take_pair_steps(self, double goal, double reduction, Index max_steps) except -1 nogil
    cdef int _load_slopes(self, double goal) except -1 nogil
    cdef int _worst_group(self, double goal) noexcept nogil
    cdef void _move_pair(
        self, Index i, Index j, double step, double up_to, double down_to, double rise, double fall
    ) noexcept nogil
    cdef void _set(self, Index k, double beta, double residual) noexcept nogil
    cdef void _advance(self, const char* first, const char* second, double step) noexcept nogil
    cdef char* _row(self, Index i) noexcept nogil
    cdef double _entry(self, Index i, Index j) noexcept nogil
    cdef double step_work(self) noexcept nogil
    cdef void undo(self) noexcept nogil
    cdef double distance(self) noexcept nogil
