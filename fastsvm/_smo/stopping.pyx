"""The stopping rule: the violation to aim for, what rounding allows, and whether there is still progress."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, isfinite

from .._kernel.errors cimport ESTIMATE_OVER_TYPICAL
from .._qp.slopes cimport middle
from .._qp.spread cimport scaled_tolerance, score_scale, score_size, zero_size
from .policy cimport (
    AIM, LEAST_GAIN, MAX_IDLE_ROUNDS, MAX_IDLE_VERIFICATIONS, NEAR_FLOORS, NOISY_PROGRESS, REAL_GAIN_SHARE,
    ROUND_PROGRESS, VERIFIED_PROGRESS
)


@cython.final
cdef class StoppingRule:
    def __init__(self, WorkingSet working_set not None):
        self.working_set = working_set

    cdef void reset(self, bint has_float32) noexcept nogil:
        self.has_float32, self.is_polishing, self.scaled_tol = has_float32, False, self.tol * self.unit
        self.noise = self.objective = self.claimed_gain = 0
        self.n_idle_rounds = self.n_idle_verifications = 0
        self.least_violation = self.least_verified = self.checked_violation = self.recent_violation = INFINITY
        self.score_size, self.working_set.error_bound = INFINITY, [0, 0]

    cdef void adopt_scan(self, int n_groups) noexcept nogil:
        cdef int g
        self.violation = 0
        for g in range(n_groups):
            self.violation = max(self.violation, self.scan.top[g] - self.scan.bottom[g])

    cdef void adopt_spread(self, const Spread* sums) noexcept nogil:
        """Tighten the tolerance to the scale of the present scores."""
        self.score_size = score_size(sums, self.sums_to_zero)
        self.zero_size = zero_size(sums, self.floor(), self.scale)
        self.scaled_tol = scaled_tolerance(
            self.tol, self.unit * self.margin(), score_scale(sums, self.sums_to_zero, self.n_deviations),
            self.violation, self.zero_size,
        ) / (self.margin() or 1)

    cdef inline double centre(self, int group) noexcept nogil:
        """The bias that a group's extremes suggest."""
        return middle(self.scan.top[group], self.scan.bottom[group])

    cdef inline double margin(self) noexcept nogil:
        """The unit of `tol`."""
        return 0.5 * fabs(self.centre(0) - self.centre(1)) if self.is_relative else 1

    cdef inline double tolerance(self) noexcept nogil:
        return self.scaled_tol * self.margin()

    cdef bint is_met(self) noexcept nogil:
        return self.violation + self.noise <= self.tolerance()

    cdef bint keeps_promise(self) noexcept nogil:
        """Whether it meets `tol` itself, if not the tighter tolerance."""
        return self.violation + self.noise <= self.tol * self.margin()

    cdef double floor(self) noexcept nogil:
        """The smallest violation that float64 can tell from zero."""
        cdef double error = self.working_set.error_bound[1] * self.scan.size / ESTIMATE_OVER_TYPICAL
        return max(0.5 * self.noise, error, DBL_EPSILON * self.scale)

    cdef bint is_near_floor(self) noexcept nogil:
        return self.violation <= NEAR_FLOORS * self.floor()

    cdef double final_goal(self) noexcept nogil:
        return max(self.floor(), 0 if self.is_polishing else AIM * (self.tolerance() - self.noise))

    cdef double float32_error(self) noexcept nogil:
        """What a residual has typically gathered since the last verification."""
        return self.working_set.error_bound[0] * self.scan.unverified / ESTIMATE_OVER_TYPICAL if self.has_float32 else 0

    cdef double goal(self) noexcept nogil:
        """The violation at which to verify, since there is no point in chasing float32's errors."""
        return max(self.final_goal(), self.float32_error())

    cdef void count_round(self, double gain) noexcept nogil:
        self.objective += gain
        self.claimed_gain += gain
        self.recent_violation = min(self.recent_violation, self.violation)
        # A level violation is normal while variables travel to their bounds. A round is idle only if the
        # objective stands still too.
        self.n_idle_rounds += 1
        if self.violation < ROUND_PROGRESS * self.least_violation or gain > LEAST_GAIN * fabs(self.objective):
            self.n_idle_rounds, self.least_violation = 0, self.violation

    cdef void count_verification(self) noexcept nogil:
        """Count a verification that found the tolerance unmet."""
        cdef bint has_gained = self.violation < VERIFIED_PROGRESS * self.least_verified
        self.n_idle_verifications = 0 if has_gained else self.n_idle_verifications + 1
        self.least_verified = min(self.least_verified, self.violation)

    cdef bint has_stalled(self) noexcept nogil:
        return (
            self.n_idle_rounds > MAX_IDLE_ROUNDS or not isfinite(self.violation)
            or self.n_idle_verifications > (MAX_IDLE_VERIFICATIONS if self.is_near_floor() else MAX_IDLE_ROUNDS)
        )

    cdef bint is_chasing_float32(self) noexcept nogil:
        """Whether the violation is level, and so small that float32's errors in K could be what the steps gain."""
        cdef double error = self.working_set.error_bound[0] * self.scan.size / ESTIMATE_OVER_TYPICAL
        return self._is_level(NOISY_PROGRESS) and self.checked_violation < error

    cdef bint _is_level(self, double share) noexcept nogil:
        """Whether the least violation since the last call is above this share of the least before it."""
        cdef bint is_level = self.recent_violation > share * self.checked_violation
        self.checked_violation, self.recent_violation = self.recent_violation, INFINITY
        return is_level

    cdef bint is_cycling(self, double true_objective) noexcept nogil:
        """Whether, since the last call, the violation is level and the objective lacks the steps' gains.

        Rounding, and supplied kernel values that are noisy or not quite symmetric, let steps gain for ever.
        """
        cdef double claimed = self.claimed_gain, gain = true_objective - self.checked_objective
        self.claimed_gain, self.checked_objective = 0, true_objective
        return self._is_level(VERIFIED_PROGRESS) and gain < REAL_GAIN_SHARE * claimed + self.noise * self.scan.size
