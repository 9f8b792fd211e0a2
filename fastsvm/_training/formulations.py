"""Each model as an instance of the solvers' one problem. Weights scale the bounds."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._arrays import Array, largest
from .._checks import check_target_scale
from .._qp.feasibility import fill, restore_sums
from .._qp.problem import Problem, scattered_runs
from .._qp.result import STOPPED, Result, explicit, taken
from .._qp.runs import levels_and_deviations, run_lengths, run_maxima, run_sums, select_runs
from .fit import Fits

_LARGEST_BOUND = 1e100

# From ids, their runs' ends and coefficients: an estimate of K @ coefficients within each run, by
# which to guess the support vectors.
Guess = Callable[[Array, Array, Array], Array]
LargestValue = Callable[[], float]
Score = Callable[[Array], Array]  # a fit's scores for some ids


class Terms(NamedTuple):
    """The rows of some problems, in a run for each. A weight of zero holds a row out."""

    ids: Array
    ends: Array
    y: Array  # signs or targets
    weights: Array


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
    def build(self, terms: Terms, guess: Guess) -> Problem:
        """The problems on these rows."""

    def warm_start(self, problem: Problem, beta: Array) -> Problem:
        """The problems, starting near an earlier model's coefficients."""
        return warm_started(problem, beta)

    def finish(
        self, problem: Problem, result: Result, tol: float, largest_value: LargestValue
    ) -> tuple[Problem, Result]:
        """The solutions as a model holds them, and the problems that they then solve."""
        return problem, result

    @abstractmethod
    def loss(self, terms: Terms, scores: Array, fit: Fits, score: Score) -> float:
        """How badly one fit does on rows that get these scores."""


@dataclass(frozen=True)
class Classification(Formulation):
    """C-SVC: β = yα, with 0 ≤ α ≤ C·weight."""

    is_c_form = True

    def build(self, terms: Terms, guess: Guess | None = None) -> Problem:
        signed = terms.y * scaled_bounds(self.C, terms.weights)
        low, high = np.minimum(signed, 0), np.maximum(signed, 0)
        return Problem(terms.ids, terms.ends, terms.y, low, high, is_hard=math.inf == self.C)

    def loss(self, terms: Terms, scores: Array, *_: Any) -> float:
        return float(terms.weights @ (terms.y * scores <= 0))


@dataclass(frozen=True)
class NuClassification(Classification):
    """ν-SVC: each class's α sums to half of ν times the total weight."""

    nu: float = 0.5
    is_c_form = False

    def build(self, terms: Terms, guess: Guess | None = None) -> Problem:
        assert guess is not None
        problem, (ids, ends, y, _) = super().build(terms), terms
        first, second = problem.high, -problem.low  # each class's weights
        sizes = problem.sums(first), problem.sums(second)
        half = self.nu * (sizes[0] + sizes[1]) / 2
        if len(wrong := (half > np.minimum(*sizes) * (1 + 1e-12)).nonzero()[0]):
            one, other = sizes[0][wrong[0]], sizes[1][wrong[0]]
            raise NuError(
                f"specified nu is infeasible: for a pair of classes with weights {one:g} and "
                f"{other:g}, nu can be at most {2 * min(one, other) / (one + other):.4g}."
            )
        balanced = first / problem.each(sizes[0]) - second / problem.each(sizes[1])
        margins = y * guess(ids, ends, balanced)
        start = fill(first, half, margins, ends) - fill(second, half, margins, ends)
        return problem._replace(
            target=np.zeros(len(ids)), start=start, groups=y < 0, is_relative=True
        )

    def warm_start(self, problem: Problem, beta: Array) -> Problem:
        assert problem.start is not None
        wanted, given = problem.sums(np.abs(problem.start)), problem.sums(np.abs(beta))
        return warm_started(problem, beta * problem.each(wanted / np.where(given, given, 1)))

    def finish(
        self, problem: Problem, result: Result, tol: float, largest_value: LargestValue
    ) -> tuple[Problem, Result]:
        """Rescales the solutions to a margin of 1, at which they solve C-SVC problems."""
        assert problem.groups is not None
        total, (first, second) = problem.sums(np.abs(result.beta)), result.biases.T
        margin, is_stopped = (second - first) / 2, result.reports.have(*STOPPED)
        floor = 1e3 * sys.float_info.epsilon * total * largest_value()
        if (~is_stopped & ((margin <= floor) | (result.zero > 0))).any():
            raise NuError(
                "nu is too small for classes that overlap this much: the optimum is w = 0, which "
                "separates nothing. Use a larger nu, or a kernel that tells the classes apart."
            )
        if is_stopped.any():
            least = np.maximum(result.squared_norm / total, floor)
            margin = np.where(is_stopped, np.maximum(margin, least), margin)
        signs, unit, weights = 1 - 2.0 * problem.groups, problem.each(margin), result.weights.copy()
        for k in explicit(weights):
            weights[k] = weights[k] / margin[k]
        solved = Problem(problem.ids, problem.ends, signs, problem.low / unit, problem.high / unit)
        return solved._replace(gamma_factor=problem.gamma_factor), result._replace(
            beta=result.beta / unit,
            residual=signs + result.residual / unit,
            biases=((first + second) / 2 / margin)[:, None],
            squared_norm=result.squared_norm / margin**2,
            reports=result.reports.rescaled(margin),
            tolerance=result.tolerance / margin,
            weights=weights,
        )


