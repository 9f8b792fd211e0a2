"""The outer loop of SMO, and its one entry: `Solver.solve`.

A round selects a working set, optimises it by pair steps, and updates the gradient for the variables that
moved. Where pair steps are slow, the active-set method solves the working set instead. Nothing is called
converged before every variable is active and the deciding residuals are recomputed in float64.
"""

cimport cython
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t

import numpy as np

from .._kernel.matrix cimport Usage
from .._native.costs cimport FLOAT64_COST
from .._native.loops cimport Index
from .._native.memory cimport address, doubles, indices
from .._native.pool cimport ThreadPool, seconds_now
from .._qp.history cimport History, Moment
from .._qp.report_row cimport (
    CALLBACK, CONVERGED, MAX_ITER, MAX_TIME, PRECISION_LIMIT, RUNNING, SMO, STALLED, UNBOUNDED, Ending, Row, Status
)
from .._qp.runs cimport for_each_problem, run_start
from .._qp.slopes cimport MAX_GROUPS
from .._qp.spread cimport Spread
from .._qp.totals cimport Totals, bias_within
from .active_set cimport ActiveSet
from .pair_steps cimport PairSteps
from .policy cimport (
    ACTIVE_SET_AIM, ALLOWANCE_DECAY, DISTORTED_SHARE, EXACT_FLOORS, FIRST_GAIN_CHECK, FIRST_NOISE_CHECK,
    FLOAT32_ALLOWANCE, HARMLESS_ERROR, IDLE_MARGIN, IDLE_ROUNDS_PER_ATTEMPT, LEAST_FACTORISATIONS, MAX_IDLE_IN_FLOAT32,
    MAX_POLISHING_ROUNDS, OBJECTIVE_WORK_SHARE, ON_DEMAND_SHARE, PAIR_AIM, SLOW_STEPS,
    SUBSAMPLE_END, SUBSAMPLE_GOAL, SUBSAMPLE_MARGIN, SUBSAMPLE_ROUNDS, WORK_PER_CALL, WORK_PER_PRIMAL, Policy,
    active_set_work
)
from .stopping cimport StoppingRule
from .variables cimport DECIDING, EVERY_ROW, SUPPORT, Scan, Scope, Variables, Verification
from .working_set cimport WorkingSet

from .._qp.report import Report, Reports
from .._qp.report_table import ROW
from .._qp.result import Result


