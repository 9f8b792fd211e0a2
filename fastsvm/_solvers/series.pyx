"""Solves a series of small problems without returning to Python, which would take most of the time."""

from libcpp.vector cimport vector

import numpy as np

from .._kernel.crew cimport seconds_now
from .._kernel.loops cimport Index
from .._kernel.memory cimport address, doubles, indices
from .decomposition cimport CALLBACK, Decomposition, Moment, Summary
from .shard cimport Posed, Shard, view_of

from .decomposition import OUTCOMES


cdef struct Ending:
    Summary summary
    int outcome
    double work, n_computed, n_reused
    Index history_end


def solve_series(Decomposition core not None, Shard shard not None, problem, ends):
    """Solve each run of `problem`'s variables, up to the next of `ends`, as a problem of its own.

    The core's time limit covers them all, and once its observer has stopped one, the rest get no time.
    Returns β and, for each run: its status, bias, dual objective, gap, tolerance, `Summary.zero`, work,
    the kernel values computed and reused up to its end, and its history.
    """
    cdef Index n = len(problem.ids), n_runs = len(ends), first = 0, size, run, k
    cdef Posed whole = view_of(problem), posed
    cdef const Index* end = indices(ends, n_runs)
    beta = np.empty(n)
    cdef double* betas = doubles(beta, n)
    cdef vector[Ending] endings = vector[Ending](n_runs)
    cdef vector[Moment] moments
    cdef Ending* ending
    cdef double deadline = seconds_now() + core.max_seconds
    shard.is_whole = False
    with nogil:
        for run in range(n_runs):
            size, ending = end[run] - first, &endings[run]
            posed = Posed(
                whole.ids + first, whole.target + first, whole.low + first, whole.high + first, NULL, NULL,
                whole.epsilon, False, False,
            )
            core.max_seconds = deadline - seconds_now()
            core.run(size, shard.take_up(posed, size, False))
            if core.outcome == CALLBACK:
                deadline = 0
            core.summarise(&ending.summary)
            for k in range(size):
                betas[first + k] = shard.variables[k].beta
            moments.insert(moments.end(), core.history.begin(), core.history.end())
            moments.push_back(core.moment())
            ending.outcome, ending.history_end, first = core.outcome, moments.size(), end[run]
            ending.work = core.work
            ending.n_computed, ending.n_reused = shard.gradient.sweep.n_values, shard.gradient.cache.n_reused

    history, found, first = np.empty((moments.size(), 4)), [], 0
    cdef Moment* rows = <Moment*>address(history)
    for k in range(<Index>moments.size()):
        rows[k] = moments[k]
    for run in range(n_runs):
        ending = &endings[run]
        found.append((
            OUTCOMES[ending.outcome], ending.summary.biases[0], ending.summary.dual, ending.summary.gap,
            ending.summary.tolerance, ending.summary.zero, ending.work,
            <Index>ending.n_computed, <Index>ending.n_reused, history[first:ending.history_end],
        ))
        first = ending.history_end
    return beta, found
