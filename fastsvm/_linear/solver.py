"""The linear solver: the package's problem with K = XXᵀ (+ a diagonal), through an explicit w.

Coordinate descent goes first where its passes are much cheaper than Newton's steps. If it has not
converged by the time it has cost as much as Newton's method would, that method takes over.
"""

import math
import time
from dataclasses import replace

import numpy as np

from .._arrays import Array
from .._native.pool import ThreadPool
from .._qp.options import Options
from .._qp.problem import Problem
from .._qp.report import Observer, Report
from .._qp.result import STOPPED
from .._qp.subsample import ONE_IN, subsample_of
from .coordinate import descend
from .design import Design
from .hessian import FactoredHessian, IteratedHessian
from .iterate import Iterate, Verified
from .limits import growth
from .newton import ProximalNewton

_MAX_FACTORED_FEATURES = 3000  # the Hessian then takes 72 MB
_MAX_PASSES = 300  # coordinate descent that needs more is slower than conjugate gradients
_MAX_IDLE_STEPS = 12  # proximal steps without progress, after which rounding is the cause
# One proximal step can reach the goal from within this factor, or under so large a penalty.
_NEAR_GOAL, _LARGE_PENALTY = 6, 1e4
# Nominal nanoseconds for each cubed feature, over the 40 factorisations of a typical fit.
_FACTORING_COST = 40 * 0.012
# A Newton step resolves C‖x‖² up to the first. Past the second, the proximal term is rounding.
_MILD_PRODUCT, _LARGEST_PENALTY = 1e7, 1e15
# Σ|β| should be about the same for the sample and for all the rows, whose w fits a little worse.
_MAX_GUESS_GROWTH = 8
# Σα‖x‖² in units of the margin. Past it, the margin is under 1e-10 of the data's radius.
_RESOLVABLE = 1e20


