"""What a search learns, and its splits into training and validation rows."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._checks import check_two_classes
from .._lazy import cached_property
from .._training.calibration import calibration_folds
from .._training.labels import weigh_classes
from .._training.one_vs_one import Pairs


@dataclass(frozen=True)
class Task:
    """What is learnt: class numbers if `classes` is given, and otherwise targets."""

    y: Array
    weights: Array
    classes: Array | None = None
    class_weights: Array | None = None  # None balances the classes within each fold
    calibration_seed: int | None = None  # set if probabilities are wanted


class Fold:
    """One split. Everything that shapes its models comes from its training rows alone."""

    def __init__(self, task: Task, train: Array, test: Array) -> None:
        self.task, self.test = task, test
        self.calibration: Array | None = None  # the inner folds, if probabilities are wanted
        self.weights = task.weights * np.bincount(train, minlength=len(task.y))
        self.present = np.zeros(1, np.intp)  # the classes that the fold trains on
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
        if task.class_weights is None:
            self.class_weights = weigh_classes("balanced", self.present, self.labels, self.weights)
        else:
            self.class_weights = task.class_weights[self.present]
        if task.calibration_seed is not None:
            self.calibration = calibration_folds(self.labels, self.weights, task.calibration_seed)

    @cached_property
    def shares(self) -> Array:
        """Each row's bound when C is 1."""
        factors = 1.0 if self.task.classes is None else self.class_weights[self.labels]
        return self.weights * factors

    @cached_property
    def pairs(self) -> Pairs:
        """The pairs of the classes that the fold trains on."""
        return Pairs(self.labels, len(self.present), self.weights)

    @property
    def n_problems(self) -> int:
        """The number of problems in one model of this fold."""
        return 1 if self.task.classes is None else len(self.pairs.all)
