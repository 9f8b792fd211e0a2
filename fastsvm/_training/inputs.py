"""From the user's kernel parameters and data to validated rows and a kernel."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, is_sparse, n_rows
from .._checks import as_features
from .._kernel.kernel import Kernel, kernel_type
from .._linear.dense import DenseDesign
from .._native.pool import ThreadPool


def as_inputs(X: Any, kernel: Any) -> Any:
    """Validated training input. A callable kernel takes any sequence, as it is."""
    if callable(kernel):
        return as_objects(X)
    is_precomputed = kernel_type(kernel).is_precomputed
    if is_precomputed and is_sparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    X = as_features(X)
    if is_precomputed and X.shape[0] != X.shape[1]:
        raise ValueError(
            "Precomputed matrix must be a square matrix. "
            f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
        )
    return X


def as_objects(X: Any) -> Any:
    """A callable kernel's input, in a form whose rows can be taken."""
    X = X.tocsr() if is_sparse(X) else X
    if not (hasattr(X, "__getitem__") and (hasattr(X, "shape") or hasattr(X, "__len__"))):
        raise TypeError(f"X must be a sequence or an array, not {type(X).__name__}.")
    if n_rows(X) == 0:
        raise ValueError("X is empty: 0 sample(s) while a minimum of 1 is required.")
    return X


def resolve_kernel(
    X: Any, weights: Array, kernel: Any, gamma: Any, degree: int, coef0: float
) -> Kernel:
    """The kernel that these parameters mean for this data."""
    if callable(kernel):
        return Kernel.of_function(kernel)
    if isinstance(gamma, str):
        if "gamma" not in kernel_type(kernel).parameters:
            gamma = 0.0
        else:
            gamma = (
                1 / X.shape[1] if gamma == "auto" else scale_gamma(X.shape[1], variance(X, weights))
            )
    return Kernel(kernel, float(gamma), int(degree), float(coef0))


def scale_gamma(n_features: int, spread: float) -> float:
    """What gamma="scale" means for data of this variance."""
    gamma = 1 / (n_features * spread) if spread else 1.0
    if not 0 < gamma < math.inf:
        raise ValueError(
            "The scale of X is too extreme for its variance to fit float64. Rescale X."
        )
    return gamma


def variance(X: Matrix, weights: Array) -> float:
    """The variance of all entries, with each row counted as often as its weight says."""
    return moments(X, weights)[1]


def moments(X: Matrix, weights: Array) -> tuple[float, float]:
    """The weighted mean and variance of all entries. Sums are taken about a value in the data."""
    n, d = X.shape
    shares = weights / weights.max()
    shares /= shares.sum() * d
    with np.errstate(all="ignore"):
        if is_sparse(X):
            lengths = np.diff(X.indptr)
            stored = np.repeat(shares, lengths)
            pivot = float(X.data[stored.argmax()]) if X.nnz > 0.5 * n * d else 0.0
            zeros, values = float((shares * (d - lengths)).sum()), X.data.astype(np.float64) - pivot
            mean = float(np.einsum("i,i", stored, values)) - zeros * pivot
            values -= mean
            values[stored == 0] = 0
            spread = np.einsum("i,i,i", stored, values, values) + zeros * np.square(pivot + mean)
            return pivot + mean, float(spread)
        ids, pool, pivot = np.flatnonzero(shares), ThreadPool(), float(X[shares.argmax(), 0])
        mean = pivot + DenseDesign(X, np.full(d, pivot), 0).combine(ids, shares[ids], pool).sum()
        norms = DenseDesign(X, np.full(d, mean), 0).squared_norms(pool)
        return mean, float(np.einsum("i,i", shares[ids], norms[ids]))


def scale_gammas(X: Matrix, weights: Iterable[Array], everyone: Array) -> list[float]:
    """gamma="scale" under each of many weights, from one measurement of the rows."""
    (n, d), pool, centre = X.shape, ThreadPool(), moments(X, everyone)[0]
    with np.errstate(all="ignore"):
        if is_sparse(X):
            rows, values = np.arange(n).repeat(np.diff(X.indptr)), X.data.astype(np.float64)
            sums, squares = np.bincount(rows, values, n), np.bincount(rows, values**2, n)
        else:
            design = DenseDesign(X, np.full(d, centre), 0)
            sums, squares = (
                design.multiply(np.arange(n), np.ones(d + 1), pool),
                design.squared_norms(pool),
            )
        by_row, gammas = np.array([np.full(n, d), sums, squares]), []
        for each in weights:
            count, total, square = np.einsum("kn,n->k", by_row, each).tolist()
            mean, square = (total / count, square / count) if count else (0.0, math.nan)
            # Far from the centre, as when an outlier is held out, the difference would cancel.
            is_near = 2 * mean * mean < square < math.inf
            gammas.append(scale_gamma(d, square - mean * mean if is_near else variance(X, each)))
    return gammas
