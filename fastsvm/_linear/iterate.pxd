cimport cython
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.memory cimport Buffer
from .._native.pool cimport ThreadPool
from .._qp.optimality cimport Measures, Point
from .design cimport Design


cdef struct Progress:
    double violation, dual, gap


cdef struct Verdict:  # on a feasible β
    Progress progress
    double noise  # what rounding in someone else's Σβx could add to the violation
    bint is_converged  # to `tol`
    double tolerance, zero  # as in `Result`


@cython.final
cdef class Iterate:
    cdef Design design
    cdef ThreadPool pool
    cdef Buffer memory, sample_memory, scratch
    cdef const double* squared_norms  # by row of the design
    cdef bint has_equality
    cdef Index width  # of the penalised part of z
    # The problem, with β and the residuals t − x·z − Dβ.
    cdef const Index* ids
    cdef Point point
    cdef double total, unit
    cdef bint is_hard
    # Each row's share of the penalty is at most 1, and D times that share is `softness`.
    cdef double* weight
    cdef double softness, bound
    cdef double typical_norm, largest_norm, scale
    cdef double floor  # the least violation that the methods reach reliably
    cdef vector[double] z, combined, w, zeros
    cdef double* spare  # the residuals before `refresh`
    cdef Measures measures
    cdef bint is_measured

    cdef int load(self, const Index* ids, Point problem, const double* start) except -1 nogil
    cdef int load_subsample(self, Iterate whole) except -1 nogil
    cdef int start_at(self, const double* beta) except -1 nogil
    cdef int guess_from(self, const double* z) except -1 nogil
    cdef int recombine(self) except -1 nogil
    cdef double refresh(self) except? -1 nogil
    cdef void restore_residuals(self) noexcept nogil
    cdef double beta_size(self) noexcept nogil
    cdef double squared_norm(self) noexcept nogil
    cdef int progress(self, Progress* out) except -1 nogil
    cdef int verify(self, bint keeps_primal, double tol, double n_deviations, Verdict* out) except -1 nogil
    cdef int _subtract_scores(self, const double* z, double* out) except -1 nogil
    cdef int _adopt_combined(self) except -1 nogil
    cdef int _choose_bias(self) except -1 nogil
    cdef double _noise(self, double band) noexcept nogil
    cdef void _own_scale(self, double violation, double tol, double n_deviations, Verdict* out) noexcept nogil
