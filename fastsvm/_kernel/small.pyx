"""The kernel matrix of a small problem, in float64. It is the block of the problem's only working set.

A row is filled when it is first needed: from a Gram matrix that many problems share or, with the same bits,
from the rows. The rows stay for as long as one problem after another has the same ids.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcmp, memset
from libcpp.vector cimport vector

from .._native.costs cimport SMALL_VALUE_COST
from .._native.loops cimport Index, Tile, loops, round_up
from .._native.memory cimport Buffer
from .._native.pool cimport ThreadPool
from .gram cimport GramMatrix
from .matrix cimport KernelMatrix, Traits, Usage
from .products cimport storing_tile
from .rows cimport Rows

cdef Index FEW_ROWS = 32  # so few are quicker to compute together, whether they are needed or not


@cython.final
cdef class SmallMatrix(KernelMatrix):
    cdef GramMatrix gram
    cdef Buffer values
    cdef Index n, stride
    cdef double loaded_factor, n_reused
    cdef bint has_lanes
    cdef vector[char] is_filled
    cdef vector[Index] places
    cdef vector[double] magnitudes, error_bounds
    cdef vector[const void*] columns_in_use

    def __init__(self, Rows rows not None, ThreadPool pool not None, GramMatrix gram):
        super().__init__(rows, pool)
        self.gram, self.values = gram, Buffer()
        self.traits = Traits(SMALL_VALUE_COST, False, True, True, INFINITY, True)

    cdef int load(self, const Index* ids, Index n, bint has_duplicates) except -1 nogil:
        cdef Index k
        if self._is_loaded(ids, n):
            return 0
        self.n = 0
        self.row_ids.assign(ids, ids + n)
        self.loaded_factor, self.has_lanes = self.gamma_factor, False
        if self.gram is not None:
            self.stride = round_up(n, 2 * loops(True).vector_width)
            self.gram.find(ids, n, self.places)
        else:
            self.stride = self.products.square_stride(n, True)
        self.values.reserve(8 * n * self.stride)
        self.is_filled.clear()
        self.is_filled.resize(n, False)
        self.magnitudes.resize(n)
        self.error_bounds.resize(n)
        for k in range(n):
            self.magnitudes[k], self.error_bounds[k] = self.rows.magnitude(ids[k]), self.rows.error_bound(ids[k], True)
        self.n = n
        return 0

    cdef bint _is_loaded(self, const Index* ids, Index n) noexcept nogil:
        cdef bint is_alike = n == self.n and self.gamma_factor == self.loaded_factor
        return is_alike and memcmp(ids, self.row_ids.data(), n * sizeof(Index)) == 0

    cdef inline double* _row(self, Index k) noexcept nogil:
        return <double*>self.values.data + k * self.stride

    cdef Index block_stride(self, Index n, bint is_float64) noexcept nogil:
        return self.stride

    cdef char* block_memory(self, Index n, bint is_float64, Buffer spare) except NULL nogil:
        return self.values.data

    cdef int block(
        self, const Index* positions, const Index* variables, Index n, bint is_float64, bint may_wait, char* out
    ) except -1 nogil:
        return 1

    cdef int block_row(self, Index k) except -1 nogil:
        cdef Index n = self.n
        cdef Tile tile
        if self.is_filled[k]:
            return 0
        if self.gram is not None:
            self.gram.read(self.places[k], self.places.data(), n, self.loaded_factor, self._row(k), self.stride)
            self.n_reused += n
        elif self.rows.is_supplied and not self.rows.needs_gil:
            # The solver uses this row as a column, and a precomputed matrix may not be quite symmetric.
            tile = storing_tile(self.row_ids.data(), n, 1, self._row(k), 1)
            self.rows.pack(self.products.lanes, &self.row_ids[k], 1, True, self.pool)
            self.rows.tile(self.products.lanes, &tile, NULL)
            memset(self._row(k) + n, 0, 8 * (self.stride - n))
            self.products.n_values += n
        elif self.rows.worth_caching or n <= FEW_ROWS or n > self.rows.lane_batch:
            self.products.square(self.row_ids.data(), n, True, self.values.data)
            memset(self.is_filled.data(), True, n)
        else:
            if not self.has_lanes:
                self.products.begin_square(self.row_ids.data(), n, True, self.values.data)
                self.has_lanes = True
            self.products.square_row(k)
        self.is_filled[k] = True
        return 0

    cdef int add(
        self, Index start, Index end, const Index* variables, const double* weights, Index n, bint is_float64,
        double* sums,
    ) except -1 nogil:
        cdef Index k
        self.columns_in_use.resize(n)
        for k in range(n):
            self.block_row(variables[k])
            self.columns_in_use[k] = self._row(variables[k]) + start
        loops(True).add_columns(self.columns_in_use.data(), weights, n, end - start, sums + start)
        return self.pool.count_work(SMALL_VALUE_COST * n * (end - start))

    cdef double error_bound(self, Index position, bint is_float64) noexcept nogil:
        return self.error_bounds[position]

    cdef double magnitude(self, Index position) noexcept nogil:
        return self.magnitudes[position]

    cdef double column_magnitude(self, Index variable) noexcept nogil:
        return self.magnitudes[variable]

    cdef Usage usage(self) noexcept nogil:
        return Usage(self.products.n_values, self.n_reused, self.gram.bytes_held if self.gram is not None else 0)
