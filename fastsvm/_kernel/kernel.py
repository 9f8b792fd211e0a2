"""The kernel functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

KERNEL_NAMES = ("linear", "poly", "rbf", "sigmoid", "laplacian", "precomputed")


@dataclass(frozen=True)
class Kernel:
    """A kernel whose parameters are all numbers. A user's function has the name "callable"."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Any, Any], Any] | None = None

    @property
    def is_valid(self) -> bool:
        """Whether the parameters are in range, as they may not be in a damaged model."""
        numbers = isinstance(self.gamma, Real) and isinstance(self.coef0, Real)
        return (
            (self.name in KERNEL_NAMES or (self.name == "callable" and callable(self.function)))
            and numbers
            and 0 <= self.gamma < math.inf
            and math.isfinite(self.coef0)
            and isinstance(self.degree, Integral)
            and 0 <= self.degree < 2**31
        )

    @property
    def has_features(self) -> bool:
        """Whether fastsvm computes the values itself."""
        return self.name not in ("precomputed", "callable")

    @property
    def is_stationary(self) -> bool:
        """Whether the values depend only on the differences between rows."""
        return self.name in ("rbf", "laplacian")

    @property
    def is_semidefinite(self) -> bool:
        """Whether the problem is convex. Given values are taken to be."""
        if self.name == "poly":
            return self.coef0 >= 0 or self.degree <= 1
        return self.name != "sigmoid"
