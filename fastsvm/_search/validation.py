"""Cross-validates many values of C (and ε) under one kernel.

Where it helps, a fold's problem keeps its held-out rows with zero bounds, so the folds share the
packed rows and the stored kernel values. C rises from one solution to the next.
"""

import math
import time
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._qp.problem import Problem
from .._training.backend import Backend
from .._training.fit import Fit
from .._training.fitting import finish_problem
from .._training.folds import solve_folds
from .._training.formulations import Formulation
from .._training.one_vs_one import Pairs
from .._training.scheduling import Job, run_jobs
from .storage import suits_storing
from .task import Fold
from .trials import Trial

# A fold's number, its solution, its held-out scores and its seconds.
_Step = tuple[int, Fit, Array | None, float]


class _Series(NamedTuple):
    """One pair of classes on some folds, which one job solves in turn."""

    pair: int
    folds: Sequence[int]
    n_rows: int
    stores_matrix: bool = False


class Validation:
    """Run `jobs`, perhaps among other kernels', and give their answers to `trials`."""

    def __init__(
        self, backend: Backend, folds: Sequence[Fold], grid: Sequence[Formulation]
    ) -> None:
        self._backend, self._folds, self._task = backend, folds, folds[0].task
        self._grid = sorted(set(grid), key=lambda each: (-each.epsilon, each.C))
        task, involved = self._task, np.zeros(len(self._task.y), bool)
        for fold in folds:
            involved[fold.test] = True
            involved |= fold.weights > 0
        if task.classes is None:
            self._pairs = Pairs(np.zeros(len(task.y), np.intp), 2, involved)
        else:
            self._pairs = Pairs(task.y, len(task.classes), involved)
        self._series = [each for pair in range(len(self._pairs.all)) for each in self._plan(pair)]
        self.jobs = [
            Job(backend, partial(self._solve, each), each.n_rows * math.sqrt(self._count(each)))
            for each in self._series
        ]

    def _count(self, series: _Series) -> int:
        return len(series.folds) * len(self._grid)

    def _build(
        self, pair: int, ids: Array, backend: Backend, k: int, formulation: Formulation
    ) -> Problem:
        y = self._task.y[ids] if self._task.classes is None else self._pairs.signs(pair, ids)
        return formulation.build(ids, y, self._folds[k].shares.take(ids), backend.rough_scores)

    def _plan(self, pair: int) -> list[_Series]:
        backend, size = self._backend, self._pairs.sizes[pair]
        together = _Series(pair, range(len(self._folds)), size)
        may_share = self._grid[0].is_c_form and not backend.kernel.type.is_linear
        is_costly = may_share and backend.packed().rows.worth_caching
        # A lone pair's folds gain more from a thread each than from sharing cheap values.
        if is_costly or (may_share and len(self._pairs.all) > 1):
            widest = min(self._grid, key=lambda each: (each.C, each.epsilon))
            build = partial(self._build, pair, self._pairs.rows(pair), backend, 0, widest)
            if suits_storing(backend, build, size, self._count(together)):
                return [together._replace(stores_matrix=True)]
        return [together] if is_costly else [together._replace(folds=[k]) for k in together.folds]

    def _solve(self, series: _Series, backend: Backend) -> list[_Step]:
        """One pair's problem on each of its folds, for each point of the grid."""
        ids, is_regression = self._pairs.rows(series.pair), self._task.classes is None
        # Held-out rows stay in the problem for their scores, or for the stored values' sake.
        gives_scores = self._pairs.n_classes == 2 and self._grid[0].is_c_form
        if not gives_scores and len(series.folds) == 1:
            ids = ids[self._folds[series.folds[0]].weights[ids] > 0]
        # A copy, so that no job resumes from another's state, whichever thread it gets.
        build = partial(self._build, series.pair, ids.copy(), backend)
        classes = set(self._pairs.all[series.pair])
        folds = self._folds
        numbers = [k for k in series.folds if is_regression or classes <= set(folds[k].present)]
        places = {k: ids.searchsorted(folds[k].test) for k in numbers if gives_scores}
        sign = 1.0 if is_regression else -1.0  # a two-class score is positive for the second

        backend = backend.variant(
            backend.options._replace(verifies=False, stores_matrix=series.stores_matrix)
        )
        steps, started = [], time.perf_counter()
        for k, formulation, problem, result in solve_folds(backend, numbers, self._grid, build):
            fold = self._folds[k]
            fit = finish_problem(
                backend, formulation, problem, result, fold.calibration, fold.weights
            )
            if fit.report.status in ("max_time", "callback"):
                break
            fit.report.history = None
            scores = sign * result.scores(problem)[places[k]] + problem.level if places else None
            steps.append((k, fit, scores, time.perf_counter() - started))
            started = time.perf_counter()
        return steps

    def run(self) -> list[dict[Formulation, Trial]]:
        """The trials, if there are no other kernels' jobs to run with these."""
        return self.trials(run_jobs(self.jobs))

    def trials(self, answers: Sequence[list[_Step]]) -> list[dict[Formulation, Trial]]:
        """For each fold, a trial of every point of the grid that was finished within the limits."""
        found = [{each: Trial(self._backend, fold) for each in self._grid} for fold in self._folds]
        for steps in answers:
            for (k, fit, scores, seconds), point in zip(steps, cycle(self._grid)):
                trial = found[k][point]
                trial.fits.append(fit)
                trial.held_out_scores, trial.seconds = scores, trial.seconds + seconds
        return [
            {each: trial for each, trial in trials.items() if len(trial.fits) == fold.n_problems}
            for fold, trials in zip(self._folds, found, strict=True)
        ]
