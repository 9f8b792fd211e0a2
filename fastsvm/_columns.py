"""Drops the unused columns of very wide sparse rows, such as hashed ones."""

import numpy as np

from ._arrays import Array, Matrix, csr, is_sparse

_LARGEST_SUM = 1e300  # further off, a distance's kernel value is zero in any case
_TABLE_ENTRIES = (
    32  # for each non-zero, up to which a table of the columns is quicker than a search
)


def used_columns(*matrices: Matrix) -> Array | None:
    """The sorted columns in use, and column 0, if there are more columns than non-zeros."""
    if not all(map(is_sparse, matrices)):
        return None
    if max(each.shape[1] for each in matrices) <= sum(each.nnz for each in matrices):
        return None
    used = np.sort(np.concatenate([np.zeros(1, np.int32), *(each.indices for each in matrices)]))
    return used[np.append(True, used[1:] != used[:-1])].astype(np.intp)  # np.unique is far slower


def in_columns(X: Matrix, columns: Array) -> Matrix:
    """CSR rows that use no other columns than these, with those numbered from 0."""
    if X.shape[1] > _TABLE_ENTRIES * X.nnz:
        return renumbered(X, columns.searchsorted(X.indices), len(columns))
    places = np.empty(X.shape[1], np.int32)
    places[columns] = np.arange(len(columns))
    return renumbered(X, places.take(X.indices), len(columns))


def from_columns(X: Matrix, columns: Array, width: int) -> Matrix:
    """The inverse of `in_columns`."""
    return renumbered(X, columns.take(X.indices), width)


def sparse_row(values: Array, columns: Array, width: int) -> Matrix:
    """One CSR row with these values in these ascending columns."""
    used, kind = (values != 0).nonzero()[0], np.int32 if width < 2**31 else np.int64
    parts = values.take(used), columns.take(used).astype(kind), np.array([0, len(used)], kind)
    return csr(parts, shape=(1, width))


def renumbered(X: Matrix, indices: Array, width: int) -> Matrix:
    """CSR rows with another column for each entry."""
    kind = X.indptr.dtype if width < 2**31 else np.int64
    parts = X.data, indices.astype(kind, copy=False), X.indptr.astype(kind, copy=False)
    return csr(parts, shape=(X.shape[0], width))


def folded(X: Matrix, columns: Array, power: int) -> Matrix:
    """Any rows in these columns and one more, which holds the norm of their other entries.

    Against rows that have nothing in that column, products and `power`-distances stay the same.
    With a power of 0, only products do.
    """
    X, width = csr(X), len(columns)
    places = columns.searchsorted(X.indices).clip(max=width - 1)
    is_seen, n = columns.take(places) == X.indices, X.shape[0]
    rows = np.arange(n).repeat(np.diff(X.indptr))
    with np.errstate(over="ignore"):
        rest: Array = np.bincount(rows[~is_seen], np.abs(X.data[~is_seen], dtype=float) ** power, n)
    rest = np.minimum(rest, _LARGEST_SUM) ** (1 / power) if power else np.zeros(n)
    ends = np.bincount(rows[is_seen], minlength=n).cumsum()
    values = np.insert(X.data[is_seen].astype(np.float64), ends, rest)
    starts = np.append(0, ends + np.arange(1, n + 1))
    return csr((values, np.insert(places[is_seen], ends, width), starts), shape=(n, width + 1))
