"""Rows whose kernel values are supplied: as a precomputed matrix, or by a user's function."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs

import numpy as np

from .._native.loops cimport Index, Tile, count_of, prefetch
from .._native.memory cimport address, doubles
from .._native.pool cimport ThreadPool
from .rows cimport Lanes, Rows


ctypedef fused real:
    float
    double


cdef Index LARGE_MATRIX = 1 << 20


cdef struct Matrix:
    const char* data
    bint is_double
    Index row_stride, lane_stride  # in elements


cdef Matrix _view(array):
    return Matrix(address(array), array.itemsize == 8, array.strides[0] // array.itemsize,
                  array.strides[1] // array.itemsize)


cdef _as_array(const Index* ids, Index n):
    return np.frombuffer((<char*>ids)[:n * sizeof(Index)], np.intp)


cdef void _gather(Matrix matrix, const Index* rows, const Index* lanes, Tile* tile) noexcept nogil:
    """Fill a float64 tile from a matrix. Null ids stand for 0, 1, 2 and so on."""
    if matrix.is_double:
        _gather_from(<const double*>matrix.data, matrix, rows, lanes, tile[0])
    else:
        _gather_from(<const float*>matrix.data, matrix, rows, lanes, tile[0])


cdef void _gather_from(
    const real* data, Matrix matrix, const Index* rows, const Index* lanes, Tile tile
) noexcept nogil:
    cdef Index r, lane, k, place, count
    cdef const real* columns[4]
    cdef double weights[4]
    # Four lanes at a time, so that their misses in memory overlap.
    for lane in range(0, tile.n_lanes, 4):
        count = min(4, tile.n_lanes - lane)
        for k in range(4):
            place = lane + min(k, count - 1)
            columns[k] = data + (lanes[place] if lanes else place) * matrix.lane_stride
            weights[k] = 0
            if tile.coefficients and k < count:
                weights[k] = tile.factor * (<const double*>tile.coefficients)[place]
        for r in range(tile.n_rows):
            place = (rows[r] if rows else r) * matrix.row_stride
            if tile.coefficients:
                tile.sums[r] += (weights[0] * columns[0][place] + weights[1] * columns[1][place]) + (
                    weights[2] * columns[2][place] + weights[3] * columns[3][place]
                )
            else:
                for k in range(count):
                    (<double*>tile.out)[r * tile.out_stride + lane + k] = columns[k][place]


cdef class SuppliedRows(Rows):
    cdef object magnitude_array
    cdef const double* magnitudes
    cdef public double rounding  # a value's error, over the product of its rows' magnitudes

    def __init__(self, magnitudes):
        self.magnitude_array, self.magnitudes = magnitudes, doubles(magnitudes, len(magnitudes))
        self.rounding, self.is_supplied = 4 * DBL_EPSILON, True

    cdef double error_bound(self, Index row, bint is_float64) noexcept nogil:
        return self.rounding * self.magnitudes[row]

    cdef double magnitude(self, Index row) noexcept nogil:
        return self.magnitudes[row]


@cython.final
cdef class PrecomputedRows(SuppliedRows):
    """values[row, lane] is a kernel value. The lanes' ids are its column numbers."""

    cdef readonly object values
    cdef Matrix matrix

    def __init__(self, values, magnitudes):
        super().__init__(magnitudes)
        self.values, self.matrix = values, _view(values)
        self.n_rows, self.cost, self.lane_batch = values.shape[0], 1.2, 1024
        self.is_stored = values.size > LARGE_MATRIX and self.matrix.row_stride == 1
        # Long runs along a stored row, or few enough stored rows for their lines to stay cached.
        self.task_rows = 2048 if self.matrix.row_stride == 1 else 32

    cdef int tile(self, Lanes lanes, Tile* tile, char* scratch) except -1 nogil:
        _gather(self.matrix, tile.ids, lanes.ids.data(), tile)
        return 0


@cython.final
cdef class CallableRows(SuppliedRows):
    """`evaluate(row_ids, lane_ids)` returns a float64 block of the kernel matrix."""

    cdef object evaluate

    def __init__(self, evaluate, magnitudes):
        super().__init__(magnitudes)
        self.evaluate, self.n_rows = evaluate, len(magnitudes)
        self.cost, self.worth_caching, self.needs_gil = 30, True, True
        self.task_rows, self.lane_batch = 4096, 384  # each call has a fixed cost, often a millisecond

    cdef int tile(self, Lanes lanes, Tile* tile, char* scratch) except -1 nogil:
        return self._call(lanes, tile)

    cdef int _call(self, Lanes lanes, Tile* tile) except -1 with gil:
        block = self.evaluate(_as_array(tile.ids, tile.n_rows), _as_array(lanes.ids.data(), tile.n_lanes))
        _gather(_view(block), NULL, NULL, tile)
        return 0


cdef Index BAND = 96


cdef struct Comparison:
    Matrix matrix
    Index n
    double* worst  # for each band of rows


cdef int _compare_band(void* context, Index band, char* scratch) except -1 nogil:
    cdef Comparison job = (<Comparison*>context)[0]
    cdef Index first = band * BAND, end = min(first + BAND, job.n)
    if job.matrix.is_double:
        job.worst[band] = _compare_rows(<const double*>job.matrix.data, job.n, first, end)
    else:
        job.worst[band] = _compare_rows(<const float*>job.matrix.data, job.n, first, end)
    return 0


cdef double _compare_rows(const real* data, Index n, Index first, Index end) noexcept nogil:
    cdef double worst = 0, gap
    cdef Index i, j
    for j in range(first, n):
        for i in range(first, end):
            if i % 8 == 0:
                prefetch(data + min(j + 4, n - 1) * n + i)
            if i % 8 == j % 8:
                prefetch(data + i * n + min(j + 16, n - 1))
            gap = fabs(data[i * n + j] - data[j * n + i])
            if gap > worst:
                worst = gap
    return worst


def asymmetry(values, ThreadPool pool not None):
    """The largest |K[i, j] − K[j, i]| of a square C-contiguous float array, without a copy of it."""
    cdef Index n = values.shape[0], n_bands = count_of(n, BAND)
    worst = np.zeros(n_bands)
    cdef Comparison job = Comparison(_view(values), n, doubles(worst, n_bands))
    with nogil:
        pool.run(_compare_band, &job, n_bands, 1.0 * n * n, 0)
    return float(worst.max())
