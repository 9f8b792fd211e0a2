"""What a hard-margin solution proves: a bound on the margin, or that there is none to resolve."""

import math
from collections.abc import Callable

import numpy as np

from .._arrays import Array
from .._errors import NotSeparableError
from .._kernel.kernel import Kernel
from .._qp.problem import Problem
from .._qp.result import Result

SquaredNorm = Callable[[Array, Array], float]  # βᵀKβ, from ids and β


def checked_hard_problem(problem: Problem, kernel: Kernel, squared_norm: SquaredNorm) -> Problem:
    """Refuse a kernel that has no margin, and scale down a start that is far too large."""
    if not kernel.is_semidefinite:
        raise ValueError(
            f"C=inf needs a positive semidefinite kernel, and this {kernel.name} kernel is not. "
            "Use a finite C."
        )
    if (start := problem.start) is None or not start.any():
        return problem
    # No bound holds the start in, so take its best multiple up to 1.
    used = np.flatnonzero(start)
    gain = float(problem.target @ start) - problem.epsilon * float(np.abs(start).sum())
    norm = squared_norm(problem.ids[used], start[used])
    return problem._replace(start=start * (max(gain / norm, 0) if gain < 0.9 * norm else 1))


def hard_result(problem: Problem, result: Result, n_rows: int, squared_norm: SquaredNorm) -> Result:
    """The result with its primal objective. Raises if the problem has no solution."""
    is_regression = ((problem.low < 0) & (problem.high > 0)).any()
    if result.report.status != "unbounded":
        return result if is_regression else _with_primal(problem, result)
    if is_regression:
        raise ValueError(
            "With C=inf every target must lie within epsilon of the fitted function, and none that "
            "float64 can resolve comes so close. Use a finite C or a larger epsilon."
        )
    raise _not_separable(problem, result.beta, n_rows, squared_norm)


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


def hard_primal(squared_norm: float, least_margin: float) -> float:
    """½‖w‖² once w is scaled until every y·f(x) is at least 1, if it can be."""
    return 0.5 * squared_norm / least_margin**2 if least_margin > 0 else math.inf


def _with_primal(problem: Problem, result: Result) -> Result:
    margins = problem.target * result.scores(problem)
    least = float(margins.min(initial=math.inf, where=problem.high > problem.low))
    # The linear solver's w is not quite Σβx, and the margins are those of w.
    w, dual = result.weights, result.report.dual
    primal = max(hard_primal(result.squared_norm if w is None else float(w @ w), least), dual)
    return result.reporting(primal=primal, gap=primal - dual)
