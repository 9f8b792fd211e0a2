"""Chooses the design matrix's storage and shift."""

import numpy as np

from .._arrays import Matrix, is_sparse
from .._kernel.transform import (
    column_counts,
    distant_medians,
    median,
    sample_rows,
    subtract_from_rows,
)
from .design import DenseDesign, Design, SparseDesign


def design_rows(X: Matrix, intercept: float | None = None, centre: bool = True) -> Design:
    """Rows for the linear solver. Without an `intercept`, the free bias absorbs a shift."""
    n, d = X.shape
    centre, constant = centre and intercept is None, 1.0 if intercept is None else intercept
    if not is_sparse(X):
        return DenseDesign(X, median(sample_rows(X)) if centre else np.zeros(d), constant)
    shift = distant_medians(X, column_counts(X) / n) if centre else np.zeros(d)
    return SparseDesign(subtract_from_rows(X, shift), shift, constant)
