"""Cross-validates many values of C (and ε) under one kernel.

Each fold's problem has all the rows, with zero bounds for those held out, so the folds share the
packed rows and the stored kernel values. C rises from one solution to the next.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._problems.scheduling import Job
from .._problems.tabulation import suits_table
from .._problems.trainer import Trainer
from .._problems.worker import Worker
from .._solvers.problem import Problem, Result
from .calibration import calibrate
from .fit import Fit, support_of
from .folds import scores_of
from .one_vs_one import Pairs
from .task import Fold, Setting
from .trials import Trial

_Step = tuple[Fit, Array | None, float]  # a solution, its validation scores and its seconds


class _Route(NamedTuple):
    """One pair of classes on some folds, in turn."""

    pair: tuple[int, int]
    folds: Sequence[int]
    n_rows: int
    stores_all: bool


class Validation:
    """Run `jobs`, perhaps among other kernels', and give their answers to `trials`."""

    def __init__(
        self, trainer: Trainer, folds: Sequence[Fold], settings: Sequence[Setting]
    ) -> None:
        self._trainer, self._folds = trainer, folds
        self._settings = sorted(set(settings), key=lambda each: (-each[1], each[0]))
        task = folds[0].task
        involved = np.zeros(len(task.y), bool)
        for fold in folds:
            involved[fold.test] = True
            involved |= fold.weights > 0
        if task.classes is None:
            self._pairs = Pairs(np.zeros(len(task.y), np.intp), 2, involved)
        else:
            self._pairs = Pairs(task.y, len(task.classes), involved)
        sized = zip(self._pairs.all, self._pairs.sizes, strict=True)
        self._routes = [route for pair, size in sized for route in self._plan(pair, size)]
        self.jobs = [
            Job(trainer, partial(self._follow, each), each.n_rows * math.sqrt(self._count(each)))
            for each in self._routes
        ]

    def _count(self, route: _Route) -> int:
        return len(route.folds) * len(self._settings)

    def _plan(self, pair: tuple[int, int], size: int) -> list[_Route]:
        trainer, together = self._trainer, _Route(pair, range(len(self._folds)), size, False)
        is_costly = trainer.kernel.name != "linear" and trainer.packed()[0].worth_caching
        # A lone pair's folds gain more from a thread each than from sharing cheap values.
        if is_costly or (trainer.kernel.name != "linear" and len(self._pairs.all) > 1):
            softest = min(C for C, _ in self._settings), self._settings[-1][1]
            pose = partial(self._folds[0].pose, *self._pairs.rows(pair), softest)
            if suits_table(trainer.worker, pose, size, self._count(together)):
                return [together._replace(stores_all=True)]
        return [together] if is_costly else [together._replace(folds=[k]) for k in together.folds]

    def _follow(self, route: _Route, worker: Worker) -> list[list[_Step]]:
        ids, signs = self._pairs.rows(route.pair)
        # A copy, so that no job resumes from another's state, whichever thread it gets. Among
        # several classes, held-out rows are worth carrying only for the stored values' sake.
        is_alone = self._pairs.n_classes > 2 and len(route.folds) == 1
        kept = self._folds[route.folds[0]].weights[ids] > 0 if is_alone else slice(None)
        ids, signs = ids[kept].copy(), signs[kept]
        return [
            _walk(worker, self._folds[k], route, ids, signs, self._settings) for k in route.folds
        ]

    def trials(self, answers: Sequence[list[list[_Step]]]) -> list[dict[Setting, Trial]]:
        """For each fold, a trial of every setting that was finished within the fit's limits."""
        found = [
            {each: Trial(self._trainer, fold) for each in self._settings} for fold in self._folds
        ]
        for route, walks in zip(self._routes, answers, strict=True):
            for k, steps in zip(route.folds, walks, strict=True):
                for trial, (fit, scores, seconds) in zip(found[k].values(), steps, strict=False):
                    trial.fits.append(fit)
                    trial.held_out_scores, trial.seconds = scores, trial.seconds + seconds
        return [
            {each: trial for each, trial in trials.items() if len(trial.fits) == fold.n_problems}
            for fold, trials in zip(self._folds, found, strict=True)
        ]


def _walk(
    worker: Worker,
    fold: Fold,
    route: _Route,
    ids: Array,
    signs: Array,
    settings: Sequence[Setting],
) -> list[_Step]:
    """Solve one pair's problem on one fold for each setting in turn."""
    task, monitor, level = fold.task, worker.trainer.monitor, fold.level
    sign = 1.0 if task.classes is None else -1.0  # a two-class score is positive for the second
    if task.classes is not None and not set(route.pair) <= set(fold.present.tolist()):
        return []
    places = ids.searchsorted(fold.test) if task.classes is None or len(task.classes) == 2 else None

    steps: list[_Step] = []
    last: tuple[float, Problem, Result] | None = None
    for C, epsilon in settings:
        if not monitor.seconds_left():
            break
        started, problem = time.perf_counter(), fold.pose(ids, signs, (C, epsilon))
        problem.stores_all = route.stores_all
        problem.tabulates = route.stores_all and _has_time_for_table(worker, len(ids))
        if last and last[0] < C < math.inf:
            problem.start = _continued(problem, last[1], last[2], C / last[0])
        result = worker.solve(problem)
        fit = support_of(worker.trainer, ids, result)
        fit.bias += level
        if task.classes is not None and fold.calibration is not None:
            fit.sigmoid = calibrate(
                worker, problem, result, fold.calibration[ids], fold.weights[ids]
            )
        monitor.finished(result.report)
        if result.report.status in ("max_time", "callback"):
            break
        fit.report.history = None
        scores = None if places is None else sign * scores_of(problem, result)[places] + level
        steps.append((fit, scores, time.perf_counter() - started))
        last = C, problem, result
    return steps


def _has_time_for_table(worker: Worker, n: int) -> bool:
    """Computing all the values first gives the same bits, but finishes nothing for a while."""
    seconds = 0.5e-9 * n * n * worker.trainer.packed()[0].cost / worker.crew.n_threads
    return seconds < 0.5 * worker.trainer.monitor.seconds_left()


def _continued(problem: Problem, last: Problem, result: Result, ratio: float) -> Array:
    """A start from the solution for a smaller C.

    Variables at a bound tend to stay there, as scaling β has them. Free ones keep their values.
    """
    used = (result.beta != 0).nonzero()[0]
    beta, low, high = result.beta[used], problem.low[used], problem.high[used]
    at_low, at_high = beta == last.low[used], beta == last.high[used]
    start = result.beta.copy()
    if 2 * np.count_nonzero(at_low | at_high) >= len(used):
        start[used] = np.where(at_high, high, np.where(at_low, low, (ratio * beta).clip(low, high)))
    return start
