"""Solves a model's problems, and makes a usable model of them if the user stops the solver.

SMO takes the worst violators first, so halfway through it predicts worse than a fit to a small
sample does. After a stop, ever larger samples are therefore fitted in a share of the time, and each
unfinished problem keeps whichever solution predicts better.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._arrays import Array, scatter
from .._lazy import cached_property
from .._problems.formulations import NuError
from .._problems.monitor import SOLVING_SHARE, Monitor
from .._problems.trainer import Trainer
from .._solvers.optimality import measure
from .._solvers.problem import STOPPED, Problem
from .._solvers.report import Report
from .fit import Fit, single_model
from .predictor import Predictor, linear_scores

_SPARE_SHARE = 1 / SOLVING_SHARE - 1  # of what the solver spent
_NEAR_GAP = 0.05  # of the objective: no sample comes as near the optimum
_FIRST_ROWS = 48  # in each problem
_SAMPLE_TOL = 0.05  # far below a sample's own error
# A sample has at most this many times the rows of the last. The cost grows with about their square.
_GROWTH, _LEAST_GROWTH = 4, 1.25
# Nominal nanoseconds: for the Python around one problem, and to check and pack one entry of X.
_PROBLEM_WORK, _ENTRY_WORK = 100e3, 3
# Comparing two solutions on this many rows tells error rates apart to about half a percent.
_MOST_PROBES, _LEAST_PROBES = 4000, 200
_NEGLIGIBLE_WORK = 20e6


class Problems(ABC):
    """The problems behind a model's scores, by number. `labels` are class numbers, if any."""

    count = 1

    def __init__(self, trainer: Trainer, weights: Array, labels: Array | None = None) -> None:
        self.trainer, self.weights, self.labels = trainer, weights, labels

    @abstractmethod
    def solve(self, numbers: Sequence[int], weights: Array) -> list[Fit]:
        """Fit some of the problems with these weights, which are zero outside a sample."""

    @abstractmethod
    def loss(self, number: int, ids: Array, scores: Array, fit: Fit) -> float:
        """How badly a fit that gives these scores does on these rows.

        For a group of rivals, it gets the first one's number and fit, and a column of scores for
        each.
        """

    def rivals(self, numbers: list[int]) -> list[list[int]]:
        """These problems in groups whose scores are compared with each other in a prediction."""
        return [[k] for k in numbers]

    def rows(self, number: int) -> Array:
        """A problem's ids."""
        return self._present

    def size(self, number: int) -> int:
        """A problem's number of rows."""
        return len(self._present)

    @cached_property
    def _present(self) -> Array:
        return np.flatnonzero(self.weights)

    def is_too_late(self) -> bool:
        """Whether to begin no more problems, since even one that stops at once takes time."""
        return self.count > 1 and not self.trainer.monitor.seconds_left()

    def not_begun(self) -> Fit:
        """What stands for such a problem until a sample is fitted."""
        status = "callback" if self.trainer.monitor.stopped else "max_time"
        method = "smo" if self.trainer.kernel.name != "linear" else "newton"
        report = Report(status, method, 0, math.inf, None, -math.inf, None, 0.0)
        return Fit(np.zeros(0, np.intp), np.zeros(0), 0.0, None, report, 0.0, False, 0.0)

    def whole(self, number: int) -> Problem | None:
        """The problem on all its rows, if a sample's solution is feasible for it."""
        return None


def solve_all(problems: Problems) -> list[Fit]:
    """A fit for each problem."""
    problems.trainer.monitor.expect(problems.count)
    fits = problems.solve(range(problems.count), problems.weights)
    numbers = [k for k, fit in enumerate(fits) if _is_unfinished(fit)]
    if not numbers:
        return fits
    groups = problems.rivals(numbers)
    numbers = [k for group in groups for k in group]
    work = sum(fit.work for fit in fits) + _ENTRY_WORK * getattr(problems.trainer.X, "size", 0)
    kept, found = _fit_samples(problems, numbers, fits, work)
    samples = dict(zip(numbers, found, strict=False))
    for group in groups if found else ():
        chosen = [k for k in group if _is_empty(fits[k])]
        if len(chosen) < len(group):
            own = [samples[k] if k in chosen else fits[k] for k in group]
            if _predicts_better(problems, group[0], [samples[k] for k in group], own, kept):
                chosen = group
        for k in chosen:
            sample = samples[k]
            sample.report = _report_of(problems, k, sample, fits[k].report, work / len(numbers))
            sample.iterate, sample.is_zero = fits[k], False
            fits[k] = sample
    if (
        problems.count > 1
    ):  # a finished problem that gave way to its sample no longer counts as solved
        status = next(fit.report.status for fit in fits if fit.report.status in STOPPED)
        for fit in fits:
            fit.report.status = status if fit.iterate else fit.report.status
    return fits


def _is_unfinished(fit: Fit) -> bool:
    report = fit.report
    is_near = report.gap is not None and report.gap <= _NEAR_GAP * abs(report.dual)
    return report.status in STOPPED and not is_near and report.violation > fit.tolerance


def _is_empty(fit: Fit) -> bool:
    return not len(fit.ids) and fit.report.status != "max_iter"


