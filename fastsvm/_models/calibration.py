"""Platt scaling of one pair's scores."""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from .._problems.formulations import warm_started
from .._problems.worker import Worker
from .._solvers.problem import Problem, Result
from .folds import scores_of, stratified_folds, without
from .pairwise import fit_sigmoid

N_FOLDS = 5
# A sigmoid of this slope gives 98% on the margin. A steeper one magnifies scores that the SVM
# itself calls uncertain, so it shrinks as in James and Stein's estimator: by this much of the
# evidence for it.
_PLAIN_SLOPE, _CHANCE_EVIDENCE = 4.0, 5.0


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
            result.work += trial.work
            # Under a small C, one row more in a class can move the bias by a whole margin. The
            # sigmoid has to suit the whole model, so each fold's scores take its level.
            found = scores_of(part, trial)
            found += whole[training].mean() - found[training].mean()
        scores[held_out], validated = found[held_out], validated | held_out

    if result.zero:
        return fit_sigmoid(scores, signs, weights, 0.0)
    if not _has_both_classes(signs[validated]):
        # Nothing can be validated, as for a class of one row. Take the margins at their word.
        return fit_sigmoid(signs, signs, weights)
    return _cautious_sigmoid(scores[validated], signs[validated], weights[validated])


def _has_both_classes(signs: Array) -> bool:
    return bool(len(signs) and signs.min() < signs.max())


def _cautious_sigmoid(scores: Array, signs: Array, weights: Array) -> tuple[float, float]:
    """Platt's sigmoid, never reversed, and steep only if chance would not explain that."""
    slope, offset = fit_sigmoid(scores, signs, weights)
    if -_PLAIN_SLOPE <= slope <= 0:
        return slope, offset
    if slope > 0:
        return fit_sigmoid(scores, signs, weights, 0.0)
    # The likelihood-ratio statistic against the classes' shares, which is about 1 for noise.
    share = np.average(signs > 0, weights=weights)
    gains = -np.logaddexp(0, signs * (slope * scores + offset)) - np.log(
        np.where(signs > 0, share, 1 - share)
    )
    evidence = 2 * (weights @ gains) * weights.sum() / (weights @ weights)
    trusted = 1 - _CHANCE_EVIDENCE / max(evidence, _CHANCE_EVIDENCE)
    return fit_sigmoid(scores, signs, weights, min(trusted * slope, -_PLAIN_SLOPE))
