"""Fits a classifier as one problem for each pair of classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from .._arrays import Array
from .._lazy import cached_property
from .._model.model import Model
from .backend import Backend
from .fit import Fit, assemble, zero_mask
from .problems import Problems


class Pairs:
    """The pairs of classes among the rows with a positive weight. `labels` are class numbers."""

    def __init__(self, labels: Array, n_classes: int, weights: Array) -> None:
        self.labels, self.n_classes = labels, n_classes
        self._present = (weights != 0).nonzero()[0]
        self.all = list(combinations(range(n_classes), 2))
        if n_classes == 2:
            self.sizes = [len(self._present)]
        else:
            counts = [len(each) for each in self._members]
            self.sizes = [counts[i] + counts[j] for i, j in self.all]

    @cached_property
    def _members(self) -> list[Array]:
        grouped, counts = self._by_class(self._present)
        return [grouped[a:b] for a, b in pairwise([0, *counts.cumsum().tolist()])]

    def _by_class(self, ids: Array) -> tuple[Array, Array]:
        """The ids, grouped by class, and each class's count."""
        # Small integers sort in linear time.
        keys = self.labels.take(ids).astype(np.min_scalar_type(self.n_classes))
        return ids.take(keys.argsort(kind="stable")), np.bincount(keys, minlength=self.n_classes)

    def rows(self, number: int) -> Array:
        """A pair's ids."""
        if self.n_classes == 2:  # in the order stored, which streams best
            return self._present
        first, second = self.all[number]
        return np.concatenate((self._members[first], self._members[second]))

    def signs(self, number: int, ids: Array) -> Array:
        """+1 for the rows of a pair's first class, and −1 for the others."""
        return np.where(self.labels.take(ids) == self.all[number][0], 1.0, -1.0)

    def joined(self, numbers: Sequence[int]) -> tuple[Array, Array]:
        """The ids of some pairs in a row, and where each pair's ids end."""
        ids = np.concatenate([self._members[each] for k in numbers for each in self.all[k]])
        return ids, np.cumsum([self.sizes[k] for k in numbers], dtype=np.intp)

    def lay_out(self, fits: list[Fit]) -> tuple[Array, Array, Array, Array]:
        """The pairs' solutions as a model's support, n_support, dual_coef and intercept.

        Those of several models, one after the other, share a support and stack their dual_coef.
        """
        ids = np.concatenate([fit.ids for fit in fits])
        beta = np.concatenate([fit.beta for fit in fits])
        is_support = np.zeros(len(self.labels), bool)
        is_support[ids] = True
        support, n_support = self._by_class(is_support.nonzero()[0])
        column = np.empty(len(self.labels), np.intp)
        column[support] = np.arange(len(support))
        depth = self.n_classes - 1
        tops = range(0, depth * len(fits) // len(self.all), depth)
        rows = np.array([(top + i, top + j - 1) for top in tops for i, j in self.all])
        first, second = rows.repeat([len(fit.ids) for fit in fits], axis=0).T
        sign = -1.0 if self.n_classes == 2 else 1.0
        dual_coef = np.zeros((depth * len(tops), len(support)))
        dual_coef[np.where(beta > 0, second, first), column[ids]] = sign * beta
        return support, n_support, dual_coef, sign * np.array([fit.bias for fit in fits])

    def model(self, backend: Backend, fits: list[Fit]) -> Model:
        """The pairs' solutions as one model."""
        coef = [-fit.w if self.n_classes == 2 else fit.w for fit in fits if fit.w is not None]
        model = assemble(backend, *self.lay_out(fits), coef)
        model.is_zero = zero_mask(fits)
        if fits[0].sigmoid is not None:
            slopes, offsets = np.array([fit.sigmoid for fit in fits]).T
            model.sigmoids = slopes.copy(), offsets.copy()
        if any(fit.iterate for fit in fits):
            support, _, dual_coef, _ = self.lay_out([fit.iterate or fit for fit in fits])
            model.iterate = support, dual_coef
        return model


@dataclass(kw_only=True)
class OneVsOne(Problems):
    """A problem for each pair of classes."""

    class_weights: Array

    def __post_init__(self) -> None:
        self.pairs = Pairs(self.y, len(self.class_weights), self.weights)
        self._shares = self.weights * self.class_weights.take(self.y)

    @property
    def count(self) -> int:
        return len(self.pairs.all)

    @property
    def labels(self) -> Array:
        return self.y

    def rows(self, number: int) -> Array:
        return self.pairs.rows(number)

    def size(self, number: int) -> int:
        return self.pairs.sizes[number]

    def terms(self, number: int, ids: Array) -> tuple[Array, Array]:
        return self.pairs.signs(number, ids), self._shares.take(ids)

    def start_of(self, number: int, ids: Array) -> Array:
        assert self.start is not None
        (first, second), signs = self.pairs.all[number], self.pairs.signs(number, ids)
        return signs * np.abs(self.start[np.where(signs > 0, second - 1, first), ids])

    def model(self, backend: Backend, fits: list[Fit]) -> Model:
        return self.pairs.model(backend, fits)
