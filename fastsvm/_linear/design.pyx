"""Rows as the linear kernel needs them: products with an explicit vector, read in place.

A row stands for (x − shift, intercept), so vectors have one entry more than there are features.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm, dsyrk

import numpy as np

from .._native.blas_calls cimport run_blas
from .._native.loops cimport at, count_of, get, loops, prefetch
from .._native.memory cimport address, doubles, elements, indices, reals

from .._arrays import csr


ctypedef fused real:
    float
    double

cdef double TASK_WORK = 30e3
cdef Index MAX_PARTS = 16, GATHERED_ROWS = 384, OUTER_BLOCK = 160
cdef Index PART_GAP = 16  # keeps two threads' partial sums off one cache line


cdef struct Job:
    void* design
    const Index* ids
    const double* given  # the vector to multiply by, or the rows' weights
    double* out
    Index n, task_rows


cdef class Design:
    def multiply(self, ids, vector, ThreadPool pool not None):
        """The rows' products with a vector."""
        cdef Index n = len(ids)
        products = np.empty(n)
        cdef const Index* rows = indices(ids, n)
        cdef const double* given = doubles(vector, self.n_features + 1)
        cdef double* out = doubles(products, n)
        with nogil:
            self.multiply_into(rows, n, given, out, pool)
        return products

    def combine(self, ids, weights, ThreadPool pool not None):
        """The weighted sum of the rows."""
        cdef Index n = len(ids)
        total = np.zeros(self.n_features + 1)
        cdef const Index* rows = indices(ids, n)
        cdef const double* given = doubles(weights, n)
        cdef double* out = doubles(total, self.n_features + 1)
        cdef Buffer scratch = Buffer()
        with nogil:
            self.add_rows(rows, given, n, out, pool, scratch)
        return total

    def squared_norms(self, ThreadPool pool not None):
        """The squared norm of every row, without the intercept."""
        norms = np.empty(self.n_rows)
        cdef Job job = Job(
            <void*>self, NULL, NULL, doubles(norms, self.n_rows), self.n_rows, 1 + <Index>(TASK_WORK / self.row_cost)
        )
        with nogil:
            pool.run(_measure_some, &job, count_of(job.n, job.task_rows), 2 * job.n * self.row_cost, 0)
        return norms

    def column_squares(self, ids, weights):
        """Each column's weighted sum of squares over these rows."""
        cdef Index n = len(ids), k
        sums = np.zeros(self.n_features + 1)
        cdef const Index* rows = indices(ids, n)
        cdef const double* weight = doubles(weights, n)
        cdef double* out = doubles(sums, self.n_features + 1)
        with nogil:
            for k in range(n):
                self.add_squares(rows[k], weight[k], out)
                out[self.n_features] += weight[k] * self.intercept ** 2
        return sums

    cdef int multiply_into(
        self, const Index* ids, Index n, const double* vector, double* out, ThreadPool pool
    ) except -1 nogil:
        cdef Job job = Job(<void*>self, ids, vector, out, n, 1 + <Index>(TASK_WORK / self.row_cost))
        return pool.run(_multiply_some, &job, count_of(n, job.task_rows), n * self.row_cost, 0)

    cdef int add_rows(
        self, const Index* ids, const double* weights, Index n, double* vector, ThreadPool pool,
        Buffer scratch,
    ) except -1 nogil:
        """Sums a fixed number of parts apart, so that the threads do not change the result."""
        cdef Index width = self.n_features + 1, stride = width + PART_GAP, part, k, first = 0
        cdef Index batch = 1 + <Index>(40e6 / self.row_cost), n_parts
        cdef Job job
        while first < n:
            job = Job(<void*>self, ids + first, weights + first, vector, min(batch, n - first), batch)
            n_parts = min(MAX_PARTS, <Index>(job.n * self.row_cost / (TASK_WORK + 20.0 * width)))
            if n_parts > 1:
                job.task_rows, job.out = count_of(job.n, n_parts), <double*>scratch.reserve(8 * n_parts * stride)
                memset(job.out, 0, 8 * n_parts * stride)
            pool.run(_add_some, &job, max(n_parts, 1), job.n * self.row_cost, 0)
            for part in range(n_parts if n_parts > 1 else 0):
                for k in range(width):
                    vector[k] += job.out[part * stride + k]
            first += batch
        return 0

    cdef double dot(self, Index row, const double* vector) noexcept nogil:
        return 0

    cdef void add(self, Index row, double weight, double* vector) noexcept nogil:
        """vector += weight * row"""

    cdef double add_squares(self, Index row, double weight, double* vector) noexcept nogil:
        """Return the features' squared norm. Unless it is null, vector += weight * their squares."""

    cdef void prefetch_row(self, Index row) noexcept nogil:
        """Start to load a row that is needed soon."""

    cdef int add_outer(
        self, const Index* ids, const double* weights, Index n, double sign, double* lower, ThreadPool pool,
        Buffer scratch,
    ) except -1 nogil:
        """lower += sign * Σ weight xxᵀ, on and below the diagonal of a square stored by columns."""


