"""A backend's rows in the layouts that its solvers read."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from .._arrays import Array, n_rows
from .._kernel.copies import first_copies
from .._kernel.gram import GramMatrix
from .._kernel.kernel import Kernel
from .._kernel.packing import Packed, largest_value, pack_training_rows
from .._lazy import cached_property
from .._linear.design import Design
from .._linear.layout import design_rows, shifted_design
from .._native.pool import ThreadPool

_REPEATED_SHARE = 0.03  # of the rows, from which merging them saves more than it costs


class Layouts:
    """The rows in each layout, packed when first needed and shared by all the threads."""

    def __init__(
        self, X: Any, kernel: Kernel, pool: ThreadPool, centre: bool, intercept: float | None
    ) -> None:
        self.keeps_float32 = True
        self._X, self._kernel, self._pool = X, kernel, pool
        self._centre, self._intercept, self.lock = centre, intercept, threading.RLock()
        self.shared: GramMatrix | None = None  # of the rows of small problems
        self.should_share = False  # whether that pays, whatever memory and time allow
        self.shares_all = False  # whether there are no others

    @cached_property
    def packed(self) -> Packed:
        return pack_training_rows(
            self._X, self._kernel, self._pool, self._centre, self.keeps_float32
        )

    @cached_property
    def first_copies(self) -> Array | None:
        """Each row's first copy, if enough rows are repeated for merging them to pay."""
        if not self._kernel.type.has_features:
            return None
        firsts = first_copies(self._X, self._pool)
        n_repeated = np.count_nonzero(firsts != np.arange(len(firsts)))
        return firsts if n_repeated > _REPEATED_SHARE * len(firsts) else None

    @cached_property
    def design(self) -> Design:
        return design_rows(self._X, self._intercept, self._centre)

    @cached_property
    def shift_products(self) -> Array:
        shift, everyone = self.packed.shift, np.arange(n_rows(self._X))
        if shift is None or not np.count_nonzero(shift):
            return np.zeros(len(everyone))
        return shifted_design(self._X, shift, 0.0).multiply(
            everyone, np.append(shift, 0.0), self._pool
        )

    @cached_property
    def squared_norms(self) -> Array:
        norms = self.design.squared_norms(self._pool)
        largest_value(math.log10(norms.max() or 1), self._kernel)
        return norms
