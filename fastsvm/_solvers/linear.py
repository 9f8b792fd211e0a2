"""The linear solver: the package's problem with K = XXᵀ (+ a diagonal), through an explicit w.

Coordinate descent goes first where its passes are much cheaper than Newton's steps. If it has not
converged by the time it has cost as much as Newton's method would, that method takes over.
"""

from __future__ import annotations

import math
import sys
import time
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._arrays import Array
from .._kernel.crew import Crew
from .._kernel.design import Design
from .coordinate import descend
from .curvature import Curvature, FactoredCurvature, IteratedCurvature
from .feasibility import restore_sum
from .newton import ProximalNewton
from .optimality import measure
from .problem import ROUGH_TOL, Problem, Result, Settings
from .report import Observer, Report

_EPSILON = sys.float_info.epsilon
_MAX_FACTORED_FEATURES = 3000
_MAX_PASSES = 300
_MAX_IDLE_STEPS = 12


@dataclass(slots=True)
class State:
    """A solution in progress. z = (w, b) is the model, and carried = Σβx tends to Rz."""

    problem: Problem
    beta: Array
    z: Array
    carried: Array
    residual: Array  # t − x·z − Dβ
    total: float
    weight: Array  # each row's share of the penalty, at most 1
    softness: float  # D times the weight, which is the same for every row
    squared_norms: Array
    typical_norm: float
    tol: float
    polishing: bool
    deadline: float
    observer: Observer | None
    started: float
    method: str = "newton"
    n_steps: int = 0
    history: list[tuple[float, int, float, float]] = field(default_factory=list)


