"""The kernel matrix as SMO sees it: a working set's block, an update of the gradient, and exact values.

Rows are named by position, which shrinking reorders, and columns by variable. The three kinds below
recompute the values, cache columns or store the whole matrix, and their `traits` say what that costs. Small
problems have a fourth, in small.pyx.
"""

cimport cython
from libc.math cimport INFINITY

from .._native.loops cimport loops
from .cache cimport ColumnCache
from .gram cimport GramMatrix

# Of the active rows, for shrinking to pay. Cached columns have to follow each reordering, and scattered
# reads of a precomputed matrix cost many times more than a run of them.
cdef double RECOMPUTED_IDLE_SHARE = 0.2, CACHED_IDLE_SHARE = 0.5, PRECOMPUTED_IDLE_SHARE = 0.85
# A warm start keeps the cache, so its swaps pile up. Past this many for each row, replaying them costs
# more than computing the columns again.
cdef Index SWAPS_PER_ROW = 8


cdef class KernelMatrix:
    """Asks the rows for each value whenever it is needed. They compute it, or look it up if it is supplied."""

    def __init__(self, Rows rows not None, ThreadPool pool not None):
        self.rows, self.columns, self.pool, self.products = rows, rows, pool, KernelProducts(rows, pool)
        cdef double share = PRECOMPUTED_IDLE_SHARE if rows.is_stored else RECOMPUTED_IDLE_SHARE
        self.traits = Traits(rows.cost, rows.has_float32, rows.is_stored, rows.is_stored, share, False)

    cdef int load(self, const Index* ids, Index n, bint has_duplicates) except -1 nogil:
        """Become the matrix of these rows."""
        self.row_ids.assign(ids, ids + n)
        self.column_ids.assign(ids, ids + n)
        self.is_symmetric = not has_duplicates
        self.pool.expect_work(0.5 * self.rows.cost * n * min(n, 1000))
        return 0

    cdef int use_columns(self, Rows columns, const Index* ids, Index n) except -1:
        """Take the columns from other rows with the same transform, as a shard on a cluster does."""
        self.columns, self.is_symmetric = columns, False
        self.column_ids.assign(ids, ids + n)
        return 0

    cdef int swap(self, Index front, Index back) except -1 nogil:
        self.row_ids[front], self.row_ids[back] = self.row_ids[back], self.row_ids[front]
        return 0

    cdef void end_swaps(self) noexcept nogil:
        """Called when every row is active again."""

    cdef Index block_stride(self, Index n, bint is_float64) noexcept nogil:
        return self.products.square_stride(n, is_float64)

    cdef char* block_memory(self, Index n, bint is_float64, Buffer spare) except NULL nogil:
        """Where `block` should write."""
        return spare.reserve(n * self.block_stride(n, is_float64) * loops(is_float64).itemsize)

    cdef int block(
        self, const Index* positions, const Index* variables, Index n, bint is_float64, bint may_wait, char* out
    ) except -1 nogil:
        """The square for these variables, at these positions. The positions ascend if it `reads_memory`.

        If its rows `may_wait`, it may return 1 and leave each of them to `block_row`.
        """
        if may_wait and not self.traits.reads_memory and n <= self.rows.lane_batch:
            self.products.begin_square(self._rows_at(positions, n), n, is_float64, out)
            return 1
        return self.products.square(self._rows_at(positions, n), n, is_float64, out)

    cdef int block_row(self, Index row) except -1 nogil:
        return self.products.square_row(row)

    cdef int add(
        self, Index start, Index end, const Index* variables, const double* weights, Index n, bint is_float64,
        double* sums,
    ) except -1 nogil:
        """sums[start:end] += K[start:end, variables] @ weights"""
        return self.products.add(
            self.row_ids.data() + start, end - start, self.columns, self._columns_of(variables, n), weights, n,
            is_float64 or not self.traits.has_float32, sums + start,
        )

    cdef int add_exact(
        self, const Index* positions, Index count, const Index* variables, const double* weights, Index n, double* sums
    ) except -1 nogil:
        """sums += K[positions, variables] @ weights, computed afresh in float64."""
        return self.products.add(
            self._rows_at(positions, count), count, self.columns, self._columns_of(variables, n), weights, n, True, sums
        )

    cdef bint prefers_symmetry(self) noexcept nogil:
        """Whether values are costly enough for `add_exact_own` to pay."""
        return False

    cdef int add_exact_own(
        self, const Index* positions, Index count, const double* weights, Index n, double* sums
    ) except -1 nogil:
        """Like `add_exact`, for the variables at the first n positions. Their square is computed by symmetry."""
        cdef const Index* ids = self._rows_at(positions, count)
        self.products.add_symmetric(ids, weights, n, sums)
        return self.products.add(ids + n, count - n, self.columns, ids, weights, n, True, sums + n)

    cdef double error_bound(self, Index position, bint is_float64) noexcept nogil:
        """The error of this row's values is estimated as this times the column's magnitude."""
        return self.rows.error_bound(self.row_ids[position], is_float64)

    cdef double largest_error_bound(self, bint is_float64) noexcept nogil:
        return self.rows.largest_error_bound(is_float64)

    cdef double magnitude(self, Index position) noexcept nogil:
        """An upper bound on √K(x, x)."""
        return self.rows.magnitude(self.row_ids[position])

    cdef double column_magnitude(self, Index variable) noexcept nogil:
        return self.columns.magnitude(self.column_ids[variable])

    cdef Usage usage(self) noexcept nogil:
        return Usage(self.products.n_values, 0, 0)

    cdef const Index* _rows_at(self, const Index* positions, Index n) except? NULL nogil:
        cdef Index k
        self.chosen_rows.resize(n)
        for k in range(n):
            self.chosen_rows[k] = self.row_ids[positions[k]]
        return self.chosen_rows.data()

    cdef const Index* _columns_of(self, const Index* variables, Index n) except? NULL nogil:
        cdef Index k
        self.chosen_columns.resize(n)
        for k in range(n):
            self.chosen_columns[k] = self.column_ids[variables[k]]
        return self.chosen_columns.data()


