"""Cross-validates many values of C (and ε) under one kernel.

Each fold's problem has all the rows, with zero bounds for those held out, so the folds share the
packed rows and the kernel cache. C rises from one solution to the next.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from .._arrays import Array
from .._problems import formulations
from .._problems.checks import check_two_classes
from .._problems.trainer import Trainer
from .._problems.worker import Worker
from .._solvers.problem import Problem, Result
from .calibration import calibrate, calibration_folds
from .fitting import assemble, central_value
from .folds import scores_of
from .labels import weigh_classes
from .model import Model
from .one_vs_one import PairFit, Pairs, pair_fit
from .predictor import expand, linear_scores

Setting = tuple[float, float]  # C and ε


@dataclass(frozen=True)
class Task:
    """What is learnt: class numbers if `classes` is given, and otherwise regression targets."""

    y: Array
    weights: Array
    classes: Array | None = None
    class_weights: Array | None = None  # None balances the classes within each fold
    calibration_seed: int | None = None  # set if probabilities are wanted


class Fold:
    """One split. Everything that shapes its models comes from its training rows alone."""

    def __init__(self, task: Task, train: Array, test: Array) -> None:
        self.task, self.test = task, test
        self.weights = task.weights * np.bincount(train, minlength=len(task.y))
        if task.classes is None:
            if not self.weights.any():
                raise ValueError("A fold has no training row with a positive weight.")
            return
        self.present = np.flatnonzero(np.bincount(task.y, self.weights))
        try:
            check_two_classes(len(self.present), weighted=False)
        except ValueError as error:
            raise ValueError(f"In a fold's training rows: {error} Use stratified folds.") from None
        self.labels = np.minimum(self.present.searchsorted(task.y), len(self.present) - 1)
        self.class_weights = (
            weigh_classes("balanced", self.present, self.labels, self.weights)
            if task.class_weights is None
            else task.class_weights[self.present]
        )

    @cached_property
    def shares(self) -> Array:
        """Each row's bound when C is 1."""
        return (
            self.weights
            if self.task.classes is None
            else self.weights * self.class_weights[self.labels]
        )

    @cached_property
    def pairs(self) -> Pairs:
        """Of the classes that the fold trains on."""
        return Pairs(self.labels, len(self.present), self.weights)

    @cached_property
    def calibration(self) -> Array | None:
        """The inner folds for probabilities, if they are wanted."""
        seed = self.task.calibration_seed
        return None if seed is None else calibration_folds(self.labels, self.weights, seed)


@dataclass
class Trial:
    """One setting's solutions on one fold: one for each pair of classes, or one in all."""

    trainer: Trainer
    fold: Fold
    fits: list[PairFit] = field(default_factory=list)
    held_out_scores: Array | None = None
    seconds: float = 0.0

    def lay_out(self) -> tuple[Array, Array, Array, Array]:
        """The model's support, n_support, dual_coef and intercept."""
        if self.fold.task.classes is not None:
            return self.fold.pairs.lay_out(self.fits)
        (fit,) = self.fits
        return fit.ids, np.array([len(fit.ids)]), fit.beta[None], np.array([fit.bias])

    def model(self) -> Model:
        """The fold's whole model."""
        if self.fold.task.classes is not None:
            return self.fold.pairs.model(self.trainer, self.fits)
        planes = [fit.plane for fit in self.fits if fit.plane is not None]
        return assemble(self.trainer, *self.lay_out(), planes)

    def scores(self) -> Array:
        """The model's scores on the validation rows, without building the model if possible."""
        if self.held_out_scores is not None:
            return self.held_out_scores[:, None]
        # A pair's problem lacks the other classes' rows, and one expansion serves all the pairs.
        trainer, test = self.trainer, self.fold.test
        if trainer.kernel.name == "linear":
            model = self.model()
            return linear_scores(trainer.take(test), model.coef, model.intercept)
        rows, largest, _ = trainer.packed()
        support, n_support, dual_coef, intercept = self.lay_out()
        # Float32 gives a kernel value to about six digits, and the errors add up at random.
        error = 1e-6 * largest * math.sqrt(np.square(dual_coef).sum() / len(n_support))
        precise = not rows.has_single or error > trainer.settings.tol
        expansion = expand(rows, support, dual_coef, n_support, precise)
        return expansion.evaluate(rows, test, trainer.worker.crew) + intercept


