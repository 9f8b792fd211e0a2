"""A search's outcomes in the form of GridSearchCV's `cv_results_`."""

import math
from typing import Any

import numpy as np

from .._arrays import Array


def tabulate_results(candidates: list[dict[str, Any]], table: Array) -> dict[str, Any]:
    """`table` has an outcome for each candidate and fold. Unfinished ones are NaN."""
    results: dict[str, Any] = {}
    for name in ("fit", "score"):
        seconds = table[f"{name}_seconds"]
        results[f"mean_{name}_time"], results[f"std_{name}_time"] = seconds.mean(1), seconds.std(1)
    for name in candidates[0]:
        values = [each[name] for each in candidates]
        kind = object if any(isinstance(value, str) for value in values) else None
        results[f"param_{name}"] = np.ma.MaskedArray(np.array(values, kind), mask=False)
    results["params"] = candidates
    scores = np.ascontiguousarray(table["score"])
    for k, column in enumerate(scores.T):
        results[f"split{k}_test_score"] = column.copy()
    means = scores.mean(axis=1)
    results["mean_test_score"], results["std_test_score"] = means, scores.std(axis=1)
    losses = np.where(np.isnan(means), math.inf, -means)
    results["rank_test_score"] = (np.sort(losses).searchsorted(losses) + 1).astype(np.int32)
    return results
