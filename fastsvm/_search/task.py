"""What a cross-validation learns, and its splits into training and validation rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._checks import check_two_classes
from .._lazy import cached_property
from .._training.calibration import calibration_folds
from .._training.formulations import Classification
from .._training.labels import balanced_weights
from .._training.one_vs_one import OneVsOne
from .._training.problems import Problems


@dataclass(frozen=True)
class Task:
    """What is learnt: class numbers if `classes` is given, and otherwise targets."""

    y: Array
    weights: Array
    classes: Array | None = None
    class_weights: Array | None = None  # None balances the classes within each fold
    calibration_seed: int | None = None  # set if probabilities are wanted

    @property
    def n_classes(self) -> int:
        """The number of classes, or one if there are none."""
        return 1 if self.classes is None else len(self.classes)

    @property
    def n_pairs(self) -> int:
        """The number of problems in one model."""
        return max(self.n_classes * (self.n_classes - 1) // 2, 1)

    def training_weights(self, split: "Split") -> Array:
        """A row counts as often as the split trains on it."""
        return self.weights * np.bincount(split.train, minlength=len(self.y))


class Split(NamedTuple):
    """The ids of one fold's rows."""

    train: Array
    test: Array
    order: Array | None = None  # in a permutation test, row i has the y of row order[i]


class Folds:
    """Some splits, as arrays with a row for each.

    Everything that shapes a fold's models comes from its training rows alone.
    """

    def __init__(
        self, task: Task, splits: Sequence[Split], gamma_factors: Array | None = None
    ) -> None:
        self.task, self.splits, self.gamma_factors = task, splits, gamma_factors
        self.y = np.array([task.y if each.order is None else task.y[each.order] for each in splits])
        self.weights = np.array([task.training_weights(each) for each in splits])
        # The validation rows, in a run for each fold, and the rows whose y they have.
        self.tests = np.concatenate([each.test for each in splits])
        self.sources = np.concatenate(
            [s.test if s.order is None else s.order[s.test] for s in splits]
        )
        self.ends = np.cumsum([len(each.test) for each in splits], dtype=np.intp)
        self.present = np.ones((len(splits), 1), bool)  # the classes that each fold trains on
        if task.classes is None:
            if not self.weights.any(axis=1).all():
                raise ValueError("A fold has no training row with a positive weight.")
            return
        shape = len(splits), task.n_classes
        groups = self.y + task.n_classes * np.arange(len(splits))[:, None]
        totals = np.bincount(groups.ravel(), self.weights.ravel(), math.prod(shape)).reshape(shape)
        self.present = totals > 0
        try:
            check_two_classes(self.present.sum(axis=1).min(), weighted=False)
        except ValueError as error:
            raise ValueError(f"In a fold's training rows: {error} Use stratified folds.") from None
        self.class_weights = balanced_weights(totals)
        if task.class_weights is not None:
            self.class_weights[:] = task.class_weights

    def __len__(self) -> int:
        return len(self.splits)

    @cached_property
    def involved(self) -> Array:
        """1 for the rows that any fold trains on or validates, and 0 for the others."""
        involved = np.sign(self.weights.max(axis=0))
        involved[self.tests] = 1
        return involved

    @cached_property
    def are_trained(self) -> Array:
        """By fold and pair, whether the fold has both of the pair's classes."""
        if self.task.classes is None:
            return self.present
        first, second = np.triu_indices(self.task.n_classes, 1)
        return self.present[:, first] & self.present[:, second]

    def problems(self, keeps_held_out: bool) -> Problems:
        """The folds' problems, without a formulation yet.

        Held-out rows may stay in them with bounds of zero. They then cannot influence the solution,
        yet the solver keeps their residuals, which are their scores, and the folds have the
        same rows.
        """
        included = np.tile(self.involved, (len(self), 1)) if keeps_held_out else None
        terms = Classification(), self.y, self.weights, None, self._calibration, included
        if self.task.classes is None:
            return Problems(*terms)
        return OneVsOne(*terms, class_weights=self.class_weights)

    @cached_property
    def _calibration(self) -> Array | None:
        if (seed := self.task.calibration_seed) is None:
            return None
        folds = np.zeros(self.y.shape, np.intp)
        for own, y, weights, (train, _, _) in zip(
            folds, self.y, self.weights, self.splits, strict=True
        ):
            # In the order in which an estimator's own fit would get the rows.
            own[train] = calibration_folds(y[train], weights[train], seed)
        return folds
