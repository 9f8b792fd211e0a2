"""Each model as an instance of the solvers' one problem. Weights scale the bounds."""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._arrays import Array, scatter
from .._solvers.feasibility import restore_sum
from .._solvers.problem import STOPPED, Problem, Result

if TYPE_CHECKING:
    from .worker import Worker

_LARGEST_BOUND = 1e100
_SCOUTS = 128


class NuError(ValueError):
    """ν-SVC has no solution for this ν, or none but w = 0."""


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


def classification(ids: Array, signs: Array, bounds: Array, hard: bool = False) -> Problem:
    """C-SVC: β = yα, with 0 ≤ α ≤ bounds."""
    signed = signs * bounds
    return Problem(ids, signs, np.minimum(signed, 0), np.maximum(signed, 0), hard=hard)


def regression(ids: Array, targets: Array, bounds: Array, epsilon: float) -> Problem:
    """ε-SVR: β = α − α*."""
    unit = _target_unit(targets, bounds)
    return Problem(ids, targets, -bounds, bounds, float(epsilon), unit=unit)


def _target_unit(targets: Array, bounds: Array) -> float:
    """The training targets' standard deviation, if it is below 1."""
    return min(float(targets[bounds > 0].std()) if bounds.any() else 0.0, 1.0) or 1.0


def nu_classification(
    worker: Worker, ids: Array, signs: Array, weights: Array, nu: float
) -> Problem:
    """ν-SVC: each class's α sums to half of ν times the total weight."""
    negative = signs < 0
    sizes, half = (weights[~negative].sum(), weights[negative].sum()), nu * weights.sum() / 2
    if half > min(sizes) * (1 + 1e-12):
        raise NuError(
            f"specified nu is infeasible: for a pair of classes with weights {sizes[0]:g} and "
            f"{sizes[1]:g}, nu can be at most {2 * min(sizes) / sum(sizes):.4g}."
        )
    balanced = signs * weights / np.where(negative, sizes[1], sizes[0])
    margins, start = signs * _rough_scores(worker, ids, balanced), np.empty(len(ids))
    for side in (negative, ~negative):
        start[side] = signs[side] * _fill(weights[side], half, margins[side])
    problem = classification(ids, signs, weights)
    return replace(problem, target=np.zeros(len(ids)), start=start, groups=negative, relative=True)


def as_c_classification(problem: Problem, result: Result, largest_value: float) -> Problem:
    """Rescale a ν-SVC result in place to a margin of 1. Returns the C-SVC problem it solves."""
    assert problem.groups is not None
    total, report = float(np.abs(result.beta).sum()), result.report
    margin, bias = (result.biases[1] - result.biases[0]) / 2, sum(result.biases) / 2
    floor = 1e3 * sys.float_info.epsilon * total * largest_value
    if report.status in STOPPED:
        margin = max(margin, result.squared_norm / total, floor)
    elif margin <= floor or result.zero:
        raise NuError(
            "nu is too small for classes that overlap this much: the optimum is w = 0, which "
            "separates nothing. Use a larger nu, or a kernel that tells the classes apart."
        )
    signs = np.where(problem.groups, -1.0, 1.0)
    result.beta /= margin
    result.tolerance /= margin
    result.residual = signs + result.residual / margin
    result.biases, result.squared_norm = (bias / margin, 0.0), result.squared_norm / margin**2
    result.weights = None if result.weights is None else result.weights / margin
    report.rescale(margin)
    return Problem(problem.ids, signs, problem.low / margin, problem.high / margin)


def one_class(worker: Worker, ids: Array, weights: Array, nu: float) -> Problem:
    """The one-class SVM: 0 ≤ β ≤ weight, summing to ν times the total weight."""
    total, zeros = nu * float(weights.sum()), np.zeros(len(ids))
    start = _fill(weights, total, _rough_scores(worker, ids, weights))
    unit = min(float(weights.mean()), 1.0)
    return Problem(ids, zeros, zeros, weights, start=start, total=total, unit=unit)


def inclusive_offset(problem: Problem, result: Result, tol: float) -> float:
    """The one-class bias at which every row below its bound is an inlier, rounding included."""
    if result.zero:  # every point is on the boundary
        return 0.0
    if result.report.status in STOPPED:
        # Rows below their bound may still lie far outside, so flag the share ν with the lowest
        # scores.
        order = np.argsort(-result.residual, kind="stable")
        n_flagged = int(np.cumsum(problem.high[order]).searchsorted(problem.total, "right"))
        return float(result.residual[order[min(n_flagged, len(order) - 1)]])
    below = result.residual.max(initial=result.biases[0], where=result.beta < problem.high)
    rounding = 4 * result.noise + 16 * sys.float_info.epsilon * abs(below)
    room = tol - result.report.violation - result.noise
    return float(below + (min(rounding, 0.9 * room) if result.report.converged else rounding))


def nu_regression(ids: Array, targets: Array, bounds: Array, nu: float) -> Problem:
    """ν-SVR, with α and −α* as two groups of variables. Their biases are b + ε and b − ε.

    If ‖β‖₁ ≤ Cνn is slack, some rows have both α and α* positive, and ε is zero. The two groups
    then have one bias and their violations add up, so each gets under half of `tol`.
    """
    n, zeros = len(ids), np.zeros(len(ids))
    # Equal α and α* cancel, so the start is the flat function.
    start = _fill(bounds, nu * bounds.sum() / 2, scatter(n))
    return Problem(
        np.tile(ids, 2), np.tile(targets, 2), np.append(zeros, -bounds), np.append(bounds, zeros),
        start=np.append(start, -start), groups=np.arange(2 * n) >= n, tol_share=0.4,
        unit=_target_unit(targets, bounds),
    )  # fmt: skip


def with_squared_loss(problem: Problem) -> Problem:
    """The same model with its loss squared: the bounds lift, and K's diagonal gains 1 / 2C."""
    bounds = np.maximum(problem.high, -problem.low)
    low, high = np.where(problem.low < 0, -math.inf, 0.0), np.where(problem.high > 0, math.inf, 0.0)
    diagonal = 0.5 / np.where(bounds > 0, bounds, bounds.max())
    return replace(problem, low=low, high=high, diagonal=diagonal)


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
    return replace(problem, start=start)


def _rough_scores(worker: Worker, ids: Array, coefficients: Array) -> Array:
    """A cheap estimate of K @ coefficients, up to scale, by which to guess the support vectors."""
    if len(ids) < worker.trainer.settings.sizes.guessed_support:
        return scatter(len(ids))
    reach = np.cumsum(np.abs(coefficients))
    scouts = reach.searchsorted((np.arange(_SCOUTS) + scatter(_SCOUTS)) * reach[-1] / _SCOUTS)
    return worker.expand(ids, ids[scouts], np.sign(coefficients[scouts]), precise=False)


def _fill(bounds: Array, total: float, keys: Array) -> Array:
    """Values that sum to `total`: each at its bound, in the order of the keys, while that lasts."""
    order = np.argsort(keys, kind="stable")
    filled, values = np.cumsum(bounds[order]), np.empty(len(bounds))
    fits = filled <= total * (1 + 1e-13)
    left = total - (filled - bounds[order])
    values[order] = np.where(fits, bounds[order], np.where(left > 1e-13 * total, left, 0))
    return values
