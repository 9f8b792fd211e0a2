"""Fits regression and one-class models, which have one problem each."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, csr, is_sparse
from .._problems import formulations
from .._problems.checks import check_target_scale
from .._problems.trainer import Trainer
from .._solvers.feasibility import restore_sum
from .._solvers.problem import Problem, Result
from .._solvers.report import Report
from .model import Model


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
    ids = np.flatnonzero(weights)
    bounds = formulations.scaled_bounds(C, weights[ids])
    # The bias absorbs the targets' level, which would otherwise cost the residuals their digits.
    level = central_value(targets[ids])
    if nu is None:
        problem = formulations.regression(ids, targets[ids] - level, bounds, epsilon or 0.0)
        problem.hard = math.inf == C
        result = _solve(trainer, problem, start)
        beta, bias = result.beta, result.biases[0]
    else:
        problem = formulations.nu_regression(ids, targets[ids] - level, bounds, nu)
        result = _solve(trainer, problem, start)
        beta, bias = result.beta[: len(ids)] + result.beta[len(ids) :], sum(result.biases) / 2
        # α − α* may be far smaller than the rounding of either. If not, β stays as audited.
        if abs(beta.sum()) > 1e-11 * np.abs(beta).sum():
            restore_sum(beta, -bounds, bounds)
    return single_model(trainer, ids, beta, bias + level, result.weights), result.report


def central_value(targets: Array) -> float:
    """The median of a sample, after checking that the solver can square the targets."""
    check_target_scale(targets)
    return float(np.median(targets[:: 1 + len(targets) // 64]))


def fit_one_class(
    trainer: Trainer, weights: Array, *, nu: float, start: Array | None = None
) -> tuple[Model, Report]:
    """The one-class SVM. The trainer must not centre the rows."""
    ids = np.flatnonzero(weights)
    problem = formulations.one_class(trainer.worker, ids, weights[ids], nu)
    result = _solve(trainer, problem, start)
    bias = formulations.inclusive_offset(problem, result, trainer.settings.tol)
    return single_model(trainer, ids, result.beta, bias, result.weights), result.report


def _solve(trainer: Trainer, problem: Problem, start: Array | None) -> Result:
    if start is not None:
        problem = formulations.warm_started(problem, start[0, problem.ids])
    trainer.monitor.expect(1)
    result = trainer.worker.solve(problem)
    trainer.monitor.finished(result.report)
    return result


def single_model(trainer: Trainer, ids: Array, beta: Array, bias: float, w: Array | None) -> Model:
    """The model of one problem whose rows have no classes."""
    used = np.flatnonzero(beta)
    planes = None if w is None else [as_plane(trainer, w)]
    return assemble(trainer, ids[used], np.array([len(used)]), beta[None, used], [bias], planes)


def as_plane(trainer: Trainer, w: Array) -> Matrix:
    """w as one row of `coef`, which is sparse if the data are."""
    return csr(w[None]) if is_sparse(trainer.X) else w[None]


def assemble(
    trainer: Trainer,
    support: Array,
    n_support: Array,
    dual_coef: Array,
    intercepts: Any,
    planes: list[Matrix] | None,
) -> Model:
    """A model with its own copy of the support vectors."""
    X, kernel, coef = trainer.X, trainer.kernel, None
    vectors: Any = np.empty((0, 0))
    if kernel.name != "precomputed":
        vectors = trainer.take(support)
    if kernel.has_features:
        vectors = vectors.astype(np.float64, copy=False)
    if planes and is_sparse(X):
        import scipy.sparse

        coef = csr(scipy.sparse.vstack(planes))
    elif planes:
        coef = np.vstack(planes)
    if not (np.isfinite(dual_coef).all() and all(map(math.isfinite, intercepts))):
        raise ValueError(
            "The dual coefficients or intercepts are not finite: the scale of the data or of C is "
            "beyond float64. Scale the features."
        )
    n_features = None if kernel.name == "callable" else X.shape[1]
    return Model(
        kernel,
        n_features,
        support.astype(np.int32 if trainer.n_rows < 2**31 else np.int64),
        vectors,
        n_support.astype(np.int32),
        dual_coef,
        np.array(intercepts, np.float64),
        coef,
    )
