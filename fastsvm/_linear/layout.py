"""Chooses the design matrix's storage and shift."""

import numpy as np

from .._arrays import Array, Matrix, is_sparse
from .._kernel.dense import median
from .._kernel.transform import column_counts, distant_medians, sample_rows, subtract_from_rows
from .design import DenseDesign, Design, SparseDesign


def design_rows(X: Matrix, intercept: float | None = None, centre: bool = True) -> Design:
    """Rows for the linear solver. Without an `intercept`, the free bias absorbs a shift."""
    n, d = X.shape
    centre, constant = centre and intercept is None, 1.0 if intercept is None else intercept
    if not centre:
        return shifted_design(X, np.zeros(d), constant)
    shift = distant_medians(X, column_counts(X) / n) if is_sparse(X) else median(sample_rows(X))
    return shifted_design(X, shift, constant)


def shifted_design(X: Matrix, shift: Array, intercept: float) -> Design:
    """The rows (x − shift, intercept)."""
    if is_sparse(X):
        return SparseDesign(subtract_from_rows(X, shift), shift, intercept)
    return DenseDesign(X, shift, intercept)