@dataclass(frozen=True)
class Regression(Formulation):
    """ε-SVR: β = α − α*."""

    # A free bias absorbs the targets' level, which would otherwise cost the residuals their digits.
    has_free_bias: bool = True
    is_c_form = True

    def build(self, terms: Terms, guess: Guess | None = None) -> Problem:
        ids, ends, y, weights = terms
        bounds = scaled_bounds(self.C, weights)
        check_target_scale(y[weights > 0])
        level, deviation = levels_and_deviations(y, weights, ends)
        level *= self.has_free_bias
        unit = np.where(deviation > 0, np.minimum(deviation, 1.0), 1.0)
        return Problem(
            ids, ends, y - level.repeat(run_lengths(ends)), -bounds, bounds, self.epsilon,
            is_hard=math.inf == self.C, level=level, unit=unit,
        )  # fmt: skip

    def loss(self, terms: Terms, scores: Array, *_: Any) -> float:
        return float(terms.weights @ np.abs(terms.y - scores))


@dataclass(frozen=True)
class NuRegression(Regression):
    """ν-SVR, with α and −α* as two groups of variables. Their biases are b + ε and b − ε.

    If ‖β‖₁ ≤ Cνn is slack, some rows have both α and α* positive, and ε is zero. The two groups
    then have one bias and their violations add up, so each gets under half of `tol`.
    """

    nu: float = 0.5
    is_c_form = False

    def build(self, terms: Terms, guess: Guess | None = None) -> Problem:
        plain, ends = super().build(terms), terms.ends
        # Equal α and α* cancel, so the start is the flat function.
        start = fill(plain.high, self.nu * plain.sums(plain.high) / 2, scattered_runs(ends), ends)
        places, halves = select_runs(ends, np.arange(len(ends)).repeat(2))
        groups = (np.arange(len(halves)) % 2 == 1).repeat(run_lengths(halves))
        signs = 1 - 2.0 * groups
        signed = signs * plain.high[places]
        return plain._replace(
            ids=plain.ids[places], ends=2 * ends, target=plain.target[places],
            low=np.minimum(signed, 0), high=np.maximum(signed, 0), start=signs * start[places],
            groups=groups, has_duplicates=True, tol_share=0.4,
        )  # fmt: skip

    def finish(
        self, problem: Problem, result: Result, tol: float, largest_value: LargestValue
    ) -> tuple[Problem, Result]:
        """Joins the two groups into β = α − α*."""
        assert problem.groups is not None
        first, second, ends = ~problem.groups, problem.groups, problem.ends // 2
        low, high, noise = problem.low[second], problem.high[first], result.noise
        plain = Problem(problem.ids[first], ends, problem.target[first], low, high)
        beta = result.beta[first] + result.beta[second]
        # α − α* may be far smaller than the rounding of either. If not, β stays as it was verified.
        excess = np.abs(plain.sums(beta))
        if (is_off := excess > 1e-11 * plain.sums(np.abs(beta))).any():
            noise, restored = noise + 2 * excess * is_off * largest_value(), beta.copy()
            restore_sums(restored, low, high, 0.0, ends)
            beta = np.where(plain.each(is_off), restored, beta)
            is_lost = is_off & (result.reports.rows["violation"] + noise > tol)
            is_lost &= result.reports.have("converged")
            result = result.reporting(is_lost, status="precision_limit")
        biases = result.biases.mean(axis=1, keepdims=True)
        return plain._replace(level=problem.level), result._replace(
            beta=beta, residual=result.residual[first], ends=ends, biases=biases, noise=noise
        )


