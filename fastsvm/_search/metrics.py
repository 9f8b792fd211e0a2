"""The commonest of scikit-learn's scorers, for many folds at once.

A call of the scorer itself outlasts a small fit.
"""

from collections.abc import Callable

import numpy as np

from .._arrays import Array
from .._qp.runs import run_lengths, run_sums


class Averages:
    """Weighted means over the runs of a vector."""

    def __init__(self, weights: Array, ends: Array) -> None:
        self._weights, self._ends, self._totals = weights, ends, run_sums(weights, ends)
        self.lengths = run_lengths(ends)

    def __call__(self, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return run_sums(self._weights * values, self._ends) / self._totals


def _r2(truth: Array, predicted: Array, mean: Averages) -> Array:
    """As in scikit-learn, it is NaN for one row, and 1 or 0 for targets that are all equal."""
    error = mean(np.square(truth - predicted))
    variance = mean(np.square(truth - mean(truth).repeat(mean.lengths)))
    shares = np.divide(error, variance, np.sign(error), where=variance != 0)
    return np.where(mean.lengths > 1, 1 - shares, np.nan)


Metric = Callable[[Array, Array, Averages], Array]  # of the truth and the predictions
CLASSIFIER_METRICS: dict[str | None, Metric] = dict.fromkeys(
    (None, "accuracy"), lambda truth, predicted, mean: mean(truth == predicted)
)
REGRESSOR_METRICS: dict[str | None, Metric] = {
    None: _r2,
    "r2": _r2,
    "neg_mean_absolute_error": lambda y, predicted, mean: -mean(np.abs(y - predicted)),
    "neg_mean_squared_error": lambda y, predicted, mean: -mean(np.square(y - predicted)),
    "neg_root_mean_squared_error": lambda y, predicted, mean: (
        -np.sqrt(mean(np.square(y - predicted)))
    ),
}
