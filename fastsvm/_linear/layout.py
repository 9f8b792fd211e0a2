"""Chooses the design matrix's storage and shift."""

# Below this share of non-zeros, a sparse product is the quicker. Short rows and small arrays gain
# less than compressing costs.

import numpy as np

from .._arrays import Array, Matrix, csr, is_sparse, scatter
from .._kernel.compression import compress
from .._kernel.dense import median
from .._kernel.transform import distant_medians, sample_rows, subtract_from_rows
from .._native.pool import ThreadPool
from .dense import DenseDesign
from .design import Design
from .hessian import gram_root
from .sparse import SparseDesign

_SPARSE_SHARE, _LEAST_COLUMNS, _LEAST_ENTRIES = 0.25, 64, 100_000


def compressed_if_sparse(X: Matrix, pool: ThreadPool) -> Matrix:
    """A dense array that is mostly zeros as CSR, and anything else as it is."""
    if is_sparse(X) or X.shape[1] < _LEAST_COLUMNS or X.size < _LEAST_ENTRIES:
        return X
    sample = X[(scatter(16) * len(X)).astype(np.intp)]
    is_mostly_zeros = np.count_nonzero(sample) < _SPARSE_SHARE * sample.size
    return csr(compress(X, pool), shape=X.shape) if is_mostly_zeros else X


def design_rows(X: Matrix, intercept: float | None = None, centre: bool = True) -> Design:
    """Rows for the linear solver. Without an `intercept`, the free bias absorbs a shift."""
    centre, constant = centre and intercept is None, 1.0 if intercept is None else intercept
    if not centre:
        return shifted_design(X, np.zeros(X.shape[1]), constant)
    shift = distant_medians(X) if is_sparse(X) else median(sample_rows(X))
    return shifted_design(X, shift, constant)


def rows_in_span(design: Design, ids: Array, pool: ThreadPool) -> Array:
    """Rows no longer than they are many, with the products of these rows and their intercept."""
    columns, numbers = np.arange(design.n_features + 1), np.arange(len(ids))
    transposed = design_rows(design.transposed(ids, np.ones(len(ids)), columns), 0.0)
    return gram_root(transposed, pool, columns, np.ones(len(columns)), numbers)


def shifted_design(X: Matrix, shift: Array, intercept: float) -> Design:
    """The rows (x − shift, intercept)."""
    if is_sparse(X):
        return SparseDesign(subtract_from_rows(X, shift), shift, intercept)
    return DenseDesign(X, shift, intercept)
