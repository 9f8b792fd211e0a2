"""The design matrix of a dense array."""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm, dsyrk

import numpy as np

from .._native.blas_calls cimport run_blas
from .._native.costs cimport UNINTERRUPTED_WORK
from .._native.loops cimport Index, at, count_of, get, loops, prefetch
from .._native.memory cimport Buffer, doubles, reals
from .._native.pool cimport ThreadPool
from .design cimport AHEAD, MAX_PARTS, TASK_WORK, Design, Outer

# A block of the square and its gathered rows stay in the second-level cache.
cdef Index GATHERED_ROWS = 384, OUTER_BLOCK = 160, TASK_GATHERED = 32


@cython.final
cdef class DenseDesign(Design):
    cdef const double* shift_data

    def __init__(self, X, shift, double intercept):
        self.n_rows, self.n_features = X.shape
        self.arrays, self.values, self.is_double = X, reals(X, X.size), X.itemsize == 8
        self.shift, self.shift_data, self.intercept = shift, doubles(shift, self.n_features), intercept
        self.squared_shift, self.density, self.row_cost = np.square(shift).sum(), 1, 4 + 0.4 * self.n_features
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
        """The tasks share out the rows if the square is one block, and otherwise its blocks."""
        cdef Index width = self.n_features + 1, n_blocks = count_of(width, OUTER_BLOCK), first = 0, part, i, j
        cdef Index size = width * width, stride = size + GATHERED_ROWS * width
        cdef Outer job = Outer(<void*>self, ids, weights, n, 1, sign, lower, NULL)
        while first < n:
            job.ids, job.weights = ids + first, weights + first
            if n_blocks == 1:
                job.n = min(n - first, 1 + <Index>(UNINTERRUPTED_WORK / self.outer_cost))
                job.n_parts = min(1 + <Index>(job.n * self.outer_cost / (TASK_WORK + 10.0 * stride)), MAX_PARTS)
                job.rows = <double*>scratch.reserve(8 * job.n_parts * stride)
                run_blas(pool, _sum_outer_part, &job, job.n_parts, job.n * self.outer_cost)
                for part in range(job.n_parts):
                    for j in range(width):
                        for i in range(j * width + j, (j + 1) * width):
                            lower[i] += job.rows[(part + 1) * stride - size + i]
            else:
                job.n, job.rows = min(n - first, GATHERED_ROWS), <double*>scratch.reserve(8 * GATHERED_ROWS * width)
                pool.run(_gather_some, &job, count_of(job.n, TASK_GATHERED), job.n * self.row_cost, 0)
                run_blas(pool, _add_outer_block, &job, n_blocks * n_blocks, job.n * self.outer_cost)
            first += job.n
        return 0

    cdef void gather(self, const Outer* job, Index first, Index end, double* rows) noexcept nogil:
        cdef Index d = self.n_features, k
        cdef double root
        for k in range(first, end):
            self.prefetch_row(job.ids[min(k + AHEAD, job.n - 1)])
            root = sqrt(job.weights[k])
            loops(True).convert(self.row(job.ids[k]), self.is_double, self.shift_data, root, d, False, rows)
            rows[d] = root * self.intercept
            rows += d + 1


cdef int _gather_some(void* context, Index task, char* scratch) except -1 nogil:
    cdef Outer* job = <Outer*>context
    cdef Index first = task * TASK_GATHERED, width = (<Design>job.design).n_features + 1
    (<DenseDesign>job.design).gather(job, first, min(first + TASK_GATHERED, job.n), job.rows + first * width)
    return 0


cdef int _sum_outer_part(void* context, Index task, char* scratch) except -1 nogil:
    """Each part has room for its gathered rows, and then for its own square."""
    cdef Outer job = (<Outer*>context)[0]
    cdef Index width = (<Design>job.design).n_features + 1
    cdef Index first = task * job.n // job.n_parts, end = (task + 1) * job.n // job.n_parts
    job.rows += task * (width + GATHERED_ROWS) * width
    job.lower = job.rows + GATHERED_ROWS * width
    memset(job.lower, 0, 8 * width * width)
    while first < end:
        job.n = min(GATHERED_ROWS, end - first)
        (<DenseDesign>job.design).gather(<Outer*>context, first, first + job.n, job.rows)
        _add_outer_block(&job, 0, NULL)
        first += job.n
    return 0


cdef int _add_outer_block(void* context, Index task, char* scratch) except -1 nogil:
    cdef Outer job = (<Outer*>context)[0]
    cdef int width = <int>(<Design>job.design).n_features + 1, n = <int>job.n
    cdef Index n_blocks = count_of(width, OUTER_BLOCK), side = count_of(width, n_blocks)
    cdef Index top = task % n_blocks * side, left = task // n_blocks * side
    cdef int height = <int>min(side, width - top), breadth = <int>min(side, width - left)
    cdef double* corner = job.lower + left * width + top
    cdef double one = 1
    if top == left:
        dsyrk("L", "N", &height, &n, &job.sign, job.rows + top, &width, &one, corner, &width)
    elif top > left:
        dgemm(
            "N", "T", &height, &breadth, &n, &job.sign, job.rows + top, &width, job.rows + left, &width, &one, corner,
            &width,
        )
    return 0
