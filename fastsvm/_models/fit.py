"""One problem's solution, as a model needs it, and the model that some of them make."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, csr, is_sparse
from .._forks import import_late
from .._problems.trainer import Trainer
from .._solvers.problem import Result
from .._solvers.report import Report
from .model import Model


@dataclass(slots=True)
class Fit:
    """The support of one solution. A pair's score is positive for its first class."""

    ids: Array
    beta: Array
    bias: float
    plane: Matrix | None  # w as one row, under the linear kernel
    report: Report
    tolerance: float  # the violation that the solver aimed for
    is_zero: bool  # whether the optimum is w = 0
    work: float  # nominal nanoseconds
    sigmoid: tuple[float, float] | None = None
    iterate: Fit | None = None  # if this is a fit to a sample: where the stopped solver had got to


def support_of(trainer: Trainer, ids: Array, result: Result) -> Fit:
    """What a model needs of the result for these rows."""
    used = (result.beta != 0).nonzero()[0]  # a mask is several times quicker to scan
    plane = None
    if result.weights is not None:
        plane = csr(result.weights[None]) if is_sparse(trainer.X) else result.weights[None]
    return Fit(
        ids[used], result.beta[used], result.biases[0], plane, result.report, result.tolerance,
        result.zero > 0, result.work,
    )  # fmt: skip


def single_model(trainer: Trainer, fit: Fit) -> Model:
    """The model of one problem whose rows have no classes."""
    planes = None if fit.plane is None else [fit.plane]
    counts = np.array([len(fit.ids)])
    model = assemble(trainer, fit.ids, counts, fit.beta[None], [fit.bias], planes)
    model.is_zero = zero_mask([fit])
    if fit.iterate is not None:
        model.iterate = fit.iterate.ids, fit.iterate.beta[None]
    return model


def zero_mask(fits: Sequence[Fit]) -> Array | None:
    """`Model.is_zero` for these fits."""
    flags = [fit.is_zero for fit in fits]
    return np.array(flags) if any(flags) else None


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
        coef = csr(import_late("scipy.sparse").vstack(planes))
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
