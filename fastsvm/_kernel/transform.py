"""Chooses the coordinates and the storage in which rows meet the vector loops."""

import math
from dataclasses import dataclass

import numpy as np

from .._arrays import Array, Matrix, csr, dense, is_sparse
from .._native.pool import ThreadPool
from .compression import compress
from .dense import DenseRows, median
from .int16 import INTEGER_SHARE, Int16Rows, common_step
from .kernel import Kernel
from .rows import FeatureRows
from .sparse import SparseRows

_SAMPLE_ROWS = 31
_DISTANT = 4  # times the rows' spread, from which a median is worth subtracting from sparse rows
# Up to this many features, a dense panel of them all is cheaper than keeping an index as well.
_FEW_FEATURES = 1024
# Past this share of rows, a feature costs less in the panel than in the inverted index.
_COMMON_SHARE = 0.04
# Nominal nanoseconds of a sparse value: its function, a term in the panel, and an index lookup.
_FUNCTION_COST, _PANEL_COST, _LOOKUP_COST = 0.25, 0.035, 0.04
_INT16_ENTRIES = 100_000  # in fewer, looking for a common step takes longer than it could save


@dataclass(frozen=True)
class FeatureTransform:
    """Rows x become (x - shift) * scale. Only rows packed by one transform can meet in a tile."""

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
        self,
        X: Matrix,
        pool: ThreadPool,
        largest_norm: float | None = None,
        keeps_float32: bool = True,
    ) -> FeatureRows:
        """Store validated rows, transformed, to meet rows of `largest_norm` or else each other.

        Without `keeps_float32`, dense rows get no float32 copy and all their tiles are in float64.
        """
        if self.places is None:
            return DenseRows(
                X.toarray() if is_sparse(X) else X, self, pool, largest_norm, keeps_float32
            )
        if not is_sparse(X):
            X = csr(compress(X, pool), shape=X.shape)
        return SparseRows(subtract_from_rows(X, self.shift), self, pool, largest_norm)

    def allows_float32(self, largest_norm: float) -> bool:
        """Whether values and their squares stay well inside float32's range."""
        is_in_range = abs(self.log_magnitude(largest_norm)) < 10
        return largest_norm < self.kernel.type.float32_norm and is_in_range

    def log_magnitude(self, largest_norm: float) -> float:
        """The decimal logarithm of a bound on the kernel's values."""
        kernel = self.kernel
        if kernel.type.distance:
            return 0.0
        base = largest_norm + (abs(kernel.coef0) if "coef0" in kernel.type.parameters else 0)
        power = kernel.degree if "degree" in kernel.type.parameters else 1
        return power * math.log10(base) if base and power else 0.0


