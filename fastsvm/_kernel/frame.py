"""Chooses the coordinates and the storage in which rows meet the vector loops."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._arrays import Array, Matrix, csr, is_sparse
from .crew import Crew
from .dense import DenseRows
from .design import DenseDesign, Design, SparseDesign
from .kernel import Kernel
from .lattice import INTEGER_SHARE, LatticeRows, common_step
from .rows import FeatureRows
from .sparse import SparseRows, compress

_LOG2_E = math.log2(math.e)
_SAMPLE_ROWS = 31
# Up to this many features, a dense panel of them all is cheaper than keeping an index as well.
_FEW_FEATURES = 1024
# Past this share of rows, a feature costs less in the panel than in the inverted index.
_COMMON_SHARE = 0.04
_LATTICE_ENTRIES = 100_000  # in fewer, looking for a lattice takes longer than it could save


@dataclass(frozen=True)
class Frame:
    """Rows x become (x - shift) * scale. Only rows packed by one frame can meet in a tile."""

    kernel: Kernel
    shift: Array
    scale: float
    cost: float  # nominal nanoseconds for one kernel value
    terms: float  # the length of the sum behind one value
    places: Array | None = None  # sparse storage: each column's new number, or -1 if unseen
    n_common: int = 0
    n_places: int = 0
    common_terms: float = 0.0

    def pack(
        self, X: Matrix, crew: Crew, largest_norm: float | None = None, keeps_single: bool = True
    ) -> FeatureRows:
        """Store validated rows in this frame, to meet rows of `largest_norm` or else each other.

        Without `keeps_single`, dense rows get no float32 copy and all their tiles are in float64.
        """
        if self.places is None:
            return DenseRows(
                X.toarray() if is_sparse(X) else X, self, crew, largest_norm, keeps_single
            )
        if not is_sparse(X):
            X = csr(compress(X, crew), shape=X.shape)
        return SparseRows(subtract_from_rows(X, self.shift), self, crew, largest_norm)

    def allows_single(self, largest_norm: float) -> bool:
        """Whether values and their squares stay well inside float32's range."""
        if self.kernel.is_stationary:
            return largest_norm < 1e30
        limit = 1e3 if self.kernel.name == "sigmoid" else 1e10
        return largest_norm < limit and abs(self.log_magnitude(largest_norm)) < 10

    def log_magnitude(self, largest_norm: float) -> float:
        """The decimal logarithm of a bound on the kernel's values."""
        if self.kernel.is_stationary:
            return 0.0
        base = largest_norm + (0 if self.kernel.name == "linear" else abs(self.kernel.coef0))
        power = self.kernel.degree if self.kernel.name == "poly" else 1
        return power * math.log10(base) if base and power else 0.0


