"""Makes a usable model when the user stops the solver.

SMO takes the worst violators first, so halfway through it predicts worse than a fit to a small
sample does. After a stop, ever larger samples are therefore fitted in a share of the time, and each
unfinished problem keeps whichever solution predicts better.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from .._arrays import Array, scatter
from .._model.predictor import Predictor, linear_scores
from .._qp.optimality import measure
from .._qp.problem import one_run
from .._qp.report import Reports
from .._qp.result import STOPPED, replaced, taken
from .._qp.runs import run_lengths
from .backend import Backend
from .fit import Fits, assemble
from .formulations import NuError, Terms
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


Solve = Callable[[Backend, Problems, Array], Fits]


def with_samples(backend: Backend, problems: Problems, fits: Fits, solve: Solve) -> Fits:
    """The fits, with each unfinished one replaced by a fit to a sample if that predicts better."""
    is_stopped = fits.reports.have(*STOPPED)
    if not np.count_nonzero(is_stopped) or not len(
        far := (is_stopped & _are_far(fits)).nonzero()[0]
    ):
        return fits
    groups = problems.rivals(far)
    numbers, work = groups.ravel(), float(fits.work.sum()) + _ENTRY_WORK * backend.n_entries
    own = taken(fits, numbers)
    is_empty = _are_empty(own, problems)
    kept, samples = _fit_samples(backend, problems, numbers, own, work, solve)
    if samples is None:
        return fits
    rivals = replaced(own, is_empty.nonzero()[0], taken(samples, is_empty.nonzero()[0]))
    is_chosen, places = is_empty.reshape(groups.shape), np.arange(groups.size).reshape(groups.shape)
    for k in np.flatnonzero(~is_chosen.all(axis=1)):
        pair = taken(samples, places[k]), taken(rivals, places[k])
        is_chosen[k] |= _predicts_better(backend, problems, groups[k, :1], *pair, kept)
    if not len(chosen := is_chosen.ravel().nonzero()[0]):
        return fits
    # A finished problem that gives way to its sample no longer counts as solved.
    stopped = own.reports.take(chosen).changed(True, status=fits.reports[far[0]].status)
    samples, numbers, work = taken(samples, chosen), numbers[chosen], work / len(numbers)
    reports = _reports_of(backend, problems, numbers, samples, stopped, work)
    return replaced(
        fits, numbers, samples._replace(reports=reports, is_zero=np.zeros(len(chosen), bool))
    )


def _are_far(fits: Fits) -> Array:
    rows = fits.reports.rows
    is_near = rows["has_gap"] & (rows["gap"] <= _NEAR_GAP * np.abs(rows["dual"]))
    return ~is_near & (rows["violation"] > fits.tolerance)


def _are_empty(fits: Fits, problems: Problems) -> Array:
    """Those that time ran out on before they had anything to compare with a sample."""
    is_empty = run_lengths(fits.ends) == 0
    if problems.start is None and len(problems.sizes) > 1:
        is_empty |= fits.reports.rows["iterations"] == 0
    return is_empty & ~fits.reports.have("max_iter")


def _fit_samples(
    backend: Backend, problems: Problems, numbers: Array, fits: Fits, work: float, solve: Solve
) -> tuple[Array, Fits | None]:
    """The mask of the largest sample that there is time for, and its fits. There may be none.

    Only `max_time` brings in the clock. Otherwise work is counted, so that every run ends alike.
    """
    monitor, is_timed = backend.monitor, fits.reports.have("max_time").any()
    left = _SPARE_SHARE * work
    best: tuple[Array, Fits | None] = np.zeros(0, bool), None
    if is_timed:
        left = max(monitor.max_time - monitor.seconds(), (1 - SOLVING_SHARE) * monitor.seconds())
    elif left < _PROBLEM_WORK * len(numbers) and not _are_empty(fits, problems).any():
        return best

    places = _places_in_class(problems.weights, problems.labels)
    share, max_iter = _FIRST_ROWS / problems.sizes[numbers[0]], -1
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
            found = None
        if found and found.reports.have(*STOPPED).any():
            return best
        best = (kept, found) if found else best
        spent = clock.seconds()
        if not is_timed:
            spent = (found.work.sum() if found else 0) or _PROBLEM_WORK * len(numbers)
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
            max_iter = int(2 * growth**2 * (found.reports.rows["iterations"].max() + _FIRST_ROWS))


def _places_in_class(weights: Array, labels: Array | None) -> Array:
    """Scattered numbers in [0, 1). Those below any share are that share of each class."""
    ids = np.flatnonzero(weights)
    labels = np.zeros(len(ids), np.intp) if labels is None else labels[ids]
    order, counts = np.argsort(labels + scatter(len(ids))), np.bincount(labels)
    ranks = np.arange(len(ids)) - np.repeat(counts.cumsum() - counts, counts)
    places = np.full(len(weights), math.inf)
    places[ids[order]] = ranks / np.repeat(counts, counts)
    return places


def _scores(backend: Backend, fit: Fits, ids: Array) -> Array:
    """One fit's scores on some of the training rows."""
    X, n_threads = backend.take(ids), backend.options.n_threads
    if fit.weights[0] is not None:
        return linear_scores(X, fit.weights[0], fit.bias, n_threads)[:, 0]
    return Predictor(assemble(backend, fit)).scores(X, n_threads)[:, 0]


