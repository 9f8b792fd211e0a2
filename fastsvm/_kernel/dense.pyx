"""Dense rows: a float32 copy for speed, and the caller's own array for float64 tiles."""

from libc.string cimport memset

import numpy as np

from .._native.loops cimport EXP_ABS, EXP_DOT, EXP_SQUARE, SUMMED_FEATURES, Tile, at, count_of, loops
from .._native.memory cimport address, doubles, reals
from .._native.pool cimport ThreadPool

# Past this squared norm, in the exponent's units, ‖x‖² + ‖z‖² − 2xᵀz loses three digits or more.
cdef double CANCELLING_NORM = 1024
cdef Index LANE_BYTES = 16 << 20

cdef struct Packing:
    void* rows
    void* lanes


cdef class DenseRows(FeatureRows):
    def __init__(self, X, transform, ThreadPool pool not None, largest_norm=None, bint keeps_float32=True):
        """X is C-contiguous, float32 or float64."""
        cdef Index n = X.shape[0], d = X.shape[1], r
        self.adopt(transform, n)
        self.n_features, self.shift = d, doubles(transform.shift, d)
        self.source, self.float32_values = X, np.empty((n, d), np.float32) if keeps_float32 else None
        self.source_data = reals(X, n * d)
        self.float32_data = <float*>address(self.float32_values) if keeps_float32 else NULL
        self.source_is_double = X.itemsize == 8
        self.no_shift.resize(d)
        self.typical_terms = self.n_terms(0)
        self.task_rows = 192 if d <= 32 else 48 if d <= 2048 else 12
        for r in range(self.task_rows):
            self.consecutive.push_back(r)
        self.lane_batch = max(1, min(32, LANE_BYTES // (512 * max(d, 1)))) * 32
        with nogil:
            pool.run(_convert_some, <void*>self, count_of(n, self.task_rows), n * (0.7 * d + 5), 0)
        self.measure()
        self.choose_arithmetic(self.largest_norm if largest_norm is None else largest_norm)

    def choose_arithmetic(self, double largest_norm):
        """Settle the form and the precisions for rows that meet others of at most this norm."""
        self.has_float32 = self.float32_values is not None and self.transform.allows_float32(largest_norm)
        if self.transform.kernel.type.distance:
            self.differences = self.manhattan or largest_norm > CANCELLING_NORM
            self.form = EXP_ABS if self.manhattan else EXP_SQUARE if self.differences else EXP_DOT

    cdef double convert(self, Index row, bint is_float64, void* out) noexcept nogil:
        # Differences of the caller's own numbers are exact, even between far-apart clusters.
        cdef bint raw = is_float64 and self.differences
        return loops(is_float64).convert(
            at(self.source_data, row * self.n_features, self.source_is_double), self.source_is_double,
            <const double*>self.no_shift.data() if raw else self.shift,
            1 if raw else self.scale, self.n_features, self.manhattan, out,
        )

    cdef Index n_terms(self, Index row) noexcept nogil:
        return min(self.n_features, SUMMED_FEATURES + count_of(self.n_features, SUMMED_FEATURES))

    cdef Index lane_width(self, bint is_float64) noexcept nogil:
        return loops(is_float64).dense_width

    cdef int fill_lanes(self, Lanes lanes, ThreadPool pool) except -1 nogil:
        cdef Index width = self.lane_width(lanes.is_float64), d = self.n_features
        cdef Packing packing = Packing(<void*>self, <void*>lanes)
        self.reserve_lanes(lanes)
        return pool.run(
            _pack_panel, &packing, lanes.padded // width, lanes.padded * (d + 8.0), 8 * d * (width + 1)
        )

    cdef void pack_panel(self, Lanes lanes, Index panel, char* scratch) noexcept nogil:
        cdef bint is_float64 = lanes.is_float64
        cdef Index width = self.lane_width(is_float64), d = self.n_features, k
        cdef void** features = <void**>scratch
        cdef char* rows = scratch + 8 * d
        for k in range(width):
            if panel * width + k < lanes.count:
                self.convert(lanes.ids[panel * width + k], is_float64, at(rows, k * d, is_float64))
            else:
                memset(at(rows, k * d, is_float64), 0, d * loops(is_float64).itemsize)
        for k in range(d):
            features[k] = at(lanes.panels.data, (panel * d + k) * width, is_float64)
        loops(is_float64).transpose(rows, d, width, d, features)

    cdef Index scratch_bytes(self, Index n_lanes, bint is_float64) noexcept nogil:
        return 8 * self.task_rows * (1 + self.n_features if is_float64 else 1)

    cdef int tile(self, Lanes lanes, Tile* tile, char* scratch) except -1 nogil:
        cdef double* staged = <double*>scratch + self.task_rows
        cdef Index r
        self.describe(lanes, tile, scratch)
        tile.values, tile.row_stride = self.float32_data, self.n_features
        tile.multiplier = -1 if self.manhattan else -0.5
        if lanes.is_float64:
            for r in range(tile.n_rows):
                self.convert(tile.ids[r], True, staged + r * self.n_features)
            tile.values, tile.ids = staged, self.consecutive.data()
            tile.multiplier *= self.scale if self.manhattan else self.scale * self.scale
        loops(lanes.is_float64).dense_tile(tile)
        return 0


cdef int _convert_some(void* rows, Index task, char* scratch) except -1 nogil:
    cdef Index row, d = (<DenseRows>rows).n_features, count = (<DenseRows>rows).task_rows
    cdef float* out = (<DenseRows>rows).float32_data
    for row in range(task * count, min((task + 1) * count, (<DenseRows>rows).n_rows)):
        (<DenseRows>rows).norms[row] = (<DenseRows>rows).convert(row, False, out + row * d if out else NULL)
    return 0


cdef int _pack_panel(void* context, Index panel, char* scratch) except -1 nogil:
    cdef Packing* packing = <Packing*>context
    (<DenseRows>packing.rows).pack_panel(<Lanes>packing.lanes, panel, scratch)
    return 0


def median(sample):
    """A middle value of each column. Unlike the mean, it ignores outliers and subtracts exactly.

    Whole rows are compared and exchanged, which for few rows is several times quicker than sorting columns.
    """
    cdef Index n = sample.shape[0], d = sample.shape[1], end, r, k
    rows = np.array(sample, np.float64, order="C")
    cdef double* values = doubles(rows, n * d)
    cdef double* upper
    cdef double first, second
    for end in range(n - 1, n // 2 - 1, -1):
        for r in range(end):
            upper = values + r * d
            for k in range(d):
                first, second = upper[k], upper[d + k]
                upper[k] = first if first < second else second
                upper[d + k] = first if first > second else second
    return rows[n // 2].copy()
