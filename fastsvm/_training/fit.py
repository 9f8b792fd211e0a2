"""One problem's solution, as a model needs it, and the model that some of them make."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, csr
from .._forks import import_late
from .._model.model import Model
from .._qp.problem import Problem
from .._qp.report import Report
from .._qp.result import Result
from .backend import Backend


@dataclass(slots=True)
class Fit:
    """The support of one solution. A pair's score is positive for its first class."""

    ids: Array
    beta: Array
    bias: float
    w: Matrix | None  # as one row, under the linear kernel
    report: Report
    tolerance: float  # the violation that the solver aimed for
    is_zero: bool  # whether the optimum is w = 0
    work: float  # nominal nanoseconds
    sigmoid: tuple[float, float] | None = None
    iterate: Fit | None = None  # if this is a fit to a sample: where the stopped solver had got to


def support_of(problem: Problem, result: Result, is_sparse: bool) -> Fit:
    """What a model needs of a result. If the rows are sparse, so is w."""
    used = (result.beta != 0).nonzero()[0]  # a mask is several times quicker to scan
    w = None if result.weights is None else result.weights[None]
    return Fit(
        problem.ids[used], result.beta[used], result.biases[0] + problem.level,
        csr(w) if is_sparse and w is not None else w, result.report, result.tolerance,
        result.zero > 0, result.work,
    )  # fmt: skip


def single_model(backend: Backend, fit: Fit) -> Model:
    """The model of one problem whose rows have no classes."""
    counts, coef = np.array([len(fit.ids)]), [] if fit.w is None else [fit.w]
    model = assemble(backend, fit.ids, counts, fit.beta[None], [fit.bias], coef)
    model.is_zero = zero_mask([fit])
    if fit.iterate is not None:
        model.iterate = fit.iterate.ids, fit.iterate.beta[None]
    return model


def zero_mask(fits: Sequence[Fit]) -> Array | None:
    """`Model.is_zero` for these fits."""
    flags = [fit.is_zero for fit in fits]
    return np.array(flags) if any(flags) else None


def assemble(
    backend: Backend,
    support: Array,
    n_support: Array,
    dual_coef: Array,
    intercepts: Any,
    weight_vectors: list[Matrix],
) -> Model:
    """A model with its own copy of the support vectors."""
    kernel, coef = backend.kernel, None
    vectors: Any = np.empty((0, 0))
    if not kernel.type.is_precomputed:
        vectors = backend.take(support)
    if kernel.type.has_features:
        vectors = vectors.astype(np.float64, copy=False)
    if weight_vectors and backend.is_sparse:
        coef = csr(import_late("scipy.sparse").vstack(weight_vectors))
    elif weight_vectors:
        coef = np.vstack(weight_vectors)
    if not (np.isfinite(dual_coef).all() and all(map(math.isfinite, intercepts))):
        raise ValueError(
            "The dual coefficients or intercepts are not finite: the scale of the data or of C is "
            "beyond float64. Scale the features."
        )
    support = support.astype(np.int32 if backend.n_rows < 2**31 else np.int64)
    counts, intercept = n_support.astype(np.int32), np.array(intercepts, np.float64)
    return Model(kernel, backend.n_features, support, vectors, counts, dual_coef, intercept, coef)
