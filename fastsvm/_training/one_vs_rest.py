"""LinearSVC's problems: each class against the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .fit import Fit
from .problems import Problems

_ROW_COST = 100  # a linear problem costs about this many kernel values for each of its rows


@dataclass(kw_only=True)
class OneVsRest(Problems):
    """With two classes there is one problem, whose score is positive for the second."""

    class_weights: Array

    @property
    def count(self) -> int:
        return len(self.class_weights) if len(self.class_weights) > 2 else 1

    @property
    def labels(self) -> Array:
        return self.y

    def job_size(self, number: int) -> float:
        return math.sqrt(_ROW_COST * self.size(number))

    def terms(self, number: int, ids: Array) -> tuple[Array, Array]:
        labels, factors = self.y[ids], self.class_weights
        is_own = labels == (1 if self.count == 1 else number)
        # As in LIBLINEAR, "the rest" of several classes has no class weight.
        factors = factors[labels] if self.count == 1 else np.where(is_own, factors[number], 1.0)
        return 2.0 * is_own - 1, self.weights[ids] * factors

    def rivals(self, numbers: list[int]) -> list[list[int]]:
        return [list(range(self.count))]


def stacked(fits: Sequence[Fit], n_rows: int) -> tuple[Array, Array]:
    """The rows that support any score, and their coefficients with a row for each score."""
    is_used = np.zeros(n_rows, bool)
    for fit in fits:
        is_used[fit.ids] = True
    support, column = is_used.nonzero()[0], is_used.cumsum() - 1
    dual_coef = np.zeros((len(fits), len(support)))
    for row, fit in zip(dual_coef, fits, strict=True):
        row[column[fit.ids]] = fit.beta
    return support.astype(np.int32 if n_rows < 2**31 else np.int64), dual_coef
