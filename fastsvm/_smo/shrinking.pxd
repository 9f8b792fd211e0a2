cimport cython
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .gradient cimport Gradient
from .state cimport State


cdef struct Level:  # the rows that one shrinking set aside
    Index end  # they run from the next level's end, or from the active count, up to here
    Index first_change


cdef struct Change:
    Index column
    double weight  # before the change


@cython.final
cdef class Shrinking:
    cdef State state
    cdef Gradient gradient
    cdef vector[Level] levels
    cdef vector[Change] journal  # each column's first change after each shrinking
    cdef vector[Index] recorded  # by column: the number of levels at its last entry in the journal
    cdef vector[double] earlier_weights
    cdef vector[Index] positions
    # For the tasks that mark the idle positions.
    cdef const double* below
    cdef const double* above
    cdef vector[char] are_idle

    cdef int reset(self, Index n) except -1 nogil
    cdef int record(self, Index column) except -1 nogil
    cdef int shrink(self, const double* below, const double* above) except -1 nogil
    cdef int keep_subsample(self) except -1 nogil
    cdef int unshrink(self, double allowance) except -1 nogil
    cdef double backlog(self) noexcept nogil
    cdef bint _is_idle(self, Index position, const double* below, const double* above) noexcept nogil
    cdef void _mark_idle(self, Index first, Index end) noexcept nogil
    cdef int _keep_active(self, Index n_active) except -1 nogil
