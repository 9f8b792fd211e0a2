"""Stores the training rows in the layout that suits their kernel and their shape."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, is_sparse, n_rows, take
from .._checks import check_finite
from .._native.pool import ThreadPool
from .kernel import Kernel
from .rows import Rows
from .supplied import CallableRows, PrecomputedRows, asymmetry
from .transform import pack_as_int16, plan_transform

# Relative to the diagonal: what computing the two halves apart in float32 can leave.
_ALLOWED_ASYMMETRY = 1e-5
_ROUNDING_ASYMMETRY = 1e-14
# Likewise for one value from two calls, whose float32 distances may have cancelled differently.
_ALLOWED_CHANGE = 1e-4
_LARGEST_LOG_VALUE = 140  # the solver squares kernel values


class Packed(NamedTuple):
    """The rows as SMO's kernel matrix reads them."""

    rows: Rows
    largest_value: float  # a bound on the kernel's values
    shift: Array | None = None  # what was subtracted from the features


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


def pack_training_rows(
    X: Any, kernel: Kernel, pool: ThreadPool, centre: bool, keeps_float32: bool
) -> Packed:
    """Pack the rows in the way that suits the kernel and their shape."""
    if kernel.type.has_features:
        transform = plan_transform(X, kernel, centre)
        rows = pack_as_int16(X, transform, pool) or transform.pack(X, pool, None, keeps_float32)
        largest = largest_value(transform.log_magnitude(rows.largest_norm), kernel)
        return Packed(rows, largest, rows.transform.shift)

    def evaluate(left: Array, right: Array) -> Array:
        return call_kernel(kernel, take(X, left), take(X, right))

    n = n_rows(X)
    probes = np.arange(0, n, max(n // 16, 2))
    values = X if kernel.type.is_precomputed else evaluate(probes, probes)
    diagonal = values.diagonal().astype(np.float64)
    sample = np.abs(values[:: 1 + len(values) // 16]).max()
    largest = float(max(np.abs(diagonal).max(), sample))
    largest_value(math.log10(largest or 1), kernel)
    skew = asymmetry(values, pool)
    if skew > _ALLOWED_ASYMMETRY * largest:
        raise ValueError(
            f"The {kernel.name} kernel is not symmetric: K[i, j] and K[j, i] differ by up to "
            f"{skew:.3g}. If that is noise, use (K + K.T) / 2."
        )
    if kernel.type.is_callable:
        checked = _with_reference(evaluate, probes, values, largest)
        called = CallableRows(checked, np.full(n, math.sqrt(largest)))
        # Values that are stored agree with themselves, so their noise has to be measured apart.
        change = np.abs(evaluate(probes[::-1], probes[:-1])[::-1] - values[:, :-1]) if n > 2 else 0
        called.rounding += min(float(np.max(change)) / (largest or 1), _ALLOWED_CHANGE)
        return Packed(called, largest)
    magnitudes = np.sqrt(diagonal if diagonal.min() > 0 else np.full(n, largest))
    # A column is much quicker to read as a row, which it equals if the skew is mere rounding.
    relative_skew = skew / (magnitudes.min() ** 2 or 1)
    if relative_skew > _ROUNDING_ASYMMETRY:
        return Packed(PrecomputedRows(X, magnitudes), largest)
    transposed = PrecomputedRows(X.T, magnitudes)
    transposed.rounding += relative_skew
    return Packed(transposed, largest)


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
        remedy = ", or lower gamma or degree" if "degree" in kernel.type.parameters else ""
        raise ValueError(
            f"The scale of X is too large: the {kernel.name} kernel's values pass "
            f"1e{_LARGEST_LOG_VALUE}. Scale the features{remedy}."
        )
    return 1.0 if kernel.type.is_bounded else 10**log_magnitude
