"""A classifier's problems: one for each pair of classes."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._lazy import cached_property
from .._qp.runs import run_lengths
from .formulations import Terms
from .pairs import Pairs
from .problems import Problems


@dataclass(kw_only=True)
class OneVsOne(Problems):
    """The problems are numbered as `Pairs` numbers them."""

    class_weights: Array  # with a row for each model, if there are several

    @property
    def labels(self) -> Array:
        return self.y

    @property
    def n_classes(self) -> int:
        return int(self.class_weights.shape[-1])

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(
            self.y, self.n_classes, self.weights if self.included is None else self.included
        )

    @cached_property
    def sizes(self) -> Array:
        return self.pairs.sizes()

    @cached_property
    def shares(self) -> Array:
        """Each row's bound when C is 1."""
        if self.y.ndim == 1:
            return self.weights * self.class_weights.take(self.y)
        # NumPy's fancy indexing can crash where memory is short, and `take` cannot.
        starts = np.arange(0, self.class_weights.size, self.class_weights.shape[1])
        return self.weights * self.class_weights.take(self.y + starts[:, None])

    def terms(self, numbers: Array) -> Terms:
        ids, ends, signs = self.pairs.rows(numbers)
        return Terms(ids, ends, signs, self.shares.take(self.places(numbers, ids, ends)))

    def _start_of(self, numbers: Array, terms: Terms) -> Array:
        assert self.start is not None
        first, second = (
            each.repeat(run_lengths(terms.ends)) for each in self.pairs.classes(numbers)
        )
        return terms.y * np.abs(self.start[np.where(terms.y > 0, second - 1, first), terms.ids])