@cython.final
cdef class Solver:
    cdef ThreadPool pool
    cdef WorkingSet working_set
    cdef PairSteps pair_steps
    cdef ActiveSet active_set
    cdef Policy policy
    cdef StoppingRule rule
    cdef History history
    # Of the call.
    cdef Variables variables
    cdef object observer
    cdef double deadline, objective_limit
    cdef Index first_step, max_steps, least_subsampled
    cdef bint shrinks, polishes, must_verify, has_primal, keeps_history
    # Of the problem in hand.
    cdef Status status
    cdef readonly Index n_steps
    cdef Index n_rounds, polishing_rounds_left
    cdef double started, first_work, work, allowance
    cdef Usage first_usage
    cdef bint verifies  # if not, it verifies only once float32's error could be near the tolerance
    cdef bint is_float64, trusts_float32
    cdef bint is_shrunk_by_subsample
    cdef double unobserved_work, primal, primal_due

    def __init__(self, ThreadPool pool not None, Index max_active_set):
        self.pool, self.working_set, self.policy = pool, WorkingSet(), Policy(max_active_set)
        self.pair_steps, self.active_set = PairSteps(self.working_set), ActiveSet(self.working_set, pool)
        self.rule, self.history, self.unobserved_work = StoppingRule(self.working_set), History(), INFINITY

    def solve(
        self, Variables variables not None, problem, options, double max_seconds, observer, bint has_primal,
        double objective_limit=INFINITY,
    ):
        """Solve the problems in turn. The time covers them all, and ends once `observer` has stopped one."""
        cdef Index n = len(problem.ids), count = len(problem.ends), k
        beta, residual, units = np.empty(n), np.empty(n), for_each_problem(problem.unit, count)
        rows, endings = np.zeros(count, ROW), np.empty((count, sizeof(Ending) // 8))
        cdef const Index* end = indices(problem.ends, count)
        cdef const double* unit = doubles(units, count)
        cdef double* betas = doubles(beta, n)
        cdef double* residuals = doubles(residual, n)
        cdef Row* row = <Row*>address(rows)
        cdef Ending* ending = <Ending*>address(endings)
        self._configure(problem, options)
        self.deadline, self.objective_limit, self.has_primal = seconds_now() + max_seconds, objective_limit, has_primal
        self.variables, self.observer = variables, observer
        try:
            variables.bind(problem)
            with nogil:
                for k in range(count):
                    self.rule.unit = unit[k]
                    self._start(k, end[k] - run_start(end, k))
                    self._run()
                    self._end(row + k, ending + k)
                    variables.store(betas + run_start(end, k), residuals + run_start(end, k))
        finally:
            self.variables = self.observer = None
            reports = Reports(rows, self.history.take())
        return Result(beta, residual, problem.ends, reports, endings[:, :2], *endings.T[2:], np.empty(count, object))

    cdef int _configure(self, problem, options) except -1:
        self.rule.tol = options.tol if options.is_rough else options.tol * problem.tol_share
        self.rule.n_deviations, self.rule.is_relative = options.n_deviations, problem.is_relative
        self.rule.sums_to_zero = isinstance(problem.total, float) and problem.total == 0
        self.first_step, self.max_steps = options.steps_done, options.max_iter
        self.keeps_history = options.keeps_history
        self.shrinks, self.least_subsampled = options.shrinking, options.sizes.smo_subsample
        self.polishes, self.must_verify = options.polishes, options.verifies or options.polishes
        return 0

    cdef int _run(self) except -1 nogil:
        self._start_from_subsample()
        while self.status == RUNNING:
            if self.rule.violation <= self.rule.goal() and not self._is_due_for_active_set():
                self._confirm()
            elif self.is_shrunk_by_subsample and self.rule.violation < SUBSAMPLE_END * self.rule.scale:
                self._unshrink()
            elif not self._stop_at_limits():
                self._shrink()
                self._round()
        return 0

    cdef int _round(self) except -1 nogil:
        cdef Scan* scan = &self.rule.scan
        cdef Index max_steps = self.max_steps - self.n_steps if self.max_steps >= 0 else 1 << 30, size
        cdef double work_before = self.policy.work, reduction
        if self.rule.is_polishing or self.rule.n_idle_rounds % IDLE_ROUNDS_PER_ATTEMPT == IDLE_ROUNDS_PER_ATTEMPT // 2:
            self.policy.uses_active_set = True
        self.policy.uses_active_set |= self._is_due_for_active_set()
        cdef bint uses_active_set = self.policy.uses_active_set
        if uses_active_set and self.rule.float32_error() > HARMLESS_ERROR * self.rule.final_goal():
            self._verify()

        self._select()
        self.working_set.may_wait = not uses_active_set and self.policy.moved_share < ON_DEMAND_SHARE
        size = self.working_set.entries.size()
        if uses_active_set:
            self._solve_by_active_set(max_steps)
        else:
            reduction = self.policy.reduction(size == scan.n_active)
            while True:
                self.variables.compute_block(self.working_set, self.is_float64)
                self.pair_steps.take(
                    PAIR_AIM * self.rule.goal(), reduction, self.policy.relaxation(),
                    min(max_steps, self.policy.max_steps(size)),
                )
                self.pool.count_work(self.working_set.step_work())
                if self._accepts_pair_steps():
                    break
            self.policy.after_pair_steps(self.working_set, scan, self.rule.violation, self.rule.final_goal())

        # Even an exact move may be so short that float32 carries it to the other rows.
        cdef bint is_short = self._move_error() < ACTIVE_SET_AIM * self.rule.final_goal()
        self.variables.move(self.working_set, self.working_set.is_float64 and not (is_short and self.trusts_float32))
        self._scan()
        if uses_active_set and self.working_set.n_steps > SLOW_STEPS * size:
            self._verify()  # so many steps may be chasing rounding noise, which this measures
        return self._count_round(self.policy.work - work_before)

    cdef int _select(self) except -1 nogil:
        cdef Scan* scan = &self.rule.scan
        cdef Index n_near = self.policy.n_near(scan) if self.variables.has_neighbourhoods else 0
        self.policy.is_near = n_near > 0
        if n_near:
            return self.variables.select_near(self.working_set, n_near)
        return self.variables.select(
            self.working_set, self.policy.n_kept(scan), self.policy.n_new(scan), self.policy.threshold
        )

    cdef inline double _move_error(self) noexcept nogil:
        return self.working_set.error_bound[0] * self.working_set.distance()

    cdef bint _accepts_pair_steps(self) noexcept nogil:
        """Steps in float32 are undone, to be taken in float64, if their error could outweigh the violation."""
        cdef double error = self._move_error()
        if not (self.is_float64 or error <= self.rule.violation and self.working_set.n_steps):
            self.working_set.undo()
            self.is_float64 = True
            return False
        if self.trusts_float32 and 0 < error < HARMLESS_ERROR * self.rule.violation:
            self.is_float64 = False
        return True

    cdef int _solve_by_active_set(self, Index max_steps) except -1 nogil:
        cdef double size = self.working_set.entries.size()
        cdef double budget = max(self.policy.work, LEAST_FACTORISATIONS * active_set_work(size))
        self.variables.compute_block(self.working_set, True)
        cdef double before = self.pool.work
        cdef bint is_final = self.polishing_rounds_left and self.variables.traits.is_small
        cdef double goal = self.rule.floor() if is_final else self.rule.final_goal()
        self.active_set.solve(ACTIVE_SET_AIM * goal, budget, max_steps, self.deadline)
        cdef double value_work = self.variables.traits.value_cost * size * (size + self.rule.scan.n_active)
        self.policy.after_active_set(self.working_set, self.pool.work - before + value_work)
        self.polishing_rounds_left -= self.rule.is_polishing
        return 0

    cdef int _start_from_subsample(self) except -1 nogil:
        """Solve the subsample roughly first. Rows far from its boundary are shrunk for the first rounds."""
        cdef bint is_cold = self.rule.scan.size == 0 and self.variables.n_groups == 1
        cdef bint is_large = self.rule.scan.n_active >= self.least_subsampled
        if not (is_cold and is_large and self.shrinks) or self.variables.traits.reads_memory:
            return 0
        if not self.variables.keep_subsample():
            return 0
        self._scan()
        while self.rule.violation > SUBSAMPLE_GOAL * self.rule.scale and self.n_rounds < SUBSAMPLE_ROUNDS:
            if self._stop_at_limits():
                return 0
            self._round()
        cdef double below = self.rule.centre(0) - SUBSAMPLE_MARGIN * self.rule.scale
        cdef double above = self.rule.centre(0) + SUBSAMPLE_MARGIN * self.rule.scale
        self._unshrink()
        self.allowance = FLOAT32_ALLOWANCE * self.rule.scale
        self.policy.reset(self.variables.traits)
        if self.variables.shrink(&below, &above):
            self.is_shrunk_by_subsample = True
            self._scan()
        return 0

    cdef int _shrink(self) except -1 nogil:
        cdef double[MAX_GROUPS] below, above
        cdef int g
        if not self.shrinks or self.variables.traits.is_small or self.n_rounds == 0:
            return 0
        if self.rule.scan.n_active <= 2 * self.policy.n_new(&self.rule.scan):
            return 0
        for g in range(self.variables.n_groups):
            below[g] = self.rule.centre(g) - IDLE_MARGIN * self.rule.violation
            above[g] = self.rule.centre(g) + IDLE_MARGIN * self.rule.violation
        return self._scan() if self.variables.shrink(below, above) else 0

    cdef int _unshrink(self) except -1 nogil:
        self.is_shrunk_by_subsample = False
        self.work += self.rule.scan.backlog
        self.variables.unshrink(self.allowance)
        self.allowance *= ALLOWANCE_DECAY
        return self._scan()

    cdef int _scan(self) except -1 nogil:
        self.variables.scan(self.policy.n_buckets(&self.rule.scan), &self.rule.scan)
        self.rule.adopt_scan(self.variables.n_groups)
        return 0

    cdef int _confirm(self) except -1 nogil:
        """Check an apparent solution against all the rows, in their own scale, and in float64."""
        if self.rule.violation > self.rule.final_goal():
            return self._verify()
        if self.rule.scan.n_shrunk:
            self._unshrink()
            if self.rule.violation > max(self.rule.goal(), 0 if self.rule.is_polishing else self.rule.tolerance()):
                return 0
        self._measure_scale()
        if self.rule.violation > max(self.rule.goal(), self.rule.tolerance()):
            return 0
        self._verify()
        if self.rule.scaled_tol < self.rule.tol and not self.variables.traits.is_small:
            self._measure_scale()
        if self.rule.is_met():
            self.rule.is_polishing = self._may_polish()
            self.status = RUNNING if self.rule.is_polishing else CONVERGED
            return 0
        self.rule.count_verification()
        # Between near-copies of a row, float32's error exceeds the curvature and the steps wander.
        if self.rule.n_idle_verifications >= MAX_IDLE_IN_FLOAT32 and self.trusts_float32:
            self.is_float64, self.trusts_float32, self.rule.n_idle_verifications = True, False, 0
        if self.rule.violation <= self.rule.final_goal():
            self.status = CONVERGED if self.rule.keeps_promise() else PRECISION_LIMIT
        return 0

    cdef inline bint _is_due_for_active_set(self) noexcept nogil:
        """A small problem that is to end with that method turns to it after one round."""
        return self.variables.traits.is_small and self.n_rounds == 1 and self._may_polish()

    cdef inline bint _may_polish(self) noexcept nogil:
        return self.polishing_rounds_left > 0 and self.rule.violation > EXACT_FLOORS * self.rule.floor()

    cdef int _measure_scale(self) except -1 nogil:
        cdef Spread sums
        self.variables.spread(0, &sums)
        self.variables.spread(sums.scores / max(sums.count, 1), &sums)
        self.rule.adopt_spread(&sums)
        return 0

    cdef int _verify(self) except -1 nogil:
        cdef Scan* scan = &self.rule.scan
        cdef Verification found
        cdef Scope scope = DECIDING
        cdef double n_values = <double>scan.n_support * (scan.n_support - scan.n_free)
        cdef double support_work = FLOAT64_COST * self.variables.traits.value_cost * n_values
        if self.polishes or self.rule.scaled_tol < DISTORTED_SHARE * self.rule.tol * self.rule.unit:
            scope = EVERY_ROW
        elif self.rule.violation <= self.rule.tolerance() and support_work < OBJECTIVE_WORK_SHARE * self.policy.work:
            scope = SUPPORT
        self.verifies = self.verifies or self.rule.float32_error() > self.rule.final_goal()
        found.n_recomputed = self.verifies
        while found.n_recomputed:  # each pass can move the extremes towards other rows that may be in error
            self.variables.verify(scan.bottom, scan.top, scope, &found)
            self.rule.noise = found.noise
            self._scan()
        return 0

    cdef int _stop_at_limits(self) except -1 nogil:
        """End the polishing or the problem if it must end. Returns whether either did."""
        # Unshrinking is still to come, and takes its share of the time.
        cdef double slowdown = 1 + self.rule.scan.backlog / (self.rule.scan.work - self.first_work + 1)
        cdef double finished_at = 0
        if self.deadline < INFINITY:
            finished_at = self.started + (seconds_now() - self.started) * slowdown
        cdef bint has_stalled = self.rule.has_stalled()
        if self.rule.is_polishing and (has_stalled or self.polishing_rounds_left == 0):
            self.rule.is_polishing = self.policy.uses_active_set = False
            self.polishing_rounds_left = self.rule.n_idle_rounds = self.rule.n_idle_verifications = 0
            return 1
        has_stalled = has_stalled or self._is_cycling()
        if self.rule.objective >= self.objective_limit:
            self.status = UNBOUNDED
        elif 0 <= self.max_steps <= self.n_steps:
            self.status = MAX_ITER
        elif finished_at >= self.deadline:
            self.status = MAX_TIME
        elif has_stalled:
            self.status = STALLED
        elif self.observer is not None and self.n_rounds and self.unobserved_work >= WORK_PER_CALL and self._observe():
            self.status, self.deadline = CALLBACK, 0
        else:
            return 0
        self._unshrink()
        if has_stalled or self.rule.violation <= self.rule.tolerance():
            self._measure_scale()
            self._verify()
            self._measure_scale()
            if self.rule.is_met() or self.status == STALLED and self.rule.keeps_promise():
                self.status = CONVERGED
            elif self.status == STALLED and self.rule.is_near_floor():
                self.status = PRECISION_LIMIT
        return 1

    cdef int _is_cycling(self) except -1 nogil:
        """Asked at each doubling of the rounds. In float32, the remedy is to go on without it."""
        cdef Row row
        cdef Ending found
        cdef bint has_float32 = self.variables.traits.has_float32
        cdef Index first = FIRST_NOISE_CHECK if has_float32 else FIRST_GAIN_CHECK
        if self.n_rounds < first or self.n_rounds & (self.n_rounds - 1):
            return False
        if has_float32:
            if self.rule.is_chasing_float32():
                self.is_float64, self.trusts_float32, self.policy.uses_active_set = True, False, True
            return False
        self._unshrink()
        self._sum_objectives(&row, &found)
        return self.rule.is_cycling(row.dual)

    cdef int _observe(self) except -1 with gil:
        """Give the observer a report, whose primal objective may be that of an earlier round."""
        cdef Row row
        cdef Ending found
        cdef double dual = self.rule.objective
        if self.work >= self.primal_due:
            self._sum_objectives(&row, &found)
            self.primal = row.dual + row.gap
            self.primal_due = self.work + WORK_PER_PRIMAL * (self.rule.scan.n_active + self.rule.scan.n_shrunk)
        self._count_usage(&row)
        self.unobserved_work, row.gap = 0, max(self.primal - dual, 0)
        primal, gap = (dual + row.gap, row.gap) if self.has_primal else (None, None)
        return bool(self.observer(Report(
            "running", "smo", self.n_steps, self.rule.violation, primal, dual, gap, seconds_now() - self.started,
            row.n_computed, row.n_reused, row.bytes_held,
        )))

    cdef int _start(self, Index number, Index n) except -1 nogil:
        cdef Totals totals
        cdef double[MAX_GROUPS] biases = [0, 0]
        self.status, self.started, self.n_steps, self.n_rounds = RUNNING, seconds_now(), self.first_step, 0
        self.variables.usage(&self.first_usage)
        cdef double target_range = self.variables.load(number)
        self.trusts_float32, self.verifies = self.variables.traits.has_float32, self.must_verify
        self.is_float64, self.is_shrunk_by_subsample = not self.trusts_float32, False
        self.polishing_rounds_left = MAX_POLISHING_ROUNDS if self.polishes else 0
        self.policy.reset(self.variables.traits)
        self.rule.reset(self.trusts_float32)
        self.rule.scan.n_active, self.rule.scan.n_shrunk, self.rule.scan.n_free = n, 0, 0
        self._scan()
        self.rule.scale, self.first_work = max(target_range, self.rule.violation), self.rule.scan.work
        self.allowance = FLOAT32_ALLOWANCE * self.rule.scale
        if self.rule.scan.size:
            self.variables.total(biases, &totals)
            self.rule.objective = totals.linear - 0.5 * totals.quadratic
        self.rule.checked_objective, self.primal_due = self.rule.objective, 0
        self.work = self.variables.traits.value_cost * n * self.rule.scan.n_support
        return self.history.begin(self._moment()) if self.keeps_history else 0

    cdef int _count_round(self, double work) except -1 nogil:
        self.n_rounds += 1
        self.n_steps += self.working_set.n_steps
        self.work += work
        self.unobserved_work += work
        self.rule.count_round(self.working_set.gain)
        return self.history.add_round(self.n_rounds, self._moment()) if self.keeps_history else 0

    cdef inline Moment _moment(self) noexcept nogil:
        return Moment(seconds_now() - self.started, self.n_steps, self.rule.violation, self.rule.objective)

    cdef int _end(self, Row* row, Ending* out) except -1 nogil:
        cdef bint is_zero = self.status == CONVERGED and self.rule.score_size <= self.rule.zero_size
        cdef Moment moment = self._moment()
        self._sum_objectives(row, out)
        self._count_usage(row)
        if self.status == CONVERGED and not isfinite(row.dual + out.biases[0]):
            self.status = PRECISION_LIMIT  # NaN passes every comparison unseen
        row.status, row.method, row.n_steps, row.violation = self.status, SMO, self.n_steps, self.rule.violation
        row.has_primal = row.has_gap = self.has_primal
        row.primal, row.gap = row.dual + row.gap if self.has_primal else 0, row.gap if self.has_primal else 0
        row.seconds, row.n_moments = moment.seconds, self.history.end(moment) if self.keeps_history else -1
        out.tolerance, out.zero = self.rule.tolerance(), self.rule.zero_size if is_zero else 0
        out.work, out.noise = self.work, self.rule.noise
        return 0

    cdef int _sum_objectives(self, Row* row, Ending* out) except -1 nogil:
        """The biases, βᵀKβ, the dual objective and the gap. Shrunk rows count as they last were."""
        cdef Totals totals
        cdef int g
        out.biases = [0, 0]
        self.variables.total(out.biases, &totals)
        for g in range(self.variables.n_groups):
            out.biases[g] = bias_within(&totals, g, self.rule.scan.top[g], self.rule.scan.bottom[g])
        self.variables.total(out.biases, &totals)
        row.dual = self.rule.objective if self.rule.scan.n_shrunk else totals.linear - 0.5 * totals.quadratic
        out.squared_norm, row.gap = totals.quadratic, max(totals.gap, 0)
        return 0

    cdef int _count_usage(self, Row* row) except -1 nogil:
        cdef Usage usage
        self.variables.usage(&usage)
        row.n_computed = <int64_t>(usage.n_computed - self.first_usage.n_computed)
        row.n_reused, row.bytes_held = <int64_t>(usage.n_reused - self.first_usage.n_reused), <int64_t>usage.bytes_held
        return 0
