"""Rows as the linear kernel needs them: products with an explicit vector, read in place.

A row stands for (x − shift, intercept), so vectors have one entry more than there are features.
"""

from libc.string cimport memset

import numpy as np

from .._native.costs cimport UNINTERRUPTED_WORK
from .._native.loops cimport count_of
from .._native.memory cimport doubles, indices

cdef Index PART_GAP = 16  # keeps two threads' partial sums off one cache line
cdef double PART_COST = 20  # times a vector's width: the least work that repays a partial sum of its own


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
        cdef Index batch = 1 + <Index>(2 * UNINTERRUPTED_WORK / self.row_cost), n_parts
        cdef Job job
        while first < n:
            job = Job(<void*>self, ids + first, weights + first, vector, min(batch, n - first), batch)
            n_parts = min(MAX_PARTS, <Index>(job.n * self.row_cost / (TASK_WORK + PART_COST * width)))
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

    cdef double relative_cost(self, Index row) noexcept nogil:
        """Of this row's product, over `row_cost`."""
        return 1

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
        (<Design>job.design).prefetch_row(job.ids[min(k + AHEAD, job.n - 1)])
        job.out[k] = (<Design>job.design).dot(job.ids[k], job.given)
    return 0


cdef int _add_some(void* context, Index task, char* scratch) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef double* out = job.out + task * ((<Design>job.design).n_features + 1 + PART_GAP)
    cdef Index first = task * job.task_rows, end = min(first + job.task_rows, job.n), count, k
    cdef Index[LISTED_ROWS] used
    while first < end:  # listing the rows spares a branch that cannot be predicted, and lets them be fetched
        count = 0
        for k in range(first, min(first + LISTED_ROWS, end)):
            used[count] = k
            count += job.given[k] != 0
        for k in range(count):
            (<Design>job.design).prefetch_row(job.ids[used[min(k + AHEAD, count - 1)]])
            (<Design>job.design).add(job.ids[used[k]], job.given[used[k]], out)
        first += LISTED_ROWS
    return 0


cdef int _measure_some(void* context, Index task, char* scratch) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Index row
    for row in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n)):
        job.out[row] = (<Design>job.design).add_squares(row, 0, NULL)
    return 0
