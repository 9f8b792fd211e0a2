cimport cython
from libcpp.vector cimport vector

from .._kernel.matrix cimport KernelMatrix
from .._native.loops cimport Index
from .._qp.slopes cimport MAX_GROUPS
from .._qp.spread cimport Spread
from .._qp.totals cimport Totals
from .gradient cimport Gradient


cdef struct Variable:
    double beta, low, high, target
    Index position
    int group


cdef struct Vectors:  # a Problem's; start and groups may be null
    const Index* ids
    const double* target
    const double* low
    const double* high
    const double* start
    const char* groups
    double epsilon
    bint has_duplicates


@cython.final
cdef class State:
    cdef KernelMatrix matrix
    cdef Gradient gradient
    cdef vector[Variable] variables
    cdef int n_groups
    cdef double epsilon
    cdef Index n_free, n_support
    cdef double size_squared, unverified_squared  # of `Scan.size` and `Scan.unverified`
    # By position. A rise or fall is the residual plus an offset, which is infinite where a bound bars the
    # move or the variable is in another group.
    cdef vector[Index] order
    cdef vector[double] offsets  # holds the next two, since Cython never frees an array of vectors
    cdef double* rise_offsets[MAX_GROUPS]
    cdef double* fall_offsets[MAX_GROUPS]  # negated, so that both are maximised

    cdef double load(self, Vectors problem, Index n, bint resumes) except -1 nogil
    cdef int _move_to(self, const double* start, double scale) except -1 nogil
    cdef int recompute(self) except -1 nogil
    cdef void set_beta(self, Index variable, double beta) noexcept nogil
    cdef void _set_offsets(self, Variable* variable) noexcept nogil
    cdef int swap(self, Index front, Index back) except -1 nogil
    cdef void total(self, const double* biases, Totals* out) noexcept nogil
    cdef Spread spread(self, double centre) noexcept nogil
