"""The linear solver: the package's problem with K = XXᵀ (+ a diagonal), through an explicit w.

Coordinate descent goes first where its passes are much cheaper than Newton's steps. It measures its own
rate, and hands over when Newton's method would be sooner done. The constants are in policy.pxd.
"""

cimport cython
from libc.math cimport INFINITY, ceil, fabs, sqrt
from libc.string cimport memcpy
from libcpp.vector cimport vector

import numpy as np

from .._native.loops cimport Index
from .._native.memory cimport address, doubles, indices
from .._native.pool cimport ThreadPool, seconds_now
from .._qp.feasibility cimport continue_from
from .._qp.history cimport History, Moment
from .._qp.optimality cimport Point
from .._qp.report_row cimport (
    CALLBACK, CONVERGED, COORDINATE, IMPRECISE_ALPHA, MAX_ITER, MAX_TIME, NEWTON, PRECISION_LIMIT, RUNNING, STALLED,
    UNBOUNDED, Ending, Method, Row, Status
)
from .._qp.runs cimport for_each_problem, run_start
from .._qp.subsample cimport SUBSAMPLE_ONE_IN
from .coordinate cimport Descent, Rival
from .design cimport Design
from .hessian cimport hessian_for
from .iterate cimport Iterate, Progress, Verdict
from .newton cimport ProximalNewton
from .policy cimport (
    AIM, CARRIED_AIM, COORDINATE_COST, DESCENT_AIM, FACTORING_COST, FEW_IDLE, FIRST_PENALTY,
    GUESSED_PENALTY, GUESSED_REACH, HINGE_STEPS, HINGE_UPDATES, IDLE_IN_POLISHING, LARGE_PENALTY, LARGEST_PENALTY,
    LEAST_GAIN, LEAST_PASSES, MILD_PRODUCT, MOST_FACTORED, MOST_GUESS_GROWTH, MOST_IDLE, MOST_POLISHED, NEAR_GOAL,
    NEWTON_PASSES, PROGRESS, REACH, RESOLVABLE, SMALL_SQUARE, SMO_PASSES, SOFT_STEPS, SOFT_UPDATES, SUBSAMPLE_GOAL,
    penalty_growth
)

from .._qp.report import Report, Reports
from .._qp.report_table import ROW, WORDS
from .._qp.result import Result


cdef struct Path:  # the next proximal step's penalty, and how far off a row may matter in it
    double sigma, reach


cdef struct Answer:  # where one problem's solution goes
    double* beta
    double* residual
    double* weights
    Row* row
    Ending* ending


def growth(Index n_steps):
    """`penalty_growth`, for Python."""
    return penalty_growth(n_steps)


