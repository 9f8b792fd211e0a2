"""Problems' solutions as a model needs them, and the model that some of them make."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Matrix, all_finite, stack
from .._model.model import Model
from .._qp.problem import Problem
from .._qp.report import Report, Reports
from .._qp.report_table import ROW
from .._qp.result import Result, explicit
from .backend import Backend
from .pairs import lay_out


class Fits(NamedTuple):
    """The supports of some solutions. From `reports` on, there is an entry for each problem.

    A pair's score is positive for its first class.
    """

    ids: Array
    beta: Array
    ends: Array
    reports: Reports
    bias: Array
    tolerance: Array  # the violation that the solver aimed for
    is_zero: Array  # whether the optimum is w = 0
    work: Array  # nominal nanoseconds
    weights: Array  # as in `Result`, but each w is a matrix of one row, in the user's columns
    sigmoids: Array  # rows of Platt's A and B, which are empty without probabilities


def support_of(
    backend: Backend, problem: Problem, result: Result, sigmoids: Array | None = None
) -> Fits:
    """What a model needs of a result."""
    used = (result.beta != 0).nonzero()[0]  # a mask is several times quicker to scan
    weights = np.empty(len(result.ends), object)
    for k in explicit(result.weights) if backend.kernel.type.is_linear else ():
        # The linear estimators' `coef_` is dense even for sparse rows.
        weights[k] = backend.as_row(result.weights[k], problem.intercept is not None)
    return Fits(
        problem.ids.take(used), result.beta.take(used), used.searchsorted(result.ends),
        result.reports, result.biases[:, 0] + problem.level, result.tolerance.copy(),
        result.zero > 0, result.work.copy(), weights,
        np.empty((len(weights), 0)) if sigmoids is None else sigmoids,
    )  # fmt: skip


def not_begun(backend: Backend, count: int, has_sigmoids: bool) -> Fits:
    """Stand in until a sample is fitted, since even a problem that stops at once takes time."""
    method = "newton" if backend.kernel.type.is_linear else "smo"
    report = Report(backend.monitor.status, method, 0, math.inf, None, -math.inf, None, 0.0)
    firsts, zeros = np.zeros(count, np.intp), np.zeros(count)
    return Fits(
        firsts[:0], zeros[:0], firsts, Reports.of([report]).take(firsts), zeros, zeros, zeros > 0,
        zeros, np.empty(count, object), np.zeros((count, 2 * has_sigmoids)),
    )  # fmt: skip


class Collector:
    """Gathers the fits of batches in place, from any thread. Joining would double the memory."""

    def __init__(self, sizes: Array, has_sigmoids: bool) -> None:
        count, self._sizes, self._places = len(sizes), sizes, sizes.cumsum()
        self._pieces: dict[int, tuple[int, int, Array]] = {}
        n = self._places[-1]  # the system provides only the pages that are written
        self._all = Fits(
            np.empty(n, np.intp), np.empty(n), np.empty(count, np.intp),
            Reports(np.empty(count, ROW), np.empty(0)), np.empty(count), np.empty(count),
            np.empty(count, bool), np.empty(count), np.empty(count, object),
            np.empty((count, 2 * has_sigmoids)),
        )  # fmt: skip

    def put(self, first: int, fits: Fits) -> None:
        """Take the fits of the problems from this number on."""
        whole, start, end = (
            self._all,
            self._places[first] - self._sizes[first],
            first + len(fits.ends),
        )
        entries = slice(start, start + len(fits.ids))
        whole.ids[entries], whole.beta[entries], whole.ends[first:end] = fits[:3]
        whole.reports.rows[first:end] = fits.reports.rows
        for into, values in zip(whole[4:], fits[4:], strict=True):
            into[first:end] = values
        self._pieces[first] = start, end, fits.reports.moments

    def fits(self) -> Fits:
        """All the fits, once every batch is in."""
        whole, n, pieces = self._all, 0, sorted(self._pieces.items())
        for first, (start, end, _) in pieces:
            length = whole.ends[end - 1]
            for vector in whole[:2] if start > n else ():
                vector[n : n + length] = vector[start : start + length]
            whole.ends[first:end] += n
            n += length
        reports = Reports(whole.reports.rows, np.concatenate([piece[2] for _, piece in pieces]))
        return whole._replace(ids=whole.ids[:n], beta=whole.beta[:n], reports=reports)


def laid_out(fits: Fits, labels: Array | None, n_classes: int) -> tuple[Array, Array, Array, Array]:
    """A model's support, n_support, dual_coef and intercept. Without labels there is one fit."""
    if labels is None:
        return fits.ids, fits.ends, fits.beta[None], fits.bias
    intercept = -fits.bias if n_classes == 2 else fits.bias
    return *lay_out(fits.ids, fits.beta, fits.ends, labels, n_classes), intercept


def assemble(
    backend: Backend, fits: Fits, labels: Array | None = None, n_classes: int = 1
) -> Model:
    """A model with its own copy of the support vectors."""
    kernel = backend.kernel
    support, n_support, dual_coef, intercept = laid_out(fits, labels, n_classes)
    if not (all_finite(fits.beta) and all_finite(intercept)):
        raise ValueError(
            "The dual coefficients or intercepts are not finite: the scale of the data or of C is "
            "beyond float64. Scale the features."
        )
    vectors: Any = np.empty((0, 0)) if kernel.type.is_precomputed else backend.take(support)
    if kernel.type.has_features:
        vectors = vectors.astype(np.float64, copy=False)
    support = support.astype(np.int32 if backend.n_rows < 2**31 else np.int64)
    counts = n_support.astype(np.int32)
    model = Model(kernel, backend.n_features, support, vectors, counts, dual_coef, intercept)
    if np.count_nonzero(fits.is_zero):
        model.is_zero = fits.is_zero
    if fits.sigmoids.size:
        model.sigmoids = fits.sigmoids[:, 0].copy(), fits.sigmoids[:, 1].copy()
    if kernel.type.is_linear and (numbers := explicit(fits.weights)):
        model.coef = _weight_vectors(model, numbers, fits.weights[numbers].tolist())
    return model


def _weight_vectors(model: Model, numbers: list[int], given: list[Matrix]) -> Matrix:
    """These scores' w as given, and the others' from the support vectors."""
    coef = -stack(given) if model.n_classes == 2 else stack(given)
    if len(numbers) == len(model.intercept):
        return coef
    order = np.arange(len(model.intercept))
    order[numbers] = len(order) + np.arange(len(numbers))
    return stack([model.weight_vectors(), coef])[order]