@dataclass(frozen=True)
class OneClass(Formulation):
    """0 ≤ β ≤ weight, summing to ν times the total weight. The backend must not centre the rows."""

    nu: float = 0.5

    def build(self, terms: Terms, guess: Guess) -> Problem:
        ids, ends, _, weights = terms
        sums, zeros = run_sums(weights, ends), np.zeros(len(ids))
        start = fill(weights, self.nu * sums, guess(ids, ends, weights), ends)
        unit = np.minimum(sums / run_lengths(ends), 1.0)
        return Problem(
            ids, ends, zeros, zeros, weights, start=start, total=self.nu * sums, unit=unit
        )

    def finish(
        self, problem: Problem, result: Result, tol: float, largest_value: LargestValue
    ) -> tuple[Problem, Result]:
        numbers = np.arange(len(problem.ends))[:, None]
        offsets = [_inclusive_offset(problem.single(*k), taken(result, k), tol) for k in numbers]
        return problem, result._replace(biases=np.array(offsets)[:, None])

    def loss(self, terms: Terms, scores: Array, fit: Fits, score: Score) -> float:
        """The primal objective for a β that sums to 1, with both of its sums taken over samples."""
        step, bias = 1 + len(fit.ids) // len(scores), fit.bias[0]
        squared_norm = np.average(score(fit.ids[::step]) - bias, weights=fit.beta[::step])
        slack = np.average(np.maximum(-scores, 0), weights=terms.weights)
        return float((0.5 * squared_norm + slack / self.nu + bias) / fit.beta.sum())


@dataclass(frozen=True, kw_only=True)
class PenalisedIntercept(Formulation):
    """LIBLINEAR's form of another model, in which the bias is the weight of a constant feature."""

    plain: Formulation
    intercept: float
    is_squared: bool  # whether the loss is: the bounds then lift, and K's diagonal gains 1 / 2C

    def build(self, terms: Terms, guess: Guess) -> Problem:
        problem = self.plain.build(terms, guess)
        if not self.is_squared:
            return problem._replace(intercept=self.intercept)
        bounds = np.maximum(problem.high, -problem.low)
        largest = problem.each(run_maxima(bounds, problem.ends))
        return problem._replace(
            low=np.where(problem.low < 0, -math.inf, 0.0),
            high=np.where(problem.high > 0, math.inf, 0.0),
            diagonal=0.5 / np.where(bounds > 0, bounds, largest),
            intercept=self.intercept,
        )

    def loss(self, terms: Terms, scores: Array, fit: Fits, score: Score) -> float:
        return self.plain.loss(terms, scores, fit, score)


def scaled_bounds(C: float, weights: Array) -> Array:
    """C times each weight, where a weight of zero outweighs an infinite C."""
    if math.inf == C:
        return np.where(weights > 0, math.inf, 0.0)
    if not C * largest(weights) <= _LARGEST_BOUND:
        raise ValueError(
            f"C times the largest weight is above the limit of {_LARGEST_BOUND:g}. "
            "For a hard margin, use C=math.inf."
        )
    return C * weights


def warm_started(problem: Problem, beta: Array) -> Problem:
    """The problems, starting from the feasible point that a small change to `beta` gives."""
    low, high, ends = problem.low, problem.high, problem.ends
    start = beta.clip(low, high)
    if problem.groups is not None:
        assert problem.start is not None
        for side in (problem.groups, ~problem.groups):
            part = start * side
            restore_sums(part, low * side, high * side, problem.sums(problem.start * side), ends)
            start = np.where(side, part, start)
    elif problem.intercept is None:
        restore_sums(start, low, high, problem.total, ends)
    return problem._replace(start=start)


def _inclusive_offset(problem: Problem, result: Result, tol: float) -> float:
    """One problem's bias at which every row below its bound is an inlier, rounding included."""
    report, noise = result.report, result.noise[0]
    if result.zero[0]:  # every point is on the boundary
        return 0.0
    if report.status in STOPPED:
        # Rows below their bound may still lie far outside, so flag the lowest share ν of them all.
        order = np.argsort(-result.residual, kind="stable")
        n_flagged = int(np.cumsum(problem.high[order]).searchsorted(problem.total, "right"))
        return float(result.residual[order[min(n_flagged, len(order) - 1)]])
    below = result.residual.max(initial=result.biases[0, 0], where=result.beta < problem.high)
    rounding = 4 * noise + 16 * sys.float_info.epsilon * abs(below)
    room = tol - report.violation - noise
    return float(below + (min(rounding, 0.9 * room) if report.converged else rounding))
