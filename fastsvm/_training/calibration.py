"""Platt scaling of one pair's scores."""

import numpy as np

from .._arrays import Array
from .._model.pairwise import fit_sigmoid
from .._qp.problem import Problem
from .._qp.result import Result
from .backend import Backend
from .folds import solve_folds, stratified_folds, without
from .formulations import Classification, Formulation, warm_started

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
    backend: Backend, problem: Problem, result: Result, folds: Array, weights: Array
) -> tuple[tuple[float, float], Result]:
    """The sigmoid's A and B, fitted to the scores of held-out rows, and the result with that work.

    If time runs out, as its report then says, only the finished folds count.
    """
    signs, whole, weights = problem.target, result.scores(problem), weights / weights.max()
    if result.zero:
        return fit_sigmoid(np.zeros(len(signs)), signs, weights, 0.0), result
    held_out = [(folds == k) & (weights > 0) for k in range(N_FOLDS)]
    training = [~each & (weights > 0) for each in held_out]
    usable = [k for k in range(N_FOLDS) if _has_both_classes(signs[training[k]])]
    # Leaving out rows that are not support vectors changes nothing.
    pending = [k for k in usable if result.beta[held_out[k]].any()]
    scores, work = whole.copy(), result.work

    def build(k: int, _: Formulation) -> Problem:
        return warm_started(without(problem, held_out[k]), result.beta)

    rough = backend.variant(backend.options.rough())
    for k, _, part, trial in solve_folds(rough, pending.copy(), [Classification()], build):
        # Under a small C, one row more in a class can move the bias by a whole margin. The sigmoid
        # has to suit the whole model, so each fold's scores take its level.
        found = trial.scores(part)
        found += whole[training[k]].mean() - found[training[k]].mean()
        scores[held_out[k]], work = found[held_out[k]], work + trial.work
        pending.remove(k)

    result = result._replace(work=work)
    if pending:
        result = result.reporting(status=backend.monitor.status)
    done = np.zeros(len(signs), bool)
    for k in set(usable) - set(pending):
        done |= held_out[k]
    if not _has_both_classes(signs[done]):
        # Nothing can be validated, as for a class of one row. Fit the sigmoid to scores of ±1.
        return fit_sigmoid(signs, signs, weights), result
    return _cautious_sigmoid(scores[done], signs[done], weights[done]), result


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