def plan_transform(
    X: Matrix, kernel: Kernel, centre: bool = False, shares: Array | None = None
) -> FeatureTransform:
    """Choose between dense and sparse arithmetic by their estimated costs.

    `centre` shifts the rows even where that changes K. If sparse X is only a sample, `shares` says
    how often all the rows use each column.
    """
    n, d = X.shape
    scale, shifts = kernel.type.scale(kernel.gamma), centre or kernel.type.distance
    cost = dense_cost(d)

    if not is_sparse(X) or X.nnz > 0.5 * n * d:
        sample = sample_rows(X)
        plain = FeatureTransform(kernel, median(sample) if shifts else np.zeros(d), scale, cost, d)
        # Compressing dense rows pays only if there are many, and shifts would fill them in.
        if is_sparse(X) or n < 1000 or np.count_nonzero(sample) > 0.4 * sample.size:
            return plain
        shares = np.maximum(np.mean(X[:: n // 250] != 0, axis=0), 1e-3)
        sparse = _sparse_transform(kernel, np.zeros(d), scale, shares)
        far = np.abs(sample).max() * scale > 8 and kernel.type.distance
        return sparse if 1.5 * sparse.cost < cost and not far else plain

    shares = column_counts(X) / n if shares is None else shares
    shift = distant_medians(X) if shifts else np.zeros(d)
    return _sparse_transform(kernel, shift, scale, shares)


def pack_as_int16(
    X: Matrix, usual: FeatureTransform, pool: ThreadPool, may_round: bool = False
) -> Int16Rows | None:
    """Rows as integers, if they allow it and that beats the usual transform.

    A fit does not round its rows: verifying more of them in float64 costs what the integers save.
    """
    n, d = X.shape
    cost = dense_cost(INTEGER_SHARE * d + 8)
    is_quicker = cost < 0.8 * usual.cost
    if is_sparse(X) or usual.kernel.type.distance != 2 or n * d < _INT16_ENTRIES or not is_quicker:
        return None
    sample = sample_rows(X)
    shift = median(sample)
    transform = FeatureTransform(usual.kernel, shift, usual.scale, cost, d)
    if step := common_step(sample, shift):
        rows = Int16Rows(X, transform, pool, step, may_round)
        if rows.all_fit:
            return rows
    return Int16Rows(X, transform, pool, 0, True) if may_round and usual.scale else None


def dense_cost(n_terms: float) -> float:
    """Nominal nanoseconds for a kernel value of dense rows, in float32."""
    return (n_terms + 10) / 40


def _sparse_transform(
    kernel: Kernel, shift: Array, scale: float, shares: Array
) -> FeatureTransform:
    seen = (shares > 0).nonzero()[0]
    share = shares[seen]
    common = share >= (0 if len(seen) <= _FEW_FEATURES else _COMMON_SHARE)
    common[: 0 if common.any() else 1] = True  # unseen features become zeros in the first place
    places = np.full(len(shares), -1, np.int32)
    places[np.concatenate([seen[common], seen[~common]])] = np.arange(len(seen))
    rare, terms = share[~common], share[common].sum()
    cost = _FUNCTION_COST + _PANEL_COST * terms + (rare * (rare + _LOOKUP_COST)).sum()
    n_common = max(int(common.sum()), 1)
    return FeatureTransform(
        kernel, shift, scale, cost, share.sum(), places, n_common, max(len(seen), 1), terms
    )


def _sampled(n: int) -> slice:
    count = min(max(n // 32, 7) | 1, _SAMPLE_ROWS)
    step = max(1, n // count)
    return slice(0, step * count, step)


def sample_rows(X: Matrix) -> Array:
    """A few evenly spaced rows, as a dense float64 array."""
    return np.asarray(dense(X[_sampled(X.shape[0])]), np.float64)


def column_counts(X: Matrix) -> Array:
    """How many of the CSR rows use each column. In pieces, since bincount copies its input."""
    counts, piece = np.zeros(X.shape[1], np.intp), max(X.shape[1], 1 << 20)
    for first in range(0, X.nnz, piece):
        counts += np.bincount(X.indices[first : first + piece], minlength=X.shape[1])
    return counts


def distant_medians(X: Matrix) -> Array:
    """For sparse rows: the medians of the mostly filled columns that lie far from zero."""
    shift, chosen = np.zeros(X.shape[1]), _sampled(X.shape[0])
    starts, ends = X.indptr[:-1][chosen].tolist(), X.indptr[1:][chosen].tolist()
    entries, n = np.concatenate(list(map(np.arange, starts, ends))), len(starts)
    columns, values = X.indices.take(entries), X.data.take(entries).astype(np.float64)
    ordered = np.sort(columns)
    if not len(filled := ordered[n // 2 :][ordered[n // 2 :] == ordered[: -(n // 2) or None]]):
        return shift
    filled = filled[np.append(True, filled[1:] != filled[:-1])]
    rows, places = np.arange(n).repeat(np.subtract(ends, starts)), filled.searchsorted(columns)
    is_filled, sample = filled.take(places, mode="clip") == columns, np.zeros((n, len(filled)))
    sample.put((rows * len(filled) + places)[is_filled], values[is_filled])
    middle = median(sample)
    with np.errstate(over="ignore"):
        squares = np.bincount(rows, (values * ~is_filled) ** 2, n) + ((sample - middle) ** 2).sum(1)
    # A shift copies the rows, so it must be one that dwarfs their spread about it.
    shift[filled] = middle * (np.abs(middle) > _DISTANT * math.sqrt(np.sort(squares)[n // 2]))
    return shift


def subtract_from_rows(X: Matrix, shift: Array) -> Matrix:
    """X - shift for canonical CSR rows and a shift that is mostly zeros."""
    columns = (shift != 0).nonzero()[0].astype(np.int32)  # a mask is several times quicker to scan
    if len(columns) == 0:
        return X
    n = X.shape[0]
    starts = np.arange(n + 1, dtype=np.int32 if n * len(columns) < 2**31 else np.int64) * len(
        columns
    )
    parts = np.tile(shift[columns], n), np.tile(columns, n), starts
    return X - csr(parts, shape=X.shape)
