"""The kernel cache: columns K[:, j] within a memory budget, least recently used out first.

A column covers a leading range of the solver's positions, in pages. When the solver swaps
positions, a column follows at its next use. Cached or not, every value passes through the same sum
in the same order, so the budget never changes a bit of the result.
"""

cimport cython
from cython.operator cimport predecrement

from .._native.loops cimport Tile, at, count_of, get, loops, prefetch, put, round_up
from .._native.memory cimport Buffer
from .products cimport MIRRORED_ROWS, storing_tile

# Slabs double between these sizes, all of which a later fit can take over.
cdef Index FIRST_SLAB = 4 << 20, LARGEST_SLAB = 16 << 20


@cython.final
cdef class ColumnCache:
    def __init__(self, KernelProducts products not None, Index budget_bytes):
        self.products, self.budget, self.slabs = products, budget_bytes, []
        self.is_float64 = not products.rows.has_float32
        self.page_shift = 12 if products.rows.needs_gil else 8
        self.page_rows = 1 << self.page_shift
        self.strip_rows = self.page_rows if products.rows.needs_gil else 96
        self.page_bytes = self.page_rows * loops(self.is_float64).itemsize

    cdef void clear(self) noexcept nogil:
        """Forget every column, and keep the memory."""
        while not self.recency.empty():
            self._release(self.recency.front())
        self.swaps.clear()

    cdef int swap(self, Index front, Index back) except -1 nogil:
        self.swaps.push_back(Swap(front, back))
        return 0

    cdef int _prepare(self, const Index* keys, Index n_keys) except -1 nogil:
        """Mark these columns as in use, and bring them to the present order of positions."""
        cdef Index k, n_stale = 0
        cdef CachedColumn* column
        self.clock += 1
        for k in range(n_keys):
            if keys[k] >= <Index>self.columns.size():
                self.columns.resize(keys[k] + 1)
            column = &self.columns[keys[k]]
            column.last_use = self.clock
            if column.pages.empty():
                column.swaps_done = self.swaps.size()
            else:
                self._mark_newest(keys[k])
                n_stale += self.swaps.size() - column.swaps_done
        self.keys, self.n_keys = keys, n_keys
        return self.products.pool.run(_catch_up_task, <void*>self, n_keys if n_stale else 0, 3.0 * n_stale, 0)

    cdef int _mark_newest(self, Index key) except -1 nogil:
        cdef CachedColumn* column = &self.columns[key]
        self.recency.push_back(key)
        if not column.pages.empty():
            self.recency.erase(column.place)
        column.place = self.recency.end()
        predecrement(column.place)
        return 0

    cdef int square(
        self, const Index* keys, const Index* positions, const Index* ids, Index n, char* out
    ) except -1 nogil:
        """Like KernelProducts.square, for rows at ascending positions whose own columns have these keys."""
        cdef Index k
        # Reading a row's scattered values takes the column's whole length from memory, or a miss each.
        if min(0.4 * positions[n - 1], 5.0 * n) > self.products.rows.cost * (0.5 * n + 100):
            return self.products.square(ids, n, self.is_float64, out)
        self._prepare(keys, n)
        self.missing.clear()
        self.missing_ids.clear()
        for k in range(n):
            if self.columns[keys[k]].length <= positions[n - 1]:
                self.missing.push_back(k)
                self.missing_ids.push_back(ids[k])
        cdef Index n_missing = self.missing.size()
        if 2 * n_missing > n or n_missing > self.products.rows.lane_batch:
            return self.products.square(ids, n, self.is_float64, out)
        self.positions, self.ids, self.out = positions, ids, out
        self.stride = self.products.square_stride(n, self.is_float64)
        self.n_reused += <double>n * (n - n_missing)
        self.products.n_values += <double>n * n_missing
        self.products.pool.run(_gather_task, <void*>self, count_of(n, MIRRORED_ROWS), 1.0 * n * n, 0)
        self.products.rows.pack(
            self.products.lanes, self.missing_ids.data(), n_missing, self.is_float64, self.products.pool
        )
        self.products.pool.run(
            _missing_rows_task, <void*>self, count_of(n, self.strip_rows) if n_missing else 0,
            self.products.rows.cost * n * self.products.lanes.padded, self._scratch_bytes(),
            not self.products.rows.needs_gil,
        )
        return self.products.mirror(n, self.is_float64, out)

    cdef void _gather(self, Index k) noexcept nogil:
        cdef CachedColumn* column = &self.columns[self.keys[k]]
        cdef Index n = self.n_keys, mask = self.page_rows - 1, shift = self.page_shift, i
        cdef const Index* positions = self.positions
        cdef char** pages = column.pages.data()
        cdef bint is_float64 = self.is_float64
        cdef char* row = at(self.out, k * self.stride, is_float64)
        # Scattered values defeat the processor's own prefetching.
        cdef CachedColumn* following = &self.columns[self.keys[min(k + 2, n - 1)]]
        cdef char** later = following.pages.data() if following.length > positions[n - 1] else pages
        for i in range(min(round_up(k + 1, MIRRORED_ROWS), n) if column.length > positions[n - 1] else 0):
            prefetch(at(later[positions[i] >> shift], positions[i] & mask, is_float64))
            put(row, i, get(pages[positions[i] >> shift], positions[i] & mask, is_float64), is_float64)
        for i in range(n, self.stride):
            put(row, i, 0, is_float64)

    cdef int _missing_rows(self, Index task, char* scratch) except -1 nogil:
        cdef Index first = task * self.strip_rows, k
        cdef void** rows = <void**>scratch
        for k in range(<Index>self.missing.size()):
            rows[k] = at(self.out, self.missing[k] * self.stride + first, self.is_float64)
        return self._compute(
            self.ids + first, min(self.strip_rows, self.n_keys - first), rows, scratch + self._pointer_bytes()
        )

    cdef inline Index _pointer_bytes(self) noexcept nogil:
        return round_up(16 * self.n_keys, 64)

    cdef Index _scratch_bytes(self) noexcept nogil:
        """Pointers, then a tile with its own scratch."""
        return (
            self._pointer_bytes() + self.products.lanes.padded * self.page_bytes
            + round_up(self.products.rows.scratch_bytes(self.missing.size(), self.is_float64), 64)
        )

    cdef int _compute(self, const Index* ids, Index n, void** columns, char* scratch) except -1 nogil:
        """Write the lanes' columns for these rows, and leave each pointer past what it received."""
        cdef Index n_lanes = self.missing.size(), padded = self.products.lanes.padded, done = 0, count, k
        cdef Tile tile
        while n_lanes and done < n:
            count = min(self.products.rows.task_rows, n - done)
            tile = storing_tile(ids + done, count, n_lanes, scratch, padded)
            self.products.rows.tile(self.products.lanes, &tile, scratch + padded * self.page_bytes)
            loops(self.is_float64).transpose(scratch, padded, count, n_lanes, columns)
            for k in range(n_lanes):
                columns[k] = at(columns[k], count, self.is_float64)
            done += count
        return 0

    cdef int add(
        self, const Index* ids, Index start, Index end, Rows sources, const Index* keys,
        const Index* source_ids, const double* weights, Index n_keys, double* sums,
    ) except -1 nogil:
        """sums[start:end] += K[ids[start:end], source_ids] @ weights. `keys` name the columns."""
        cdef Index first = 0, k, length
        self._prepare(keys, n_keys)
        self.ids, self.sums = ids, sums
        while first < n_keys:
            self.keys, self.weights = keys + first, weights + first
            self.n_keys = min(sources.lane_batch, n_keys - first)
            # Between two of the columns' lengths, the same columns are missing.
            self.start = start
            while self.start < end:
                self.end = end
                for k in range(self.n_keys):
                    length = self.columns[self.keys[k]].length
                    if self.start < length < self.end:
                        self.end = length
                self._add_segment(sources, source_ids + first)
                self.start = self.end
            first += self.n_keys
        return 0

    cdef int _add_segment(self, Rows sources, const Index* source_ids) except -1 nogil:
        cdef Index k, n = self.end - self.start
        self.missing.clear()
        self.missing_ids.clear()
        for k in range(self.n_keys):
            if self.columns[self.keys[k]].length <= self.start:
                self.missing.push_back(k)
                self.missing_ids.push_back(source_ids[k])
                if self.columns[self.keys[k]].length == self.start:
                    self._extend(self.keys[k], self.end)
        cdef Index n_missing = self.missing.size()
        sources.pack(self.products.lanes, self.missing_ids.data(), n_missing, self.is_float64, self.products.pool)
        self.products.n_values += <double>n * n_missing
        self.n_reused += <double>n * (self.n_keys - n_missing)
        cdef Index padded = self.products.lanes.padded
        return self.products.pool.run(
            _page_task, <void*>self, count_of(self.end, self.page_rows) - self.start // self.page_rows,
            n * (self.products.rows.cost * padded + 0.3 * self.n_keys),
            self._scratch_bytes() + n_missing * self.page_bytes, not self.products.rows.needs_gil,
        )

    cdef int _page_task(self, Index task, char* scratch) except -1 nogil:
        cdef Index page = self.start // self.page_rows + task, corner = page * self.page_rows
        cdef Index first = max(self.start, corner), n = min(self.end, corner + self.page_rows) - first
        cdef char* uncached = scratch + self._scratch_bytes()
        cdef void** pieces = <void**>scratch
        cdef void** fresh = pieces + self.n_keys
        cdef CachedColumn* column
        cdef Index k
        for k in range(self.n_keys):
            column = &self.columns[self.keys[k]]
            if column.length > first:
                pieces[k] = at(column.pages[page], first - corner, self.is_float64)
            else:
                pieces[k] = uncached
                uncached += self.page_bytes
        for k in range(<Index>self.missing.size()):
            fresh[k] = pieces[self.missing[k]]
        self._compute(self.ids + first, n, fresh, scratch + self._pointer_bytes())
        loops(self.is_float64).add_columns(<const void**>pieces, self.weights, self.n_keys, n, self.sums + first)
        return 0

    cdef void _catch_up(self, CachedColumn* column) noexcept nogil:
        cdef Index k, mask = self.page_rows - 1, shift = self.page_shift
        cdef Swap swap
        cdef char* front
        cdef char* back
        cdef double value
        if column.length:
            for k in range(column.swaps_done, <Index>self.swaps.size()):
                swap = self.swaps[k]
                if swap.back < column.length:
                    front, back = column.pages[swap.front >> shift], column.pages[swap.back >> shift]
                    value = get(front, swap.front & mask, self.is_float64)
                    put(front, swap.front & mask, get(back, swap.back & mask, self.is_float64), self.is_float64)
                    put(back, swap.back & mask, value, self.is_float64)
                elif swap.front < column.length:
                    column.length = swap.front
        column.swaps_done = self.swaps.size()

    cdef int _extend(self, Index key, Index length) except -1 nogil:
        """Lengthen a column if there is room. The caller then fills the new part."""
        cdef CachedColumn* column = &self.columns[key]
        cdef Index needed = count_of(length, self.page_rows) - column.pages.size(), _
        if not self._find_pages(needed):
            return 0
        column.pages.reserve(count_of(length, self.page_rows))
        self._mark_newest(key)
        for _ in range(needed):
            column.pages.push_back(self.free_pages.back())
            self.free_pages.pop_back()
        column.length = length
        return 0

    cdef int _find_pages(self, Index count) except -1 nogil:
        """Whether `count` pages are free, or can be freed from columns outside the job in hand."""
        while <Index>self.free_pages.size() < count:
            if self.bytes_held + self.page_bytes <= self.budget:
                self._add_slab()
            elif not self.recency.empty() and self.columns[self.recency.front()].last_use < self.clock:
                self._release(self.recency.front())
            else:
                return 0
        return 1

    cdef void _release(self, Index key) noexcept nogil:
        cdef CachedColumn* column = &self.columns[key]
        while not column.pages.empty():
            self.free_pages.push_back(column.pages.back())
            column.pages.pop_back()
        column.pages.shrink_to_fit()
        column.length = 0
        self.recency.erase(column.place)

    cdef int _add_slab(self) except -1 with gil:
        cdef Index size = min(max(self.bytes_held, FIRST_SLAB), LARGEST_SLAB, self.budget - self.bytes_held)
        cdef Index n_pages = size // self.page_bytes, page
        cdef Buffer slab = Buffer(False)
        try:
            slab.reserve(n_pages * self.page_bytes)
        except MemoryError:  # a smaller cache only costs time
            self.budget = self.bytes_held
            return 0
        self.slabs.append(slab)
        self.bytes_held += n_pages * self.page_bytes
        self.free_pages.reserve(2 * self.bytes_held // self.page_bytes)
        for page in range(n_pages - 1, -1, -1):
            self.free_pages.push_back(slab.data + page * self.page_bytes)
        return 0


cdef int _catch_up_task(void* cache, Index task, char* scratch) except -1 nogil:
    (<ColumnCache>cache)._catch_up(&(<ColumnCache>cache).columns[(<ColumnCache>cache).keys[task]])
    return 0


cdef int _page_task(void* cache, Index task, char* scratch) except -1 nogil:
    return (<ColumnCache>cache)._page_task(task, scratch)


cdef int _gather_task(void* cache, Index task, char* scratch) except -1 nogil:
    cdef Index k
    for k in range(task * MIRRORED_ROWS, min((task + 1) * MIRRORED_ROWS, (<ColumnCache>cache).n_keys)):
        (<ColumnCache>cache)._gather(k)
    return 0


cdef int _missing_rows_task(void* cache, Index task, char* scratch) except -1 nogil:
    return (<ColumnCache>cache)._missing_rows(task, scratch)
