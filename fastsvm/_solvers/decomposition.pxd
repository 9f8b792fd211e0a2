cimport cython
from libcpp.vector cimport vector

from .._kernel.crew cimport Crew
from .._kernel.loops cimport Index
from .block cimport Block
from .finish cimport ActiveSet
from .pacing cimport Pacing
from .slopes cimport MAX_GROUPS
from .variables cimport Survey, Variables


cdef enum Outcome:
    RUNNING, CONVERGED, MAX_ITER, MAX_TIME, CALLBACK, PRECISION_LIMIT, STALLED, UNBOUNDED


cdef struct Moment:
    double seconds, n_steps, violation, objective


cdef struct Summary:
    double biases[MAX_GROUPS]
    double squared_norm, dual, gap
    double tolerance  # the violation that the solver aimed for
    double zero  # if w = 0, the rounding error of a score; otherwise 0


@cython.final
cdef class Decomposition:
    cdef public double tol, max_seconds, objective_limit
    cdef public double unit, n_deviations  # `tol` shrinks with the unit, and with this many of the scores' deviations
    cdef public Index first_step, max_steps
    cdef public Index least_scouted  # the fewest variables for which a sample is solved first
    cdef public bint sums_to_zero  # whether Σβ = 0
    cdef public bint shrinking
    cdef public bint polishes  # whether to go on from `tol` to the rounding floor
    cdef public bint relative  # whether `tol` is in halves of the distance between two groups' biases
    cdef public bint audits  # if not, the solver audits only where float32's error could be near `tol`
    cdef public object observer  # called between rounds; a true result stops the solver

    cdef readonly Index n_steps, n_rounds
    cdef readonly double violation, noise
    cdef readonly double work  # nominal nanoseconds, whatever the cache held

    cdef Variables variables
    cdef Crew crew
    cdef Block block
    cdef ActiveSet active_set
    cdef Pacing pacing
    cdef Outcome outcome
    cdef Survey survey
    cdef double objective, scale, allowance, started, first_work
    cdef double scaled_tol  # `tol` in the problem's own scale, as last measured
    cdef double score_size, zero_size
    cdef double unobserved_work, primal, primal_due
    cdef double claimed_gain, checked_objective  # since, and at, the last check of progress
    cdef double recent_violation, checked_violation  # the least since that check, and between the last two
    cdef bint precise  # whether pair steps and updates need float64 at present
    cdef bint single_has_failed
    cdef bint polishing
    cdef bint has_guessed  # whether some rows are frozen by the boundary of a sample
    cdef Index polishing_rounds_left
    cdef Index n_idle_rounds, n_idle_audits
    cdef double least_violation, least_audited
    cdef vector[Moment] history
    cdef Index history_step

    cdef int run(self, Index n_variables, double scale) except -1 nogil
    cdef int _scout(self) except -1 nogil
    cdef int _round(self) except -1 nogil
    cdef int _take_pair_steps(self, Index max_steps) except -1 nogil
    cdef int _solve_exactly(self, Index max_steps) except -1 nogil
    cdef int _shrink(self) except -1 nogil
    cdef int _confirm(self) except -1 nogil
    cdef int _stop_at_limits(self) except -1 nogil
    cdef int _observe(self) except -1 with gil
    cdef bint _is_observed_now(self) noexcept nogil
    cdef int _is_cycling(self) except -1 nogil
    cdef int _measure_scale(self) except -1 nogil
    cdef bint _trusts_single(self) noexcept nogil
    cdef double _margin(self) noexcept nogil
    cdef bint _keeps_promise(self) noexcept nogil
    cdef int _look(self) except -1 nogil
    cdef int _thaw(self) except -1 nogil
    cdef int _audit(self) except -1 nogil
    cdef double _centre(self, int group) noexcept nogil
    cdef double _tolerance(self) noexcept nogil
    cdef bint _is_within_tolerance(self) noexcept nogil
    cdef double _floor(self) noexcept nogil
    cdef bint _is_near_floor(self) noexcept nogil
    cdef double _final_goal(self) noexcept nogil
    cdef double _drift_error(self) noexcept nogil
    cdef double _goal(self) noexcept nogil
    cdef int _start(self, Index n_variables, double scale) except -1 nogil
    cdef int _count_round(self) except -1 nogil
    cdef Moment moment(self) noexcept nogil
    cdef int summarise(self, Summary* out) except -1 nogil
