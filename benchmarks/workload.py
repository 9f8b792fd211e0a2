"""The arrays and parameters of a case, which every contender gets unchanged."""

import math
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import sources
from cases import Case
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

TOL = 1e-3
QUICK_ROWS = 300


class Workload(NamedTuple):
    case: Case
    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    params: dict


@lru_cache(maxsize=1)
def prepare(case: Case, full: bool = False, folder: Path | None = None) -> Workload:
    n_rows = case.rows if full else min(case.rows, QUICK_ROWS)
    X, y = sources.load(case.data, n_rows, full, folder)
    X = _scaled(X.astype(np.float64), pixels=case.data == "mnist")
    if "SVR" in case.estimator:
        y = scale(y.astype(np.float64))
    else:
        y = np.unique(y, return_inverse=True)[1]
        y = y if case.multiclass else y % 2
    weights = np.random.default_rng(0).uniform(0.2, 2, len(y)) if case.weighted else None
    X, params = _stored(X, _parameters(case, X), case.storage)
    return Workload(case, X, y, weights, params)


def miniature(work: Workload) -> Workload:
    """A few rows of the same kind, to load whatever a library loads at its first use."""
    # A symmetric matrix serves as a precomputed kernel too.
    X = (np.eye(20) + 1).astype(work.X.dtype)
    X = sp.csr_matrix(X) if sp.issparse(work.X) else X
    return work._replace(X=X, y=(np.arange(20) % 2).astype(work.y.dtype), weights=None)


def _scaled(X, pixels: bool):
    if sp.issparse(X):
        return X
    return X / X.max() if pixels else (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-12)


def _parameters(case: Case, X) -> dict:
    if case.estimator.startswith("Linear"):
        # No contender may win by giving up.
        return {"tol": TOL, "max_iter": 10**7} | case.params
    # scikit-learn's "scale", as a number, which LIBSVM needs.
    values, size = X.data if sp.issparse(X) else X, math.prod(X.shape)
    gamma = float(1 / (X.shape[1] * (np.sum(values**2) / size - (values.sum() / size) ** 2)))
    params = {"kernel": "rbf", "tol": TOL, "cache_size": 2000}
    if case.estimator.endswith("CV"):
        params |= {"Cs": [0.1, 1, 10], "gammas": [gamma / 4, gamma, 4 * gamma]}
    else:
        params["gamma"] = gamma
    return {name: value for name, value in (params | case.params).items() if value is not None}


def _stored(X, params: dict, storage: str):
    if storage == "csr":
        return sp.csr_matrix(X), params
    X = X.toarray() if sp.issparse(X) else X
    if storage == "precomputed":
        return rbf_kernel(X, gamma=params["gamma"]), params | {"kernel": "precomputed"}
    if storage == "callable":
        return X, params | {"kernel": partial(rbf_kernel, gamma=params["gamma"])}
    if storage == "fortran":
        return np.asfortranarray(X), params
    return np.ascontiguousarray(X, dtype=storage), params
