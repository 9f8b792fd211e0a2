"""The separating plane of a linear SVM."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Matrix, is_sparse
from .._checks import as_features, as_signs, as_vector, checked_sparse
from .._linear.layout import design_rows
from .._native.pool import ThreadPool


def weights(alpha: ArrayLike, X: Matrix, y: ArrayLike) -> Array:
    """w = Σ αᵢyᵢxᵢ."""
    X = as_features(X)
    beta = as_vector(alpha, "alpha", X.shape[0]) * as_signs(y, X.shape[0])
    # Summing about a central row keeps w accurate far from the origin. What that leaves out is
    # Σαᵢyᵢ times the row, which is real only if the sum is more than rounding.
    design, total = design_rows(X), math.fsum(beta[beta != 0])
    w = design.combine(np.arange(len(beta)), beta, ThreadPool())[:-1]
    return w + total * design.shift if abs(total) > 1e-13 * np.abs(beta).sum() else w


def margin(w: ArrayLike) -> float:
    """2 / ‖w‖: the distance between the planes f(x) = −1 and f(x) = +1. Infinite if w = 0."""
    flat = _as_normal(w)
    norm = math.hypot(*as_vector(flat, "w", len(flat)).tolist())
    return 2 / norm if norm else math.inf


def slack(w: ArrayLike, b: float, X: Matrix, y: ArrayLike) -> Array:
    """ξᵢ = max(0, 1 − yᵢ(wᵀxᵢ + b)): how far each row falls short of the margin."""
    X = as_features(X)
    normal = as_vector(_as_normal(w), "w", X.shape[1], "features")
    if np.size(b) != 1:
        raise ValueError(f"b must be one number, but it has shape {np.shape(b)}.")
    (offset,) = as_vector(np.ravel(b), "b", 1)
    return np.maximum(0, 1 - as_signs(y, X.shape[0]) * (X @ normal + offset))


def _as_normal(w: Matrix) -> Array:
    """A vector, or a two-class estimator's `coef_`, which is sparse after a sparse fit."""
    normal = np.asarray(checked_sparse(w, "w").toarray() if is_sparse(w) else w)
    if normal.size != max(normal.shape, default=1):
        raise ValueError(f"w must describe one plane, but it has shape {normal.shape}.")
    return normal.ravel()
