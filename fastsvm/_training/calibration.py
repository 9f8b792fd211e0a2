"""Platt scaling of each pair's scores, from folds that are held out of its problem."""

import numpy as np

from .._arrays import Array
from .._qp.problem import Problem
from .._qp.result import Result
from .._qp.runs import run_maxima, select_runs
from .backend import Backend
from .formulations import warm_started
from .sigmoids import fit_sigmoids

N_FOLDS = 5


def calibration_folds(labels: Array, weights: Array, seed: int) -> Array:
    """A fold for each row, as if those without weight were absent."""
    folds = np.zeros(len(labels), np.intp)
    folds[weights > 0] = stratified_folds(labels[weights > 0], N_FOLDS, seed)
    return folds


def stratified_folds(labels: Array, n_folds: int, seed: int) -> Array:
    """A fold for each row, with each class dealt out evenly in a seeded order."""
    order = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.intp)
    folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % n_folds
    return folds


def calibrate(
    backend: Backend, problem: Problem, result: Result, folds: Array, weights: Array
) -> tuple[Array, Result]:
    """Each sigmoid's A and B, fitted to the scores of held-out rows, and the result with that work.

    If time runs out, as the reports then say, only the finished folds count.
    """
    signs, whole, ends = problem.target, result.scores(problem), problem.ends
    weights = weights / problem.each(run_maxima(weights, ends))
    is_positive, is_negative = (weights > 0) & (signs > 0), (weights > 0) & (signs < 0)

    def have_both_classes(mask: Array) -> Array:
        return (problem.sums(mask & is_positive) > 0) & (problem.sums(mask & is_negative) > 0)

    rough = backend.variant(backend.options.rough())
    scores, work, is_varied = whole.copy(), result.work.copy(), result.zero == 0
    is_scored, is_cut = np.zeros(len(signs), bool), np.zeros(len(ends), bool)
    for k in range(N_FOLDS):
        held_out = (folds == k) & (weights > 0)
        is_done = is_varied & have_both_classes(~held_out)
        # Leaving out rows that are not support vectors changes nothing.
        numbers = (is_done & (problem.sums(held_out & (result.beta != 0)) > 0)).nonzero()[0]
        if len(numbers) and backend.monitor.seconds_left():
            places, part = select_runs(ends, numbers)[0], problem.take(numbers)
            is_out, is_in = held_out[places], ~held_out[places] & (weights[places] > 0)
            low, high = np.where(is_out, 0.0, part.low), np.where(is_out, 0.0, part.high)
            part = warm_started(part._replace(low=low, high=high, growth=0.0), result.beta[places])
            trial = rough.solve(part)
            # Under a small C, one row more in a class can move the bias by a whole margin. The
            # sigmoid has to suit the whole model, so each fold's scores take its level.
            found = trial.scores(part)
            found += part.each(part.sums((whole[places] - found) * is_in) / part.sums(is_in))
            scores[places[is_out]] = found[is_out]
            work[numbers] += trial.work
            numbers = numbers[trial.reports.have("max_time", "callback")]
        is_cut[numbers], is_done[numbers] = True, False
        is_scored |= held_out & problem.each(is_done)

    # Where nothing can be validated, as for a class of one row, the scores count as ±1.
    is_validated = have_both_classes(is_scored)
    is_kept = problem.each(is_validated)
    scores = np.where(is_kept, scores, signs * problem.each(is_varied))
    used = np.where(is_kept, is_scored, weights > 0).nonzero()[0]
    sample = scores[used], signs[used], weights[used], used.searchsorted(ends)
    result = result._replace(work=work).reporting(is_cut, status=backend.monitor.status)
    return fit_sigmoids(*sample, is_validated), result