class LinearSolver:
    """Solves one problem on the rows of `design`."""

    def __init__(
        self,
        design: Design,
        squared_norms: Array,
        pool: ThreadPool,
        options: Options,
        max_seconds: float = math.inf,
        observer: Observer | None = None,
    ) -> None:
        self._design, self._squared_norms, self._pool = design, squared_norms, pool
        self._options, self._tol, self._polishing = options, options.tol, options.polishes
        self._deadline, self._observer = time.perf_counter() + max_seconds, observer

    def solve(self, problem: Problem, persist: bool = True) -> Verified:
        """Solve to `tol` or to a limit. A hard problem may end with the status "unbounded".

        Unless it must `persist`, the solver reports "stalled" rather than turn to conjugate
        gradients, which are slow on the problems that defeat coordinate descent.
        """
        state = Iterate(problem, self._options, self._design, self._squared_norms, self._pool)
        passes, result = self._affordable_passes(state), None
        if problem.start is not None and state.record().violation <= self._tol * problem.unit:
            result = state.verify(keeps_primal=False)
        if passes and not (result and _is_solved(result)):
            result = self._descend(state, passes)
        if result and result.report.status in STOPPED:
            return result
        if result and _is_solved(result) and not self._needs_polish(state, result.report):
            return result
        if result and not persist and not self._is_factored(state):
            return result.reporting(status="stalled")
        sigma, reach = self._begin_path(state)
        is_warm = reach < math.inf or state.beta.any()
        result = self._follow_path(state, sigma, reach)
        if result.report.status == "precision_limit" and is_warm and not problem.total:
            # A poor start may be all that is wrong.
            state.start_at(None)
            again = self._follow_path(state, self._first_penalty(state), math.inf)
            if again.report.status not in STOPPED:
                return again
            return result.reporting(
                status=again.report.status, iterations=state.n_steps, seconds=again.report.seconds
            )
        return result

    def _needs_polish(self, state: Iterate, report: Report) -> bool:
        return self._polishing and self._is_factored(state) and report.violation > state.floor

    def _descend(self, state: Iterate, max_passes: float) -> Verified:
        """Coordinate descent, to a solution, a limit or the end of the passes."""
        state.method, goal, first = "coordinate", self._tol * state.problem.unit, state.n_steps
        is_stopped = False

        def observe(passes: float, violation: float, dual: float) -> bool:
            nonlocal is_stopped
            assert self._observer is not None
            n_steps = state.n_steps + math.ceil(passes)
            seconds = time.perf_counter() - state.started
            report = Report("running", state.method, n_steps, violation, None, dual, None, seconds)
            return (is_stopped := self._observer(report))

        while True:
            passes = min(first + max_passes - state.n_steps, self._steps_left(state))
            passes = descend(
                self._design, self._pool, state, 0.7 * goal, passes, self._seconds_left(),
                self._observer and observe,
            )  # fmt: skip
            state.n_steps += math.ceil(passes)
            result = state.verify(keeps_primal=False)
            if _is_solved(result):
                return result
            if status := "callback" if is_stopped else self._limit(state, result.report):
                return _ended(result, status)
            if state.n_steps >= first + max_passes:
                return result
            goal = min(0.5 * goal, result.tolerance)

    def _follow_path(self, state: Iterate, sigma: float, reach: float) -> Verified:
        """Proximal steps under a growing penalty, each of which improves the dual objective."""
        newton = self._newton(state)
        report, goal = state.record(), 0.9 * self._tol * state.problem.unit
        if reach < math.inf:  # a guess, whose β fits its hyperplane but does not add up to it
            report.violation = reach
        least, best_dual, n_idle, best = math.inf, -math.inf, 0, None
        while True:
            # Only a step that may be the last needs w = Σβx to hold closely.
            last = report.violation <= _NEAR_GOAL * goal or n_idle > 2
            last = last or sigma * state.softness > _LARGE_PENALTY
            accuracy = math.inf
            if last:
                accuracy = 0.0 if self._polishing else 0.01 * goal / math.sqrt(state.largest_norm)
                state.recombine()
            reach = self._step(state, newton, sigma, reach, accuracy)
            report = state.record()
            gained = report.dual > best_dual + 1e-9 * abs(report.dual)
            n_idle = 0 if gained or report.violation < 0.7 * least else n_idle + 1
            least, best_dual = min(least, report.violation), max(best_dual, report.dual)

            if status := self._limit(state, report):
                return _ended(state.verify(keeps_primal=True), status)
            if last and (report.violation <= goal or n_idle > (3 if best else _MAX_IDLE_STEPS)):
                result = state.verify(keeps_primal=True)
                exact = report.violation <= state.floor
                if result.report.converged:
                    is_done = _is_solved(result) and not self._polishing
                    if is_done or exact or (best and n_idle > 3):
                        return result
                    if not _is_solved(result):
                        goal = max(min(0.9 * result.tolerance, 0.5 * goal), state.floor)
                    best = result
                elif exact or n_idle > (2 if report.violation <= goal else _MAX_IDLE_STEPS):
                    if best:
                        return best.reporting(iterations=state.n_steps)
                    # The backend then asks the duality gap to bear this out.
                    is_optimal = report.violation <= self._tol
                    return _ended(result, "imprecise_alpha" if is_optimal else "precision_limit")
            reach += report.violation
            if n_idle < (4 if best else 2) and sigma * state.softness < _LARGEST_PENALTY:
                sigma *= growth(newton.n_steps)

    def _first_penalty(self, state: Iterate) -> float:
        if not state.softness:  # a least-squares fit, in effect, with most rows unclipped
            return min(state.bound / state.scale, 100 / state.typical_norm)
        # The loss is smooth, so unless C‖x‖² is huge one step with no proximal term solves it.
        is_mild = state.bound * state.typical_norm < _MILD_PRODUCT
        return _LARGEST_PENALTY * state.bound if is_mild else _MILD_PRODUCT / state.typical_norm

    def _begin_path(self, state: Iterate) -> tuple[float, float]:
        """Choose the first w. Returns the first penalty, and how far off a row may matter."""
        state.method, problem, n = "newton", state.problem, len(state.beta)
        cold = self._first_penalty(state), math.inf
        sizes, design = self._options.sizes, self._design
        least = max(
            sizes.newton_subsample, sizes.rows_per_feature * design.n_features / design.density
        )
        if self._seconds_left() <= 0:
            return cold
        is_least_squares = state.softness and problem.low[0] < 0 < problem.high[0]
        if n // ONE_IN < least or problem.is_hard or is_least_squares or state.beta.any():
            return cold

        sample = subsample_of(problem)
        if not sample.low.min() < 0 < sample.high.max():
            return cold
        options = self._options._replace(steps_done=state.n_steps)
        subsample = Iterate(sample, options, self._design, self._squared_norms, self._pool)
        newton, (sigma, reach) = self._newton(subsample), self._begin_path(subsample)
        for _ in range(_MAX_IDLE_STEPS):
            reach = self._step(subsample, newton, sigma, reach, math.inf)
            violation = subsample.record().violation
            if (
                violation < 0.1 * state.scale
                or min(self._seconds_left(), self._steps_left(subsample)) <= 0
            ):
                break
            sigma, reach = sigma * growth(newton.n_steps), reach + violation
        state.n_steps = subsample.n_steps
        state.guess_from(subsample.z)
        if state.softness:
            return sigma / ONE_IN, math.inf
        # If w is nearly 0, most rows lie on the margin, and their guessed β is noise.
        if np.abs(state.beta).sum() > _MAX_GUESS_GROWTH * np.abs(subsample.beta).sum():
            state.start_at(None)
            return cold
        return min(sigma, 6 * state.bound / state.scale), 0.4 * state.scale

    def _step(
        self, state: Iterate, newton: ProximalNewton, sigma: float, reach: float, accuracy: float
    ) -> float:
        """One proximal step. Returns how far the next may move the scores, judging by this one."""
        before = state.residual
        saved = (
            (state.z.copy(), state.beta.copy(), state.combined.copy()) if reach < math.inf else None
        )
        newton.run(state, sigma, reach, accuracy, self._steps_left(state), self._seconds_left())
        state.n_steps += newton.n_steps
        state.residual = state.residual_of(state.z)
        change = before - state.residual
        moved = math.sqrt(change @ change / len(change))
        if saved and moved > reach:  # the step was too long to ignore the shrunk rows
            (state.z, state.beta, state.combined), state.residual = saved, before
            return self._step(state, newton, sigma, math.inf, accuracy)
        return 3 * moved

    def _newton(self, state: Iterate) -> ProximalNewton:
        kind = FactoredHessian if self._is_factored(state) else IteratedHessian
        return ProximalNewton(self._design, self._pool, kind(self._design, self._pool))

    def _is_factored(self, state: Iterate) -> bool:
        """Whether a square of the features fits in about the data's own size."""
        d, data = self._design.n_features, len(state.beta) * self._design.row_cost
        return d <= _MAX_FACTORED_FEATURES and d * d <= max(1e6, 2 * data)

    def _affordable_passes(self, state: Iterate) -> float:
        """How many passes of coordinate descent to try: none, if they would not be enough."""
        design, n = self._design, len(state.beta)
        if not self._is_factored(state):
            return _MAX_PASSES
        newton = 2 * n * design.outer_cost + _FACTORING_COST * design.n_features**3
        passes = newton / (n * (2 * design.row_cost + 30))
        # The passes needed grow with C‖x‖², once there are too many rows to fit them all.
        needed = 25 + min(state.bound * state.typical_norm, 1e3) * n / design.n_features / 4
        return min(passes, _MAX_PASSES) if passes > needed else 0

    def _steps_left(self, state: Iterate) -> int:
        max_iter = self._options.max_iter
        return max_iter - state.n_steps if max_iter >= 0 else 1 << 30

    def _seconds_left(self) -> float:
        return self._deadline - time.perf_counter()

    def _limit(self, state: Iterate, report: Report) -> str | None:
        size = np.abs(state.beta).sum() * state.largest_norm if state.problem.is_hard else 0
        if size > _RESOLVABLE * state.scale:
            return "unbounded"
        if self._steps_left(state) <= 0:
            return "max_iter"
        if self._seconds_left() <= 0:
            return "max_time"
        if self._observer and self._observer(replace(report, status="running", history=None)):
            return "callback"
        return None


def _is_solved(result: Verified) -> bool:
    return result.report.converged and result.report.violation <= result.tolerance


def _ended(result: Verified, status: str) -> Verified:
    return result if _is_solved(result) else result.reporting(status=status)
