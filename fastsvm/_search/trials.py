"""One setting's solutions on one fold, and their scores on its validation rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from .._arrays import Array
from .._model.model import Model
from .._model.predictor import expand, linear_scores
from .._training.backend import Backend
from .._training.fit import Fit, single_model
from .task import Fold

# Models share a pass over the kernel values while weighing those costs less than computing them.
_SHARED_OUTPUTS = 32


@dataclass
class Trial:
    """There is a fit for each pair of classes, or one in all."""

    backend: Backend
    fold: Fold
    fits: list[Fit] = field(default_factory=list)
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
            return self.fold.pairs.model(self.backend, self.fits)
        return single_model(self.backend, *self.fits)


def validation_scores(trials: Sequence[Trial]) -> Iterator[Array]:
    """Each one's scores on the validation rows, for the trials of one fold under one kernel."""
    known = [each.held_out_scores[:, None] for each in trials if each.held_out_scores is not None]
    if len(known) == len(trials):
        yield from known
        return
    # A pair's problem lacks the other classes' rows, and one expansion serves all the pairs.
    backend, fold = trials[0].backend, trials[0].fold
    if backend.kernel.type.is_linear:
        X = backend.take(fold.test)
        yield from (
            linear_scores(X, each.coef, each.intercept) for each in map(Trial.model, trials)
        )
        return
    (rows, largest, _), depth = backend.packed(), len(fold.present) - 1
    error = rows.typical_error() * math.sqrt(largest) if rows.has_float32 else math.inf
    size = max(_SHARED_OUTPUTS // depth, 1) if depth > 1 else 1
    for is_float64, group in groupby(trials, lambda trial: _needs_float64(trial, error)):
        alike = list(group)
        for batch in (alike[first : first + size] for first in range(0, len(alike), size)):
            fits = [fit for trial in batch for fit in trial.fits]
            support, n_support, dual_coef, intercept = fold.pairs.lay_out(fits)
            expansion = expand(rows, support, dual_coef, n_support, is_float64)
            scores = expansion.evaluate(rows, fold.test, backend.pool) + intercept
            is_zero = np.array([fit.is_zero for fit in fits])
            scores[:, is_zero] = intercept[is_zero]
            yield from map(np.ascontiguousarray, np.hsplit(scores, len(batch)))


def _needs_float64(trial: Trial, value_error: float) -> bool:
    """Whether float32's errors, which add up at random, could move a score by the tolerance."""
    squares = sum(fit.beta @ fit.beta for fit in trial.fits) / len(trial.fold.present)
    return not value_error * math.sqrt(squares) <= min(fit.tolerance for fit in trial.fits)
