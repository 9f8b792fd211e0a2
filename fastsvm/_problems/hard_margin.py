"""What a hard-margin solution proves: a bound on the margin, or that there is none to resolve."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .._arrays import Array
from .._errors import NotSeparableError
from .._solvers.problem import Problem, Result


def conclude_hard_problem(
    problem: Problem, result: Result, n_rows: int, squared_norm: Callable[[Array, Array], float]
) -> None:
    """Raise if the problem has no solution. Otherwise fill in the report's primal objective."""
    is_regression = ((problem.low < 0) & (problem.high > 0)).any()
    if result.report.status != "unbounded":
        if not is_regression:
            _bound_margin(problem, result)
    elif is_regression:
        raise ValueError(
            "With C=inf every target must lie within epsilon of the fitted function, and none that "
            "float64 can resolve comes so close. Use a finite C or a larger epsilon."
        )
    else:
        raise _not_separable(problem, result.beta, n_rows, squared_norm)


def _not_separable(
    problem: Problem, beta: Array, n_rows: int, squared_norm: Callable[[Array, Array], float]
) -> NotSeparableError:
    """The error for a β that has grown past what float64 resolves, with β as its proof."""
    used = np.flatnonzero(beta)
    ids, beta = problem.ids[used], beta[used]
    beta /= np.where(beta > 0, beta[beta > 0].sum(), -beta[beta < 0].sum())
    weights = np.zeros(n_rows)
    weights[ids] = np.abs(beta)
    return NotSeparableError(math.sqrt(squared_norm(ids, beta)), weights)


def hard_primal(squared_norm: float, least_margin: float) -> float:
    """½‖w‖² once the plane is scaled until every y·f(x) is at least 1, if it can be."""
    return 0.5 * squared_norm / least_margin**2 if least_margin > 0 else math.inf


def _bound_margin(problem: Problem, result: Result) -> None:
    margins = problem.target * (problem.target - result.residual + result.biases[0])
    least = float(margins.min(initial=math.inf, where=problem.high > problem.low))
    report = result.report
    # The linear solver's w is not quite Σβx, and the margins are those of w.
    squared_norm = (
        result.squared_norm if result.weights is None else float(result.weights @ result.weights)
    )
    report.primal = max(hard_primal(squared_norm, least), report.dual)
    report.gap = report.primal - report.dual
