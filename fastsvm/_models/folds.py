"""Cross-validation inside one problem.

A held-out row stays in the problem with bounds of zero. It cannot influence the solution, yet the
solver keeps its residual, which is its validation score, and all folds share the kernel cache.
"""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from .._solvers.problem import Problem, Result


def stratified_folds(labels: Array, n_folds: int, seed: int) -> Array:
    """A fold for each row, with each class dealt out evenly in a seeded order."""
    order = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.intp)
    folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % n_folds
    return folds


def without(problem: Problem, held_out: Array) -> Problem:
    """A classification or regression problem with the rows of this mask held out."""
    low, high = np.where(held_out, 0.0, problem.low), np.where(held_out, 0.0, problem.high)
    return Problem(
        problem.ids,
        problem.target,
        low,
        high,
        problem.epsilon,
        hard=problem.hard,
        unit=problem.unit,
    )


def scores_of(problem: Problem, result: Result) -> Array:
    """f(x) for each of the problem's rows, held out or not."""
    return problem.target - result.residual + result.biases[0]
