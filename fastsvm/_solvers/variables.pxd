from .._kernel.loops cimport Index
from .block cimport Block
from .slopes cimport MAX_GROUPS
from .spread cimport Spread
from .totals cimport Totals


cdef struct Survey:
    double top[MAX_GROUPS]  # the largest rise among the active variables
    double bottom[MAX_GROUPS]  # their smallest fall
    Index n_active, n_frozen, n_free, n_support
    double size  # ‖β‖, in the norm that rounding errors grow with
    double drift  # likewise, of all the changes in float32 since the last audit
    double work, backlog  # on the residuals: all so far, and what thawing would take


cdef enum Scope:  # which doubtful residuals an audit recomputes
    DECIDING  # those whose error could reach past the extremes
    SUPPORT  # and the support vectors', which make up the objectives
    EVERY_ROW


cdef struct Audit:
    Index n_recomputed
    double noise  # how much float64's own rounding could add to the violation


cdef class Variables:
    cdef int n_groups
    cdef double epsilon
    cdef double value_cost
    cdef bint has_single, caches
    cdef bint stores_all  # whether every column is at hand, whole: stored for a search, or precomputed

    cdef int survey(self, Index n_buckets, Survey* out) except -1 nogil
    cdef int select(self, Block block, Index n_kept, Index n_new, double greed) except -1 nogil
    cdef int fill(self, Block block, bint precise) except -1 nogil
    cdef int move(self, Block block, bint precise) except -1 nogil
    cdef int shrink(self, const double* below, const double* above, double share) except -1 nogil
    cdef int sample(self, Index one_in) except -1 nogil
    cdef int thaw(self, double allowance) except -1 nogil
    cdef int audit(self, const double* bottom, const double* top, Scope scope, Audit* out) except -1 nogil
    cdef int total(self, const double* biases, Totals* out) except -1 nogil
    cdef int spread(self, double centre, Spread* out) except -1 nogil
