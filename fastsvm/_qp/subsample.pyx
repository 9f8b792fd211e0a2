"""The subsample whose solution tells a solver roughly where the whole problem's lies."""

import numpy as np

from .._native.memory cimport indices

from .problem import Problem, one_run

ONE_IN = SUBSAMPLE_ONE_IN


def subsample_of(problem):
    """The problem on an eighth of its rows, with C raised to match, so that its optimum is nearly the same."""
    cdef Index n = len(problem.ids) // SUBSAMPLE_ONE_IN, k
    rows = np.empty(n, np.intp)
    cdef Index* places = indices(rows, n)
    for k in range(n):
        places[k] = subsample_row(k)
    return Problem(
        problem.ids[rows], one_run(rows), problem.target[rows], ONE_IN * problem.low[rows],
        ONE_IN * problem.high[rows], problem.epsilon, unit=problem.unit,
    )
