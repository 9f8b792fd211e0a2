"""Fits LIBLINEAR's models: a plane for each class against the rest, or one for a regression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._arrays import Array
from .._problems import formulations
from .._problems.trainer import Trainer
from .._problems.worker import Worker
from .._solvers.problem import Problem
from .fit import Fit, support_of
from .stopping import Problems, absolute_error, error_rate

# Gives a plane's problem on some rows, with the hinge or the tube's loss.
Formulation = Callable[[int, Array], Problem]


class Planes(Problems):
    """`labels` is None for a regression. `start` is a dual_coef with a column for every row."""

    def __init__(
        self,
        trainer: Trainer,
        weights: Array,
        labels: Array | None,
        formulate: Formulation,
        count: int,
        *,
        intercept: float,
        is_squared: bool,
        start: Array | None,
    ) -> None:
        super().__init__(trainer, weights, labels)
        self._formulate, self.count = formulate, count
        self._intercept, self._is_squared, self._start = intercept, is_squared, start

    def solve(self, numbers: Sequence[int], weights: Array) -> list[Fit]:
        ids, start = np.flatnonzero(weights), self._start if weights is self.weights else None

        def solve_plane(worker: Worker, plane: int) -> Fit:
            if start is None and self.is_too_late():
                return self.not_begun()
            problem = replace(self._formulate(plane, ids), intercept=self._intercept)
            if self._is_squared:
                problem = formulations.with_squared_loss(problem)
            if start is not None:
                problem = formulations.warm_started(problem, start[plane, ids])
            result = worker.solve(problem)
            self.trainer.monitor.finished(result.report)
            w, result.weights = result.weights, None  # `coef_` is dense even for sparse rows
            assert w is not None
            return replace(support_of(self.trainer, ids, result), plane=w[None])

        # A linear problem costs about as much as a kernel one with this many rows.
        return self.trainer.map(solve_plane, numbers, [(100 * len(ids)) ** 0.5] * len(numbers))

    def rivals(self, numbers: list[int]) -> list[list[int]]:
        return [list(range(self.count))]

    def loss(self, number: int, ids: Array, scores: Array, fit: Fit) -> float:
        if self.labels is not None and self.count > 1:
            return float(self.weights[ids] @ (scores.argmax(axis=1) != self.labels[ids]))
        problem = self._formulate(number, ids)
        error = absolute_error if self.labels is None else error_rate
        return error(problem.target, scores, problem.high - problem.low)


def stacked(fits: Sequence[Fit], n_rows: int) -> tuple[Array, Array]:
    """The rows that support any plane, and their coefficients with a row for each plane."""
    is_used = np.zeros(n_rows, bool)
    for fit in fits:
        is_used[fit.ids] = True
    support, column = is_used.nonzero()[0], is_used.cumsum() - 1
    dual_coef = np.zeros((len(fits), len(support)))
    for row, fit in zip(dual_coef, fits, strict=True):
        row[column[fit.ids]] = fit.beta
    return support.astype(np.int32 if n_rows < 2**31 else np.int64), dual_coef
