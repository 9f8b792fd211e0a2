cimport cython
from libc.stdint cimport int64_t
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._qp.slopes cimport MAX_GROUPS
from .state cimport State
from .variables cimport Scan
from .working_set cimport WorkingSet


@cython.final
cdef class Selection:
    cdef State state
    # From the last scan, for each side (a group's rises, or its negated falls): the best slope of all, and
    # the best in each bucket with its position.
    cdef Index n_buckets, task_length
    cdef double extremes[2 * MAX_GROUPS]
    cdef vector[double] best_slopes
    cdef vector[int64_t] best_positions
    # The working set, and the last one in the order of its choice.
    cdef vector[Index] positions, variables, recent
    cdef vector[char] is_chosen  # by position; false again once a working set is made
    cdef Index cursor  # where the next search for milder violators starts
    cdef vector[pair[double, Index]] ranking
    cdef vector[double] hidden_residuals
    # For a neighbourhood.
    cdef bint is_seed_falling  # whether its seed is a variable that should fall; rising ones take turns with those
    cdef vector[Index] movable
    cdef vector[double] similarities, sample

    cdef int reset(self, Index n) except -1 nogil
    cdef int scan(self, Index n_buckets, Scan* out) except -1 nogil
    cdef int _fill_buckets(self) except -1 nogil
    cdef void _scan_run(self, Index task) noexcept nogil
    cdef int select(self, WorkingSet working_set, Index n_kept, Index n_new, double threshold) except -1 nogil
    cdef int select_near(self, WorkingSet working_set, Index count) except -1 nogil
    cdef Index _worst_violator(self) noexcept nogil
    cdef int _choose_neighbours(self, Index seed, Index count) except -1 nogil
    cdef Index _list_movable(self) except -1 nogil
    cdef int _choose_free(self, Index count) except -1 nogil
    cdef int _refill_buckets(self) except -1 nogil
    cdef int _choose_violators(self, int side, Index count, double threshold) except -1 nogil
    cdef int _choose(self, Index position) except -1 nogil
    cdef int _choose_if_free(self, Index position) except -1 nogil
    cdef int _describe(self, WorkingSet working_set) except -1 nogil
