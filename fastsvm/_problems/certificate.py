"""Checks anyone's α against the optimality conditions, in float64 and from nothing but α."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Matrix, n_rows
from .._kernel.frame import design_rows
from .._solvers.optimality import measure
from .._solvers.problem import Settings
from .checks import as_signs, as_vector
from .hard_margin import hard_primal
from .monitor import Monitor
from .parameters import check_parameters
from .resources import count_threads
from .solve import pose
from .trainer import Trainer

# Relative to α's size: how far rounding may leave it outside a constraint, or short of a bound.
_ROUNDING = 1e-9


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
    """Measure how feasible and how optimal α is for the problem that `solve` would pose."""
    check_parameters("certify", locals())
    X, resolved, problem = pose(X, y, C, kernel, gamma, degree, coef0, sample_weight)
    alpha = as_vector(alpha, "alpha", n_rows(X))
    signed = alpha * as_signs(y, len(alpha))
    bounds = np.zeros(len(alpha))
    bounds[problem.ids] = problem.high - problem.low
    outside, imbalance = max(-alpha.min(), (alpha - bounds).max(), 0.0), abs(math.fsum(signed))
    largest = float(np.abs(alpha).max())
    feasible = outside <= _ROUNDING * largest and imbalance <= _ROUNDING * np.abs(alpha).sum()

    everyone, offset = np.arange(len(alpha)), 0.0
    with Trainer(X, resolved, Settings(n_threads=count_threads(n_jobs)), Monitor(1.0)) as trainer:
        if resolved.name == "linear":
            design = design_rows(X)
            w = np.append(design.combine(everyone, signed, trainer.worker.crew)[:-1], 0.0)
            scores = design.multiply(problem.ids, w, trainer.worker.crew)
            offset = float(design.shift @ w[:-1])
        else:
            scores = trainer.worker.expand(problem.ids, everyone, signed)

    beta = signed[problem.ids]
    # Another solver's α may sit a rounding error away from a bound that it means to be at.
    near = 1e-3 * _ROUNDING * np.minimum(largest, problem.high - problem.low)
    beta = np.where(beta >= problem.high - near, problem.high, beta)
    beta = np.where(beta <= problem.low + near, problem.low, beta)
    found = measure(problem, beta, problem.target - scores)
    dual = found.linear - 0.5 * found.quadratic
    primal: float | None = dual + max(found.gap, 0.0)
    if problem.hard:
        least = float((problem.target * (scores + found.bias)).min())
        primal = hard_primal(found.quadratic, least)
    if not resolved.is_semidefinite:
        primal = None
    gap = None if primal is None else max(primal - dual, 0.0)
    infeasibility = float(max(outside, imbalance))
    return Certificate(
        bool(feasible), infeasibility, found.violation, found.bias - offset, primal, dual, gap
    )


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
    check_parameters("bias", arguments := locals())
    return certify(**arguments).bias
