"""Each model as an instance of the solvers' one problem. Weights scale the bounds."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._arrays import Array, scatter
from .._checks import check_target_scale
from .._qp.feasibility import restore_sum
from .._qp.problem import Problem
from .._qp.result import STOPPED, Result
from .fit import Fit

_LARGEST_BOUND = 1e100
_LEVEL_ROWS = 64  # any value among the targets would do, so a rough median is enough

# From ids and coefficients, an estimate of K @ coefficients by which to guess the support vectors.
Guess = Callable[[Array, Array], Array]


class NuError(ValueError):
    """ν-SVC has no solution for this ν, or none but w = 0."""


@dataclass(frozen=True)
class Formulation(ABC):
    """A kind of SVM with its parameters."""

    C: float = 1.0
    epsilon: float = 0.0
    # Whether β = 0 is feasible and the bias is free, so that a sample's solution is feasible too.
    is_c_form: ClassVar[bool] = False

    @abstractmethod
    def build(self, ids: Array, y: Array, weights: Array, guess: Guess) -> Problem:
        """The problem on these rows. y has signs or targets. A weight of zero holds a row out."""

    def warm_start(self, problem: Problem, beta: Array) -> Problem:
        """The problem, starting near an earlier model's coefficients."""
        return warm_started(problem, beta)

    def finish(
        self, problem: Problem, result: Result, tol: float, largest_value: Callable[[], float]
    ) -> tuple[Problem, Result]:
        """The solution as a model holds it, and the problem that it then solves."""
        return problem, result

    @abstractmethod
    def loss(
        self, y: Array, weights: Array, scores: Array, fit: Fit, score: Callable[[Array], Array]
    ) -> float:
        """How badly a fit does on rows that get these scores. `score` gives those of any ids."""


@dataclass(frozen=True)
class Classification(Formulation):
    """C-SVC: β = yα, with 0 ≤ α ≤ C·weight."""

    is_c_form = True

    def build(self, ids: Array, y: Array, weights: Array, guess: Guess | None = None) -> Problem:
        signed = y * scaled_bounds(self.C, weights)
        return Problem(
            ids, y, np.minimum(signed, 0), np.maximum(signed, 0), is_hard=math.inf == self.C
        )

    def loss(self, y: Array, weights: Array, scores: Array, *_: Any) -> float:
        return float(weights @ (y * scores <= 0))


@dataclass(frozen=True)
class NuClassification(Classification):
    """ν-SVC: each class's α sums to half of ν times the total weight."""

    nu: float = 0.5
    is_c_form = False

    def build(self, ids: Array, y: Array, weights: Array, guess: Guess | None = None) -> Problem:
        assert guess is not None
        problem, negative = super().build(ids, y, weights), y < 0
        sizes = weights[~negative].sum(), weights[negative].sum()
        half = self.nu * weights.sum() / 2
        if half > min(sizes) * (1 + 1e-12):
            raise NuError(
                f"specified nu is infeasible: for a pair of classes with weights {sizes[0]:g} and "
                f"{sizes[1]:g}, nu can be at most {2 * min(sizes) / sum(sizes):.4g}."
            )
        balanced = y * weights / np.where(negative, sizes[1], sizes[0])
        margins, start = y * guess(ids, balanced), np.empty(len(ids))
        for side in (negative, ~negative):
            start[side] = y[side] * _fill(weights[side], half, margins[side])
        return problem._replace(
            target=np.zeros(len(ids)), start=start, groups=negative, is_relative=True
        )

    def warm_start(self, problem: Problem, beta: Array) -> Problem:
        assert problem.start is not None
        factor = np.abs(problem.start).sum() / np.abs(beta).sum() if beta.any() else 1.0
        return warm_started(problem, factor * beta)

    def finish(
        self, problem: Problem, result: Result, tol: float, largest_value: Callable[[], float]
    ) -> tuple[Problem, Result]:
        """Rescales the solution to a margin of 1, at which it solves a C-SVC problem."""
        assert problem.groups is not None
        total = float(np.abs(result.beta).sum())
        margin, bias = (result.biases[1] - result.biases[0]) / 2, sum(result.biases) / 2
        floor = 1e3 * sys.float_info.epsilon * total * largest_value()
        if result.report.status in STOPPED:
            margin = max(margin, result.squared_norm / total, floor)
        elif margin <= floor or result.zero:
            raise NuError(
                "nu is too small for classes that overlap this much: the optimum is w = 0, which "
                "separates nothing. Use a larger nu, or a kernel that tells the classes apart."
            )
        signs = np.where(problem.groups, -1.0, 1.0)
        solved = Problem(problem.ids, signs, problem.low / margin, problem.high / margin)
        return solved, result._replace(
            beta=result.beta / margin,
            residual=signs + result.residual / margin,
            biases=(bias / margin, 0.0),
            squared_norm=result.squared_norm / margin**2,
            report=result.report.rescaled(margin),
            tolerance=result.tolerance / margin,
            weights=None if result.weights is None else result.weights / margin,
        )


