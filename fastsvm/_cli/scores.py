"""Scores in words."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from .._arrays import Array


def describe_score(estimator: Any, predicted: Array, truth: Array | None) -> str:
    """How the predictions compare with the truth. A one-class model needs none."""
    n = len(predicted)
    if is_classifier(estimator):
        right = np.count_nonzero(predicted == truth)
        return f"accuracy {right / n:.2%} ({right} of {n})"
    if is_regressor(estimator):
        assert truth is not None
        error, spread = np.mean(np.square(predicted - truth)), np.var(truth)
        explained = f", R2 {1 - error / spread:.4f}" if spread else ""
        return f"root mean squared error {np.sqrt(error):.6g}{explained} ({n} rows)"
    return f"{np.count_nonzero(predicted < 0)} of {n} rows are outliers"
