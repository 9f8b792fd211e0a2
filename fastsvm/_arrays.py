"""Names for array types, and sparse matrices without importing SciPy before one appears."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._forks import import_late

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a NumPy array or a SciPy sparse matrix


def is_sparse(X: object) -> bool:
    """Whether X is a SciPy sparse matrix or array."""
    if type(X) is np.ndarray:  # SciPy's test goes through an abstract class, and is slow
        return False
    module: Any = sys.modules.get("scipy.sparse")
    # Another thread may be half way through importing it.
    return hasattr(module, "issparse") and bool(module.issparse(X))


def csr(source: Any, **options: Any) -> Matrix:
    """A `scipy.sparse.csr_array`."""
    return import_late("scipy.sparse").csr_array(source, **options)


def n_rows(X: Any) -> int:
    """The length of an array, a sparse matrix, a data frame or a list."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def column_types(X: Any) -> set[Any]:
    """The dtypes in a pandas data frame. Anything else has none."""
    return set(X.dtypes.tolist()) if hasattr(X, "iloc") and X.ndim == 2 else set()


def take(X: Any, rows: Array | slice) -> Any:
    """The rows with these numbers of an array, a sparse matrix, a data frame or a list."""
    if type(X) is np.ndarray and X.flags.c_contiguous and not isinstance(rows, slice):
        return X.take(rows, axis=0)  # several times quicker than indexing, for short rows
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if hasattr(X, "shape") or isinstance(rows, slice):
        return X[rows]
    return [X[row] for row in rows.tolist()]


def scatter(n: int) -> Array:
    """n numbers in [0, 1) of which any regular subset is evenly spread: golden-ratio steps."""
    return (np.arange(n, dtype=np.uint32) * np.uint32(2654435769)) / 2**32


def dense(matrix: Matrix) -> Array:
    """As a NumPy array."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def stack(pieces: Sequence[Matrix]) -> Matrix:
    """The pieces one below the other: sparse if any is."""
    if len(pieces) == 1:
        return pieces[0]
    if any(map(is_sparse, pieces)):
        return csr(import_late("scipy.sparse").vstack(list(map(csr, pieces)), format="csr"))
    return np.concatenate(pieces)


def dot(first: Array, second: Array) -> float:
    """The product of two vectors without BLAS, whose sum would depend on its threads."""
    return float(np.einsum("i,i", first, second))


def largest(values: Array) -> Any:
    """`values.max()` for a vector, in a fifth of the time if it is short."""
    return values.item(values.argmax())


def all_finite(values: Array) -> bool:
    """Likewise quicker than `np.isfinite(values).all()`."""
    return np.count_nonzero(np.isfinite(values)) == values.size