@dataclass(frozen=True)
class Regression(Formulation):
    """ε-SVR: β = α − α*."""

    # A free bias absorbs the targets' level, which would otherwise cost the residuals their digits.
    has_free_bias: bool = True
    is_c_form = True

    def build(self, ids: Array, y: Array, weights: Array, guess: Guess | None = None) -> Problem:
        bounds, training = scaled_bounds(self.C, weights), y[weights > 0]
        check_target_scale(training)
        sample = training[:: 1 + len(training) // _LEVEL_ROWS]
        level = float(np.median(sample)) if self.has_free_bias else 0.0
        unit = min(float((training - level).std()), 1.0) or 1.0
        problem = Problem(ids, y - level, -bounds, bounds, self.epsilon, level=level, unit=unit)
        return problem._replace(is_hard=math.inf == self.C)

    def loss(self, y: Array, weights: Array, scores: Array, *_: Any) -> float:
        return float(weights @ np.abs(y - scores))


@dataclass(frozen=True)
class NuRegression(Regression):
    """ν-SVR, with α and −α* as two groups of variables. Their biases are b + ε and b − ε.

    If ‖β‖₁ ≤ Cνn is slack, some rows have both α and α* positive, and ε is zero. The two groups
    then have one bias and their violations add up, so each gets under half of `tol`.
    """

    nu: float = 0.5
    is_c_form = False

    def build(self, ids: Array, y: Array, weights: Array, guess: Guess | None = None) -> Problem:
        plain, n, zeros = super().build(ids, y, weights), len(ids), np.zeros(len(ids))
        # Equal α and α* cancel, so the start is the flat function.
        start = _fill(plain.high, self.nu * plain.high.sum() / 2, scatter(n))
        return plain._replace(
            ids=np.tile(ids, 2), target=np.tile(plain.target, 2), low=np.append(zeros, plain.low),
            high=np.append(plain.high, zeros), start=np.append(start, -start),
            groups=np.arange(2 * n) >= n, has_duplicates=True, tol_share=0.4,
        )  # fmt: skip

    def finish(
        self, problem: Problem, result: Result, tol: float, largest_value: Callable[[], float]
    ) -> tuple[Problem, Result]:
        """Joins the two groups into β = α − α*."""
        n, noise = len(problem.ids) // 2, result.noise
        beta, low, high = result.beta[:n] + result.beta[n:], problem.low[n:], problem.high[:n]
        # α − α* may be far smaller than the rounding of either. If not, β stays as it was verified.
        if abs(beta.sum()) > 1e-11 * np.abs(beta).sum():
            noise += 2 * abs(beta.sum()) * largest_value()
            restore_sum(beta, low, high)
            if result.report.converged and result.report.violation + noise > tol:
                result = result.reporting(status="precision_limit")
        joined = Problem(problem.ids[:n], problem.target[:n], low, high, level=problem.level)
        biases = sum(result.biases) / 2, 0.0
        return joined, result._replace(
            beta=beta, residual=result.residual[:n], biases=biases, noise=noise
        )


@dataclass(frozen=True)
class OneClass(Formulation):
    """0 ≤ β ≤ weight, summing to ν times the total weight. The backend must not centre the rows."""

    nu: float = 0.5

    def build(self, ids: Array, y: Array, weights: Array, guess: Guess) -> Problem:
        total, zeros = self.nu * float(weights.sum()), np.zeros(len(ids))
        start, unit = _fill(weights, total, guess(ids, weights)), min(float(weights.mean()), 1.0)
        return Problem(ids, zeros, zeros, weights, start=start, total=total, unit=unit)

    def finish(
        self, problem: Problem, result: Result, tol: float, largest_value: Callable[[], float]
    ) -> tuple[Problem, Result]:
        return problem, result._replace(biases=(_inclusive_offset(problem, result, tol), 0.0))

    def loss(
        self, y: Array, weights: Array, scores: Array, fit: Fit, score: Callable[[Array], Array]
    ) -> float:
        """The primal objective for a β that sums to 1, with both of its sums taken over samples."""
        step = 1 + len(fit.ids) // len(scores)
        squared_norm = np.average(score(fit.ids[::step]) - fit.bias, weights=fit.beta[::step])
        slack = np.average(np.maximum(-scores, 0), weights=weights)
        return float((0.5 * squared_norm + slack / self.nu + fit.bias) / fit.beta.sum())


@dataclass(frozen=True, kw_only=True)
class PenalisedIntercept(Formulation):
    """LIBLINEAR's form of another model, in which the bias is the weight of a constant feature."""

    plain: Formulation
    intercept: float
    is_squared: bool  # whether the loss is: the bounds then lift, and K's diagonal gains 1 / 2C

    def build(self, ids: Array, y: Array, weights: Array, guess: Guess) -> Problem:
        problem = self.plain.build(ids, y, weights, guess)._replace(intercept=self.intercept)
        if not self.is_squared:
            return problem
        bounds = np.maximum(problem.high, -problem.low)
        return problem._replace(
            low=np.where(problem.low < 0, -math.inf, 0.0),
            high=np.where(problem.high > 0, math.inf, 0.0),
            diagonal=0.5 / np.where(bounds > 0, bounds, bounds.max()),
        )

    def loss(
        self, y: Array, weights: Array, scores: Array, fit: Fit, score: Callable[[Array], Array]
    ) -> float:
        return self.plain.loss(y, weights, scores, fit, score)


def scaled_bounds(C: float, weights: Array) -> Array:
    """C times each weight, where a weight of zero outweighs an infinite C."""
    if math.inf == C:
        return np.where(weights > 0, math.inf, 0.0)
    if not C * float(weights.max(initial=0)) <= _LARGEST_BOUND:
        raise ValueError(
            f"C times the largest weight is above the limit of {_LARGEST_BOUND:g}. "
            "For a hard margin, use C=math.inf."
        )
    return C * weights


def warm_started(problem: Problem, beta: Array) -> Problem:
    """The problem, starting from the feasible point that a small change to `beta` gives."""
    start = beta.clip(problem.low, problem.high)
    if problem.groups is not None:
        assert problem.start is not None
        for side in (problem.groups, ~problem.groups):
            part = start[side]
            restore_sum(part, problem.low[side], problem.high[side], problem.start[side].sum())
            start[side] = part
    elif problem.intercept is None:
        restore_sum(start, problem.low, problem.high, problem.total)
    return problem._replace(start=start)


def _inclusive_offset(problem: Problem, result: Result, tol: float) -> float:
    """The one-class bias at which every row below its bound is an inlier, rounding included."""
    if result.zero:  # every point is on the boundary
        return 0.0
    if result.report.status in STOPPED:
        # Rows below their bound may still lie far outside, so flag the lowest share ν of them all.
        order = np.argsort(-result.residual, kind="stable")
        n_flagged = int(np.cumsum(problem.high[order]).searchsorted(problem.total, "right"))
        return float(result.residual[order[min(n_flagged, len(order) - 1)]])
    below = result.residual.max(initial=result.biases[0], where=result.beta < problem.high)
    rounding = 4 * result.noise + 16 * sys.float_info.epsilon * abs(below)
    room = tol - result.report.violation - result.noise
    return float(below + (min(rounding, 0.9 * room) if result.report.converged else rounding))


def _fill(bounds: Array, total: float, keys: Array) -> Array:
    """Values that sum to `total`: each at its bound, in the order of the keys, while that lasts."""
    order = np.argsort(keys, kind="stable")
    filled, values = np.cumsum(bounds[order]), np.empty(len(bounds))
    fits = filled <= total * (1 + 1e-13)
    left = total - (filled - bounds[order])
    values[order] = np.where(fits, bounds[order], np.where(left > 1e-13 * total, left, 0))
    return values
