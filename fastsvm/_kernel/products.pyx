"""Square blocks of the kernel matrix, and its products with vectors, tiled and shared among threads.

Each result is summed by one task in a fixed order, so the number of threads never changes a bit.
"""

cimport cython
from libc.string cimport memset

from .._native.costs cimport MIRRORING_COST
from .._native.loops cimport at, count_of, loops, round_up

cdef Index SYMMETRIC_LANES = 256
cdef Index WIDE_BAND = 128  # each row of a large square is on a page of its own, so a visit should take much


cdef struct Addition:
    void* rows
    void* lanes
    Tile whole


cdef struct Square:
    char* values
    Index n, stride
    bint is_float64


cdef Tile storing_tile(const Index* ids, Index n_rows, Index n_lanes, void* out, Index stride) noexcept nogil:
    cdef Tile tile
    memset(&tile, 0, sizeof(tile))
    tile.ids, tile.n_rows, tile.n_lanes, tile.out, tile.out_stride = ids, n_rows, n_lanes, out, stride
    return tile


@cython.final
cdef class KernelProducts:
    def __init__(self, Rows rows not None, ThreadPool pool not None):
        self.rows, self.pool, self.lanes, self.row_scratch = rows, pool, Lanes(), Buffer()

    cdef int add(
        self, const Index* ids, Index n, Rows sources, const Index* source_ids, const double* weights,
        Index n_sources, bint is_float64, double* sums,
    ) except -1 nogil:
        """sums += K[ids, source_ids] @ weights"""
        cdef Index first = 0, count
        while first < n_sources and n > 0:
            count = min(sources.lane_batch, n_sources - first)
            sources.pack(self.lanes, source_ids + first, count, is_float64, self.pool)
            self.lanes.weigh(weights + first)
            self.add_lanes(ids, n, self.lanes, sums)
            first += count
        return 0

    cdef int add_lanes(self, const Index* ids, Index n, Lanes lanes, double* sums) except -1 nogil:
        cdef Addition job = Addition(<void*>self.rows, <void*>lanes, storing_tile(ids, n, lanes.count, NULL, 0))
        job.whole.coefficients, job.whole.factor, job.whole.sums = lanes.coefficients.data, lanes.factor, sums
        self.n_values += <double>n * lanes.count
        return self.pool.run(
            _add_task, &job, count_of(n, self.rows.task_rows),
            self.rows.value_cost(lanes.is_float64) * n * (lanes.padded + 8),
            self.rows.scratch_bytes(lanes.count, lanes.is_float64), not self.rows.needs_gil,
        )

    cdef Index square_stride(self, Index n, bint is_float64) noexcept nogil:
        # The extra two vectors keep a power-of-two stride from mapping all rows to one cache set.
        cdef Index unit = 2 * loops(is_float64).vector_width
        return round_up(n, max(unit, self.rows.lane_width(is_float64))) + unit

    cdef int square(self, const Index* ids, Index n, bint is_float64, char* out) except -1 nogil:
        """out = K[ids, ids], with rows square_stride apart and finite padding."""
        cdef Index stride = self.square_stride(n, is_float64), r, count, n_rows
        self.job = storing_tile(ids, n, 0, out, stride)
        self.job.keeps_arguments = self.keeps_arguments
        self.task_rows = min(self.rows.task_rows, 48) if not self.rows.needs_gil else self.rows.task_rows
        self.first_lane = 0
        while self.first_lane < n:
            count = min(self.rows.lane_batch, n - self.first_lane)
            self.rows.pack(self.lanes, ids + self.first_lane, count, is_float64, self.pool)
            n_rows = n - self.first_lane - count // 2 if self._mirrors() else n
            self.n_values += <double>n_rows * count
            self.pool.run(
                _square_task, <void*>self, count_of(n, self.task_rows),
                (self.rows.value_cost(is_float64) + 0.1) * n_rows * count,
                self.rows.scratch_bytes(count, is_float64), not self.rows.needs_gil,
            )
            self.first_lane += count
        if self._mirrors():
            self.mirror(n, is_float64, out)
        for r in range(n):  # last, so that the threads share the faults of fresh pages
            memset(at(out, r * stride + n, is_float64), 0, (stride - n) * loops(is_float64).itemsize)
        return 0

    cdef int mirror(self, Index n, bint is_float64, char* out) except -1 nogil:
        """Complete a square whose bands of MIRRORED_ROWS rows are filled up to their diagonal blocks."""
        cdef Square square = Square(out, n, self.square_stride(n, is_float64), is_float64)
        return self.pool.run(_mirror_task, &square, count_of(n, WIDE_BAND), 0.3 * n * n, 8 * WIDE_BAND)

    cdef int begin_square(self, const Index* ids, Index n, bint is_float64, char* out) except -1 nogil:
        """Like `square` for at most one batch of lanes, but each row waits for `square_row`."""
        self.job = storing_tile(ids, 1, n, out, self.square_stride(n, is_float64))
        self.row_scratch.reserve(self.rows.scratch_bytes(n, is_float64))
        return self.rows.pack(self.lanes, ids, n, is_float64, self.pool)

    cdef int square_row(self, Index row) except -1 nogil:
        cdef Tile tile = self.job
        cdef bint is_float64 = self.lanes.is_float64
        tile.ids, tile.out = tile.ids + row, at(tile.out, row * tile.out_stride, is_float64)
        memset(at(tile.out, tile.n_lanes, is_float64), 0, (tile.out_stride - tile.n_lanes) * loops(is_float64).itemsize)
        self.n_values += tile.n_lanes
        return self.rows.tile(self.lanes, &tile, self.row_scratch.data)

    cdef int add_symmetric(self, const Index* ids, const double* weights, Index n, double* sums) except -1 nogil:
        """sums += K[ids, ids] @ weights in float64, computing each value below the diagonal once."""
        cdef Index first = 0, count, n_tasks, task, k, rows = self.rows.task_rows
        cdef double* lane_sums
        while first < n:
            count = min(self.rows.lane_batch, SYMMETRIC_LANES, n - first)
            self.add(ids + first, count, self.rows, ids + first, weights + first, count, True, sums + first)
            self.job = storing_tile(ids + first + count, n - first - count, count, NULL, self.lanes.padded)
            self.job.sums = sums + first + count
            self.weights, n_tasks = weights + first, count_of(self.job.n_rows, rows)
            self.zeros.resize(count)
            self.lane_sums.clear()
            self.lane_sums.resize(n_tasks * count)
            self.n_values += <double>self.job.n_rows * count
            self.pool.run(
                _symmetric_task, <void*>self, n_tasks, self.rows.value_cost(True) * self.job.n_rows * count,
                8 * rows * (self.lanes.padded + 8) + self.rows.scratch_bytes(count, True), not self.rows.needs_gil,
            )
            lane_sums = self.lane_sums.data()
            for task in range(n_tasks):
                for k in range(count):
                    sums[first + k] += lane_sums[task * count + k]
            first += count
        return 0

    cdef int _symmetric_task(self, Index task, char* scratch) except -1 nogil:
        cdef Index first = task * self.rows.task_rows, count = self.job.n_lanes, stride = self.job.out_stride, r
        cdef Index n_rows = min(self.rows.task_rows, self.job.n_rows - first)
        cdef const void** rows = <const void**>(scratch + 8 * self.rows.task_rows * stride)
        cdef Tile tile = storing_tile(self.job.ids + first, n_rows, count, scratch, stride)
        cdef double* sums = self.job.sums + first
        self.rows.tile(self.lanes, &tile, scratch + 8 * self.rows.task_rows * (stride + 8))
        for r in range(n_rows):
            rows[r] = scratch + 8 * r * stride
            sums[r] += loops(True).dot(rows[r], self.zeros.data(), self.weights, count)
        loops(True).add_columns(rows, self.weights + count + first, n_rows, count, self.lane_sums.data() + task * count)
        return 0

    cdef bint _mirrors(self) noexcept nogil:
        return self.rows.value_cost(self.lanes.is_float64) >= MIRRORING_COST

    cdef int _square_task(self, Index task, char* scratch) except -1 nogil:
        cdef Tile tile = self.job
        # The last rows of a triangle are the longest, so they go first.
        cdef Index first = (count_of(tile.n_rows, self.task_rows) - 1 - task) * self.task_rows
        tile.ids += first
        tile.n_rows = min(self.task_rows, tile.n_rows - first)
        tile.out = at(tile.out, first * tile.out_stride + self.first_lane, self.lanes.is_float64)
        tile.n_lanes = self.lanes.count
        if self._mirrors():
            tile.n_lanes = min(tile.n_lanes, round_up(first + tile.n_rows, MIRRORED_ROWS) - self.first_lane)
        return self.rows.tile(self.lanes, &tile, scratch) if tile.n_lanes > 0 else 0


