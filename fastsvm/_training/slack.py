"""Lets SMO solve problems with a penalised intercept, which have no equality for it to keep.

Each gains two slack variables with zero rows, which take up whatever the others sum to. One only
rises and the other only falls, and their targets cancel what ε would charge them. The problems must
all have the same size.
"""

import math
from typing import Any

import numpy as np

from .._arrays import Array
from .._qp.optimality import measure_each
from .._qp.options import Options
from .._qp.problem import Problem
from .._qp.report import Reports
from .._qp.result import STOPPED, Result


def with_slack(problem: Problem) -> Problem:
    """The problems that SMO takes. `SmallMatrix` adds the intercept and the diagonal to K."""
    count, n, epsilon = len(problem.ends), int(problem.ends[0]), problem.epsilon

    def padded(values: Array, rising: Any, falling: Any) -> Array:
        longer = np.empty((count, n + 2), values.dtype)
        longer[:, :n], longer[:, n], longer[:, n + 1] = values.reshape(count, n), rising, falling
        return longer.ravel()

    start, diagonal, first = problem.start, problem.diagonal, problem.ids[0]
    if start is not None:
        slack = -problem.sums(start)
        start = padded(start, np.maximum(slack, 0), np.minimum(slack, 0))
    return problem._replace(
        ids=padded(problem.ids, first, first), ends=problem.ends // n * (n + 2),
        target=padded(problem.target, epsilon, -epsilon), low=padded(problem.low, 0, -math.inf),
        high=padded(problem.high, math.inf, 0), start=start,
        diagonal=None if diagonal is None else padded(diagonal, 0, 0),
    )  # fmt: skip


def without_slack(
    problem: Problem, found: Result, options: Options, pass_steps: int
) -> tuple[Result, Array]:
    """The problems' own result, but for w, and the mask of those that need more work.

    SMO's scores include the diagonal's term, so it cannot tell when their own scale is small.
    """
    assert problem.intercept is not None
    count, rows = len(problem.ends), found.reports.rows.copy()
    beta, residual = (each.reshape(count, -1)[:, :-2].ravel() for each in found[:2])
    measured = measure_each(problem, beta, residual, 0.0)
    rows["gap"], rows["primal"] = measured.gap, rows["dual"] + measured.gap
    rows["has_primal"] = rows["has_gap"] = True
    rows["violation"], rows["iterations"] = measured.violation, -(-rows["iterations"] // pass_steps)
    moments = found.reports.moments
    moments[:, 1] = np.ceil(moments[:, 1] / pass_steps)

    scores = (
        problem.target - residual - (0 if problem.diagonal is None else problem.diagonal * beta)
    )
    scores = scores.reshape(count, -1)
    scale = options.n_deviations * np.abs(scores - scores.mean(axis=1)[:, None]).mean(axis=1)
    is_solved = found.reports.have("converged") & (found.zero == 0)
    is_solved &= measured.violation + found.noise < options.tol * scale
    biases = np.zeros((count, 2))
    biases[:, 0] = problem.intercept**2 * problem.sums(beta)
    result = found._replace(
        beta=beta, residual=residual + problem.each(biases[:, 0]), ends=problem.ends,
        reports=Reports(rows, moments), biases=biases,
    )  # fmt: skip
    return result, ~(is_solved | found.reports.have(*STOPPED))
