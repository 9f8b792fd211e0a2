"""Decides whether one or more problems on the same rows should store their whole kernel matrix."""

from collections.abc import Callable

import numpy as np

from .._qp.problem import Problem
from .._qp.subsample import ONE_IN, subsample_of
from .backend import Backend

_MAX_ROWS = 16_384  # a gigabyte
# Nominal nanoseconds for each value: to make room for it and mirror it, and to read it.
_STORING, _READING = 0.8, 0.4
_CACHED_READING = 2.0  # at most, since a costlier value is cached
_MOST_SHARE = 0.7  # of support vectors that storing may need, for the subsample to be worth asking


def suits_storing(backend: Backend, build: Callable[[], Problem], n: int, n_problems: int) -> bool:
    """`build` gives the problem with the smallest C, which needs the most columns.

    The answer rests on counts, and not on free memory, so that it is the same in every run.
    """
    rows = backend.packed().rows
    if not rows.has_float32 or not backend.options.sizes.stored_matrix <= n <= _MAX_ROWS:
        return False
    # Otherwise a needed value is computed for every problem, or once and then cached. Warm starts
    # and larger penalties need about half as many as the smallest C.
    saving = rows.cost + 0.5 * n_problems * (min(rows.cost, _CACHED_READING) - _READING)
    least_share = (0.5 * rows.cost + _STORING) / saving if saving > 0 else 1.0
    return least_share < _MOST_SHARE and _support_share(backend, build()) > least_share


def _support_share(backend: Backend, problem: Problem) -> float:
    """An estimate from the subsample."""
    if problem.is_hard or len(problem.ids) < ONE_IN or not backend.monitor.seconds_left():
        return 0.0
    unobserved = backend.monitor.unobserved()
    result = backend.variant(backend.options.rough(), unobserved).solve(
        subsample_of(problem.single(0))
    )
    return float(np.mean(result.beta != 0))
