"""Checks anyone's α against the optimality conditions, in float64 and from nothing but α."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Matrix, n_rows
from .._checks import as_signs, as_vector
from .._columns import in_columns, used_columns
from .._linear.layout import design_rows
from .._native.resources import count_threads
from .._qp.optimality import measure
from .._qp.options import Options
from .._qp.problem import Problem
from .._training.hard_margin import hard_primal
from .._training.linear import local_backend
from .._training.monitor import Monitor
from .._training.parameters import check_parameters
from .solve import build_problem

# Relative to α's size: how far rounding may leave it outside a constraint,
_ROUNDING = 1e-9
# or short of a bound that it means to be at.
_AT_BOUND = 1e-12
# An interior-point solver leaves α about this far from its bounds. Averaging b over those rows,
# as if they were free, would spoil it.
_NEAR_BOUND = 1e-5


@dataclass(frozen=True)
class Certificate:
    """What an α proves.

    Attributes
    ----------
    feasible : bool
        Whether 0 ≤ α ≤ C and Σαᵢyᵢ = 0, to within rounding. If not, the rest proves nothing.
    infeasibility : float
        The most by which α breaks one of those constraints.
    violation : float
        The KKT violation, by LIBSVM's measure. It is zero at the optimum.
    bias : float
        The b that goes with α.
    primal, dual, gap : float
        The optimal objective lies between `dual` and `primal`, which are `gap` apart. `primal` and
        `gap` are None under an indefinite kernel.
    """

    feasible: bool
    infeasibility: float
    violation: float
    bias: float
    primal: float | None
    dual: float
    gap: float | None


def certify(
    alpha: ArrayLike,
    X: Matrix,
    y: ArrayLike,
    C: float = 1.0,
    *,
    kernel: str | Callable[[Any, Any], Any] = "linear",
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Certificate:
    """Measure how feasible and how optimal α is for the problem that `solve` would solve."""
    check_parameters("certify", locals())
    X, resolved, problem = build_problem(X, y, C, kernel, gamma, degree, coef0, sample_weight)
    alpha = as_vector(alpha, "alpha", n_rows(X))
    signed = alpha * as_signs(y, len(alpha))
    bounds = np.zeros(len(alpha))
    bounds[problem.ids] = problem.high - problem.low
    outside, imbalance = max(-alpha.min(), (alpha - bounds).max(), 0.0), abs(math.fsum(signed))
    largest = float(np.abs(alpha).max())
    feasible = outside <= _ROUNDING * largest and imbalance <= _ROUNDING * np.abs(alpha).sum()

    everyone, offset = np.arange(len(alpha)), 0.0
    with local_backend(
        X, resolved, Options(n_threads=count_threads(n_jobs)), Monitor(1.0)
    ) as backend:
        if resolved.type.is_linear:
            columns = used_columns(X)
            design = design_rows(X if columns is None else in_columns(X, columns))
            w = np.append(design.combine(everyone, signed, backend.pool)[:-1], 0.0)
            scores = design.multiply(problem.ids, w, backend.pool)
            offset = float(design.shift @ w[:-1])
        else:
            scores = backend.matvec(problem.ids, everyone, signed)

    beta, residual = signed[problem.ids], problem.target - scores
    violation = measure(problem, _snapped(problem, beta, _AT_BOUND), residual).violation
    squared_norm = float((beta * scores).sum())
    dual = float((problem.target * beta).sum()) - 0.5 * squared_norm
    # Every b gives a true bound, so take the better one.
    snapped = [_snapped(problem, beta, reach) for reach in (_AT_BOUND, _NEAR_BOUND)]
    biases = [measure(problem, each, residual).bias for each in snapped]
    primals = [_primal(problem, squared_norm, scores + each) for each in biases]
    best = int(primals[1] < primals[0])
    primal: float | None = max(primals[best], dual) if feasible else primals[best]
    if not resolved.is_semidefinite:
        primal = None
    gap = None if primal is None else max(primal - dual, 0.0)
    infeasibility = float(max(outside, imbalance))
    b = biases[best] - offset
    return Certificate(bool(feasible), infeasibility, violation, b, primal, dual, gap)


def _snapped(problem: Problem, beta: Array, reach: float) -> Array:
    """β, with each variable that is within this share of its size from a bound put at the bound."""
    near = reach * np.minimum(np.abs(beta).max(), problem.high - problem.low)
    beta = np.where(beta >= problem.high - near, problem.high, beta)
    return np.where(beta <= problem.low + near, problem.low, beta)


def _primal(problem: Problem, squared_norm: float, scores: Array) -> float:
    margins = problem.target * scores
    if problem.is_hard:
        return float(hard_primal(squared_norm, margins.min()))
    losses = (problem.high - problem.low) * np.maximum(1 - margins, 0)
    return 0.5 * squared_norm + float(losses.sum())


def bias(
    alpha: ArrayLike,
    X: Matrix,
    y: ArrayLike,
    C: float = 1.0,
    *,
    kernel: str | Callable[[Any, Any], Any] = "linear",
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> float:
    """b = y_k − wᵀx_k, averaged over the k with 0 < α_k < C.

    If there is no such k, the KKT conditions leave an interval for b, and this is its midpoint.
    """
    arguments = dict(locals())  # a copy, since a debugger keeps the original up to date
    check_parameters("bias", arguments)
    return certify(**arguments).bias