cdef int _multiply_some(void* context, Index task, char* scratch) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Index k
    for k in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n)):
        (<Design>job.design).prefetch_row(job.ids[min(k + 6, job.n - 1)])
        job.out[k] = (<Design>job.design).dot(job.ids[k], job.given)
    return 0


cdef int _add_some(void* context, Index task, char* scratch) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef double* out = job.out + task * ((<Design>job.design).n_features + 1 + PART_GAP)
    cdef Index k
    for k in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n)):
        if job.given[k] != 0:
            (<Design>job.design).add(job.ids[k], job.given[k], out)
    return 0


cdef int _measure_some(void* context, Index task, char* scratch) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Index row
    for row in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n)):
        job.out[row] = (<Design>job.design).add_squares(row, 0, NULL)
    return 0


cdef struct Outer:
    double* rows  # one after another
    double* lower
    int width, n_rows
    double sign


@cython.final
cdef class DenseDesign(Design):
    cdef const double* shift_data

    def __init__(self, X, shift, double intercept):
        self.n_rows, self.n_features = X.shape
        self.arrays, self.values, self.is_double = X, reals(X, X.size), X.itemsize == 8
        self.shift, self.shift_data, self.intercept = shift, doubles(shift, self.n_features), intercept
        self.density, self.row_cost = 1, 4 + 0.4 * self.n_features
        self.outer_cost = 2 * self.row_cost + 0.03 * (self.n_features + 4.0) ** 2

    def transposed(self, ids, factors, columns):
        """For each of some ascending columns, a row of its entries in the rows `ids`, times their factors."""
        features = columns[columns < self.n_features]
        rows = np.full((len(columns), len(ids)), self.intercept)
        rows[: len(features)] = (self.arrays.take(ids, axis=0).take(features, axis=1) - self.shift[features]).T
        rows *= factors
        return rows

    cdef inline const char* row(self, Index row) noexcept nogil:
        return at(self.values, row * self.n_features, self.is_double)

    cdef double dot(self, Index row, const double* vector) noexcept nogil:
        cdef Index d = self.n_features
        return loops(self.is_double).dot(self.row(row), self.shift_data, vector, d) + self.intercept * vector[d]

    cdef void add(self, Index row, double weight, double* vector) noexcept nogil:
        loops(self.is_double).add_row(self.row(row), self.shift_data, weight, self.n_features, vector)
        vector[self.n_features] += weight * self.intercept

    cdef double add_squares(self, Index row, double weight, double* vector) noexcept nogil:
        cdef const char* values = self.row(row)
        cdef Index k
        for k in range(self.n_features if vector else 0):
            vector[k] += weight * (get(values, k, self.is_double) - self.shift_data[k]) ** 2
        return loops(True).convert(values, self.is_double, self.shift_data, 1, self.n_features, False, NULL)

    cdef void prefetch_row(self, Index row) noexcept nogil:
        prefetch(self.row(row))
        prefetch(self.row(row) + 64)

    cdef int add_outer(
        self, const Index* ids, const double* weights, Index n, double sign, double* lower, ThreadPool pool,
        Buffer scratch,
    ) except -1 nogil:
        cdef Index width = self.n_features + 1, n_blocks = count_of(width, OUTER_BLOCK), first = 0, k
        cdef Outer job = Outer(<double*>scratch.reserve(8 * GATHERED_ROWS * width), lower, <int>width, 0, sign)
        cdef double root
        while first < n:
            job.n_rows = <int>min(GATHERED_ROWS, n - first)
            for k in range(job.n_rows):
                self.prefetch_row(ids[min(first + k + 6, n - 1)])
                root = sqrt(weights[first + k])
                loops(True).convert(
                    self.row(ids[first + k]), self.is_double, self.shift_data, root, width - 1, False,
                    job.rows + k * width
                )
                job.rows[k * width + width - 1] = root * self.intercept
            run_blas(pool, _add_outer_block, &job, n_blocks * n_blocks, job.n_rows * self.outer_cost)
            first += job.n_rows
        return 0


