"""The design matrix of CSR rows."""

cimport cython
from libc.stdint cimport int32_t

import numpy as np

from .._native.costs cimport UNINTERRUPTED_WORK
from .._native.loops cimport Index, at, get, prefetch
from .._native.memory cimport Buffer, address, doubles, elements, indices, reals
from .._native.pool cimport ThreadPool
from .design cimport AHEAD, LISTED_ROWS, Design, Outer

from .._arrays import csr

ctypedef fused real:
    float
    double

# In shorter rows, the processor's wrong guess at the end of a second loop costs more than overlapping gains.
cdef double LONG_ROW = 32


@cython.final
cdef class SparseDesign(Design):
    cdef const Index* starts
    cdef const int32_t* columns
    cdef bint has_long_rows

    def __init__(self, X, shift, double intercept):
        """X is canonical CSR, from which `shift` is already subtracted."""
        self.n_rows, self.n_features = X.shape
        self.arrays = values, starts, columns = X.data, np.asarray(X.indptr, np.intp), np.asarray(X.indices, np.int32)
        self.values, self.is_double = reals(values, X.nnz), values.itemsize == 8
        self.starts, self.columns = indices(starts, self.n_rows + 1), <int32_t*>elements(columns, X.nnz, "il", 4)
        self.shift, self.squared_shift, self.intercept = shift, np.square(shift).sum(), intercept
        lengths = np.diff(starts)
        self.density = max(X.nnz, 1) / <double>self.n_rows / self.n_features
        self.row_cost, self.has_long_rows = _product_cost(X.nnz / <double>self.n_rows), X.nnz > LONG_ROW * self.n_rows
        self.outer_cost = 2 * self.row_cost + 0.6 * np.square(lengths).mean()

    def transposed(self, ids, factors, columns):
        """For each of some ascending columns, a row of its entries in the rows `ids`, times their factors."""
        cdef Index n = len(ids), count = len(columns), r, k, place
        cdef const Index* row = indices(ids, n)
        cdef const Index* column = indices(columns, count)
        cdef const double* factor = doubles(factors, n)
        # Every other column's entries go to a spare row after the last, and so need no branch.
        places, starts = np.full(self.n_features + 1, count, np.int32), np.zeros(count + 2, np.intp)
        cdef int32_t* places_of = <int32_t*>address(places)
        cdef Index* ends = indices(starts, count + 2) + 1
        with nogil:
            for k in range(count):
                places_of[column[k]] = <int32_t>k
            ends[places_of[self.n_features]] = n
            for r in range(n):
                for k in range(self.starts[row[r]], self.starts[row[r] + 1]):
                    ends[places_of[self.columns[k]]] += 1
        np.cumsum(starts, out=starts)
        cursors, values, numbers = starts.copy(), np.empty(starts[count] + 1), np.empty(starts[count] + 1, np.int32)
        cdef Index* cursor = indices(cursors, count + 2)
        cdef double* value = <double*>address(values)
        cdef int32_t* number = <int32_t*>address(numbers)
        with nogil:
            for r in range(n):
                for k in range(self.starts[row[r]], self.starts[row[r] + 1]):
                    place = places_of[self.columns[k]]
                    value[cursor[place]] = factor[r] * get(self.values, k, self.is_double)
                    number[cursor[place]] = <int32_t>r
                    cursor[place] += place < count
                place = places_of[self.n_features]
                value[cursor[place]], number[cursor[place]] = factor[r] * self.intercept, <int32_t>r
                cursor[place] += place < count
        end = starts[count]
        starts = starts[: count + 1].astype(np.int32 if end < 2**31 else np.intp)
        return csr((values[:end], numbers[:end], starts), shape=(count, n))

    cdef double dot(self, Index row, const double* vector) noexcept nogil:
        cdef Index start = self.starts[row], n = self.starts[row + 1] - start, n_paired = n * self.has_long_rows
        cdef double total = self.intercept * vector[self.n_features]
        if self.is_double:
            return total + _sparse_dot(<const double*>self.values + start, self.columns + start, n, n_paired, vector)
        return total + _sparse_dot(<const float*>self.values + start, self.columns + start, n, n_paired, vector)

    cdef void add(self, Index row, double weight, double* vector) noexcept nogil:
        self._add_from(self.starts[row], self.starts[row + 1], weight, vector)

    cdef inline void _add_from(self, Index start, Index end, double weight, double* vector) noexcept nogil:
        cdef const int32_t* columns = self.columns
        cdef const char* values = self.values
        cdef bint is_double = self.is_double
        cdef Index k
        for k in range(start, end):
            vector[columns[k]] += weight * get(values, k, is_double)
        vector[self.n_features] += weight * self.intercept

    cdef double add_squares(self, Index row, double weight, double* vector) noexcept nogil:
        cdef double total = 0, square
        cdef Index k
        for k in range(self.starts[row], self.starts[row + 1]):
            square = get(self.values, k, self.is_double) ** 2
            total += square
            if vector:
                vector[self.columns[k]] += weight * square
        return total

    cdef double relative_cost(self, Index row) noexcept nogil:
        return _product_cost(self.starts[row + 1] - self.starts[row]) / self.row_cost

    cdef void prefetch_row(self, Index row) noexcept nogil:
        cdef Index start = self.starts[row]
        prefetch(self.columns + start)
        prefetch(self.columns + start + 16)
        prefetch(at(self.values, start, self.is_double))
        prefetch(at(self.values, start + 8, self.is_double))
        prefetch(at(self.values, start + 16, self.is_double))

    cdef int add_outer(
        self, const Index* ids, const double* weights, Index n, double sign, double* lower, ThreadPool pool,
        Buffer scratch,
    ) except -1 nogil:
        """Each task has its own columns of the square, so their number does not change the result."""
        cdef Index width = self.n_features + 1, batch = 1 + <Index>(UNINTERRUPTED_WORK / self.outer_cost), first = 0, r
        cdef Outer job = Outer(<void*>self, ids, weights, n, 1, sign, lower, NULL)
        while 2 * job.n_parts <= min(pool.n_threads, self.density * self.n_features):
            job.n_parts *= 2
        while first < n:
            job.ids, job.weights, job.n = ids + first, weights + first, min(batch, n - first)
            pool.run(_add_outer_columns, &job, job.n_parts, job.n * self.outer_cost, 0)
            first += batch
        for r in range(n):
            lower[width * width - 1] += sign * weights[r] * self.intercept * self.intercept
        return 0

    cdef void add_outer_columns(self, const Outer* job, Index part) noexcept nogil:
        cdef Index width = self.n_features + 1, mask = job.n_parts - 1, r, k, first, end, count
        cdef Index[LISTED_ROWS] own
        cdef double weight
        cdef double* column
        for r in range(job.n):
            self.prefetch_row(job.ids[min(r + AHEAD, job.n - 1)])
            first, end, weight = self.starts[job.ids[r]], self.starts[job.ids[r] + 1], job.sign * job.weights[r]
            while first < end:
                count = 0
                for k in range(first, min(first + LISTED_ROWS, end)):
                    own[count] = k
                    count += self.columns[k] & mask == part
                for k in own[:count]:
                    column = job.lower + self.columns[k] * width
                    self._add_from(k, end, weight * get(self.values, k, self.is_double), column)
                first += LISTED_ROWS


cdef int _add_outer_columns(void* job, Index task, char* scratch) except -1 nogil:
    (<SparseDesign>(<Outer*>job).design).add_outer_columns(<Outer*>job, task)
    return 0


cdef inline double _product_cost(double length) noexcept nogil:
    return 8 + 0.8 * length


cdef inline double _sparse_dot(
    const real* values, const int32_t* columns, Index n, Index n_paired, const double* vector
) noexcept nogil:
    cdef double a = 0, b = 0, c = 0, d = 0  # four sums, so that the additions overlap
    cdef Index k = 0
    while k + 4 <= n_paired:
        a += values[k] * vector[columns[k]]
        b += values[k + 1] * vector[columns[k + 1]]
        c += values[k + 2] * vector[columns[k + 2]]
        d += values[k + 3] * vector[columns[k + 3]]
        k += 4
    while k < n:
        a += values[k] * vector[columns[k]]
        k += 1
    return (a + b) + (c + d)
