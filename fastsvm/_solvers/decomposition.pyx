"""The outer loop of the two-level solver.

A round picks a block of violators, optimises it by pair steps, and updates the residuals for the
variables that moved. Where pair steps crawl, the round solves its block exactly instead. Nothing is
called converged before every variable is thawed and the deciding residuals are recomputed in float64.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, isfinite

import numpy as np

from .._kernel.crew cimport Crew, seconds_now
from .._kernel.loops cimport DOUBLE_COST, Index, round_up
from .._kernel.memory cimport address
from .block cimport Block
from .finish cimport ActiveSet, finish_work
from .pacing cimport Pacing
from .slopes cimport MAX_BLOCK, MAX_GROUPS, SINGLE_ALLOWANCE, middle
from .spread cimport Spread, scaled_tolerance, score_scale, score_size, zero_size
from .totals cimport Totals, bias_within
from .variables cimport DECIDING, EVERY_ROW, SUPPORT, Audit, Scope, Variables

OUTCOMES = "running", "converged", "max_iter", "max_time", "callback", "precision_limit", "stalled", "unbounded"

# Aiming a little under `tol` leaves room for float32's errors, so that one audit usually suffices.
cdef double AIM = 0.9
# The estimates of rounding error are about this many times the errors that occur.
cdef double PESSIMISM = 10
# A row on demand costs two or three times its share of a whole square, which threads also divide.
cdef double LAZY_SHARE = 0.4
# Of the violation. Nearer rows would often be needed again.
cdef double IDLE_MARGIN = 0.6
cdef Index STEPS_PER_MEMBER = 4
cdef Index SCOUTED_ONE_IN = 8, SCOUTING_ROUNDS = 12
cdef Index MAX_IDLE_ROUNDS = 30, MAX_IDLE_AUDITS = 6, MAX_POLISHING_ROUNDS = 6, HISTORY_ROWS = 512
# Nominal nanoseconds of solving between two calls of the observer, and for each variable between two
# passes that update the primal objective. Both are some twenty times the cost, so watching is cheap.
cdef double WORK_PER_CALL = 40e3, WORK_PER_PRIMAL = 300
# Once the tolerance is below this share of `tol`, float32's errors in any row could distort the scale.
cdef double BLURRED_SHARE = 0.01
cdef Index MAX_IDLE_SINGLE_AUDITS = 3  # in a row, after which the fit goes on in float64
cdef Index FIRST_CHECK = 256  # rounds, which few fits reach


@cython.final
cdef class Decomposition:
    """Solves whichever problem `variables` holds. The public attributes are its settings."""

    def __init__(self, Variables variables not None, Crew crew not None, Index max_block):
        self.variables, self.crew, self.block, self.unobserved_work = variables, crew, Block(), INFINITY
        self.active_set, self.pacing = ActiveSet(self.block, crew), Pacing(variables, min(max_block, MAX_BLOCK))

    def solve(self, Index n_variables, double scale):
        """Run to the end and name the outcome. `scale` is the size of the residuals that matter."""
        with nogil:
            self.run(n_variables, scale)
        return OUTCOMES[<int>self.outcome]

    cdef int run(self, Index n_variables, double scale) except -1 nogil:
        self._start(n_variables, scale)
        self._scout()
        while self.outcome == RUNNING:
            if self.violation <= self._goal():
                self._confirm()
            elif self.has_guessed and self.violation < 0.3 * self.scale:
                self._thaw()  # rows frozen on a sample's word may yet upset a fine solution
            elif not self._stop_at_limits():
                self._shrink()
                self._round()
        return 0

    cdef int _scout(self) except -1 nogil:
        """Solve a sample roughly first. Its boundary spares the other rows the first, wild rounds."""
        cdef double below, above
        cdef bint is_cold = self.survey.size == 0 and self.variables.n_groups == 1
        if not is_cold or self.variables.caches or self.survey.n_active < self.least_scouted or not self.shrinking:
            return 0
        if not self.variables.sample(SCOUTED_ONE_IN):
            return 0
        self._look()
        while self.violation > 0.5 * self.scale and self.n_rounds < SCOUTING_ROUNDS:
            if self._stop_at_limits():
                return 0
            self._round()
        below, above = self._centre(0) - 0.15 * self.scale, self._centre(0) + 0.15 * self.scale
        self._thaw()
        self.allowance = SINGLE_ALLOWANCE * self.scale
        self.pacing.reset()
        if self.variables.shrink(&below, &above, 0.2):
            self.has_guessed = True
            self._look()
        return 0

    cdef int _round(self) except -1 nogil:
        # Idle rounds try the exact finish now and then, as the one cure there is.
        self.pacing.finishing = self.pacing.finishing or self.polishing or self.n_idle_rounds % 8 == 4
        cdef bint exactly = self.pacing.finishing
        cdef double work_before = self.pacing.work
        cdef Index max_steps = self.max_steps - self.n_steps if self.max_steps >= 0 else 1 << 30
        if exactly and self._drift_error() > 0.1 * self._final_goal():
            self._audit()
        self.variables.select(
            self.block, self.pacing.n_kept(&self.survey), self.pacing.n_new(&self.survey),
            self.pacing.greed,
        )
        self.block.relaxation = self.pacing.relaxation()
        self.block.is_lazy = not exactly and self.pacing.moved_share < LAZY_SHARE
        if exactly:
            self._solve_exactly(max_steps)
        else:
            self._take_pair_steps(max_steps)
        # Even an exact move may be so short that float32 carries it to the other rows.
        cdef bint is_short = self.block.exposure[0] * self.block.distance() < 0.5 * self._final_goal()
        self.variables.move(self.block, self.block.precise and not (is_short and self._trusts_single()))
        self._look()
        self.work += self.pacing.work - work_before
        self.unobserved_work += self.pacing.work - work_before
        return self._count_round()

    cdef int _take_pair_steps(self, Index max_steps) except -1 nogil:
        """In float32, unless its error for so long a move could outweigh the violation."""
        cdef Index size = self.block.members.size()
        cdef double reduction = 0.02 if size == self.survey.n_active else self.pacing.reduction(), error
        while True:
            self.variables.fill(self.block, self.precise)
            self.block.take_pair_steps(0.8 * self._goal(), reduction, min(max_steps, STEPS_PER_MEMBER * size))
            self.crew.spend(self.block.step_work())
            error = self.block.exposure[0] * self.block.distance()
            if self.precise or error <= self.violation and self.block.n_steps:
                break
            self.block.undo()
            self.precise = True
        if self._trusts_single() and 0 < error < 0.1 * self.violation:
            self.precise = False
        self.pacing.after_pair_steps(self.block, &self.survey, self.violation, self._final_goal())
        return 0

    cdef int _solve_exactly(self, Index max_steps) except -1 nogil:
        # Its budget is all the work so far, so a fruitless attempt at most doubles the total.
        cdef double size = self.block.members.size(), budget = max(self.pacing.work, 8 * finish_work(size))
        self.variables.fill(self.block, True)
        cdef double before = self.crew.work
        self.active_set.solve(0.5 * self._final_goal(), budget, max_steps, self.started + self.max_seconds)
        self.pacing.after_finish(
            self.block, self.crew.work - before + self.variables.value_cost * size * (size + self.survey.n_active)
        )
        self.polishing_rounds_left -= self.polishing
        return 0

    cdef int _shrink(self) except -1 nogil:
        """Freeze the variables that no present violator would pair with."""
        cdef double below[MAX_GROUPS]
        cdef double above[MAX_GROUPS]
        cdef int g
        if not self.shrinking or self.survey.n_active <= 2 * self.pacing.n_new(&self.survey) or self.n_rounds == 0:
            return 0
        for g in range(self.variables.n_groups):
            below[g] = self._centre(g) - IDLE_MARGIN * self.violation
            above[g] = self._centre(g) + IDLE_MARGIN * self.violation
        # Cached columns have to follow each reordering, so it must gain more.
        if self.variables.shrink(below, above, 0.5 if self.variables.caches else 0.2):
            self._look()
        return 0

    cdef int _confirm(self) except -1 nogil:
        """Check an apparent solution against all the rows, and in float64."""
        if self.violation > self._final_goal():
            return self._audit()
        if self.survey.n_frozen:
            self._thaw()
            if self.violation > max(self._goal(), 0 if self.polishing else self._tolerance()):
                return 0
        self._measure_scale()
        # An audit now would be wasted, since the scale has turned out to need more rounds.
        if self.violation > max(self._goal(), self._tolerance()):
            return 0
        self._audit()
        if self.scaled_tol < self.tol:
            self._measure_scale()
        if self._is_within_tolerance():
            self.polishing = self.polishing_rounds_left > 0 and self.violation > 16 * self._floor()
            self.outcome = RUNNING if self.polishing else CONVERGED
            return 0
        self.n_idle_audits = 0 if self.violation < 0.7 * self.least_audited else self.n_idle_audits + 1
        self.least_audited = min(self.least_audited, self.violation)
        # Between near-copies of a row, float32's error exceeds the curvature and the steps wander.
        if self.n_idle_audits >= MAX_IDLE_SINGLE_AUDITS and self._trusts_single():
            self.precise = self.single_has_failed = True
            self.n_idle_audits = 0
        if self.violation <= self._final_goal():
            self.outcome = CONVERGED if self._keeps_promise() else PRECISION_LIMIT
        return 0

    cdef int _measure_scale(self) except -1 nogil:
        """Tighten the tolerance to the scale of the present scores. No variable may be frozen."""
        cdef Spread sums
        self.variables.spread(0, &sums)
        self.variables.spread(sums.scores / max(sums.count, 1), &sums)
        self.score_size = score_size(&sums, self.sums_to_zero)
        self.zero_size = zero_size(&sums, self._floor(), self.scale)
        self.scaled_tol = scaled_tolerance(
            self.tol, self.unit * self._margin(), score_scale(&sums, self.sums_to_zero, self.n_deviations),
            self.violation, self.zero_size,
        ) / (self._margin() or 1)
        return 0

    cdef int _stop_at_limits(self) except -1 nogil:
        """End the fit if it must end. Returns whether it took action."""
        # Thawing is still to come, and takes its share of the time.
        cdef double seconds = (seconds_now() - self.started) * (
            1 + self.survey.backlog / (self.survey.work - self.first_work + 1)
        )
        cdef bint stuck = (
            self.n_idle_rounds > MAX_IDLE_ROUNDS or not isfinite(self.violation)
            or self.n_idle_audits > (MAX_IDLE_AUDITS if self._is_near_floor() else MAX_IDLE_ROUNDS)
        )
        if self.polishing and (stuck or self.polishing_rounds_left == 0):
            self.polishing, self.pacing.finishing = False, False
            self.polishing_rounds_left, self.n_idle_rounds, self.n_idle_audits = 0, 0, 0
            return 1
        stuck = stuck or self._is_cycling()
        if self.objective >= self.objective_limit:
            self.outcome = UNBOUNDED
        elif 0 <= self.max_steps <= self.n_steps:
            self.outcome = MAX_ITER
        elif seconds >= self.max_seconds:
            self.outcome = MAX_TIME
        elif stuck:
            self.outcome = STALLED
        elif self._is_observed_now() and self._observe():
            self.outcome = CALLBACK
        else:
            return 0
        self._thaw()
        if stuck or self.violation <= self._tolerance():
            self._measure_scale()
            self._audit()
            self._measure_scale()
            if self._is_within_tolerance() or self.outcome == STALLED and self._keeps_promise():
                self.outcome = CONVERGED
            elif self.outcome == STALLED and self._is_near_floor():
                self.outcome = PRECISION_LIMIT
        return 1

    cdef int _is_cycling(self) except -1 nogil:
        """At each doubling of the rounds: whether the violation is level and the steps' gains unreal.

        Rounding, and given kernel values that are noisy or not quite symmetric, let steps gain for ever.
        """
        cdef Summary found
        if self.variables.has_single or self.n_rounds < FIRST_CHECK or self.n_rounds & (self.n_rounds - 1):
            return False
        self._thaw()
        self.summarise(&found)
        cdef double claimed = self.claimed_gain, gain = found.dual - self.checked_objective
        self.claimed_gain, self.checked_objective = 0, found.dual
        cdef bint is_level = self.recent_violation > 0.7 * self.checked_violation
        self.checked_violation, self.recent_violation = self.recent_violation, INFINITY
        return is_level and gain < 0.1 * claimed + self.noise * self.survey.size

    cdef bint _is_observed_now(self) noexcept nogil:
        return self.observer is not None and self.n_rounds and self.unobserved_work >= WORK_PER_CALL

    cdef int _observe(self) except -1 with gil:
        self.unobserved_work = 0
        return bool(self.observer())

    cdef int _look(self) except -1 nogil:
        cdef int g
        self.variables.survey(round_up(self.pacing.n_new(&self.survey), 8), &self.survey)
        self.violation = 0
        for g in range(self.variables.n_groups):
            self.violation = max(self.violation, self.survey.top[g] - self.survey.bottom[g])
        return 0

    cdef int _thaw(self) except -1 nogil:
        self.has_guessed = False
        self.work += self.survey.backlog
        self.variables.thaw(self.allowance)
        # On an ill-conditioned problem, chasing one thaw's errors moves β far enough to cause the next's.
        self.allowance *= 0.03
        return self._look()

    cdef int _audit(self) except -1 nogil:
        cdef Audit audit
        cdef bint is_blurred = self.scaled_tol < BLURRED_SHARE * self.tol * self.unit
        cdef Scope scope = EVERY_ROW if self.polishes or is_blurred else DECIDING
        # The harder the problem, the more float32 blurs the objectives, and the less this adds.
        cdef double n_values = <double>self.survey.n_support * (self.survey.n_support - self.survey.n_free)
        cdef double work = DOUBLE_COST * self.variables.value_cost * n_values
        if scope == DECIDING and self.violation <= self._tolerance() and work < 0.05 * self.pacing.work:
            scope = SUPPORT
        self.audits = self.audits or self._drift_error() > self._final_goal()
        audit.n_recomputed = self.audits
        while audit.n_recomputed:  # each pass can move the extremes towards other doubtful rows
            self.variables.audit(self.survey.bottom, self.survey.top, scope, &audit)
            self.noise = audit.noise
            self._look()
        return 0

    cdef inline double _centre(self, int group) noexcept nogil:
        return middle(self.survey.top[group], self.survey.bottom[group])

    cdef inline bint _trusts_single(self) noexcept nogil:
        return self.variables.has_single and not self.single_has_failed

    cdef double _margin(self) noexcept nogil:
        """The unit of `tol`."""
        return 0.5 * fabs(self._centre(0) - self._centre(1)) if self.relative else 1

    cdef bint _keeps_promise(self) noexcept nogil:
        return self.violation + self.noise <= self.tol * self._margin()

    cdef double _tolerance(self) noexcept nogil:
        return self.scaled_tol * self._margin()

    cdef bint _is_within_tolerance(self) noexcept nogil:
        return self.violation + self.noise <= self._tolerance()

    cdef double _floor(self) noexcept nogil:
        """The smallest violation that float64 can tell from zero."""
        return max(0.5 * self.noise, self.block.exposure[1] * self.survey.size / PESSIMISM, DBL_EPSILON * self.scale)

    cdef bint _is_near_floor(self) noexcept nogil:
        return self.violation <= PESSIMISM * PESSIMISM * self._floor()

    cdef double _final_goal(self) noexcept nogil:
        return max(self._floor(), 0 if self.polishing else AIM * (self._tolerance() - self.noise))

    cdef double _drift_error(self) noexcept nogil:
        return self.block.exposure[0] * self.survey.drift / PESSIMISM if self.variables.has_single else 0

    cdef double _goal(self) noexcept nogil:
        """The violation at which to audit: there is no point in chasing float32's errors."""
        return max(self._final_goal(), self._drift_error())

    cdef int _start(self, Index n_variables, double scale) except -1 nogil:
        cdef Totals totals
        cdef double biases[MAX_GROUPS]
        self.outcome, self.started = RUNNING, seconds_now()
        self.n_steps = self.first_step
        self.has_guessed, self.scaled_tol, self.score_size = False, self.tol * self.unit, INFINITY
        self.n_rounds = self.n_idle_rounds = self.n_idle_audits = 0
        self.least_violation = self.least_audited = self.checked_violation = self.recent_violation = INFINITY
        self.noise, self.objective, self.precise = 0, 0, not self.variables.has_single
        self.polishing, self.polishing_rounds_left = False, MAX_POLISHING_ROUNDS if self.polishes else 0
        self.block.exposure, self.single_has_failed = [0, 0], False
        self.history.clear()
        self.history_step = 1
        self.pacing.reset()
        self.survey.n_active, self.survey.n_frozen, self.survey.n_free = n_variables, 0, 0
        self._look()
        self.scale, self.first_work = max(scale, self.violation), self.survey.work
        self.allowance = SINGLE_ALLOWANCE * self.scale
        if self.survey.size:
            biases = [0, 0]
            self.variables.total(biases, &totals)
            self.objective = totals.linear - 0.5 * totals.quadratic
        self.claimed_gain, self.checked_objective, self.primal_due = 0, self.objective, 0
        self.work = self.variables.value_cost * n_variables * self.survey.n_support
        self.history.push_back(self.moment())
        return 0

    cdef int _count_round(self) except -1 nogil:
        cdef Index k
        self.n_rounds += 1
        self.n_steps += self.block.n_steps
        self.objective += self.block.gain
        self.claimed_gain += self.block.gain
        self.recent_violation = min(self.recent_violation, self.violation)
        # A level violation is normal while variables travel to their bounds. A round is idle only
        # if the objective stands still too.
        self.n_idle_rounds += 1
        if self.violation < 0.9 * self.least_violation or self.block.gain > 1e-14 * fabs(self.objective):
            self.n_idle_rounds, self.least_violation = 0, self.violation

        # The history keeps evenly spaced rounds, and thins them whenever there are too many.
        if self.n_rounds % self.history_step == 0:
            self.history.push_back(self.moment())
        if <Index>self.history.size() == HISTORY_ROWS:
            for k in range(HISTORY_ROWS // 2):
                self.history[k] = self.history[2 * k]
            self.history.resize(HISTORY_ROWS // 2)
            self.history_step *= 2
        return 0

    cdef Moment moment(self) noexcept nogil:
        return Moment(seconds_now() - self.started, self.n_steps, self.violation, self.objective)

    cdef int summarise(self, Summary* out) except -1 nogil:
        cdef Totals totals
        cdef int g
        out.biases = [0, 0]
        self.variables.total(out.biases, &totals)
        for g in range(self.variables.n_groups):
            out.biases[g] = bias_within(&totals, g, self.survey.top[g], self.survey.bottom[g])
        self.variables.total(out.biases, &totals)
        out.dual = self.objective if self.survey.n_frozen else totals.linear - 0.5 * totals.quadratic
        out.squared_norm, out.gap = totals.quadratic, max(totals.gap, 0)
        out.tolerance = self._tolerance()
        out.zero = self.zero_size if self.outcome == CONVERGED and self.score_size <= self.zero_size else 0
        return 0

    def progress(self):
        """For the observer: the dual objective, and the primal one of this round or a recent one."""
        cdef Summary found
        if self.work >= self.primal_due:
            self.summarise(&found)
            self.primal = found.dual + found.gap
            self.primal_due = self.work + WORK_PER_PRIMAL * (self.survey.n_active + self.survey.n_frozen)
        return self.objective, max(self.primal, self.objective)

    def measure(self):
        """The fields of a `Summary`. Frozen rows count as they last were."""
        cdef Summary found
        self.summarise(&found)
        return found

    def moments(self):
        """Seconds, steps, violation and dual objective: a row for each recorded round, and the end."""
        cdef Index n = self.history.size(), k
        table = np.empty((n + 1, 4))
        cdef Moment* rows = <Moment*>address(table)
        for k in range(n):
            rows[k] = self.history[k]
        rows[n] = self.moment()
        return table