def plan_frame(
    X: Matrix, kernel: Kernel, centre: bool = False, shares: Array | None = None
) -> Frame:
    """Choose between dense and sparse arithmetic by their estimated costs.

    `centre` shifts the rows even where that changes K. If sparse X is only a sample, `shares` says
    how often all the rows use each column.
    """
    n, d = X.shape
    scale = {
        "linear": 1.0,
        "rbf": math.sqrt(2 * _LOG2_E * kernel.gamma),
        "laplacian": _LOG2_E * kernel.gamma,
    }.get(kernel.name, math.sqrt(kernel.gamma))
    shifts = centre or kernel.is_stationary
    dense_cost = _dense_cost(d)

    if not is_sparse(X) or X.nnz > 0.5 * n * d:
        sample = sample_rows(X)
        dense = Frame(kernel, median(sample) if shifts else np.zeros(d), scale, dense_cost, d)
        # Compressing dense rows pays only if there are many, and shifts would fill them in.
        if is_sparse(X) or n < 1000 or np.count_nonzero(sample) > 0.4 * sample.size:
            return dense
        shares = np.maximum(np.mean(X[:: n // 250] != 0, axis=0), 1e-3)
        sparse = _sparse_frame(kernel, np.zeros(d), scale, shares)
        far = np.abs(sample).max() * scale > 8 and kernel.is_stationary
        return sparse if 1.5 * sparse.cost < dense_cost and not far else dense

    shares = column_counts(X) / n if shares is None else shares
    shift = distant_medians(X, shares) if shifts else np.zeros(d)
    return _sparse_frame(kernel, shift, scale, shares)


def pack_on_lattice(X: Matrix, usual: Frame, crew: Crew) -> FeatureRows | None:
    """Training rows as integers, if they allow it and that beats the usual frame."""
    n, d = X.shape
    cost = _dense_cost(INTEGER_SHARE * d + 8)
    is_quicker = cost < 0.8 * usual.cost
    if is_sparse(X) or usual.kernel.name != "rbf" or n * d < _LATTICE_ENTRIES or not is_quicker:
        return None
    sample = sample_rows(X)
    shift = median(sample)
    if not (step := common_step(sample, shift)):
        return None
    rows = LatticeRows(X, Frame(usual.kernel, shift, usual.scale, cost, d), crew, step)
    return rows if rows.all_fit else None


def _dense_cost(n_terms: float) -> float:
    return (n_terms + 10) / 40


def design_rows(X: Matrix, intercept: float | None = None, centre: bool = True) -> Design:
    """Rows for the linear solver. Without an `intercept`, the free bias absorbs a shift."""
    n, d = X.shape
    centre, constant = centre and intercept is None, 1.0 if intercept is None else intercept
    if not is_sparse(X):
        return DenseDesign(X, median(sample_rows(X)) if centre else np.zeros(d), constant)
    shift = distant_medians(X, column_counts(X) / n) if centre else np.zeros(d)
    return SparseDesign(subtract_from_rows(X, shift), shift, constant)


def _sparse_frame(kernel: Kernel, shift: Array, scale: float, shares: Array) -> Frame:
    seen = np.flatnonzero(shares)
    share = shares[seen]
    common = share >= (0 if len(seen) <= _FEW_FEATURES else _COMMON_SHARE)
    common[: 0 if common.any() else 1] = True  # unseen features become zeros in the first place
    places = np.full(len(shares), -1, np.int32)
    places[np.concatenate([seen[common], seen[~common]])] = np.arange(len(seen))
    rare, terms = share[~common], share[common].sum()
    cost = 0.25 + 0.035 * terms + (rare * (1.0 * rare + 0.04)).sum()
    n_common = max(int(common.sum()), 1)
    return Frame(
        kernel, shift, scale, cost, share.sum(), places, n_common, max(len(seen), 1), terms
    )


def sample_rows(X: Matrix) -> Array:
    """A few evenly spaced rows, as a dense float64 array."""
    count = min(max(X.shape[0] // 32, 7) | 1, _SAMPLE_ROWS)
    sample = X[:: max(1, X.shape[0] // count)][:count]
    return np.array(sample.toarray() if is_sparse(sample) else sample, dtype=np.float64)


def median(sample: Array) -> Array:
    """A middle value of each column. Unlike the mean, it ignores outliers and subtracts exactly."""
    return np.sort(sample, axis=0)[len(sample) // 2]


def column_counts(X: Matrix) -> Array:
    """How many of the CSR rows use each column. In pieces, since bincount copies its input."""
    counts, piece = np.zeros(X.shape[1], np.intp), max(X.shape[1], 1 << 20)
    for first in range(0, X.nnz, piece):
        counts += np.bincount(X.indices[first : first + piece], minlength=X.shape[1])
    return counts


def distant_medians(X: Matrix, shares: Array) -> Array:
    """For sparse rows: the medians of the mostly filled columns that lie far from zero."""
    shift = np.zeros(X.shape[1])
    filled = np.flatnonzero(shares > 0.5)
    if len(filled):
        rows = X[:: max(1, X.shape[0] // _SAMPLE_ROWS)]
        middle = np.zeros(X.shape[1])
        middle[filled] = median(sample_rows(rows[:, filled]))
        # A shift copies the rows, so it must be one that dwarfs their spread about it.
        spread = math.sqrt(
            np.median(np.ravel(subtract_from_rows(rows, middle).power(2).sum(axis=1)))
        )
        shift[filled] = middle[filled] * (np.abs(middle[filled]) > 4 * spread)
    return shift


def subtract_from_rows(X: Matrix, shift: Array) -> Matrix:
    """X - shift for canonical CSR rows and a shift that is mostly zeros."""
    columns = np.flatnonzero(shift).astype(np.int32)
    if len(columns) == 0:
        return X
    n = X.shape[0]
    starts = np.arange(n + 1, dtype=np.int32 if n * len(columns) < 2**31 else np.int64) * len(
        columns
    )
    parts = np.tile(shift[columns], n), np.tile(columns, n), starts
    return X - csr(parts, shape=X.shape)
