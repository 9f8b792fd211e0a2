"""The whole kernel matrix of some rows, computed once. Symmetry halves the computing.

A search keeps it in float32, where it gives the same bits as the column cache and each column is one run
of memory. Few rows with many features keep it in float64, in place of the rows.
"""

cimport cython
from libc.string cimport memset
from libcpp.vector cimport vector

import numpy as np

from .._native.loops cimport count_of, loops, prefetch, round_up
from .._native.memory cimport doubles
from .._native.pool cimport ThreadPool
from .products cimport MIRRORED_ROWS
from .rows cimport Rows

from .supplied import PrecomputedRows

cdef Index LONGEST_RUN = 4096


@cython.final
cdef class GramMatrix:
    """Its memory is reused from one kernel to the next, since fresh pages are slow."""

    def __cinit__(self):
        self.values = Buffer()

    def release(self):
        """Give up the memory."""
        self.values, self.n, self.bytes_held = Buffer(), 0, 0

    def as_rows(self, Rows rows not None, ThreadPool pool not None):
        """Compute the matrix of all the rows in float64, and give rows that read their values from it."""
        cdef Index n = rows.n_rows, row
        cdef vector[Index] ids = list(range(n))
        cdef double rounding = 0
        magnitudes, self.products = np.empty(n), KernelProducts(rows, pool)
        with nogil:
            self.compute(ids.data(), n, True)
        for row in range(n):
            doubles(magnitudes, n)[row] = rows.magnitude(row)
            rounding = max(rounding, rows.error_bound(row, True) / (rows.magnitude(row) or 1))
        values = np.frombuffer(self.values, np.float64, n * self.stride).reshape(n, self.stride)
        found = PrecomputedRows(values[:, :n].T, magnitudes)
        found.rounding = max(found.rounding, rounding)
        return found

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
