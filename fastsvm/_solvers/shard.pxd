cimport cython
from libc.stdint cimport int64_t
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from .._kernel.loops cimport Index
from .block cimport Block
from .gradient cimport Gradient
from .slopes cimport MAX_GROUPS
from .variables cimport Variables


cdef struct Variable:
    double beta, low, high, target
    Index position
    int group


cdef struct Posed:  # a Problem's vectors; start and groups may be null
    const Index* ids
    const double* target
    const double* low
    const double* high
    const double* start
    const char* groups
    double epsilon
    bint stores_all, tabulates


cdef Posed view_of(problem) except *


@cython.final
cdef class Shard(Variables):
    cdef readonly Gradient gradient
    cdef object ids
    cdef bint is_whole  # false while a solver, which may be interrupted, is at work
    cdef vector[Variable] variables
    cdef Index n_free, n_support
    cdef double size_squared, drift_squared
    # By position. An offset is infinite where the move is barred or the group is another.
    cdef vector[Index] order
    cdef vector[char] is_chosen  # false again once a block is made
    cdef vector[double] rise_offsets[MAX_GROUPS]
    cdef vector[double] fall_offsets[MAX_GROUPS]  # negated, so that both are maximised
    # The best rise and fall of each group in each bucket of positions, from the last survey.
    cdef Index n_surveyed
    cdef double extremes[2 * MAX_GROUPS]
    cdef Index cursor
    cdef vector[double] scores
    cdef vector[int64_t] places
    cdef vector[pair[double, Index]] ranking
    cdef vector[Index] recent, positions, block_ids, block_keys
    cdef vector[double] targets, hidden

    cdef double take_up(self, Posed posed, Index n, bint resumes) except -1 nogil
    cdef void set_beta(self, Index variable, double beta) noexcept nogil
    cdef void _set_offsets(self, Variable* variable) noexcept nogil
    cdef int _begin(self, const double* start, double scale) except -1 nogil
    cdef void _nominate(self) noexcept nogil
    cdef int _nominate_others(self) except -1 nogil
    cdef int _choose(self, Index position) except -1 nogil
    cdef int _choose_if_free(self, Index position) except -1 nogil
    cdef int _choose_violators(self, int side, Index count, double greed) except -1 nogil
    cdef int _recompute(self) except -1 nogil
    cdef bint _is_idle(self, Index position, const double* below, const double* above) noexcept nogil
    cdef int _swap(self, Index front, Index back) except -1 nogil
    cdef double _magnitude(self, Index position) noexcept nogil
