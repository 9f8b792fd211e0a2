"""Decides whether a series of problems on the same rows should store their whole kernel matrix."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._arrays import scatter
from .._solvers.problem import Problem
from .worker import Worker

_MAX_ROWS = 16_384  # a gigabyte
_ONE_IN = 8
# Nominal nanoseconds for each value: to make room for it and mirror it, and to read it.
_STORING, _READING = 0.8, 0.4


def suits_table(worker: Worker, softest: Callable[[], Problem], n: int, n_problems: int) -> bool:
    """`softest` poses the problem with the most support vectors, whose columns are needed.

    The answer rests on counts, and not on free memory, so that it is the same in every run.
    """
    rows = worker.trainer.packed()[0]
    if not rows.has_single or not worker.trainer.settings.sizes.stored_matrix <= n <= _MAX_ROWS:
        return False
    # Without a table a needed value is computed for every problem, or once and then cached. Warm
    # starts and larger penalties need about half as many as the softest problem.
    saving = rows.cost + 0.5 * n_problems * (min(rows.cost, 2.0) - _READING)
    least_share = (0.5 * rows.cost + _STORING) / saving if saving > 0 else 1.0
    return least_share < 0.5 and _support_share(worker, softest()) > least_share


def _support_share(worker: Worker, problem: Problem) -> float:
    """An estimate from a sample, whose bounds grow to make up for the rows left out."""
    if problem.hard or not (seconds := worker.trainer.monitor.seconds_left()):
        return 0.0
    kept = scatter(len(problem.ids)) < 1 / _ONE_IN
    low, high = _ONE_IN * problem.low[kept], _ONE_IN * problem.high[kept]
    sample = Problem(
        problem.ids[kept],
        problem.target[kept],
        low,
        high,
        problem.epsilon,
        unit=problem.unit,
        audited=False,
        rough=True,
    )
    return float(np.mean(worker.smo().solve(sample, worker.trainer.settings, seconds).beta != 0))