def cross_validate(
    trainer: Trainer, folds: Sequence[Fold], settings: Sequence[Setting]
) -> list[dict[Setting, Trial]]:
    """For each fold, a trial of every setting that was finished within the fit's limits."""
    task, ascending = folds[0].task, sorted(set(settings), key=lambda each: (-each[1], each[0]))
    involved = np.zeros(len(task.y), bool)
    for fold in folds:
        involved[fold.test] = True
        involved |= fold.weights > 0
    n_classes = 2 if task.classes is None else len(task.classes)
    pairs = Pairs(
        np.zeros(len(task.y), np.intp) if task.classes is None else task.y, n_classes, involved
    )

    def walk_folds(worker: Worker, job: tuple[tuple[int, int], Sequence[int]]) -> list[list[_Step]]:
        ids, signs = pairs.rows(job[0])
        # A copy, so that no job resumes from another's state, whichever thread it gets. Among
        # several classes, held-out rows are worth carrying only for the cache's sake.
        kept = folds[job[1][0]].weights[ids] > 0 if n_classes > 2 and not together else slice(None)
        ids, signs = ids[kept].copy(), signs[kept]
        return [_walk(worker, folds[k], job[0], ids, signs, ascending) for k in job[1]]

    # Folds that share no cached kernel values are better off on a thread each.
    together = trainer.kernel.name != "linear" and trainer.packed()[0].worth_caching
    batches = [range(len(folds))] if together else [[k] for k in range(len(folds))]
    jobs = list(product(pairs.all, batches))
    sizes = [size * math.sqrt(len(ascending)) for size in pairs.sizes for _ in batches]
    trials = [{each: Trial(trainer, fold) for each in ascending} for fold in folds]
    for (_, numbers), walks in zip(jobs, trainer.map(walk_folds, jobs, sizes), strict=True):
        for k, steps in zip(numbers, walks, strict=True):
            for setting, (fit, scores, seconds) in zip(ascending, steps, strict=False):
                trial = trials[k][setting]
                trial.fits.append(fit)
                trial.held_out_scores, trial.seconds = scores, trial.seconds + seconds
    return [
        {each: trial for each, trial in found.items() if len(trial.fits) == count_problems(fold)}
        for fold, found in zip(folds, trials, strict=True)
    ]


def count_problems(fold: Fold) -> int:
    """How many problems one model of this fold has."""
    return 1 if fold.task.classes is None else len(fold.pairs.all)


_Step = tuple[PairFit, Array | None, float]


def _walk(
    worker: Worker,
    fold: Fold,
    pair: tuple[int, int],
    ids: Array,
    signs: Array,
    settings: Sequence[Setting],
) -> list[_Step]:
    """Solve one pair's problem on one fold for each setting in turn."""
    task, monitor, shares = fold.task, worker.trainer.monitor, fold.shares[ids]
    level, sign = 0.0, -1.0  # a two-class score is positive for the pair's second class
    if task.classes is None:
        level, sign = central_value(task.y[fold.weights > 0]), 1.0
    elif not set(pair) <= set(fold.present.tolist()):
        return []
    places = ids.searchsorted(fold.test) if task.classes is None or len(task.classes) == 2 else None

    steps: list[_Step] = []
    last: tuple[float, Problem, Result] | None = None
    for C, epsilon in settings:
        if not monitor.seconds_left():
            break
        started, bounds = time.perf_counter(), formulations.scaled_bounds(C, shares)
        if task.classes is None:
            problem = formulations.regression(ids, task.y[ids] - level, bounds, epsilon)
        else:
            problem = formulations.classification(ids, signs, bounds)
        problem.hard = math.inf == C
        problem.audited = False
        if last and last[0] < C < math.inf:
            problem = _continued(problem, last[1], last[2], C / last[0])
        result = worker.solve(problem)
        fit = pair_fit(worker.trainer, problem, result)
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


def _continued(problem: Problem, last: Problem, result: Result, ratio: float) -> Problem:
    """Start from the solution for a smaller C.

    Variables at a bound tend to stay there, as scaling β has them. Free ones keep their values.
    """
    beta = result.beta
    n_bound = np.count_nonzero((beta != 0) & ((beta == last.high) | (beta == last.low)))
    if n_bound < 0.5 * np.count_nonzero(beta):
        return replace(problem, start=beta)
    scaled = np.where(
        beta == last.high, problem.high, np.where(beta == last.low, problem.low, ratio * beta)
    )
    return replace(problem, start=scaled.clip(problem.low, problem.high))
