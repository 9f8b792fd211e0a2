cimport cython

from .._native.loops cimport Extremes, Index, Loops
from .._native.memory cimport Buffer
from .._qp.slopes cimport MAX_GROUPS
from .working_set cimport Entry, WorkingSet


@cython.final
cdef class PairSteps:
    cdef WorkingSet working_set
    # Copied from the working set, for the inner loop.
    cdef const Loops* vector
    cdef Entry* entries
    cdef bint is_float64
    cdef int n_groups
    cdef double epsilon
    # Arrays in the block's precision, `padded` long.
    cdef Buffer slopes
    cdef char* diagonal
    cdef char* rises[MAX_GROUPS]
    cdef char* falls[MAX_GROUPS]
    cdef Extremes extremes[MAX_GROUPS]
    cdef Index padded
    cdef double unit, per_unit, width, least_curvature  # `width` is ε in that unit

    cdef int take(self, double goal, double reduction, double relaxation, Index max_steps) except -1 nogil
    cdef int _load_slopes(self, double goal) except -1 nogil
    cdef int _worst_group(self, double goal) noexcept nogil
    cdef void _move_pair(
        self, Index i, Index j, double step, double up_to, double down_to, double rise, double fall
    ) noexcept nogil
    cdef void _set(self, Index k, double beta, double residual) noexcept nogil
    cdef void _advance(self, const char* first, const char* second, double step) noexcept nogil
    cdef char* _row(self, Index i) noexcept nogil
    cdef double _value(self, Index i, Index j) noexcept nogil
