"""Fits a classifier as one problem for each pair of classes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from .._arrays import Array, Matrix
from .._lazy import cached_property
from .._problems import formulations
from .._problems.trainer import Trainer
from .._problems.worker import Worker
from .._solvers.problem import Problem, Result
from .._solvers.report import Report, combine_reports
from .calibration import calibrate
from .fitting import as_plane, assemble
from .model import Model

_SIGNS = np.array([1.0, -1.0])


@dataclass(slots=True)
class PairFit:
    """The support of one pair's solution. Its score is positive for the pair's first class."""

    ids: Array
    beta: Array
    bias: float
    plane: Matrix | None
    report: Report
    sigmoid: tuple[float, float] | None = None


class Pairs:
    """The pairs of classes among the rows with a positive weight. `labels` are class numbers."""

    def __init__(self, labels: Array, n_classes: int, weights: Array) -> None:
        self.labels, self.n_classes = labels, n_classes
        self._present = (weights != 0).nonzero()[0]
        self.all = list(combinations(range(n_classes), 2))
        if n_classes == 2:
            self.sizes = [len(self._present)]
        else:
            self.sizes = [len(self._members[i]) + len(self._members[j]) for i, j in self.all]

    @cached_property
    def _members(self) -> list[Array]:
        grouped, counts = self._by_class(self._present)
        return [grouped[a:b] for a, b in pairwise([0, *counts.cumsum().tolist()])]

    def _by_class(self, ids: Array) -> tuple[Array, Array]:
        """The ids, grouped by class, and each class's count."""
        # Small integers sort in linear time.
        keys = self.labels.take(ids).astype(np.min_scalar_type(self.n_classes))
        return ids.take(keys.argsort(kind="stable")), np.bincount(keys, minlength=self.n_classes)

    def rows(self, pair: tuple[int, int]) -> tuple[Array, Array]:
        """A pair's ids and signs."""
        if self.n_classes == 2:  # in the order stored, which streams best
            return self._present, _SIGNS.take(self.labels.take(self._present))
        first, second = self._members[pair[0]], self._members[pair[1]]
        signs = np.ones(len(first) + len(second))
        signs[len(first) :] = -1
        return np.concatenate((first, second)), signs

    def series(self, first: int) -> tuple[Array, Array, Array]:
        """The ids and signs of one class's pairs with the later ones, in a row, and their ends."""
        own, others = self._members[first], self._members[first + 1 :]
        ids = np.concatenate([rows for other in others for rows in (own, other)])
        ends = np.cumsum([len(own) + len(other) for other in others], dtype=np.intp)
        return ids, np.where(self.labels[ids] == first, 1.0, -1.0), ends

    def lay_out(self, fits: list[PairFit]) -> tuple[Array, Array, Array, Array]:
        """The pairs' solutions as a model's support, n_support, dual_coef and intercept.

        Those of several models, one after the other, share a support and stack their dual_coef.
        """
        ids = np.concatenate([fit.ids for fit in fits])
        beta = np.concatenate([fit.beta for fit in fits])
        is_support = np.zeros(len(self.labels), bool)
        is_support[ids] = True
        support, n_support = self._by_class(is_support.nonzero()[0])
        column = np.empty(len(self.labels), np.intp)
        column[support] = np.arange(len(support))
        depth = self.n_classes - 1
        tops = range(0, depth * len(fits) // len(self.all), depth)
        rows = np.array([(top + i, top + j - 1) for top in tops for i, j in self.all])
        first, second = rows.repeat([len(fit.ids) for fit in fits], axis=0).T
        sign = -1.0 if self.n_classes == 2 else 1.0
        dual_coef = np.zeros((depth * len(tops), len(support)))
        dual_coef[np.where(beta > 0, second, first), column[ids]] = sign * beta
        return support, n_support, dual_coef, sign * np.array([fit.bias for fit in fits])

    def model(self, trainer: Trainer, fits: list[PairFit]) -> Model:
        """The pairs' solutions as one model."""
        planes = [
            -fit.plane if self.n_classes == 2 else fit.plane
            for fit in fits
            if fit.plane is not None
        ]
        model = assemble(trainer, *self.lay_out(fits), planes)
        if fits[0].sigmoid is not None:
            slopes, offsets = np.array([fit.sigmoid for fit in fits]).T
            model.sigmoids = slopes.copy(), offsets.copy()
        return model


def pair_fit(trainer: Trainer, problem: Problem, result: Result) -> PairFit:
    """What the model needs of a result."""
    used = (result.beta != 0).nonzero()[0]  # a mask is several times quicker to scan
    plane = None if result.weights is None else as_plane(trainer, result.weights)
    return PairFit(problem.ids[used], result.beta[used], result.biases[0], plane, result.report)


def _fit_in_series(trainer: Trainer, pairs: Pairs, bounds: Array) -> list[PairFit]:
    """The same fits, with all of one class's pairs in one call."""

    def fit_class(worker: Worker, first: int) -> list[PairFit]:
        ids, signs, ends = pairs.series(first)
        problem = formulations.classification(ids, signs, bounds.take(ids))
        beta, biases, reports = worker.smo().solve_series(problem, ends)
        used = beta.nonzero()[0]
        ids, beta, cuts = ids[used], beta[used], pairwise([0, *used.searchsorted(ends).tolist()])
        return [
            PairFit(ids[start:end], beta[start:end], bias, None, report)
            for (start, end), bias, report in zip(cuts, biases, reports, strict=True)
        ]

    firsts = range(pairs.n_classes - 1)
    # Even an empty problem costs as much as one of some dozens of rows.
    size = max(pairs.sizes) + 50
    sizes = [size * math.sqrt(len(firsts) - first) for first in firsts]
    return [fit for fits in trainer.map(fit_class, firsts, sizes) for fit in fits]


def fit_classifier(
    trainer: Trainer,
    labels: Array,
    weights: Array,
    class_weights: Array,
    *,
    C: float | None = None,
    nu: float | None = None,
    folds: Array | None = None,
    start: Array | None = None,
) -> tuple[Model, Report]:
    """C-SVC or, if `nu` is given, ν-SVC.

    `folds` gives each row's fold, to calibrate probabilities on. `start` is laid out as dual_coef
    is, with a column for every row.
    """
    pairs = Pairs(labels, len(class_weights), weights)
    bounds = formulations.scaled_bounds(
        1.0 if C is None else C, weights * class_weights.take(labels)
    )

    def pose(worker: Worker, pair: tuple[int, int]) -> Problem:
        ids, signs = pairs.rows(pair)
        if nu is None:
            problem = formulations.classification(ids, signs, bounds.take(ids), math.inf == C)
        else:
            problem = formulations.nu_classification(worker, ids, signs, bounds.take(ids), nu)
        if start is None:
            return problem
        alpha = np.abs(start[np.where(signs > 0, pair[1] - 1, pair[0]), ids])
        if problem.start is not None and alpha.any():
            alpha *= np.abs(problem.start).sum() / alpha.sum()
        return formulations.warm_started(problem, signs * alpha)

    def conclude(worker: Worker, _: tuple[int, int], problem: Problem, result: Result) -> PairFit:
        if nu is not None:
            problem = formulations.as_c_classification(problem, result, trainer.largest_value())
        fit = pair_fit(trainer, problem, result)
        if folds is not None:
            fit.sigmoid = calibrate(
                worker, problem, result, folds[problem.ids], weights[problem.ids]
            )
        return fit

    plain = nu is None and folds is None and start is None and math.inf != C
    if plain and trainer.suits_series(len(pairs.all), max(pairs.sizes)):
        fits = _fit_in_series(trainer, pairs, bounds)
    else:
        fits = trainer.solve_all(pose, conclude, pairs.all, pairs.sizes)
    report = combine_reports([fit.report for fit in fits], trainer.monitor.seconds())
    return pairs.model(trainer, fits), report
