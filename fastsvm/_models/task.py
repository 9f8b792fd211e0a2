"""What a search learns, and its splits into training and validation rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._lazy import cached_property
from .._problems import formulations
from .._problems.checks import check_two_classes
from .._solvers.problem import Problem
from .calibration import calibration_folds
from .fitting import central_value
from .labels import weigh_classes
from .one_vs_one import Pairs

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
    def level(self) -> float:
        """What regression targets are measured from."""
        is_regression = self.task.classes is None
        return central_value(self.task.y[self.weights > 0]) if is_regression else 0.0

    def pose(self, ids: Array, signs: Array, setting: Setting) -> Problem:
        """The problem on these rows. Regression ignores the signs."""
        C, epsilon = setting
        bounds = formulations.scaled_bounds(C, self.shares.take(ids))
        if self.task.classes is None:
            problem = formulations.regression(ids, self.task.y[ids] - self.level, bounds, epsilon)
        else:
            problem = formulations.classification(ids, signs, bounds)
        problem.hard, problem.audited = math.inf == C, False
        return problem

    @cached_property
    def pairs(self) -> Pairs:
        """Of the classes that the fold trains on."""
        return Pairs(self.labels, len(self.present), self.weights)

    @cached_property
    def calibration(self) -> Array | None:
        """The inner folds for probabilities, if they are wanted."""
        seed = self.task.calibration_seed
        return None if seed is None else calibration_folds(self.labels, self.weights, seed)

    @property
    def n_problems(self) -> int:
        """In one model of this fold."""
        return 1 if self.task.classes is None else len(self.pairs.all)
