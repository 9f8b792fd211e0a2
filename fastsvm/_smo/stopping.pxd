cimport cython

from .._native.loops cimport Index
from .._qp.spread cimport Spread
from .variables cimport Scan
from .working_set cimport WorkingSet


@cython.final
cdef class StoppingRule:
    cdef WorkingSet working_set
    cdef bint has_float32
    # Of the problem and the options.
    cdef double tol, unit, n_deviations
    cdef bint is_relative, sums_to_zero
    # Of the present solution.
    cdef Scan scan
    cdef double violation, noise, objective
    cdef double scale  # of the residuals that matter
    cdef double scaled_tol  # `tol` in the problem's own scale, as last measured
    cdef double score_size, zero_size
    cdef bint is_polishing  # whether it has met `tol`, and is going on to float64's floor
    # Of its progress.
    cdef Index n_idle_rounds, n_idle_verifications
    cdef double least_violation, least_verified
    cdef double claimed_gain, checked_objective  # since, and at, the last check of the gains
    cdef double recent_violation, checked_violation  # the least since that check, and between the last two

    cdef void reset(self, bint has_float32) noexcept nogil
    cdef void adopt_scan(self, int n_groups) noexcept nogil
    cdef void adopt_spread(self, const Spread* sums) noexcept nogil
    cdef double centre(self, int group) noexcept nogil
    cdef double margin(self) noexcept nogil
    cdef double tolerance(self) noexcept nogil
    cdef bint is_met(self) noexcept nogil
    cdef bint keeps_promise(self) noexcept nogil
    cdef double floor(self) noexcept nogil
    cdef bint is_near_floor(self) noexcept nogil
    cdef double final_goal(self) noexcept nogil
    cdef double float32_error(self) noexcept nogil
    cdef double goal(self) noexcept nogil
    cdef void count_round(self, double gain) noexcept nogil
    cdef void count_verification(self) noexcept nogil
    cdef bint has_stalled(self) noexcept nogil
    cdef bint is_chasing_float32(self) noexcept nogil
    cdef bint _is_level(self, double share) noexcept nogil
    cdef bint is_cycling(self, double true_objective) noexcept nogil
