"""Dense rows as whole multiples of one step, whose dot products are exact in 16-bit integers.

The processor multiplies those two to a lane, and the ordinary tile then turns the products into kernel
values. Pixels, counts and numbers with few decimals fit such a step. Any other rows can be rounded to one,
which moves each by a known distance.
"""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int16_t
from libc.string cimport memcpy, memset

import numpy as np

from .._native.loops cimport Index, Tile, count_of, loops, round_up
from .._native.memory cimport address, doubles
from .._native.pool cimport ThreadPool
from .dense cimport DenseRows
from .products cimport storing_tile
from .rows cimport Lanes

# Below this squared norm, in steps, an entry fits 16 bits and a product 32.
cdef double LARGEST_NORM = 2.0 ** 30 - 2.0 ** 17
cdef double HEADROOM = 1.25  # for queries that are further out than any support vector
cdef double ROUNDER = 1.5 * 2.0 ** 52  # adding it rounds to a whole number

# The most that 2^(−r²/2) changes for a unit of r is √(ln 2 / e).
STEEPEST_SLOPE = 0.51
INTEGER_SHARE = loops(False).integer_share


@cython.final
cdef class Int16Rows(DenseRows):
    """For the RBF kernel. They are of no use unless `all_fit` or `is_rounded`."""

    cdef readonly bint all_fit  # whether every entry is a multiple of the step, to float32's rounding
    cdef readonly object distances  # of each row from its integers; infinite if they would overflow
    cdef double* distance_data
    cdef object counts
    cdef int16_t* count_data
    cdef Index n_pairs
    cdef readonly double step  # in the user's units
    cdef bint is_exact  # whether they fit to float64's rounding
    cdef bint is_rounded  # whether the integers stand for the rows, whose float64 tiles are then not for use

    def __init__(self, X, transform, ThreadPool pool not None, double step, bint is_rounded=False):
        """A step of 0 stands for the least one that suits these rows, and somewhat longer ones."""
        super().__init__(X, transform, pool, 0.0 if is_rounded else None, False)
        self.step = step or HEADROOM * sqrt(self.largest_norm / LARGEST_NORM) / self.scale
        self.n_pairs, self.is_rounded = count_of(self.n_features, 2), is_rounded
        if not is_rounded and (self.differences or not self.largest_norm < LARGEST_NORM * (step * self.scale) ** 2):
            return
        self.counts, self.distances = np.empty((self.n_rows, 2 * self.n_pairs), np.int16), np.empty(self.n_rows)
        self.count_data, self.distance_data = <int16_t*>address(self.counts), doubles(self.distances, self.n_rows)
        cdef double misfit = 0
        cdef Index row
        with nogil:
            pool.run(
                _count_some, <void*>self, count_of(self.n_rows, self.task_rows), 1.5 * self.n_rows * self.n_features,
                32 * self.n_pairs,
            )
            for row in range(self.n_rows):
                misfit = max(misfit, self.distance_data[row] ** 2 / (1 + self.norms[row]))
        self.all_fit, self.is_exact = misfit <= (4 * FLT_EPSILON) ** 2, misfit <= (4 * DBL_EPSILON) ** 2
        self.has_float32 = self.all_fit or is_rounded

    cdef void count_steps(self, Index row, double* values) noexcept nogil:
        """Store a row as integers, and measure its distance from them."""
        cdef Index n = 2 * self.n_pairs, k
        cdef int16_t* out = self.count_data + row * n
        cdef double step = self.step * self.scale, inverse = 1 / step, whole
        cdef double* rounded = values + n
        if not self.norms[row] < LARGEST_NORM * step * step:
            memset(out, 0, 2 * n)
            self.norms[row], self.distance_data[row] = 0, INFINITY
            return
        values[n - 1] = 0
        self.convert(row, True, values)
        for k in range(n):
            whole = (values[k] * inverse + ROUNDER) - ROUNDER
            out[k], rounded[k] = <int16_t><int>whole, whole * step
        self.distance_data[row] = sqrt(loops(True).convert(values, True, rounded, 1, n, False, NULL))
        if self.is_rounded:
            self.norms[row] = loops(True).convert(rounded, True, self.no_shift.data(), 1, self.n_features, False, NULL)

    cdef Index n_terms(self, Index row) noexcept nogil:
        return 1 if self.is_rounded else DenseRows.n_terms(self, row)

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
        products.multiplier = (self.step * self.scale) ** 2
        loops(lanes.is_float64).integer_tile(&products)
        self.describe(lanes, tile, scratch)
        tile.partial, tile.partial_stride = products.out, products.out_stride
        tile.values, tile.n_features, tile.row_stride = scratch, 0, 0
        loops(lanes.is_float64).dense_tile(tile)
        return 0


cdef int _count_some(void* rows, Index task, char* scratch) except -1 nogil:
    cdef Index count = (<Int16Rows>rows).task_rows, row
    for row in range(task * count, min((task + 1) * count, (<Int16Rows>rows).n_rows)):
        (<Int16Rows>rows).count_steps(row, <double*>scratch)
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
