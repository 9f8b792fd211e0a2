from .._kernel.matrix cimport Traits, Usage
from .._native.loops cimport Index
from .._qp.slopes cimport MAX_GROUPS
from .._qp.spread cimport Spread
from .._qp.totals cimport Totals
from .working_set cimport WorkingSet


cdef struct Scan:  # what one pass over the active variables finds
    double top[MAX_GROUPS]  # the largest rise
    double bottom[MAX_GROUPS]  # the smallest fall
    Index n_active, n_shrunk, n_free, n_support
    double size  # ‖β‖, in the norm that rounding errors grow with
    double unverified  # likewise, of all the changes made in float32 since the last verification
    double work, backlog  # on the gradient: all so far, and what unshrinking would take


cdef enum Scope:  # which rows a verification recomputes, of those that may be in error
    DECIDING  # those whose error could change the violation
    SUPPORT  # and the support vectors, which make up the objectives
    EVERY_ROW


cdef struct Verification:
    Index n_recomputed
    double noise  # how much float64's own rounding could add to the violation


cdef class Variables:
    cdef Traits traits
    cdef int n_groups
    cdef bint has_neighbourhoods  # whether it can `select_near`

    cdef int bind(self, problem) except -1
    cdef double load(self, Index number) except -1 nogil
    cdef int store(self, double* beta, double* residual) except -1 nogil
    cdef int usage(self, Usage* out) except -1 nogil
    cdef int scan(self, Index n_buckets, Scan* out) except -1 nogil
    cdef int select(self, WorkingSet working_set, Index n_kept, Index n_new, double threshold) except -1 nogil
    cdef int select_near(self, WorkingSet working_set, Index count) except -1 nogil
    cdef int compute_block(self, WorkingSet working_set, bint is_float64) except -1 nogil
    cdef int move(self, WorkingSet working_set, bint is_float64) except -1 nogil
    cdef int shrink(self, const double* below, const double* above) except -1 nogil
    cdef int keep_subsample(self) except -1 nogil
    cdef int unshrink(self, double allowance) except -1 nogil
    cdef int verify(self, const double* bottom, const double* top, Scope scope, Verification* out) except -1 nogil
    cdef int total(self, const double* biases, Totals* out) except -1 nogil
    cdef int spread(self, double centre, Spread* out) except -1 nogil