cdef int _mirror_task(void* context, Index task, char* scratch) except -1 nogil:
    cdef Square square = (<Square*>context)[0]
    cdef Index first = task * WIDE_BAND, end = min(first + WIDE_BAND, square.n), band
    for band in range(first // MIRRORED_ROWS, (end - 1) // MIRRORED_ROWS):
        _mirror_block(square, band * MIRRORED_ROWS, (band + 1) * MIRRORED_ROWS, end, <void**>scratch)
    _mirror_block(square, first, end, square.n, <void**>scratch)
    return 0


cdef void _mirror_block(Square square, Index first, Index middle, Index end, void** upper) noexcept nogil:
    """square[first:middle, middle:end] = square[middle:end, first:middle].T"""
    cdef Index r
    for r in range(first, middle):
        upper[r - first] = at(square.values, r * square.stride + middle, square.is_float64)
    loops(square.is_float64).transpose(
        at(square.values, middle * square.stride + first, square.is_float64), square.stride, end - middle,
        middle - first, upper,
    )


cdef int _square_task(void* products, Index task, char* scratch) except -1 nogil:
    return (<KernelProducts>products)._square_task(task, scratch)


cdef int _symmetric_task(void* products, Index task, char* scratch) except -1 nogil:
    return (<KernelProducts>products)._symmetric_task(task, scratch)


cdef int _add_task(void* context, Index task, char* scratch) except -1 nogil:
    cdef Addition* job = <Addition*>context
    cdef Tile tile = job.whole
    cdef Index first = task * (<Rows>job.rows).task_rows
    tile.ids += first
    tile.sums += first
    tile.n_rows = min((<Rows>job.rows).task_rows, tile.n_rows - first)
    return (<Rows>job.rows).tile(<Lanes>job.lanes, &tile, scratch)