def _fit_samples(
    problems: Problems, numbers: list[int], fits: list[Fit], work: float
) -> tuple[Array, list[Fit]]:
    """The mask of the largest sample that there is time for, and its fits. There may be none.

    Only `max_time` brings in the clock. Otherwise work is counted, so that every run ends alike.
    """
    trainer, monitor = problems.trainer, problems.trainer.monitor
    is_timed = any(fits[k].report.status == "max_time" for k in numbers)
    left = _SPARE_SHARE * work
    if is_timed:
        left = max(monitor.max_time - monitor.seconds(), (1 - SOLVING_SHARE) * monitor.seconds())
    elif left < _PROBLEM_WORK * len(numbers) and not any(_is_empty(fits[k]) for k in numbers):
        return np.zeros(0, bool), []

    places = _places_in_class(problems.weights, problems.labels)
    share, max_iter = _FIRST_ROWS / problems.size(numbers[0]), -1
    best: tuple[Array, list[Fit]] = np.zeros(0, bool), []
    while True:
        kept = places < share
        settings = replace(
            trainer.settings, tol=max(trainer.settings.tol, _SAMPLE_TOL), max_iter=max_iter
        )
        # A sample that is a little late is worth waiting for, and the first one always is.
        clock = Monitor(settings.tol, 2 * left if is_timed and best[1] else None)
        try:
            with trainer.limited_by(settings, clock):
                found = problems.solve(numbers, problems.weights * kept)
        except NuError:  # a larger sample may have a solution
            if share >= 1 and not best[1]:
                raise
            found = []
        if any(fit.report.status in STOPPED for fit in found):
            return best
        best = (kept, found) if found else best
        spent = clock.seconds()
        if not is_timed:
            spent = sum(fit.work for fit in found) or _PROBLEM_WORK * len(numbers)
        left -= spent
        growth = 0.9 * math.sqrt(max(left, 0) / max(spent, 1e-6))
        if not best[1]:
            growth = max(growth, _GROWTH)
        elif share >= 1 or growth < _LEAST_GROWTH:
            return best
        # The last sample should take most of the time, so the one before it stays well short.
        growth = growth if growth < 1.5 * _GROWTH else min(_GROWTH, growth / 3)
        share *= growth
        if not is_timed and found:
            max_iter = int(
                2 * growth**2 * (max(fit.report.iterations for fit in found) + _FIRST_ROWS)
            )


def _places_in_class(weights: Array, labels: Array | None) -> Array:
    """Scattered numbers in [0, 1). Those below any share are that share of each class."""
    ids = np.flatnonzero(weights)
    labels = np.zeros(len(ids), np.intp) if labels is None else labels[ids]
    order, counts = np.argsort(labels + scatter(len(ids))), np.bincount(labels)
    ranks = np.arange(len(ids)) - np.repeat(counts.cumsum() - counts, counts)
    places = np.full(len(weights), math.inf)
    places[ids[order]] = ranks / np.repeat(counts, counts)
    return places


def scores_on(trainer: Trainer, fit: Fit, ids: Array) -> Array:
    """A fit's scores on some of the training rows."""
    X, n_threads = trainer.take(ids), trainer.settings.n_threads
    if fit.plane is not None:
        return linear_scores(X, fit.plane, fit.bias, n_threads)[:, 0]
    return Predictor(single_model(trainer, fit)).scores(X, n_threads)[:, 0]


def _predicts_better(
    problems: Problems, number: int, samples: list[Fit], fits: list[Fit], kept: Array
) -> bool:
    ids = problems.rows(number)
    count = min(max(len(ids) // 8, _LEAST_PROBES), _MOST_PROBES)
    if len(ids) > 2 * count:
        ids = ids[np.unique((scatter(2 * count) * len(ids)).astype(np.intp))]
    # The sample's own rows would flatter it, so they come last.
    ids = np.sort(ids[np.argsort(kept[ids] + scatter(len(ids)))[:count]])

    def loss(group: list[Fit]) -> float:
        scores = [scores_on(problems.trainer, fit, ids) for fit in group]
        return problems.loss(
            number, ids, np.column_stack(scores) if len(group) > 1 else scores[0], group[0]
        )

    return loss(samples) < loss(fits)


def _report_of(
    problems: Problems, number: int, sample: Fit, stopped: Report, work: float
) -> Report:
    """The stopped solver's report, with the sample's violation and gap if they come cheaply."""
    report = replace(stopped, violation=math.inf, primal=None, dual=-math.inf, gap=None)
    report.iterations = stopped.iterations or sample.report.iterations
    trainer, n = problems.trainer, problems.size(number)
    cost = n * len(sample.ids) * (1.0 if sample.plane is not None else trainer.packed()[0].cost)
    if cost + _PROBLEM_WORK > 0.05 * work + _NEGLIGIBLE_WORK / problems.count:
        return report
    if (problem := problems.whole(number)) is None or problem.hard:
        return report
    beta = np.zeros(trainer.n_rows)
    beta[sample.ids] = sample.beta
    beta, scores = beta[problem.ids], scores_on(trainer, sample, problem.ids)
    found = measure(problem, beta, problem.target - scores + sample.bias, sample.bias)
    report.violation, report.dual = found.violation, found.linear - 0.5 * found.quadratic
    if trainer.kernel.is_semidefinite:
        report.primal, report.gap = report.dual + found.gap, found.gap
    return report


def error_rate(signs: Array, scores: Array, weights: Array) -> float:
    """A classifier's `loss`: the weight of the rows on the wrong side."""
    return float(weights @ (signs * scores <= 0))


def absolute_error(targets: Array, scores: Array, weights: Array) -> float:
    """A regression's `loss`."""
    return float(weights @ np.abs(targets - scores))