class LinearSolver:
    """Solves one problem after another on the rows of `design`."""

    def __init__(
        self, design: Design, squared_norms: Array, crew: Crew, settings: Settings, polishing: bool
    ) -> None:
        self._design, self._squared_norms, self._crew = design, squared_norms, crew
        self._settings, self._polishing = settings, polishing

    def solve(
        self, problem: Problem, max_seconds: float = math.inf, observer: Observer | None = None
    ) -> Result:
        """Solve to `tol` or to a limit. A hard problem may end with the status "unbounded"."""
        state = self._start(problem, max_seconds, observer)
        if (passes := self._affordable_passes(state)) and (result := self._descend(state, passes)):
            return result
        return self._follow_path(state)

    def _descend(self, state: State, max_passes: float) -> Result | None:
        """Coordinate descent. None if Newton's method should go on from where it ends."""
        state.method, goal = "coordinate", state.tol
        # Without an observer to report to, one stage suffices.
        stage = max(goal, 0.1) if state.observer else goal
        while state.n_steps < max_passes:
            passes = min(max_passes - state.n_steps, self._steps_left(state))
            seconds = state.deadline - time.perf_counter()
            passes = descend(self._design, self._crew, state, 0.7 * stage, passes, seconds)
            state.n_steps += math.ceil(passes)
            result = self._verify(state, own_plane=False)
            if result.report.converged and not state.polishing:
                return result
            if status := self._limit(state, result.report):
                return self._ended(result, status)
            if result.report.converged:
                break
            stage = 0.2 * stage if stage > goal else 0.5 * stage
        return None

    def _follow_path(self, state: State) -> Result:
        """Proximal steps under a growing penalty, each of which improves the dual objective."""
        state.method, tol = "newton", state.tol
        newton = ProximalNewton(self._design, self._crew, self._curvature(len(state.beta)))
        largest_norm = max(state.squared_norms.max(), state.typical_norm)
        sigma, reach = self._first_penalty(state), math.inf
        goal, least, n_idle, best = 0.9 * tol, math.inf, 0, None
        violation = self._record(state).violation
        while True:
            # Only a step that may be the last needs w = Σβx to hold closely.
            last = violation <= max(3 * goal, state.polishing * tol) or n_idle > 2
            accuracy = math.inf
            if last:
                accuracy = 0.0 if state.polishing else 0.01 * goal / math.sqrt(largest_norm)
                state.carried = self._combine(state.problem, state.beta)
            steps, seconds = self._steps_left(state), state.deadline - time.perf_counter()
            newton.run(state, sigma, reach, accuracy, steps, seconds)
            state.n_steps += newton.n_steps
            before, state.residual = state.residual, self._residual(state, state.z)
            report = self._record(state)
            violation = report.violation
            n_idle = (
                0
                if violation < 0.7 * least
                or report.dual > state.history[-2][3] + 1e-9 * abs(report.dual)
                else n_idle + 1
            )
            least = min(least, violation)

            if state.problem.hard and np.abs(state.beta).sum() * largest_norm > 1e20 * self._scale(
                state
            ):
                return self._ended(self._verify(state), "unbounded")
            if status := self._limit(state, report):
                return self._ended(self._verify(state), status)
            if last and (violation <= goal or n_idle > _MAX_IDLE_STEPS):
                result = self._verify(state)
                if result.report.converged:
                    exact = violation <= 1e3 * _EPSILON * self._scale(state)
                    if not state.polishing or exact or (best and n_idle):
                        return result
                    best = result
                elif best or n_idle > (2 if violation <= goal else _MAX_IDLE_STEPS):
                    status = "imprecise_alpha" if violation <= tol else "precision_limit"
                    return best or self._ended(result, status)
            reach = 3 * math.sqrt(np.mean(np.square(state.residual - before))) + violation
            if n_idle < 2:
                sigma *= 10 if newton.n_steps <= 3 else 4 if newton.n_steps <= 8 else 2

    def _start(self, problem: Problem, max_seconds: float, observer: Observer | None) -> State:
        started, n = time.perf_counter(), len(problem.ids)
        beta = np.zeros(n) if problem.start is None else problem.start.copy()
        softness, weight = 0.0, problem.high - problem.low
        if problem.diagonal is not None:
            softness = problem.diagonal.min()
            weight = softness / problem.diagonal
        else:
            weight = (weight > 0) * 1.0 if problem.hard else weight / weight.max()
        norms = self._squared_norms[problem.ids]
        carried = self._combine(problem, beta)
        z, total = carried.copy(), 0.0
        if problem.intercept is None:
            z[-1], total = 0.0, problem.total
        typical = float(np.median(norms[:: 1 + n // 64])) or float(norms.mean()) or 1.0
        state = State(
            problem, beta, z, carried, beta, total, weight, softness, norms, typical,
            max(self._settings.tol, problem.rough * ROUGH_TOL), self._polishing and not problem.rough,
            started + max_seconds, observer, started,
        )  # fmt: skip
        self._centre(state)
        return state

    def _centre(self, state: State) -> None:
        """Recompute the residuals and, if the bias is free, choose the best one."""
        state.residual = self._residual(state, state.z)
        if state.problem.intercept is None:
            change = measure(state.problem, state.beta, state.residual).bias
            state.z[-1] += change
            state.residual -= change

    def _affordable_passes(self, state: State) -> float:
        """How many passes of coordinate descent cost as much as Newton's method, if that is many."""
        design, n = self._design, len(state.beta)
        if not self._is_factored(n):
            return _MAX_PASSES
        newton = 2 * n * design.outer_cost + 40 * 0.012 * design.n_features**3
        passes = newton / (n * (2 * design.row_cost + 30))
        # Descent needs far more passes than that once C‖x‖² is large for the rows per feature.
        stiffness = self._bound(state) * state.typical_norm * n / design.n_features
        return min(passes, _MAX_PASSES) if passes > 25 + math.sqrt(stiffness) else 0

    def _is_factored(self, n: int) -> bool:
        d = self._design.n_features
        return d <= _MAX_FACTORED_FEATURES and d * d <= max(1e5, 8 * n * self._design.row_cost)

    def _curvature(self, n: int) -> Curvature:
        kind = FactoredCurvature if self._is_factored(n) else IteratedCurvature
        return kind(self._design, self._crew)

    def _bound(self, state: State) -> float:
        """C, or what stands for it."""
        if state.softness:
            return 1 / state.softness
        return float((state.problem.high - state.problem.low).max())

    def _scale(self, state: State) -> float:
        return float(np.ptp(state.problem.target)) or float(np.abs(state.residual).max()) or 1.0

    def _first_penalty(self, state: State) -> float:
        """One at which the first step is a least-squares fit with most rows unclipped."""
        if state.softness:
            return min(1e3 / state.softness, 1e6 / state.typical_norm)
        return min(self._bound(state) / self._scale(state), 100 / state.typical_norm)

    def _steps_left(self, state: State) -> int:
        limit = self._settings.max_iter
        return limit - state.n_steps if limit >= 0 else 1 << 30

    def _limit(self, state: State, report: Report) -> str | None:
        if self._steps_left(state) <= 0:
            return "max_iter"
        if time.perf_counter() >= state.deadline:
            return "max_time"
        if state.observer and state.observer(replace(report, status="running", history=None)):
            return "callback"
        return None

    def _combine(self, problem: Problem, beta: Array) -> Array:
        return self._design.combine(problem.ids, beta, self._crew)

    def _residual(self, state: State, z: Array, beta: Array | None = None) -> Array:
        problem = state.problem
        residual = self._design.multiply(problem.ids, z, self._crew)
        np.subtract(problem.target, residual, out=residual)
        if problem.diagonal is not None:
            residual -= problem.diagonal * (state.beta if beta is None else beta)
        return residual

    def _record(self, state: State) -> Report:
        """Progress as judged by the residuals of z, which become those of β as the two agree."""
        report = self._report(state, state.beta, state.carried, state.residual)
        state.history.append((report.seconds, state.n_steps, report.violation, report.dual))
        return report

    def _report(self, state: State, beta: Array, carried: Array, residual: Array) -> Report:
        problem = state.problem
        found = measure(problem, beta, residual, 0.0)
        w = carried if problem.intercept is not None else carried[:-1]
        dual, gap = found.linear - 0.5 * float(w @ w), found.gap
        if problem.diagonal is not None:
            dual -= 0.5 * float(beta @ (problem.diagonal * beta))
            score = residual + problem.diagonal * beta
            excess = np.sign(score) * np.maximum(np.abs(score) - problem.epsilon, 0)
            best = (excess / problem.diagonal).clip(problem.low, problem.high)
            gain = score * (best - beta) - problem.epsilon * (np.abs(best) - np.abs(beta))
            gap = float(np.sum(gain - 0.5 * problem.diagonal * (best**2 - beta**2)))
        gap = max(gap, 0.0) + 0.5 * float(np.sum(np.square(state.z[: len(w)] - w)))
        return Report(
            "running", state.method, state.n_steps, found.violation,
            None if problem.hard else dual + gap, dual, None if problem.hard else gap,
            time.perf_counter() - state.started,
        )  # fmt: skip

    def _verify(self, state: State, own_plane: bool = True) -> Result:
        """Make β feasible, and judge it as anyone would: from Σβx, computed afresh."""
        problem, beta = state.problem, state.beta
        if problem.intercept is None:
            restore_sum(beta, problem.low, problem.high, state.total)
        state.carried = carried = self._combine(problem, beta)
        width = len(carried) - (problem.intercept is None)
        if not own_plane:
            state.z[:width] = carried[:width]
        self._centre(state)
        report, residual = self._report(state, beta, carried, state.residual), state.residual
        if own_plane:
            residual = self._residual(state, np.append(carried[:width], state.z[width:]))
            report.violation = measure(problem, beta, residual, 0.0).violation
        if report.violation + self._noise(state, report.violation) <= state.tol:
            report.status = "converged"
        moment = (report.seconds, state.n_steps, report.violation, report.dual)
        report.history = np.array([*state.history, moment])
        if not own_plane:
            state.history.append(moment)
        bias = float(state.z[-1]) * self._design.intercept
        w = carried[:width]
        return Result(
            beta.copy(), state.residual + bias, (bias, 0.0), float(w @ w), report, state.z[:-1].copy()
        )  # fmt: skip

    def _noise(self, state: State, violation: float) -> float:
        """How much rounding in someone else's Σβx, of the unshifted rows, could add to the violation."""
        norms = state.squared_norms + self._design.intercept**2 * (
            state.problem.intercept is not None
        )
        size = math.sqrt(np.square(state.beta) @ (norms + self._shift_norm))
        near = np.abs(np.abs(state.residual) - state.problem.epsilon) <= violation + state.tol
        return 4 * _EPSILON * size * math.sqrt(norms.max(initial=0, where=near))

    @cached_property
    def _shift_norm(self) -> float:
        return float(np.square(self._design.shift).sum())

    @staticmethod
    def _ended(result: Result, status: str) -> Result:
        if not result.report.converged:
            result.report.status = status
        return result
