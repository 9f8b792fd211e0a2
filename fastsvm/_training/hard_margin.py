"""What a hard-margin solution proves: a bound on the margin, or that there is none to resolve."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from .._arrays import Array, dot
from .._errors import NotSeparableError
from .._kernel.kernel import Kernel
from .._qp.problem import Problem
from .._qp.result import Result, explicit, taken
from .._qp.runs import run_maxima

SquaredNorm = Callable[[Array, Array], float]  # βᵀKβ, from ids and β


def checked_hard_problem(problem: Problem, kernel: Kernel, squared_norm: SquaredNorm) -> Problem:
    """Refuse a kernel that has no margin, and scale down a start that is far too large."""
    if not kernel.is_semidefinite:
        raise ValueError(
            f"C=inf needs a positive semidefinite kernel, and this {kernel.name} kernel is not. "
            "Use a finite C."
        )
    if problem.start is None:
        return problem
    # No bound holds a start in, so take its best multiple up to 1.
    start = problem.start.copy()
    for first, end in pairwise([0, *problem.ends.tolist()]):
        used = first + np.flatnonzero(start[first:end])
        beta = start[used]
        gain = float(problem.target[used] @ beta) - problem.epsilon * float(np.abs(beta).sum())
        norm = squared_norm(problem.ids[used], beta) if len(used) else 0.0
        start[used] *= max(gain / norm, 0) if gain < 0.9 * norm else 1
    return problem._replace(start=start)


def hard_result(problem: Problem, result: Result, n_rows: int, squared_norm: SquaredNorm) -> Result:
    """The result with its primal objectives. Raises if a problem has no solution."""
    is_regression = ((problem.low < 0) & (problem.high > 0)).any()
    first = result.reports.have("unbounded").nonzero()[0][:1]
    if not len(first):
        return result if is_regression else _with_primal(problem, result)
    if is_regression:
        raise ValueError(
            "With C=inf every target must lie within epsilon of the fitted function, and none that "
            "float64 can resolve comes so close. Use a finite C or a larger epsilon."
        )
    raise _not_separable(problem.take(first), taken(result, first).beta, n_rows, squared_norm)


def _not_separable(
    problem: Problem, beta: Array, n_rows: int, squared_norm: SquaredNorm
) -> NotSeparableError:
    """The error for a β that has grown past what float64 resolves, with β as its proof."""
    used = np.flatnonzero(beta)
    ids, beta = problem.ids[used], beta[used]
    beta /= np.where(beta > 0, beta[beta > 0].sum(), -beta[beta < 0].sum())
    weights = np.zeros(n_rows)
    weights[ids] = np.abs(beta)
    return NotSeparableError(math.sqrt(squared_norm(ids, beta)), weights)


def hard_primal(squared_norm: Any, least_margin: Any) -> Any:
    """½‖w‖² once w is scaled until every y·f(x) is at least 1, if it can be."""
    with np.errstate(all="ignore"):
        return np.where(least_margin > 0, 0.5 * squared_norm / np.square(least_margin), math.inf)


def _with_primal(problem: Problem, result: Result) -> Result:
    margins = np.where(
        problem.high > problem.low, problem.target * result.scores(problem), math.inf
    )
    # The linear solver's w is not quite Σβx, and the margins are those of w.
    squared_norm, dual = result.squared_norm.copy(), result.reports.rows["dual"]
    for k in explicit(result.weights):
        squared_norm[k] = dot(result.weights[k], result.weights[k])
    primal = np.maximum(hard_primal(squared_norm, -run_maxima(-margins, problem.ends)), dual)
    return result.reporting(primal=primal, gap=primal - dual, has_primal=True, has_gap=True)
