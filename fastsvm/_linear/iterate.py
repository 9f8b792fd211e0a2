"""A linear problem's solution in progress, and how good it is."""

import math
import sys
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._native.pool import ThreadPool
from .._qp.feasibility import restore_sums
from .._qp.optimality import measure, own_scale
from .._qp.options import Options
from .._qp.problem import Problem, one_run
from .._qp.report import Report, Reports
from .._qp.result import Result
from .design import Design

_ROW_WORK = 60  # nominal nanoseconds of NumPy for each row, between two records


class Verified(NamedTuple):
    """One problem's solution. The fields are those of `Result`."""

    beta: Array
    residual: Array
    report: Report
    bias: float
    squared_norm: float
    noise: float
    tolerance: float
    zero: float
    work: float
    weights: Array

    def reporting(self, **fields: Any) -> "Verified":
        """The same solution, with these fields of its report changed."""
        return self._replace(report=replace(self.report, **fields))

    def as_result(self, options: Options) -> Result:
        """In the form that all the solvers share."""
        report = self.report if options.keeps_history else replace(self.report, history=None)
        weights = np.empty(1, object)
        weights[0] = self.weights
        squared_norm, noise, tolerance, zero, work = np.array(self[4:9])[:, None]
        return Result(
            self.beta, self.residual, one_run(self.beta), Reports.of([report]),
            np.array([[self.bias, 0.0]]), squared_norm, noise, tolerance, zero, work, weights,
        )  # fmt: skip


