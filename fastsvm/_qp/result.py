"""What a solver returns."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .problem import Problem
from .report import Report

STOPPED = ("max_iter", "max_time", "callback")  # the statuses of a fit that the user ended


class Result(NamedTuple):
    """A solver's answer to one problem."""

    beta: Array
    residual: Array
    biases: tuple[float, float]  # of each group
    squared_norm: float  # βᵀKβ
    report: Report
    noise: float  # what float64's rounding could add to the violation
    tolerance: float  # the violation that the solver aimed for, in the problem's own scale
    zero: float  # if the optimum is w = 0, the rounding error of a score; otherwise 0
    work: float  # nominal nanoseconds, which are the same in every run
    weights: Array | None = None  # w, under the linear kernel

    @property
    def bias(self) -> float:
        """The first group's, or zero if only rounding gives it a sign where w = 0."""
        return 0.0 if abs(self.biases[0]) <= self.zero else self.biases[0]

    def scores(self, problem: Problem) -> Array:
        """f(x) for each of the problem's rows, held out or not."""
        return problem.target - self.residual + self.biases[0]

    def reporting(self, **fields: Any) -> Result:
        """The same solution, with these fields of its report changed."""
        return self._replace(report=replace(self.report, **fields))

    def after(self, earlier: Result) -> Result:
        """This result, plus the time, the work and the history of the solver before it."""
        before, report, history = earlier.report, self.report, self.report.history
        if history is not None:
            history = history + np.array([before.seconds, 0, 0, 0])
            history = history if before.history is None else np.vstack((before.history, history))
        return self._replace(work=self.work + earlier.work).reporting(
            seconds=report.seconds + before.seconds,
            kernel_values=report.kernel_values + before.kernel_values,
            cached_values=report.cached_values + before.cached_values,
            history=history,
        )

    def shows_optimum(self, tol: float) -> bool:
        """Whether the duality gap is within a share `tol` of the objective, and a thousandth."""
        gap = self.report.gap
        return gap is not None and gap <= min(tol, 1e-3) * abs(self.report.dual)

    def without_noise(self, problem: Problem) -> Result:
        """If the optimum is w = 0, make it exactly that. β stays, since it is the certificate."""
        if not self.zero:
            return self
        return self._replace(
            residual=problem.target.copy(),
            biases=(self.bias, self.biases[1]),
            squared_norm=0.0,
            weights=None if self.weights is None else np.zeros_like(self.weights),
        )

    def unshifted(self, shift: Array) -> Result:
        """Under the linear kernel, the result for the user's rows from that for shifted ones."""
        assert self.weights is not None
        offset = float(shift @ self.weights)
        biases = self.biases[0] - offset, self.biases[1] - offset
        return self._replace(residual=self.residual - offset, biases=biases)
