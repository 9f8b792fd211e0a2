"""Dense rows of whole multiples of one step, such as pixels, counts or numbers with few decimals.

Their dot products are exact in 16-bit integers, which the processor multiplies two to a lane. The
ordinary tile then turns the products into kernel values, in either precision.
"""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.stdint cimport int16_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

import numpy as np

from .._native.loops cimport Index, Tile, count_of, loops, round_up
from .._native.memory cimport address
from .._native.pool cimport ThreadPool
from .dense cimport DenseRows
from .products cimport storing_tile
from .rows cimport Lanes

# Below this squared norm, in steps, an entry fits 16 bits and a product 32.
cdef double LARGEST_NORM = 2.0 ** 30 - 2.0 ** 17
cdef double ROUNDER = 1.5 * 2.0 ** 52  # adding it rounds to a whole number

INTEGER_SHARE = loops(False).integer_share


@cython.final
cdef class Int16Rows(DenseRows):
    """For the RBF kernel. They are of no use unless `all_fit`."""

    cdef readonly bint all_fit  # whether every entry is a multiple of the step, to float32's rounding
    cdef object counts
    cdef int16_t* count_data
    cdef Index n_pairs
    cdef double step  # in the transform's units
    cdef bint is_exact  # and to float64's
    cdef vector[double] misfits  # for each task, its rows' worst squared distance from the multiples

    def __init__(self, X, transform, ThreadPool pool not None, double step):
        super().__init__(X, transform, pool, None, False)
        self.step, self.n_pairs = step * self.scale, count_of(self.n_features, 2)
        if self.differences or not self.largest_norm < LARGEST_NORM * self.step ** 2:
            return
        self.counts = np.empty((self.n_rows, 2 * self.n_pairs), np.int16)
        self.count_data = <int16_t*>address(self.counts)
        self.misfits.resize(count_of(self.n_rows, self.task_rows))
        with nogil:
            pool.run(
                _count_some, <void*>self, self.misfits.size(), 1.5 * self.n_rows * self.n_features,
                16 * self.n_pairs,
            )
        cdef double misfit = max(self.misfits)
        self.all_fit = self.has_float32 = misfit <= (4 * FLT_EPSILON) ** 2
        self.is_exact = misfit <= (4 * DBL_EPSILON) ** 2

    cdef double count_steps(self, Index row, double* values) noexcept nogil:
        """Store a row as integers. Returns its squared distance from them, relative to its norm."""
        cdef int16_t* out = self.count_data + 2 * row * self.n_pairs
        cdef double even = 0, odd = 0, step = self.step, inverse = 1 / self.step, whole
        cdef Index k
        values[2 * self.n_pairs - 1] = 0
        self.convert(row, True, values)
        for k in range(2 * self.n_pairs):
            whole = (values[k] * inverse + ROUNDER) - ROUNDER
            out[k], values[k] = <int16_t><int>whole, values[k] - whole * step
        for k in range(self.n_pairs):
            even += values[2 * k] ** 2
            odd += values[2 * k + 1] ** 2
        return (even + odd) / (1 + self.norms[row])

    cdef inline bint takes_integers(self, bint is_float64) noexcept nogil:
        return self.is_exact or not is_float64

    cdef double value_cost(self, bint is_float64) noexcept nogil:
        return self.cost if self.takes_integers(is_float64) else DenseRows.value_cost(self, is_float64)

    cdef Index lane_width(self, bint is_float64) noexcept nogil:
        return loops(is_float64 and not self.is_exact).dense_width

    cdef void pack_panel(self, Lanes lanes, Index panel, char* scratch) noexcept nogil:
        if not self.takes_integers(lanes.is_float64):
            DenseRows.pack_panel(self, lanes, panel, scratch)
            return
        # A pair of integers moves as one float.
        cdef Index width = loops(False).dense_width, n = self.n_pairs, k
        cdef void** features = <void**>scratch
        cdef char* rows = scratch + 8 * n
        for k in range(width):
            if panel * width + k < lanes.count:
                memcpy(rows + 4 * k * n, self.count_data + 2 * n * lanes.ids[panel * width + k], 4 * n)
            else:
                memset(rows + 4 * k * n, 0, 4 * n)
        for k in range(n):
            features[k] = lanes.panels.data + 4 * (panel * n + k) * width
        loops(False).transpose(rows, n, width, n, features)

    cdef Index scratch_bytes(self, Index n_lanes, bint is_float64) noexcept nogil:
        if not self.takes_integers(is_float64):
            return DenseRows.scratch_bytes(self, n_lanes, is_float64)
        return 8 * self.task_rows * (1 + round_up(n_lanes, loops(False).dense_width))

    cdef int tile(self, Lanes lanes, Tile* tile, char* scratch) except -1 nogil:
        if not self.takes_integers(lanes.is_float64):
            return DenseRows.tile(self, lanes, tile, scratch)
        cdef Tile products = storing_tile(
            tile.ids, tile.n_rows, tile.n_lanes, scratch + 8 * self.task_rows, lanes.padded
        )
        products.panels, products.values = lanes.panels.data, self.count_data
        products.n_features = products.row_stride = self.n_pairs
        products.multiplier = self.step * self.step
        loops(lanes.is_float64).integer_tile(&products)
        self.describe(lanes, tile, scratch)
        tile.partial, tile.partial_stride = products.out, products.out_stride
        tile.values, tile.n_features, tile.row_stride = scratch, 0, 0
        loops(lanes.is_float64).dense_tile(tile)
        return 0


cdef int _count_some(void* rows, Index task, char* scratch) except -1 nogil:
    cdef Index count = (<Int16Rows>rows).task_rows, row
    cdef double worst = 0
    for row in range(task * count, min((task + 1) * count, (<Int16Rows>rows).n_rows)):
        worst = max(worst, (<Int16Rows>rows).count_steps(row, <double*>scratch))
    (<Int16Rows>rows).misfits[task] = worst
    return 0


def common_step(sample, shift):
    """The step between the values in these rows, if they seem to have one, and otherwise 0."""
    values = np.sort(np.abs(sample - shift), axis=None)
    largest, gaps = values[len(values) - 1], np.diff(values)
    gaps = gaps[gaps > 1e-6 * largest]
    n_steps = round(largest / gaps.min()) if len(gaps) else 0
    if not 0 < n_steps < 2 ** 15:
        return 0.0
    counts = values * (n_steps / largest)
    return float(largest / n_steps) if np.abs(counts - counts.round()).max() < 1e-6 * n_steps else 0.0
