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


def calibration_folds(labels: Array, weights: Array, seed: int) -> Array:
    """A fold for each row, as if those without weight were absent."""
    folds = np.zeros(len(labels), np.intp)
    folds[weights > 0] = stratified_folds(labels[weights > 0], N_FOLDS, seed)
    return folds


def calibrate(
    worker: Worker, problem: Problem, result: Result, folds: Array, weights: Array
) -> tuple[float, float]:
    """The sigmoid's A and B, fitted to the scores of held-out rows.

    If time runs out, as the report then says, only the finished folds count.
    """
    signs, whole = problem.target, scores_of(problem, result)
    weights = weights / weights.max()
    scores, validated = np.zeros(len(signs)), np.zeros(len(signs), bool)
    for fold in range(0 if result.zero else N_FOLDS):
        held_out = (folds == fold) & (weights > 0)
        training = ~held_out & (weights > 0)
        if not _has_both_classes(signs[training]):
            continue
        # Leaving out rows that are not support vectors changes nothing.
        found = whole
        if result.beta[held_out].any():
            part = warm_started(without(problem, held_out), result.beta)
            part.rough, part.audited = True, False
            trial = worker.solve(part) if worker.trainer.monitor.seconds_left() else None
            if trial is None or trial.report.status in ("max_time", "callback"):
                result.report.status = "max_time"  # which the monitor renames if a callback did it
                break
            found = _in_units_of(whole, scores_of(part, trial), training)
        scores[held_out], validated = found[held_out], validated | held_out

    if not result.zero and not _has_both_classes(signs[validated]):
        # Nothing can be validated, as for a class of one row. Take the margins at their word.
        return fit_sigmoid(signs, signs, weights)
    if validated.any():
        slope, offset = fit_sigmoid(scores[validated], signs[validated], weights[validated])
        if slope < 0:
            return slope, offset
    # The scores tell nothing, so the probabilities are the classes' shares.
    return 0.0, fit_sigmoid(np.zeros(len(signs)), signs, weights)[1]


def _has_both_classes(signs: Array) -> bool:
    return bool(len(signs) and signs.min() < signs.max())


def _in_units_of(whole: Array, scores: Array, rows: Array) -> Array:
    """A fold's scores, with the mean and spread that the whole model's have on the fold's rows.

    Under a small C, a model of fewer rows has smaller scores, and one row more in a class can move
    its bias by a whole margin. The sigmoid has to suit the whole model. No label is used.
    """
    mean, spread = scores[rows].mean(), scores[rows].std()
    factor = whole[rows].std() / spread if spread else 0.0
    return whole[rows].mean() + factor * (scores - mean)