cdef int _add_outer_block(void* context, Index task, char* scratch) except -1 nogil:
    cdef Outer job = (<Outer*>context)[0]
    cdef Index n_blocks = count_of(job.width, OUTER_BLOCK), side = count_of(job.width, n_blocks)
    cdef Index top = task % n_blocks * side, left = task // n_blocks * side
    cdef int height = <int>min(side, job.width - top), breadth = <int>min(side, job.width - left)
    cdef double* corner = job.lower + left * job.width + top
    cdef double one = 1
    if top == left:
        dsyrk("L", "N", &height, &job.n_rows, &job.sign, job.rows + top, &job.width, &one, corner, &job.width)
    elif top > left:
        dgemm("N", "T", &height, &breadth, &job.n_rows, &job.sign, job.rows + top, &job.width,
              job.rows + left, &job.width, &one, corner, &job.width)
    return 0


@cython.final
cdef class SparseDesign(Design):
    cdef const Index* starts
    cdef const int32_t* columns

    def __init__(self, X, shift, double intercept):
        """X is canonical CSR, from which `shift` is already subtracted."""
        self.n_rows, self.n_features = X.shape
        self.arrays = values, starts, columns = X.data, np.asarray(X.indptr, np.intp), np.asarray(X.indices, np.int32)
        self.values, self.is_double = reals(values, X.nnz), values.itemsize == 8
        self.starts, self.columns = indices(starts, self.n_rows + 1), <int32_t*>elements(columns, X.nnz, "il", 4)
        self.shift, self.intercept = shift, intercept
        lengths = np.diff(starts)
        self.density = max(X.nnz, 1) / <double>self.n_rows / self.n_features
        self.row_cost = 8 + 0.8 * lengths.mean()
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
        cdef Index start = self.starts[row], n = self.starts[row + 1] - start
        cdef double total = self.intercept * vector[self.n_features]
        if self.is_double:
            return total + _sparse_dot(<const double*>self.values + start, self.columns + start, n, vector)
        return total + _sparse_dot(<const float*>self.values + start, self.columns + start, n, vector)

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
        cdef Index width = self.n_features + 1, r, k, end
        for r in range(n):
            end = self.starts[ids[r] + 1]
            for k in range(self.starts[ids[r]], end):
                self._add_from(
                    k, end, sign * weights[r] * get(self.values, k, self.is_double), lower + self.columns[k] * width
                )
            lower[width * width - 1] += sign * weights[r] * self.intercept * self.intercept
            if r % 64 == 0:
                pool.count_work(64 * self.outer_cost)
        return 0


cdef inline double _sparse_dot(
    const real* values, const int32_t* columns, Index n, const double* vector
) noexcept nogil:
    cdef double a = 0, b = 0, c = 0, d = 0  # four sums, so that the additions overlap
    cdef Index k = 0
    while k + 4 <= n:
        a += values[k] * vector[columns[k]]
        b += values[k + 1] * vector[columns[k + 1]]
        c += values[k + 2] * vector[columns[k + 2]]
        d += values[k + 3] * vector[columns[k + 3]]
        k += 4
    while k < n:
        a += values[k] * vector[columns[k]]
        k += 1
    return (a + b) + (c + d)
