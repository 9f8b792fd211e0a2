"""The cross-validation loop, for searches, probabilities and the LIBSVM commands.

A held-out row stays in the problem with bounds of zero. It cannot influence the solution, yet the
solver keeps its residual, which is its validation score, and all folds share the kernel cache.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from .._arrays import Array
from .._qp.problem import Problem
from .._qp.result import Result
from .backend import Backend
from .formulations import Formulation


def stratified_folds(labels: Array, n_folds: int, seed: int) -> Array:
    """A fold for each row, with each class dealt out evenly in a seeded order."""
    order = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.intp)
    folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % n_folds
    return folds


def without(problem: Problem, held_out: Array) -> Problem:
    """A C-SVC or ε-SVR problem with the rows of this mask held out."""
    low, high = np.where(held_out, 0.0, problem.low), np.where(held_out, 0.0, problem.high)
    return problem._replace(low=low, high=high, start=None)


def solve_folds(
    backend: Backend,
    folds: Iterable[int],
    formulations: Sequence[Formulation],
    build: Callable[[int, Formulation], Problem],
) -> Iterator[tuple[int, Formulation, Problem, Result]]:
    """Solve each fold under each formulation, until time runs out.

    Where C rises from one formulation to the next, the last solution gives the start.
    """
    for fold in folds:
        last: tuple[float, Problem, Result] | None = None
        for formulation in formulations:
            if not backend.monitor.seconds_left():
                return
            problem, C = build(fold, formulation), formulation.C
            if last and formulation.is_c_form and last[0] < C < math.inf:
                problem = problem._replace(start=_continued(problem, *last[1:], C / last[0]))
            result = backend.solve(problem)
            if result.report.status in ("max_time", "callback"):
                return
            yield fold, formulation, problem, result
            last = C, problem, result


def _continued(problem: Problem, last: Problem, result: Result, ratio: float) -> Array:
    """A start from the solution for a smaller C.

    Variables at a bound tend to stay there, so β scales with C if most of the support is bounded.
    """
    used = (result.beta != 0).nonzero()[0]
    beta, low, high = result.beta[used], problem.low[used], problem.high[used]
    at_low, at_high = beta == last.low[used], beta == last.high[used]
    start = result.beta.copy()
    if 2 * np.count_nonzero(at_low | at_high) >= len(used):
        start[used] = np.where(at_high, high, np.where(at_low, low, (ratio * beta).clip(low, high)))
    return start
