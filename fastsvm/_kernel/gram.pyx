"""The whole kernel matrix of some rows, computed once. Symmetry halves the computing.

A search keeps it in float32, where it gives the same bits as the column cache and each column is one run
of memory. Small problems that share rows read their blocks from one in float64.
"""

cimport cython
from libc.string cimport memset

import numpy as np

from .._native.loops cimport count_of, loops, prefetch, round_up
from .._native.memory cimport doubles, indices
from .._native.pool cimport ThreadPool
from .products cimport MIRRORED_ROWS
from .rows cimport Rows

cdef Index LONGEST_RUN = 4096


@cython.final
cdef class GramMatrix:
    """Its memory is reused from one kernel to the next, since fresh pages are slow."""

    def __cinit__(self):
        self.values = Buffer()

    def release(self):
        """Give up the memory."""
        self.values, self.n, self.bytes_held = Buffer(), 0, 0

    def share(self, Rows rows not None, ids, ThreadPool pool not None, bint keeps_arguments):
        """Compute the matrix of these rows in float64. Returns the number of values computed.

        If it `keeps_arguments`, it holds what the kernel's exponential, power or tanh is applied to, and so
        can be read for any multiple of γ.
        """
        cdef Index n = len(ids), k
        cdef const Index* chosen = indices(ids, n)
        self.places.resize(rows.n_rows, -1)
        for k in range(n):
            self.places[chosen[k]] = k
        self.products = KernelProducts(rows, pool)
        self.products.keeps_arguments = keeps_arguments
        with nogil:
            self.compute(chosen, n, True)
        return self.products.n_values

    def expansions(self, ids, weights, ends, index, queries, query_ends, gamma_factors, shift_products):
        """Σ weight · (K(query, id) + shift_products[id]) over runs of ids, from a shared matrix.

        `index` names a run, or −1 for none, for each point, fold and pair. Each fold has a run of queries
        and a factor on γ. The sums are by point, query and pair.
        """
        cdef Index n_points = index.shape[0], n_folds = index.shape[1], n_pairs = index.shape[2], n = len(queries)
        cdef Index n_rows = self.places.size(), fold, first, count, padded, k, number, entry, q
        cdef const Index* row = indices(ids, len(ids))
        cdef const double* weight = doubles(weights, len(ids))
        cdef const Index* end = indices(ends, len(ends))
        cdef const Index* runs = indices(index, index.size)
        cdef const Index* query = indices(queries, n)
        cdef const Index* query_end = indices(query_ends, n_folds)
        cdef const double* factor = doubles(gamma_factors, n_folds)
        cdef const double* offset = doubles(shift_products, n_rows)
        sums = np.zeros((n_points, n, n_pairs))
        cdef double* out = doubles(sums, sums.size)
        cdef double* column
        cdef vector[Index] places, last_folds
        cdef vector[double] values, total
        cdef vector[const void*] columns
        last_folds.resize(n_rows, -1)
        with nogil:
            for fold in range(n_folds):
                first = query_end[fold - 1] if fold else 0
                count = query_end[fold] - first
                padded = round_up(count, loops(True).vector_width)
                self.find(query + first, count, places)
                values.resize(n_rows * padded)
                for k in range(n_points * n_pairs):
                    number = runs[(k // n_pairs * n_folds + fold) * n_pairs + k % n_pairs]
                    if number < 0:
                        continue
                    columns.clear()
                    for entry in range(end[number - 1] if number else 0, end[number]):
                        column = values.data() + row[entry] * padded
                        if last_folds[row[entry]] != fold:
                            last_folds[row[entry]] = fold
                            self.read(self.places[row[entry]], places.data(), count, factor[fold], column, padded)
                            for q in range(count if offset else 0):
                                column[q] += offset[row[entry]]
                        columns.push_back(column)
                    total.clear()
                    total.resize(padded, 0)
                    loops(True).add_columns(
                        columns.data(), weight + end[number] - columns.size(), columns.size(), padded, total.data()
                    )
                    for q in range(count):
                        out[(k // n_pairs * n + first + q) * n_pairs + k % n_pairs] = total[q]
        return sums

    cdef int find(self, const Index* ids, Index n, vector[Index]& places) except -1 nogil:
        cdef Index k
        places.resize(n)
        for k in range(n):
            places[k] = self.places[ids[k]]
        return 0

    cdef void read(
        self, Index place, const Index* places, Index n, double gamma_factor, double* out, Index padded
    ) noexcept nogil:
        """Some of one row's values, from a shared matrix. Threads may do this at once."""
        cdef const double* row = <const double*>self.values.data + place * self.stride
        cdef Index k
        for k in range(n):
            out[k] = row[places[k]]
        for k in range(n, padded):
            out[k] = 0
        if self.products.keeps_arguments:
            self.products.rows.apply(gamma_factor, out, padded)

    cdef Index bytes_for(self, Index n, bint is_float64) noexcept nogil:
        return n * self.products.square_stride(n, is_float64) * loops(is_float64).itemsize

    cdef int compute(self, const Index* ids, Index n, bint is_float64) except -1 nogil:
        self.n, self.stride = 0, self.products.square_stride(n, is_float64)
        self.products.square(ids, n, is_float64, self.values.reserve(self.bytes_for(n, is_float64)))
        self.n, self.bytes_held = n, max(self.bytes_held, self.bytes_for(n, is_float64))
        return 0

    cdef inline const float* _row(self, Index key) noexcept nogil:
        return <const float*>self.values.data + key * self.stride

    cdef int add(self, const Index* keys, const double* weights, Index n_keys, double* sums) except -1 nogil:
        """sums += K[:, keys] @ weights"""
        cdef Index n_tasks = round_up(count_of(self.n, LONGEST_RUN), self.products.pool.n_threads)
        self.keys, self.weights, self.n_keys, self.sums = keys, weights, n_keys, sums
        self.task_length = round_up(count_of(self.n, n_tasks), 64)
        self.n_reused += <double>self.n * n_keys
        return self.products.pool.run(
            _add_task, <void*>self, count_of(self.n, self.task_length), 0.2 * self.n * n_keys, 8 * n_keys
        )

    cdef void _add_part(self, Index task, const void** pieces) noexcept nogil:
        cdef Index first = task * self.task_length, k
        for k in range(self.n_keys):
            pieces[k] = self._row(self.keys[k]) + first
        loops(False).add_columns(
            pieces, self.weights, self.n_keys, min(self.task_length, self.n - first), self.sums + first
        )

    cdef int square(self, const Index* keys, Index n_keys, char* out) except -1 nogil:
        """Like KernelProducts.square, for ascending keys."""
        self.keys, self.n_keys = keys, n_keys
        self.out, self.out_stride = <float*>out, self.products.square_stride(n_keys, False)
        self.n_reused += 0.5 * n_keys * n_keys
        self.products.pool.run(_gather_task, <void*>self, count_of(n_keys, MIRRORED_ROWS), 1.0 * n_keys * n_keys, 0)
        return self.products.mirror(n_keys, False, out)

    cdef void _gather_rows(self, Index task) noexcept nogil:
        cdef Index n = self.n_keys, first = (count_of(n, MIRRORED_ROWS) - 1 - task) * MIRRORED_ROWS
        cdef Index end = min(first + MIRRORED_ROWS, n), r, k
        cdef const Index* keys = self.keys
        cdef const float* row
        cdef const float* later
        cdef float* out
        for r in range(first, end):
            row, later, out = self._row(keys[r]), self._row(keys[min(r + 1, n - 1)]), self.out + r * self.out_stride
            for k in range(end):
                prefetch(later + keys[k])
                out[k] = row[keys[k]]
            memset(out + n, 0, (self.out_stride - n) * sizeof(float))


cdef int _add_task(void* gram, Index task, char* scratch) except -1 nogil:
    (<GramMatrix>gram)._add_part(task, <const void**>scratch)
    return 0


cdef int _gather_task(void* gram, Index task, char* scratch) except -1 nogil:
    (<GramMatrix>gram)._gather_rows(task)
    return 0
