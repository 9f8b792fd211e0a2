"""From the user's kernel parameters and data to packed rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, is_sparse, n_rows, take
from .._kernel.crew import Crew
from .._kernel.design import DenseDesign
from .._kernel.frame import pack_on_lattice, plan_frame
from .._kernel.given import CallableRows, PrecomputedRows, asymmetry, tabulate
from .._kernel.kernel import Kernel
from .._kernel.rows import Rows
from .checks import as_features, check_finite

# Relative to the diagonal: what computing the two halves apart in float32 can leave.
_ALLOWED_ASYMMETRY = 1e-5
_ROUNDING_ASYMMETRY = 1e-14
# Likewise for one value from two calls, whose float32 distances may have cancelled differently.
_ALLOWED_CHANGE = 1e-4
_LARGEST_LOG_VALUE = 140  # the solver squares kernel values
MAX_TABULATED_ROWS = 1000

# The rows, a bound on the kernel's values, and what was subtracted from the features.
Packed = tuple[Rows, float, Array | None]


def as_inputs(X: Any, kernel: Any) -> Any:
    """Validated training input. A callable kernel takes any sequence, as it is."""
    if callable(kernel):
        return as_objects(X)
    if kernel == "precomputed" and is_sparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    X = as_features(X)
    if kernel == "precomputed" and X.shape[0] != X.shape[1]:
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
        return Kernel("callable", 0.0, function=kernel)
    if isinstance(gamma, str):
        if kernel in ("linear", "precomputed"):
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
    """Of all entries, with each row counted as often as its weight says."""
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
        ids, crew, pivot = np.flatnonzero(shares), Crew(), float(X[shares.argmax(), 0])
        mean = pivot + DenseDesign(X, np.full(d, pivot), 0).combine(ids, shares[ids], crew).sum()
        norms = DenseDesign(X, np.full(d, mean), 0).squared_norms(crew)
        return mean, float(np.einsum("i,i", shares[ids], norms[ids]))


def call_kernel(kernel: Kernel, left: Any, right: Any) -> Array:
    """A checked block of a callable kernel's values."""
    assert kernel.function is not None
    block = kernel.function(left, right)
    block = np.require(block.toarray() if is_sparse(block) else block, np.float64, ["C", "A"])
    if block.shape != (shape := (n_rows(left), n_rows(right))):
        raise ValueError(
            f"The kernel function returned shape {block.shape} for {shape[0]} and {shape[1]} "
            f"samples. It must return a matrix of shape {shape}."
        )
    check_finite(block, "from the kernel function")
    return block


def pack_training_rows(X: Any, kernel: Kernel, crew: Crew, centre: bool) -> Packed:
    """Pack the rows in the way that suits the kernel and their shape."""
    if kernel.has_features:
        frame = plan_frame(X, kernel, centre)
        # With more features than rows, most rows end as support vectors, and the matrix is no
        # larger than the data.
        is_wide = X.shape[0] <= min(frame.terms, MAX_TABULATED_ROWS)
        rows = pack_on_lattice(X, frame, crew) or frame.pack(X, crew, keeps_single=not is_wide)
        largest = largest_value(frame.log_magnitude(rows.largest_norm), kernel)
        return tabulate(rows, crew) if is_wide else rows, largest, rows.frame.shift

    def evaluate(left: Array, right: Array) -> Array:
        return call_kernel(kernel, take(X, left), take(X, right))

    n = n_rows(X)
    probes = np.arange(0, n, max(n // 16, 2))
    values = X if kernel.name == "precomputed" else evaluate(probes, probes)
    diagonal = values.diagonal().astype(np.float64)
    sample = np.abs(values[:: 1 + len(values) // 16]).max()
    largest = float(max(np.abs(diagonal).max(), sample))
    largest_value(math.log10(largest or 1), kernel)
    skew = asymmetry(values, crew)
    if skew > _ALLOWED_ASYMMETRY * largest:
        raise ValueError(
            f"The {kernel.name} kernel is not symmetric: K[i, j] and K[j, i] differ by up to "
            f"{skew:.3g}. If that is noise, use (K + K.T) / 2."
        )
    if kernel.name == "callable":
        checked = _with_reference(evaluate, probes, values, largest)
        return CallableRows(checked, np.full(n, math.sqrt(largest))), largest, None
    magnitudes = np.sqrt(diagonal if diagonal.min() > 0 else np.full(n, largest))
    # A column is much quicker to read as a row, which it equals if the skew is mere rounding.
    relative_skew = skew / (magnitudes.min() ** 2 or 1)
    if relative_skew > _ROUNDING_ASYMMETRY:
        return PrecomputedRows(X, magnitudes), largest, None
    given = PrecomputedRows(X.T, magnitudes)
    given.rounding += relative_skew
    return given, largest, None


def _with_reference(
    evaluate: Callable[[Array, Array], Array], probes: Array, values: Array, largest: float
) -> Callable[[Array, Array], Array]:
    """`evaluate`, with one known value computed again in every block.

    A function that takes a scale from the samples in each call, such as their mean distance,
    defines no single kernel matrix, and the solver could chase it for ever.
    """
    # Values at either extreme, such as an RBF kernel's 0 and 1, may not depend on such a scale.
    sizes = np.abs(values)
    i, j = np.unravel_index(np.argmax(sizes * (sizes.max() - sizes)), values.shape)

    def checked(left: Array, right: Array) -> Array:
        block = evaluate(np.append(left, probes[i]), np.append(right, probes[j]))
        if not abs(block[-1, -1] - values[i, j]) <= _ALLOWED_CHANGE * largest:
            raise ValueError(
                f"The kernel function gave {values[i, j]:.6g} for the samples {probes[i]} and "
                f"{probes[j]} in one call, and {block[-1, -1]:.6g} in another. It is called on "
                "blocks of samples, so a value must depend on its two samples alone. Compute any "
                'scale once, outside the function, or use kernel="precomputed".'
            )
        return block[:-1, :-1]

    return checked


def largest_value(log_magnitude: float, kernel: Kernel) -> float:
    """A bound on the kernel's values, from its logarithm, unless it is too large to work with."""
    if not log_magnitude < _LARGEST_LOG_VALUE:
        remedy = ", or lower gamma or degree" if kernel.name == "poly" else ""
        raise ValueError(
            f"The scale of X is too large: the {kernel.name} kernel's values pass "
            f"1e{_LARGEST_LOG_VALUE}. Scale the features{remedy}."
        )
    return 1.0 if kernel.name == "sigmoid" else 10**log_magnitude