def _predicts_better(
    backend: Backend, problems: Problems, number: Array, samples: Fits, fits: Fits, kept: Array
) -> bool:
    ids, _, y, weights = problems.terms(number)
    count, probes = min(max(len(ids) // 8, _LEAST_PROBES), _MOST_PROBES), np.arange(len(ids))
    if len(ids) > 2 * count:
        probes = np.unique((scatter(2 * count) * len(ids)).astype(np.intp))
    # The sample's own rows would flatter it, so they come last.
    probes = np.sort(probes[np.argsort(kept[ids[probes]] + scatter(len(probes)))[:count]])
    ids = ids[probes]

    def loss(group: Fits) -> float:
        numbers = np.arange(len(group.ends))[:, None]
        scores = [_scores(backend, taken(group, k), ids) for k in numbers]
        if len(scores) > 1:  # rivals, of which the highest score wins
            return float(problems.weights[ids] @ (np.argmax(scores, axis=0) != problems.y[ids]))
        terms = Terms(ids, one_run(ids), y[probes], weights[probes])
        return problems.formulation.loss(terms, scores[0], group, partial(_scores, backend, group))

    return loss(samples) < loss(fits)


def _reports_of(
    backend: Backend,
    problems: Problems,
    numbers: Array,
    samples: Fits,
    stopped: Reports,
    work: float,
) -> Reports:
    """The stopped solver's reports, with each sample's violation and gap if they come cheaply."""
    steps, formulation = stopped.rows["iterations"], problems.formulation
    reports = stopped.changed(
        True, violation=math.inf, primal=0, dual=-math.inf, gap=0, has_primal=False, has_gap=False,
        iterations=np.where(steps, steps, samples.reports.rows["iterations"]),
    )  # fmt: skip
    if not (formulation.is_c_form and math.inf > formulation.C):
        return reports
    value_cost = 1.0 if backend.kernel.type.is_linear else backend.packed().rows.cost
    costs = value_cost * problems.sizes[numbers] * run_lengths(samples.ends) + _PROBLEM_WORK
    allowed = _MEASURING_SHARE * work + _NEGLIGIBLE_WORK / len(problems.sizes)
    for k in (costs <= allowed).nonzero()[0][:, None]:
        sample, beta, row = taken(samples, k), np.zeros(backend.n_rows), reports.rows[k[0]]
        problem = formulation.build(problems.terms(numbers[k]), backend.rough_scores).single(0)
        beta[sample.ids], bias = sample.beta, sample.bias[0]
        residual = problem.target - _scores(backend, sample, problem.ids) + bias
        found = measure(problem, beta[problem.ids], residual, bias - problem.level)
        row["violation"], row["dual"] = found.violation, found.linear - 0.5 * found.quadratic
        if backend.kernel.is_semidefinite:
            row["primal"], row["gap"] = row["dual"] + found.gap, found.gap
            row["has_primal"] = row["has_gap"] = True
    return reports