@cython.final
cdef class LinearSolver:
    cdef Design design
    cdef ThreadPool pool
    cdef object squared_norms
    cdef Iterate state
    cdef Descent descent
    cdef History history
    cdef ProximalNewton newton
    cdef LinearSolver sample  # which solves the subsample
    # Of the call.
    cdef object observer
    cdef double tol, n_deviations, deadline, least_subsampled, rows_per_feature, descent_passes
    cdef Index first_step, max_steps
    cdef bint polishes, may_yield, keeps_history, is_stopped
    # Of the problem in hand.
    cdef Answer answer
    cdef Verdict verdict
    cdef Method method
    cdef Index n_steps, n_records
    cdef double started, first_work

    def __init__(self, Design design not None, squared_norms, ThreadPool pool not None, bint has_equality):
        self.design, self.squared_norms, self.pool, self.history = design, squared_norms, pool, History()
        self.state, self.descent = Iterate(design, squared_norms, pool, has_equality), Descent(design, pool)

    def solve(self, problem, options, double max_seconds, observer, bint may_yield):
        """Solve the problems in turn, to `tol` or to a limit. A hard one may end with the status "unbounded".

        If it `may_yield`, it reports "stalled" where coordinate descent is slow and the rows' Gram matrix would
        serve better than the Hessian.
        """
        cdef Index n = len(problem.ids), count = len(problem.ends), d = self.design.n_features, first, k
        beta, residual, weights = np.empty(n), np.empty(n), np.empty((count, d))
        rows, endings = np.zeros(count, ROW), np.zeros((count, sizeof(Ending) // 8))
        numbers = [for_each_problem(each, count) for each in (problem.total, problem.unit, problem.growth)]
        cdef const double* total = doubles(numbers[0], count)
        cdef const double* unit = doubles(numbers[1], count)
        cdef const double* factor = doubles(numbers[2], count)
        cdef const double* given = doubles(problem.start, n)
        cdef const double* start
        cdef const Index* end = indices(problem.ends, count)
        cdef const Index* ids = indices(problem.ids, n)
        cdef Point whole = Point(
            n, doubles(problem.target, n), doubles(problem.low, n), doubles(problem.high, n),
            doubles(problem.diagonal, n), problem.epsilon, NULL, NULL,
        ), part
        cdef Answer out = Answer(
            doubles(beta, n), doubles(residual, n), doubles(weights, count * d), <Row*>address(rows),
            <Ending*>address(endings),
        )
        cdef vector[double] continued
        self._configure(options, max_seconds, may_yield)
        self.observer, self.state.is_hard = observer, problem.is_hard
        try:
            with nogil:
                for k in range(count):
                    first, part = run_start(end, k), whole
                    part.n, part.target = end[k] - first, whole.target + first
                    part.low, part.high = whole.low + first, whole.high + first
                    part.diagonal = whole.diagonal + first if whole.diagonal else NULL
                    start = given + first if given else NULL
                    if k and factor[k]:
                        continued.resize(part.n)
                        start = continued.data()
                        continue_from(
                            self.answer.beta, part.low - part.n, part.high - part.n, part.low, part.high, part.n,
                            factor[k], continued.data(),
                        )
                    self.answer = Answer(
                        out.beta + first, out.residual + first, out.weights + k * d, out.row + k, out.ending + k
                    )
                    self.state.total, self.state.unit = total[k] * self.state.has_equality, unit[k]
                    self._solve_one(ids + first, part, start)
        finally:
            self.observer, reports = None, Reports(rows, self.history.take())
        weights = np.fromiter(weights, object, count)
        return Result(beta, residual, problem.ends, reports, endings[:, :2], *endings.T[2:], weights)

    cdef int _configure(self, options, double max_seconds, bint may_yield) except -1:
        self.tol, self.n_deviations, self.deadline = options.tol, options.n_deviations, seconds_now() + max_seconds
        self.first_step, self.max_steps = options.steps_done, options.max_iter
        self.descent_passes = options.descent_passes
        self.least_subsampled, self.rows_per_feature = options.sizes.newton_subsample, options.sizes.rows_per_feature
        self.polishes = options.polishes and (self.state.has_equality or self.design.n_features <= MOST_POLISHED)
        self.may_yield, self.keeps_history, self.is_stopped = may_yield, options.keeps_history, False
        return 0

    cdef int _solve_one(self, const Index* ids, Point problem, const double* start) except -1 nogil:
        self.started, self.first_work, self.n_steps, self.n_records = seconds_now(), self.pool.work, self.first_step, 0
        self.method, self.verdict.is_converged = NEWTON, False
        self.state.load(ids, problem, start)
        cdef Status status = <Status>self._solve(start != NULL)
        cdef Row* row = self.answer.row
        row.status, row.method, row.n_steps = status, self.method, self.n_steps
        row.seconds, row.n_moments = seconds_now() - self.started, -1
        if self.keeps_history:
            row.n_moments = self.history.end(Moment(row.seconds, row.n_steps, row.violation, row.dual))
        self.answer.ending.work = self.pool.work - self.first_work
        return 0

    cdef int _solve(self, bint is_warm) except -1 nogil:
        """This and the methods return the status, and have stored the answer unless that is RUNNING."""
        cdef Progress progress
        cdef Status status = RUNNING
        cdef Rival rival = self._rival()
        cdef bint descends = rival.newton_steps + rival.newton_sums > LEAST_PASSES
        descends &= not (self._is_factored() and self._has_subsample())
        self._record(&progress)
        if is_warm and progress.violation <= self.tol * self.state.unit:
            self._verify(False)
        if descends and not self._is_solved():
            status = <Status>self._descend(rival, progress.violation)
        if status != RUNNING:
            return self._store(status)
        if self._is_solved():
            if not (self.polishes and self._is_factored() and self.verdict.progress.violation > self.state.floor):
                return self._store(CONVERGED)
        elif descends and self.descent.yielding_passes() < self.descent.newton_passes():
            return self._store(STALLED)
        elif rival.may_be_smo and not self._is_factored():  # conjugate gradients are slow on such a hinge
            return self._store(STALLED)

        cdef Path path = self._begin_path()
        is_warm = path.reach < INFINITY or self.state.beta_size() > 0
        status = <Status>self._follow_path(path, False)
        if status == PRECISION_LIMIT and is_warm and not self.state.total:
            self.state.start_at(NULL)  # a poor start may be all that is wrong
            return self._follow_path(Path(self._first_penalty(), INFINITY), True)
        return status

    cdef int _descend(self, Rival rival, double violation) except -1 nogil:
        """Coordinate descent, to a verified solution, to a limit, or until it is slow."""
        cdef double goal = self.tol * self.state.unit, max_passes = self._steps_left()
        cdef Index first = self.n_steps
        cdef Status status
        self.method = COORDINATE
        self.descent.begin(self.state, rival, first + 1)
        while True:
            self.descent.load(self.state, violation)
            self.descent.run(violation, DESCENT_AIM * goal, max_passes, self.deadline)
            self.n_steps = first + <Index>min(ceil(self.descent.passes), max_passes)
            self.descent.store(self.state)
            self._verify(False)
            if self._is_solved():
                return RUNNING
            status = <Status>self._limit(self.verdict.progress)
            if status != RUNNING or self.descent.is_slow:
                return status
            violation = self.verdict.progress.violation
            if violation <= goal:
                goal = min(0.5 * goal, self.verdict.tolerance)

    cdef int _follow_path(self, Path path, bint has_answer) except -1 nogil:
        """Proximal steps under a growing penalty, each of which improves the dual objective."""
        cdef double goal = AIM * self.tol * self.state.unit, least = INFINITY, best_dual = -INFINITY, accuracy
        cdef int n_idle = 0
        cdef bint is_last, is_exact, has_converged = False
        cdef Status status
        cdef Progress now
        self._begin_newton()
        now.violation = path.reach  # the subsample's w shows no violation, but it is not Σβx
        if path.reach == INFINITY:
            self.state.progress(&now)
        while True:
            # Only a step that may be the last needs w = Σβx to hold closely.
            is_last = now.violation <= NEAR_GOAL * goal or n_idle > FEW_IDLE
            is_last, accuracy = is_last or path.sigma * self.state.softness > LARGE_PENALTY, INFINITY
            if is_last:
                accuracy = 0 if self.polishes else CARRIED_AIM * goal / sqrt(self.state.largest_norm)
                if self.newton.n_steps:
                    self.state.recombine()
            path.reach = self._step(path, accuracy)
            self._record(&now)
            n_idle += 1
            if now.dual > best_dual + LEAST_GAIN * fabs(now.dual) or now.violation < PROGRESS * least:
                n_idle = 0
            least, best_dual = min(least, now.violation), max(best_dual, now.dual)

            status = <Status>self._limit(now)
            if status != RUNNING:
                if has_answer and status != UNBOUNDED:
                    return status
                self._verify(True)
                return self._store(status)
            if is_last and (now.violation <= goal or n_idle > (IDLE_IN_POLISHING if has_converged else MOST_IDLE)):
                self._verify(True)
                is_exact = now.violation <= self.state.floor
                if self.verdict.is_converged:
                    self._store(CONVERGED)
                    is_exact |= has_converged and n_idle > IDLE_IN_POLISHING
                    if is_exact or self._is_solved() and not self.polishes:
                        return CONVERGED
                    if not self._is_solved():
                        goal = max(min(AIM * self.verdict.tolerance, 0.5 * goal), self.state.floor)
                    has_converged = True
                elif is_exact or n_idle > (FEW_IDLE if now.violation <= goal else MOST_IDLE):
                    # The backend asks the duality gap to bear IMPRECISE_ALPHA out.
                    status = IMPRECISE_ALPHA if now.violation <= self.tol else PRECISION_LIMIT
                    return CONVERGED if has_converged else self._store(status)
            path.reach += now.violation
            if n_idle < (IDLE_IN_POLISHING + 1 if has_converged else FEW_IDLE):
                if path.sigma * self.state.softness < LARGEST_PENALTY:
                    path.sigma *= penalty_growth(self.newton.n_steps)

    cdef double _first_penalty(self) noexcept nogil:
        if not self.state.softness:
            return min(self.state.bound / self.state.scale, FIRST_PENALTY / self.state.typical_norm)
        # The loss is smooth, so unless C‖x‖² is huge one step with no proximal term solves it.
        if self.state.bound * self.state.typical_norm < MILD_PRODUCT:
            return LARGEST_PENALTY * self.state.bound
        return MILD_PRODUCT / self.state.typical_norm

    cdef Path _begin_path(self) except * nogil:
        """Choose the first w, from the subsample's if that is worth solving."""
        cdef Path cold = Path(self._first_penalty(), INFINITY), path
        if seconds_now() >= self.deadline or not self._has_subsample() or self.state.beta_size():
            return cold
        if self.sample is None:
            with gil:
                self.sample = LinearSolver(self.design, self.squared_norms, self.pool, self.state.has_equality)
        if not self.sample.state.load_subsample(self.state):
            return cold
        self.sample.deadline, self.sample.max_steps, self.sample.n_steps = self.deadline, self.max_steps, self.n_steps
        self.sample.least_subsampled, self.sample.rows_per_feature = self.least_subsampled, self.rows_per_feature
        path, self.n_steps = self.sample._solve_roughly(), self.sample.n_steps
        self.state.guess_from(self.sample.state.z.data())
        if self.state.softness:
            return Path(path.sigma / SUBSAMPLE_ONE_IN, INFINITY)
        # If w is nearly 0, most rows lie on the margin, and their guessed β is noise.
        if self.state.beta_size() > MOST_GUESS_GROWTH * self.sample.state.beta_size():
            self.state.start_at(NULL)
            return cold
        path.sigma = min(path.sigma, GUESSED_PENALTY * self.state.bound / self.state.scale)
        return Path(path.sigma, GUESSED_REACH * self.state.scale)

    cdef Path _solve_roughly(self) except * nogil:
        cdef Path path = self._begin_path()
        cdef Progress now
        cdef int _
        self._begin_newton()
        for _ in range(MOST_IDLE):
            path.reach = self._step(path, INFINITY)
            self.state.progress(&now)
            if now.violation < SUBSAMPLE_GOAL * self.state.scale or self._steps_left() <= 0:
                break
            path = Path(path.sigma * penalty_growth(self.newton.n_steps), path.reach + now.violation)
        return path

    cdef double _step(self, Path path, double accuracy) except? -1 nogil:
        """One proximal step. Returns how far the next may move the scores, judging by this one."""
        self.newton.run(self.state, path.sigma, path.reach, accuracy, self._steps_left(), self.deadline)
        self.n_steps += self.newton.n_steps
        cdef double moved = self.state.refresh()
        if not moved > self.newton.reach:
            return REACH * moved
        self.newton.undo()  # the step was too long to ignore the rows that sat it out
        self.state.restore_residuals()
        return self._step(Path(path.sigma, INFINITY), accuracy)

    cdef int _begin_newton(self) except -1 nogil:
        cdef bint is_factored = self._is_factored()
        if self.newton is None or self.newton.hessian.is_exact != is_factored:
            with gil:
                self.newton = ProximalNewton(self.design, self.pool, hessian_for(self.design, self.pool, is_factored))
        self.method = NEWTON
        return self.newton.begin(self.state)

    cdef bint _is_factored(self) noexcept nogil:
        cdef double d = self.design.n_features
        return d <= MOST_FACTORED and d * d <= max(SMALL_SQUARE, 2 * self.state.point.n * self.design.row_cost)

    cdef bint _has_subsample(self) noexcept nogil:
        """A sparse row tells less about w. The squared losses gain even from a rough one."""
        cdef double width = self.design.n_features / (1 if self.state.softness else self.design.density)
        if self.state.is_hard or self.state.softness and self.state.point.low[0] < 0 < self.state.point.high[0]:
            return False  # a squared regression is nearly least squares, which takes one step
        return self.state.point.n // SUBSAMPLE_ONE_IN >= max(self.least_subsampled, self.rows_per_feature * width)

    cdef Rival _rival(self) noexcept nogil:
        cdef double updates = SOFT_UPDATES if self.state.softness else HINGE_UPDATES, n = self.state.point.n
        cdef Rival rival = Rival(self.descent_passes, 0, INFINITY, self.may_yield and self.state.has_equality)
        if self._is_factored():
            rival.newton_steps = self._newton_passes(self.design.n_features)
            rival.newton_sums = updates * self.design.outer_cost / (self.design.row_cost + COORDINATE_COST)
        if self.may_yield and not self.state.has_equality and 2 * n < self.design.n_features:
            rival.in_span = self._newton_passes(n) + SMO_PASSES * n
        return rival

    cdef double _newton_passes(self, double d) noexcept nogil:
        cdef double one_pass = self.state.point.n * (self.design.row_cost + COORDINATE_COST)
        cdef double step = NEWTON_PASSES + FACTORING_COST * d * d * d / one_pass
        return (SOFT_STEPS if self.state.softness else HINGE_STEPS) * step

    cdef inline Index _steps_left(self) noexcept nogil:
        return self.max_steps - self.n_steps if self.max_steps >= 0 else 1 << 30

    cdef int _limit(self, Progress now) except -1 nogil:
        if self.state.is_hard and self.state.beta_size() * self.state.largest_norm > RESOLVABLE * self.state.scale:
            return UNBOUNDED
        if self.is_stopped:
            return CALLBACK
        if self._steps_left() <= 0:
            return MAX_ITER
        if seconds_now() >= self.deadline:
            return MAX_TIME
        return CALLBACK if self.observer is not None and self._observe(now) else RUNNING

    cdef int _observe(self, Progress now) except -1 with gil:
        """Once the observer has stopped one problem, no time is left."""
        primal, gap = (None, None) if self.state.is_hard else (now.dual + now.gap, now.gap)
        seconds, method = seconds_now() - self.started, WORDS[self.method]
        if self.observer(Report("running", method, self.n_steps, now.violation, primal, now.dual, gap, seconds)):
            self.is_stopped, self.deadline = True, 0
        return self.is_stopped

    cdef int _record(self, Progress* now) except -1 nogil:
        self.state.progress(now)
        cdef Moment moment = Moment(seconds_now() - self.started, self.n_steps, now.violation, now.dual)
        self.n_records += 1
        if not self.keeps_history:
            return 0
        return self.history.begin(moment) if self.n_records == 1 else self.history.add_round(self.n_records - 1, moment)

    cdef int _verify(self, bint keeps_primal) except -1 nogil:
        cdef Progress progress
        self.state.verify(keeps_primal, self.tol, self.n_deviations, &self.verdict)
        return 0 if keeps_primal else self._record(&progress)

    cdef inline bint _is_solved(self) noexcept nogil:
        return self.verdict.is_converged and self.verdict.progress.violation <= self.verdict.tolerance

    cdef int _store(self, Status status) noexcept nogil:
        """Make the iterate, as it was last verified, the answer. Returns its status."""
        cdef Point point = self.state.point
        cdef Progress found = self.verdict.progress
        cdef double bias = self.state.z.back() * self.design.intercept
        cdef Row* row = self.answer.row
        cdef Index k
        memcpy(self.answer.beta, point.beta, 8 * point.n)
        memcpy(self.answer.weights, self.state.z.data(), 8 * self.design.n_features)
        for k in range(point.n):
            self.answer.residual[k] = point.residual[k] + bias
        row.has_primal = row.has_gap = not self.state.is_hard
        row.violation, row.dual, row.gap = found.violation, found.dual, found.gap if row.has_gap else 0
        row.primal = found.dual + found.gap if row.has_gap else 0
        self.answer.ending[0] = Ending(
            [bias, 0], self.state.squared_norm(), self.verdict.noise, self.verdict.tolerance, self.verdict.zero, 0
        )
        return CONVERGED if self._is_solved() else status
