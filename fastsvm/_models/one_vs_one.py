"""Fits a classifier as one problem for each pair of classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations, groupby, pairwise
from operator import itemgetter

import numpy as np

from .._arrays import Array
from .._lazy import cached_property
from .._problems import formulations
from .._problems.trainer import Trainer
from .._problems.worker import Worker, exact_bias
from .._solvers.problem import Problem
from .._solvers.report import Report, combine_reports
from .calibration import calibrate
from .fit import Fit, assemble, support_of, zero_mask
from .model import Model
from .stopping import Problems, error_rate, solve_all

_SIGNS = np.array([1.0, -1.0])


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

    def series(self, pairs: Sequence[tuple[int, int]]) -> tuple[Array, Array, Array]:
        """The ids and signs of some pairs with the same first class, in a row, and their ends."""
        first = pairs[0][0]
        own, others = self._members[first], [self._members[second] for _, second in pairs]
        ids = np.concatenate([rows for other in others for rows in (own, other)])
        ends = np.cumsum([len(own) + len(other) for other in others], dtype=np.intp)
        return ids, np.where(self.labels[ids] == first, 1.0, -1.0), ends

    def lay_out(self, fits: list[Fit]) -> tuple[Array, Array, Array, Array]:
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

    def model(self, trainer: Trainer, fits: list[Fit]) -> Model:
        """The pairs' solutions as one model."""
        planes = [
            -fit.plane if self.n_classes == 2 else fit.plane
            for fit in fits
            if fit.plane is not None
        ]
        model = assemble(trainer, *self.lay_out(fits), planes)
        model.is_zero = zero_mask(fits)
        if fits[0].sigmoid is not None:
            slopes, offsets = np.array([fit.sigmoid for fit in fits]).T
            model.sigmoids = slopes.copy(), offsets.copy()
        if any(fit.iterate for fit in fits):
            support, _, dual_coef, _ = self.lay_out([fit.iterate or fit for fit in fits])
            model.iterate = support, dual_coef
        return model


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
    problems = _PairProblems(trainer, labels, weights, class_weights, C or 1.0, nu, folds, start)
    fits = solve_all(problems)
    report = combine_reports([fit.report for fit in fits], trainer.monitor.seconds())
    return problems.pairs.model(trainer, fits), report


class _PairProblems(Problems):
    def __init__(
        self,
        trainer: Trainer,
        labels: Array,
        weights: Array,
        class_weights: Array,
        C: float,
        nu: float | None,
        folds: Array | None,
        start: Array | None,
    ) -> None:
        super().__init__(trainer, weights, labels)
        self.pairs = Pairs(labels, len(class_weights), weights)
        self.count, self._shares = len(self.pairs.all), weights * class_weights.take(labels)
        self._bounds = formulations.scaled_bounds(C, self._shares)
        self._hard, self._nu, self._folds, self._start = math.inf == C, nu, folds, start

    def solve(self, numbers: Sequence[int], weights: Array) -> list[Fit]:
        pairs, start = self.pairs, self._start
        if weights is not self.weights:
            pairs, start = Pairs(pairs.labels, pairs.n_classes, weights), None
        chosen, sizes = [pairs.all[k] for k in numbers], [pairs.sizes[k] for k in numbers]
        is_plain = self._nu is None and self._folds is None and start is None and not self._hard
        if is_plain and self.trainer.suits_series(len(chosen), max(sizes)):
            return self._solve_in_series(pairs, chosen, max(sizes))
        return self.trainer.map(partial(self._solve_pair, pairs, start), chosen, sizes)

    def _solve_pair(
        self, pairs: Pairs, start: Array | None, worker: Worker, pair: tuple[int, int]
    ) -> Fit:
        if start is None and self.is_too_late():
            return self.not_begun()
        (ids, signs), trainer = pairs.rows(pair), self.trainer
        if self._nu is None:
            problem = formulations.classification(ids, signs, self._bounds.take(ids), self._hard)
        else:
            problem = formulations.nu_classification(
                worker, ids, signs, self._bounds.take(ids), self._nu
            )
        if start is not None:
            alpha = np.abs(start[np.where(signs > 0, pair[1] - 1, pair[0]), ids])
            if problem.start is not None and alpha.any():
                alpha *= np.abs(problem.start).sum() / alpha.sum()
            problem = formulations.warm_started(problem, signs * alpha)
        result = worker.solve(problem)
        if self._nu is not None:
            problem = formulations.as_c_classification(problem, result, trainer.largest_value())
        sigmoid = None
        if self._folds is not None:
            sigmoid = calibrate(worker, problem, result, self._folds[ids], self.weights[ids])
        fit = support_of(trainer, ids, result)
        fit.sigmoid = sigmoid
        trainer.monitor.finished(result.report)
        return fit

    def _solve_in_series(self, pairs: Pairs, chosen: list[tuple[int, int]], size: int) -> list[Fit]:
        """The same fits, with all of one class's pairs in one call."""

        def solve_class(worker: Worker, own: list[tuple[int, int]]) -> list[Fit]:
            if self.is_too_late():
                return [self.not_begun() for _ in own]
            ids, signs, ends = pairs.series(own)
            problem = formulations.classification(ids, signs, self._bounds.take(ids))
            beta, runs = worker.solve_series(problem, ends)
            used = beta.nonzero()[0]
            ids, beta, cuts = (
                ids[used],
                beta[used],
                pairwise([0, *used.searchsorted(ends).tolist()]),
            )
            self.trainer.monitor.finished(*(run.report for run in runs))
            return [
                Fit(
                    ids[a:b],
                    beta[a:b],
                    exact_bias(bias, zero),
                    None,
                    report,
                    tolerance,
                    zero > 0,
                    work,
                )
                for (a, b), (bias, tolerance, zero, work, report) in zip(cuts, runs, strict=True)
            ]

        groups = [list(own) for _, own in groupby(chosen, itemgetter(0))]
        # Even an empty problem costs as much as one of some dozens of rows.
        sizes = [(size + 50) * math.sqrt(len(own)) for own in groups]
        return [fit for fits in self.trainer.map(solve_class, groups, sizes) for fit in fits]

    def size(self, number: int) -> int:
        return self.pairs.sizes[number]

    def rows(self, number: int) -> Array:
        return self.pairs.rows(self.pairs.all[number])[0]

    def loss(self, number: int, ids: Array, scores: Array, fit: Fit) -> float:
        signs = np.where(self.pairs.labels[ids] == self.pairs.all[number][0], 1, -1)
        return error_rate(signs, scores, self._shares[ids])

    def whole(self, number: int) -> Problem | None:
        ids, signs = self.pairs.rows(self.pairs.all[number])
        problem = formulations.classification(ids, signs, self._bounds.take(ids), self._hard)
        return problem if self._nu is None else None
