"""Makes a usable model when the user stops the solver.

SMO takes the worst violators first, so halfway through it predicts worse than a fit to a small
sample does. After a stop, ever larger samples are therefore fitted in a share of the time, and each
unfinished problem keeps whichever solution predicts better.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._arrays import Array, scatter
from .._model.predictor import Predictor, linear_scores
from .._qp.optimality import measure
from .._qp.report import Report
from .._qp.result import STOPPED
from .backend import Backend
from .fit import Fit, single_model
from .formulations import NuError
from .monitor import SOLVING_SHARE, Monitor
from .problems import Problems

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
# Measuring a sample's gap may take this share of the solver's work, or these nominal nanoseconds.
_MEASURING_SHARE, _NEGLIGIBLE_WORK = 0.05, 20e6


Solve = Callable[[Backend, Problems, Sequence[int]], list[Fit]]


def with_samples(backend: Backend, problems: Problems, fits: list[Fit], solve: Solve) -> list[Fit]:
    """The fits, with each unfinished one replaced by a fit to a sample if that predicts better."""
    numbers = [k for k, fit in enumerate(fits) if fit.report.status in STOPPED and _is_far(fit)]
    if not numbers:
        return fits
    status, groups = fits[numbers[0]].report.status, problems.rivals(numbers)
    numbers = [k for group in groups for k in group]
    work = sum(fit.work for fit in fits) + _ENTRY_WORK * backend.n_entries
    kept, found = _fit_samples(backend, problems, numbers, fits, work, solve)
    samples, fits = dict(zip(numbers, found, strict=False)), fits.copy()
    for group in groups if found else ():
        chosen = [k for k in group if _is_empty(fits[k])]
        if len(chosen) < len(group):
            own = [samples[k] if k in chosen else fits[k] for k in group]
            if _predicts_better(
                backend, problems, group[0], [samples[k] for k in group], own, kept
            ):
                chosen = group
        for k in chosen:
            # A finished problem that gives way to its sample no longer counts as solved.
            stopped = replace(fits[k].report, status=status)
            report = _report_of(backend, problems, k, samples[k], stopped, work / len(numbers))
            fits[k] = replace(samples[k], report=report, iterate=fits[k], is_zero=False)
    return fits


def _is_far(fit: Fit) -> bool:
    report = fit.report
    is_near = report.gap is not None and report.gap <= _NEAR_GAP * abs(report.dual)
    return not is_near and report.violation > fit.tolerance


def _is_empty(fit: Fit) -> bool:
    return not len(fit.ids) and fit.report.status != "max_iter"


def _fit_samples(
    backend: Backend,
    problems: Problems,
    numbers: list[int],
    fits: list[Fit],
    work: float,
    solve: Solve,
) -> tuple[Array, list[Fit]]:
    """The mask of the largest sample that there is time for, and its fits. There may be none.

    Only `max_time` brings in the clock. Otherwise work is counted, so that every run ends alike.
    """
    monitor = backend.monitor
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
        options = backend.options._replace(
            tol=max(backend.options.tol, _SAMPLE_TOL), max_iter=max_iter
        )
        # A sample that is a little late is worth waiting for, and the first one always is.
        clock = Monitor(options.tol, 2 * left if is_timed and best[1] else None)
        try:
            found = solve(backend.variant(options, clock), problems.sample(kept), numbers)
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


def _scores(backend: Backend, fit: Fit, ids: Array) -> Array:
    """A fit's scores on some of the training rows."""
    X, n_threads = backend.take(ids), backend.options.n_threads
    if fit.w is not None:
        return linear_scores(X, fit.w, fit.bias, n_threads)[:, 0]
    return Predictor(single_model(backend, fit)).scores(X, n_threads)[:, 0]


def _predicts_better(
    backend: Backend,
    problems: Problems,
    number: int,
    samples: list[Fit],
    fits: list[Fit],
    kept: Array,
) -> bool:
    ids = problems.rows(number)
    count = min(max(len(ids) // 8, _LEAST_PROBES), _MOST_PROBES)
    if len(ids) > 2 * count:
        ids = ids[np.unique((scatter(2 * count) * len(ids)).astype(np.intp))]
    # The sample's own rows would flatter it, so they come last.
    ids = np.sort(ids[np.argsort(kept[ids] + scatter(len(ids)))[:count]])

    def loss(group: list[Fit]) -> float:
        scores = [_scores(backend, fit, ids) for fit in group]
        if len(group) > 1:  # rivals, of which the highest score wins
            return float(problems.weights[ids] @ (np.argmax(scores, axis=0) != problems.y[ids]))
        score = partial(_scores, backend, group[0])
        return problems.formulation.loss(*problems.terms(number, ids), scores[0], group[0], score)

    return loss(samples) < loss(fits)


def _report_of(
    backend: Backend, problems: Problems, number: int, sample: Fit, stopped: Report, work: float
) -> Report:
    """The stopped solver's report, with the sample's violation and gap if they come cheaply."""
    report = replace(stopped, violation=math.inf, primal=None, dual=-math.inf, gap=None)
    report.iterations = stopped.iterations or sample.report.iterations
    formulation, n_values = problems.formulation, problems.size(number) * len(sample.ids)
    cost = n_values * (1.0 if sample.w is not None else backend.packed().rows.cost)
    is_cheap = cost + _PROBLEM_WORK <= _MEASURING_SHARE * work + _NEGLIGIBLE_WORK / problems.count
    if not (is_cheap and formulation.is_c_form and math.inf > formulation.C):
        return report
    ids, beta = problems.rows(number), np.zeros(backend.n_rows)
    problem = formulation.build(ids, *problems.terms(number, ids), backend.rough_scores)
    beta[sample.ids] = sample.beta
    residual = problem.target - _scores(backend, sample, ids) + sample.bias
    found = measure(problem, beta[ids], residual, sample.bias - problem.level)
    report.violation, report.dual = found.violation, found.linear - 0.5 * found.quadratic
    if backend.kernel.is_semidefinite:
        report.primal, report.gap = report.dual + found.gap, found.gap
    return report