class Iterate:
    """z = (w, b) is the model and β its multipliers. At the optimum, `combined` = Σβx equals z.

    Keeping z apart from β keeps the model optimal when Σβx loses its digits to cancellation.
    """

    def __init__(
        self,
        problem: Problem,
        options: Options,
        design: Design,
        squared_norms: Array,
        pool: ThreadPool,
    ) -> None:
        self.problem, self._options, self._design, self._pool = problem, options, design, pool
        self.started, self.method, self.n_steps = time.perf_counter(), "newton", options.steps_done
        self._first_work = pool.work
        self.history: list[tuple[float, int, float, float]] = []
        self.has_equality = problem.intercept is None
        self.total = problem.total if self.has_equality else 0.0
        self._width = design.n_features + (not self.has_equality)  # of the penalised part of z

        # Each row's share of the penalty is at most 1, and D times that share is `softness`.
        self.softness, self.bound = 0.0, math.inf
        self.weight: Array
        if problem.diagonal is not None:
            self.softness = float(problem.diagonal.min())
            self.weight, self.bound = self.softness / problem.diagonal, 1 / self.softness
        elif problem.is_hard:
            self.weight = (problem.high > problem.low) * 1.0
        else:
            self.weight = problem.high - problem.low
            self.bound = float(self.weight.max())
            self.weight /= self.bound or 1.0

        n = len(problem.ids)
        self.squared_norms = norms = squared_norms[problem.ids]
        sample = np.sort(norms[:: 1 + n // 64])
        self.typical_norm = float(sample[len(sample) // 2]) or float(norms.mean()) or 1.0
        self.largest_norm = max(float(norms.max()), self.typical_norm)
        self.start_at(problem.start)
        self.scale = float(np.ptp(problem.target)) or float(np.abs(self.residual).max()) or 1.0
        # The least violation that the methods reach reliably.
        self.floor = 2e3 * sys.float_info.epsilon * self.scale

    def start_at(self, beta: Array | None) -> None:
        """Move to a feasible β, or to zero, and to its hyperplane."""
        self.beta = np.zeros(len(self.weight)) if beta is None else beta.copy()
        self.z = np.zeros(self._design.n_features + 1)
        self.combined, self.residual = self.z.copy(), self.problem.target.copy()  # t − x·z − Dβ
        if beta is not None:
            self.recombine()
            self.adopt_combined()
        self._choose_bias()

    def recombine(self) -> None:
        """Compute Σβx afresh, without the rounding of earlier updates."""
        self.combined = self._design.combine(self.problem.ids, self.beta, self._pool)

    def adopt_combined(self) -> None:
        """Let β alone decide w."""
        self.z[: self._width] = self.combined[: self._width]
        self.residual = self.residual_of(self.z)

    def guess_from(self, z: Array) -> None:
        """Start at another solution's z, with the β that is best for it. Σβ may then be off."""
        problem = self.problem
        self.z, self.beta = z.copy(), np.zeros(len(self.beta))
        self.residual = self.residual_of(z)
        self.beta = self._best_beta(self.residual)
        if problem.diagonal is not None:
            self.residual -= problem.diagonal * self.beta
        self.recombine()

    def residual_of(self, z: Array) -> Array:
        """t − x·z − Dβ."""
        problem = self.problem
        residual = self._design.multiply(problem.ids, z, self._pool)
        np.subtract(problem.target, residual, out=residual)
        if problem.diagonal is not None:
            residual -= problem.diagonal * self.beta
        return residual

    def record(self) -> Report:
        """Progress as the residuals of z show it. They become those of β as the two agree."""
        problem, beta, w = self.problem, self.beta, self.combined[: self._width]
        found = measure(problem, beta, self.residual, 0.0)
        dual, gap = found.linear - 0.5 * float(w @ w), found.gap
        if problem.diagonal is not None:
            dual -= 0.5 * float(beta @ (problem.diagonal * beta))
        gap += 0.5 * float(np.square(self.z[: self._width] - w).sum())
        seconds = time.perf_counter() - self.started
        self.history.append((seconds, self.n_steps, found.violation, dual))
        report = Report(
            "running", self.method, self.n_steps, found.violation, None, dual, None, seconds
        )
        if not problem.is_hard:
            report.primal, report.gap = dual + gap, gap
        return report

    def verify(self, keeps_primal: bool) -> Verified:
        """Make β feasible, and judge it as anyone would: from Σβx, computed afresh."""
        problem, tol = self.problem, self._options.tol
        if self.has_equality:
            restore_sums(self.beta, problem.low, problem.high, self.total, problem.ends)
        self.recombine()
        if not keeps_primal:
            self.adopt_combined()
        self._choose_bias()
        report, w = self.record(), self.combined[: self._width]
        primal_violation = report.violation
        if keeps_primal:
            residual = self.residual_of(np.append(w, self.z[self._width :]))
            report.violation = measure(problem, self.beta, residual, 0.0).violation
        noise = self._noise(2 * tol)
        violation = max(report.violation, primal_violation)
        bias = float(self.z[-1]) * self._design.intercept
        tolerance, zero = tol * problem.unit, 0.0
        if violation + noise <= tol:
            report.status = "converged"
            tolerance, zero = self._own_scale(violation, noise, bias)
        report.history = np.array(self.history)
        work = self._pool.work - self._first_work + _ROW_WORK * len(self.beta) * len(self.history)
        return Verified(
            self.beta.copy(), self.residual + bias, report, bias, float(w @ w), noise, tolerance,
            zero, work, self.z[:-1].copy(),
        )  # fmt: skip

    def _own_scale(self, violation: float, noise: float, bias: float) -> tuple[float, float]:
        """`Result.tolerance` and `Result.zero`."""
        problem, scores = self.problem, self.problem.target - self.residual
        if problem.diagonal is not None:
            scores -= problem.diagonal * self.beta
        scores -= bias
        floor = max(0.5 * noise, self.floor / 4)
        vectors = self.beta, scores, self.squared_norms
        tolerance, zero = own_scale(problem, self._options, *vectors, violation, floor, self.scale)
        # Without the equality, constant scores may come from a constant column.
        return tolerance, zero if zero and (
            self.has_equality or abs(scores.mean()) <= zero
        ) else 0.0

    def _best_beta(self, score: Array) -> Array:
        """The β that maximises the objective if the scores t − x·z stay as they are."""
        problem = self.problem
        if problem.epsilon:
            score = score - score.clip(-problem.epsilon, problem.epsilon)
        if problem.diagonal is not None:
            return (score / problem.diagonal).clip(problem.low, problem.high)
        return np.where(score > 0, problem.high, problem.low) * (score != 0)

    def _choose_bias(self) -> None:
        if self.has_equality:
            change = measure(self.problem, self.beta, self.residual).bias
            self.z[-1] += change
            self.residual -= change

    def _noise(self, band: float) -> float:
        """What rounding in someone else's Σβx, of unshifted rows, could add to the violation."""
        shift, norms = self._design.shift, self.squared_norms
        constant = 0.0 if self.has_equality else self._design.intercept**2
        squares = np.square(self.beta)
        size = math.sqrt(squares @ norms + squares.sum() * (shift @ shift + constant))
        size += math.sqrt(self.z[:-1] @ self.z[:-1])
        near = np.abs(np.abs(self.residual) - self.problem.epsilon) <= band
        return 4 * sys.float_info.epsilon * size * math.sqrt(norms[near].max(initial=0) + constant)
