"""The linear estimators' problems, which all have the same rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._arrays import Array, Matrix, is_sparse
from .._lazy import cached_property
from .._qp.problem import Problem
from .._qp.report import Report
from .._qp.runs import run_lengths
from .backend import Backend
from .fit import Fits
from .formulations import Guess, Terms
from .linear import LinearBackend
from .problems import Problems


class LinearModel(NamedTuple):
    """A weight vector and an intercept for each score, and the dual solution that gives them."""

    coef: Array
    intercept: Array
    dual: tuple[Array, Array]  # the rows that support any score, and a row of β for each score
    is_zero: Array
    iterate: tuple[Array, Array] | None  # like `dual`, if samples stand in for the stopped solver


@dataclass
class LinearProblems(Problems):
    """One problem, as for a regression."""

    def _start_of(self, numbers: Array, terms: Terms) -> Array:
        assert self.start is not None
        return self.start[numbers.repeat(run_lengths(terms.ends)), terms.ids]

    def model(self, backend: Backend, fits: Fits, iterates: Fits | None) -> LinearModel:
        coef, n = _coef(backend, fits.weights.tolist()), backend.n_rows
        iterate = None if iterates is None else _stacked(iterates, n)
        return LinearModel(coef, fits.bias, _stacked(fits, n), fits.is_zero, iterate)


@dataclass(kw_only=True)
class OneVsRest(LinearProblems):
    """With two classes there is one problem, whose score is positive for the second."""

    class_weights: Array
    l1_start: Array | None = None  # as in `Problem`. Without columns, it stands for zeros

    def build(self, numbers: Array, guess: Guess) -> Problem:
        problem = super().build(numbers, guess)
        return (
            problem if self.l1_start is None else problem._replace(l1_start=self.l1_start[numbers])
        )

    @property
    def labels(self) -> Array:
        return self.y

    @cached_property
    def sizes(self) -> Array:
        n_classes = len(self.class_weights)
        return self.pairs.counts[0, :1].repeat(n_classes if n_classes > 2 else 1)

    def terms(self, numbers: Array) -> Terms:
        ids, ends, _ = self.pairs.rows(np.zeros(len(numbers), np.intp))
        labels, is_single = self.y.take(ids), len(self.sizes) == 1
        is_own = labels == (1 if is_single else numbers.repeat(ends[0]))
        # As in LIBLINEAR, "the rest" of several classes has no class weight.
        factors = np.where(is_own | is_single, self.class_weights.take(labels), 1.0)
        return Terms(ids, ends, 2.0 * is_own - 1, self.weights.take(ids) * factors)

    def rivals(self, numbers: Array) -> Array:
        return np.arange(len(self.sizes))[None]


def fit_crammer_singer(
    backend: LinearBackend, labels: Array, bounds: Array, n_classes: int, start: Array | None
) -> tuple[LinearModel, Report]:
    """All the classes in one problem. With two, the one score is the second's less the first's."""
    ids = bounds.nonzero()[0]
    if start is None:
        start = np.zeros((n_classes, len(labels)))
    elif n_classes == 2:
        start = np.vstack((-start, start)) / 2
    backend.monitor.expect(1)
    weights, beta, report, is_zero = backend.solve_jointly(
        ids, labels[ids], bounds[ids], start.T[ids]
    )
    backend.monitor.finished([report])
    is_used = beta.any(axis=1)
    support, beta = (
        ids[is_used].astype(np.int32 if len(labels) < 2**31 else np.int64),
        beta[is_used].T,
    )
    if n_classes == 2:
        weights, beta = np.diff(weights, axis=0), np.diff(beta, axis=0)
        limits = 2 * bounds[ids[is_used]]
        beta = beta.clip(-limits, limits)  # which rounding may pass
    coef = _coef(backend, [backend.as_row(w[:-1], may_be_dense=True) for w in weights])
    dual = support, np.ascontiguousarray(beta)
    return LinearModel(coef, weights[:, -1].copy(), dual, np.array([is_zero]), None), report


def _coef(backend: Backend, rows: list[Matrix]) -> Array:
    """The rows as one array. A sparse query finds each feature's weights side by side in it."""
    coef = np.zeros((len(rows), rows[0].shape[1]), order="F" if backend.is_sparse else "C")
    for own, row in zip(coef, rows, strict=True):
        if is_sparse(row):
            own[row.indices] = row.data
        else:
            own[:] = row
    return coef


def _stacked(fits: Fits, n_rows: int) -> tuple[Array, Array]:
    is_used, count = np.zeros(n_rows, bool), len(fits.ends)
    is_used[fits.ids] = True
    support, columns = is_used.nonzero()[0], is_used.cumsum() - 1
    dual_coef = np.zeros((count, len(support)))
    dual_coef[np.arange(count).repeat(run_lengths(fits.ends)), columns[fits.ids]] = fits.beta
    return support.astype(np.int32 if n_rows < 2**31 else np.int64), dual_coef
