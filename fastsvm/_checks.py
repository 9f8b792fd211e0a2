"""Validates users' arrays. Nothing here modifies its input, and clean input is not copied."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ._arrays import Array, Matrix, csr, is_sparse, largest

_MAX_COLUMNS = 2**31 - 1
_FEW_VALUES = 50_000
_NAT = -(2.0**63)  # what NumPy makes of NaT when it converts dates to numbers


def as_features(X: Any, name: str = "X", finite: bool = True) -> Matrix:
    """A non-empty C-contiguous array or canonical CSR array, of float32 or float64."""
    if not is_sparse(X):
        X = _as_numbers(X, name)
    if X.ndim != 2:
        raise ValueError(
            f"Expected {name} to be a 2D array, got {X.ndim}D with shape {X.shape}. Reshape your "
            "data with reshape(-1, 1) if it has one feature, or reshape(1, -1) if it is one sample."
        )
    if 0 in X.shape:
        unit = "feature" if X.shape[0] else "sample"
        raise ValueError(
            f"{name} is empty: 0 {unit}(s) (shape={X.shape}) while a minimum of 1 is required."
        )
    if X.shape[1] > _MAX_COLUMNS:
        raise ValueError(f"{name} has {X.shape[1]} columns, and the limit is {_MAX_COLUMNS}.")
    if is_sparse(X):
        X = _as_canonical_csr(X, name)
    else:
        X = _plain(X, np.float32 if X.dtype.char == "f" else np.float64)
    if finite:
        check_finite(X, name)
    return X


def _plain(values: Array, dtype: type) -> Array:
    """C-contiguous and aligned."""
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.aligned else values.copy()


def _as_numbers(values: Any, name: str) -> Array:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Fill or drop them first.")
    try:
        given = np.asarray(values)
        array = given.astype(np.float64) if given.dtype.kind in "OmM" else given
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    _check_real(array.dtype, name)
    if array is not given:
        check_no_missing_times(given, array, name)
    return array


def check_no_missing_times(given: Any, numbers: Array, name: str) -> None:
    """Raise ValueError if any of `numbers` was NaT before `given` was converted to them."""
    if numbers.min(initial=0) > _NAT:
        return
    suspects = numbers == _NAT
    for place, value in zip(np.argwhere(suspects), np.asarray(given)[suspects], strict=True):
        if value != value:
            raise ValueError(f"Input {name} contains NaT, a missing time ({_position(place)}).")


def _check_real(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported, and {name} has dtype {dtype}.")
    if dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold numbers, but its dtype is {dtype}.")


def checked_sparse(X: Matrix, name: str) -> Matrix:
    """The same matrix, if its indices are safe for SciPy's compiled code, which trusts them."""
    try:
        if X.format in ("csr", "csc", "bsr"):
            # SciPy's check skips this when the last pointer is zero.
            if (X.indptr[1:] < X.indptr[:-1]).any():
                raise ValueError("its index pointers decrease")
            # A new wrapper: checking may replace its arrays, and the old one's flags may lie.
            X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
            X.check_format(full_check=True)
        elif X.format == "coo":
            X = type(X)((X.data, (X.row, X.col)), shape=X.shape)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from None
    return X


def _as_canonical_csr(X: Matrix, name: str) -> Matrix:
    _check_real(X.dtype, name)
    X = csr(checked_sparse(X, name))
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    X.data = _plain(X.data, np.float32 if X.dtype.char == "f" else np.float64)
    X.indices, X.indptr = _plain(X.indices, X.indices.dtype), _plain(X.indptr, X.indptr.dtype)
    return X


def check_finite(X: Matrix, name: str, first_row: int = 0) -> None:
    """Raise ValueError, naming the place, if a dense or CSR array holds NaN or infinity."""
    values = X.data if is_sparse(X) else X
    if values.size > _FEW_VALUES:  # a sum needs no mask as large as the data
        with np.errstate(all="ignore"):
            if np.isfinite(np.einsum("i->", values.reshape(-1))):
                return
    finite = np.isfinite(values)
    if np.count_nonzero(finite) == finite.size:
        return
    first = int(finite.argmin())
    what = "NaN" if np.isnan(values.flat[first]) else "infinity"
    place: tuple[Any, ...]
    if is_sparse(X):
        place = (X.indptr.searchsorted(first, "right") - 1, X.indices[first])
    else:
        place = np.unravel_index(first, X.shape)
    place = (place[0] + first_row, *place[1:])
    raise ValueError(f"Input {name} contains {what} ({_position(place)}).")


def _position(place: Iterable[Any]) -> str:
    return ", ".join(
        f"{axis} {index}" for axis, index in zip(("row", "column"), place, strict=False)
    )


def as_vector(values: Any, name: str, length: int, unit: str = "rows") -> Array:
    """A finite float64 vector with one entry for each of X's rows, or of another unit."""
    vector = _as_numbers(values, name)
    if vector.shape != (length,):
        raise ValueError(
            f"{name} has shape {vector.shape}, but X has {length} {unit}: it must be ({length},)."
        )
    vector = _plain(vector, np.float64)
    check_finite(vector, name)
    return vector


def as_signs(y: Any, length: int) -> Array:
    """Labels that are all −1 or +1."""
    signs = as_vector(y, "y", length)
    if len(others := np.flatnonzero(np.abs(signs) != 1)):
        raise ValueError(
            f"The labels in y must be -1 or +1, but row {others[0]} has {signs[others[0]]:g}. "
            "fastsvm.SVC takes any labels."
        )
    return signs


def as_weights(sample_weight: Any, length: int) -> Array:
    """Non-negative weights, not all zero. None and a single number stand for equal weights."""
    if sample_weight is None:
        return np.ones(length)
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.full(length, sample_weight)
    weights = as_vector(sample_weight, "sample_weight", length)
    if weights.min() < 0:
        row = weights.argmin()
        raise ValueError(f"sample_weight must not be negative, but row {row} has {weights[row]:g}.")
    if not weights.any():
        raise ValueError("sample_weight must have at least one non-zero weight, but all are zero.")
    return weights


def check_target_scale(targets: Array) -> None:
    """Raise ValueError unless the solvers can square the targets."""
    if not largest(np.abs(targets)) < 1e100:
        raise ValueError("The scale of y is above the limit of 1e100. Rescale the targets.")


def check_two_classes(n_classes: int, weighted: bool) -> None:
    """Raise ValueError if there is nothing to separate."""
    if n_classes < 2:
        raise ValueError(
            f"The number of classes has to be greater than one; got {n_classes} class"
            + (" among the samples with positive weights." if weighted else ".")
        )
