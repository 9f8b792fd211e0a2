"""Fits regression and one-class models, which have one problem each."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._arrays import Array
from .._problems import formulations
from .._problems.checks import check_target_scale
from .._problems.trainer import Trainer
from .._solvers.feasibility import restore_sum
from .._solvers.problem import Problem, Result
from .._solvers.report import Report
from .fit import Fit, single_model, support_of
from .model import Model
from .stopping import Problems, absolute_error, scores_on, solve_all


def fit_regressor(
    trainer: Trainer,
    targets: Array,
    weights: Array,
    *,
    C: float,
    epsilon: float | None = None,
    nu: float | None = None,
    start: Array | None = None,
) -> tuple[Model, Report]:
    """ε-SVR or, if `nu` is given, ν-SVR. `start` is a dual_coef with a column for every row."""
    (fit,) = solve_all(_Regression(trainer, targets, weights, C, epsilon or 0.0, nu, start))
    return single_model(trainer, fit), fit.report


def fit_one_class(
    trainer: Trainer, weights: Array, *, nu: float, start: Array | None = None
) -> tuple[Model, Report]:
    """The one-class SVM. The trainer must not centre the rows."""
    (fit,) = solve_all(_OneClass(trainer, weights, nu, start))
    return single_model(trainer, fit), fit.report


def central_value(targets: Array) -> float:
    """The median of a sample, after checking that the solver can square the targets."""
    check_target_scale(targets)
    return float(np.median(targets[:: 1 + len(targets) // 64]))


class _Regression(Problems):
    def __init__(
        self,
        trainer: Trainer,
        targets: Array,
        weights: Array,
        C: float,
        epsilon: float,
        nu: float | None,
        start: Array | None,
    ) -> None:
        super().__init__(trainer, weights)
        self._targets, self._C, self._epsilon, self._nu, self._start = (
            targets,
            C,
            epsilon,
            nu,
            start,
        )

    def _pose(self, weights: Array, level: float) -> Problem:
        ids = np.flatnonzero(weights)
        targets, bounds = (
            self._targets[ids] - level,
            formulations.scaled_bounds(self._C, weights[ids]),
        )
        if self._nu is not None:
            return formulations.nu_regression(ids, targets, bounds, self._nu)
        problem = formulations.regression(ids, targets, bounds, self._epsilon)
        problem.hard = math.inf == self._C
        return problem

    def solve(self, numbers: Sequence[int], weights: Array) -> list[Fit]:
        # The bias absorbs the targets' level, which would otherwise cost the residuals their
        # digits.
        level = central_value(self._targets[weights > 0])
        problem = self._pose(weights, level)
        result = _solve(self.trainer, problem, self._start if weights is self.weights else None)
        ids, bias = problem.ids, result.biases[0]
        if self._nu is not None:
            n = len(ids) // 2
            ids, beta, bias = ids[:n], result.beta[:n] + result.beta[n:], sum(result.biases) / 2
            # α − α* may be far smaller than the rounding of either. If not, β stays as audited.
            if abs(beta.sum()) > 1e-11 * np.abs(beta).sum():
                result.noise += 2 * abs(beta.sum()) * self.trainer.largest_value()
                restore_sum(beta, problem.low[n:], problem.high[:n])
                report = result.report
                if report.converged and report.violation + result.noise > self.trainer.settings.tol:
                    report.status = "precision_limit"
            result.beta = beta
        fit = support_of(self.trainer, ids, result)
        fit.bias = bias + level
        return [fit]

    def loss(self, number: int, ids: Array, scores: Array, fit: Fit) -> float:
        return absolute_error(self._targets[ids], scores, self.weights[ids])

    def whole(self, number: int) -> Problem | None:
        return self._pose(self.weights, 0.0) if self._nu is None else None


class _OneClass(Problems):
    def __init__(self, trainer: Trainer, weights: Array, nu: float, start: Array | None) -> None:
        super().__init__(trainer, weights)
        self._nu, self._start = nu, start

    def solve(self, numbers: Sequence[int], weights: Array) -> list[Fit]:
        ids, trainer = np.flatnonzero(weights), self.trainer
        problem = formulations.one_class(trainer.worker, ids, weights[ids], self._nu)
        result = _solve(trainer, problem, self._start if weights is self.weights else None)
        fit = support_of(trainer, ids, result)
        fit.bias = formulations.inclusive_offset(problem, result, trainer.settings.tol)
        return [fit]

    def loss(self, number: int, ids: Array, scores: Array, fit: Fit) -> float:
        """The primal objective for a β that sums to 1, with both of its sums taken over samples."""
        total, step = float(fit.beta.sum()), 1 + len(fit.ids) // len(ids)
        own = scores_on(self.trainer, fit, fit.ids[::step])
        squared_norm = np.average(own - fit.bias, weights=fit.beta[::step])
        slack = np.average(np.maximum(-scores, 0), weights=self.weights[ids])
        return float(0.5 * squared_norm + slack / self._nu + fit.bias) / total


def _solve(trainer: Trainer, problem: Problem, start: Array | None) -> Result:
    if start is not None:
        problem = formulations.warm_started(problem, start[0, problem.ids])
    result = trainer.worker.solve(problem)
    trainer.monitor.finished(result.report)
    return result
