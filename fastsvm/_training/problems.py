"""The problems behind a model's scores, and the simplest case: one problem on all the rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._arrays import Array
from .._lazy import cached_property
from .._model.model import Model
from .backend import Backend
from .fit import Fit, single_model
from .formulations import Formulation


@dataclass
class Problems:
    """Problems by number. Rows with a weight of zero take no part."""

    formulation: Formulation
    y: Array  # class numbers or targets
    weights: Array
    start: Array | None = None  # laid out as dual_coef is, with a column for every row
    folds: Array | None = None  # each row's, if probabilities are to be calibrated

    @property
    def count(self) -> int:
        """The number of problems."""
        return 1

    @property
    def labels(self) -> Array | None:
        """The rows' class numbers, if there are classes."""
        return None

    def sample(self, kept: Array) -> Self:
        """The same problems on the rows of this mask, from no start."""
        return replace(self, weights=self.weights * kept, start=None)

    @cached_property
    def _present(self) -> Array:
        return np.flatnonzero(self.weights)

    def rows(self, number: int) -> Array:
        """A problem's ids."""
        return self._present

    def size(self, number: int) -> int:
        """A problem's number of rows."""
        return len(self._present)

    def job_size(self, number: int) -> float:
        """The number of rows of a kernel problem that costs as much."""
        return self.size(number)

    def terms(self, number: int, ids: Array) -> tuple[Array, Array]:
        """The signs or targets that these rows have in a problem, and their weights there."""
        return self.y[ids], self.weights[ids]

    def start_of(self, number: int, ids: Array) -> Array:
        """The β that `start` gives these rows of a problem."""
        assert self.start is not None
        return self.start[number, ids]

    def rivals(self, numbers: list[int]) -> list[list[int]]:
        """These problems in groups whose scores are compared with each other in a prediction."""
        return [[k] for k in numbers]

    def model(self, backend: Backend, fits: list[Fit]) -> Model:
        """The solutions as one model."""
        return single_model(backend, *fits)