cdef class CachedMatrix(KernelMatrix):
    """Keeps the columns that were used last, in float32 if the rows have that."""

    cdef ColumnCache cache

    def __init__(self, Rows rows not None, ThreadPool pool not None, Index budget_bytes):
        super().__init__(rows, pool)
        self.cache = ColumnCache(self.products, budget_bytes)
        self.traits.reads_memory, self.traits.least_idle_share = True, CACHED_IDLE_SHARE

    cdef int load(self, const Index* ids, Index n, bint has_duplicates) except -1 nogil:
        self.cache.clear()
        return KernelMatrix.load(self, ids, n, has_duplicates)

    cdef int swap(self, Index front, Index back) except -1 nogil:
        self.cache.swap(front, back)
        return KernelMatrix.swap(self, front, back)

    cdef void end_swaps(self) noexcept nogil:
        if self.cache.swaps.size() > SWAPS_PER_ROW * self.row_ids.size():
            self.cache.clear()

    cdef int block(
        self, const Index* positions, const Index* variables, Index n, bint is_float64, bint may_wait, char* out
    ) except -1 nogil:
        if is_float64 != self.cache.is_float64:
            return KernelMatrix.block(self, positions, variables, n, is_float64, False, out)
        return self.cache.square(variables, positions, self._rows_at(positions, n), n, out)

    cdef int add(
        self, Index start, Index end, const Index* variables, const double* weights, Index n, bint is_float64,
        double* sums,
    ) except -1 nogil:
        if is_float64 and not self.cache.is_float64:
            return KernelMatrix.add(self, start, end, variables, weights, n, True, sums)
        return self.cache.add(
            self.row_ids.data(), start, end, self.columns, variables, self._columns_of(variables, n), weights, n, sums
        )

    cdef bint prefers_symmetry(self) noexcept nogil:
        return self.is_symmetric

    cdef Usage usage(self) noexcept nogil:
        return Usage(self.products.n_values, self.cache.n_reused, self.cache.bytes_held)


@cython.final
cdef class StoredMatrix(CachedMatrix):
    """For many problems on the same rows, which keep their order. The rows must have float32.

    If it `precomputes` and the budget allows, it computes the whole matrix at once. Otherwise it caches
    whole columns as they are needed, which gives the same bits.
    """

    cdef GramMatrix gram
    cdef public bint precomputes
    cdef bint is_computed
    cdef double n_reused_before

    def __init__(self, Rows rows not None, ThreadPool pool not None, Index budget_bytes, GramMatrix gram not None):
        super().__init__(rows, pool, max(budget_bytes - gram.bytes_held, 0))
        self.gram, gram.products, self.n_reused_before = gram, self.products, gram.n_reused
        self.traits.has_all_columns, self.traits.least_idle_share = True, INFINITY

    cdef int load(self, const Index* ids, Index n, bint has_duplicates) except -1 nogil:
        cdef Index growth = max(self.gram.bytes_for(n, False) - self.gram.bytes_held, 0)
        CachedMatrix.load(self, ids, n, has_duplicates)
        self.is_computed = self.precomputes and self.cache.bytes_held + growth <= self.cache.budget
        if self.is_computed:
            self.gram.compute(ids, n, False)
            self.cache.budget -= growth
        return 0

    cdef int block(
        self, const Index* positions, const Index* variables, Index n, bint is_float64, bint may_wait, char* out
    ) except -1 nogil:
        if self.is_computed and not is_float64:
            return self.gram.square(positions, n, out)
        return CachedMatrix.block(self, positions, variables, n, is_float64, may_wait, out)

    cdef int add(
        self, Index start, Index end, const Index* variables, const double* weights, Index n, bint is_float64,
        double* sums,
    ) except -1 nogil:
        if self.is_computed and not is_float64:
            return self.gram.add(variables, weights, n, sums)
        return CachedMatrix.add(self, start, end, variables, weights, n, is_float64, sums)

    cdef Usage usage(self) noexcept nogil:
        cdef Usage found = CachedMatrix.usage(self)
        found.n_reused += self.gram.n_reused - self.n_reused_before
        found.bytes_held += self.gram.bytes_held
        return found


def kernel_matrix(Rows rows not None, ThreadPool pool not None, Index budget_bytes):
    """The kind that suits one problem on these rows."""
    return CachedMatrix(rows, pool, budget_bytes) if rows.worth_caching else KernelMatrix(rows, pool)
