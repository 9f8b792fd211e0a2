"""Platt scaling of one pair's scores."""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from .._problems.formulations import warm_started
from .._problems.worker import Worker
from .._solvers.problem import Problem, Result
from .folds import scores_of, stratified_folds, without
from .pairwise import fit_sigmoid

N_FOLDS = 3
# Of each class: enough to validate on at all, and enough to show that nothing was learnt.
_VALIDATED_ROWS, _TRUSTED_ROWS = 5, 20


def calibration_folds(labels: Array, weights: Array, seed: int) -> Array:
    """A fold for each row, as if those without weight were absent."""
    folds = np.zeros(len(labels), np.intp)
    folds[weights > 0] = stratified_folds(labels[weights > 0], N_FOLDS, seed)
    return folds


def calibrate(
    worker: Worker, problem: Problem, result: Result, folds: Array, weights: Array
) -> tuple[float, float]:
    """The sigmoid's A and B, fitted to cross-validated scores.

    The training scores stand in where a class has only a few rows, where a few rows' validation
    scores would reverse the classifier, and where time runs out, as the report then says.
    """
    fitted, signs = scores_of(problem, result), problem.target
    fewest = min(np.count_nonzero(signs * weights > 0), np.count_nonzero(signs * weights < 0))
    if fewest >= _VALIDATED_ROWS:
        scores, beta = fitted.copy(), result.beta
        for fold in range(N_FOLDS):
            held_out = folds == fold
            # Leaving out rows that are not support vectors changes nothing.
            if not beta[held_out].any():
                continue
            part = warm_started(without(problem, held_out), beta)
            part.rough, part.audited = True, False
            trial = worker.solve(part) if worker.trainer.monitor.seconds_left() else None
            if trial is None or trial.report.status in ("max_time", "callback"):
                result.report.status = "max_time"  # which the monitor renames if a callback did it
                break
            scores[held_out] = scores_of(part, trial)[held_out]
        slope, offset = fit_sigmoid(scores, signs, weights)
        if slope < 0:
            return slope, offset
        if fewest >= _TRUSTED_ROWS:  # the classes' shares, with the score only to break a tie
            return -1e-6, fit_sigmoid(np.zeros(len(signs)), signs, weights)[1]
    return fit_sigmoid(fitted, signs, weights)
