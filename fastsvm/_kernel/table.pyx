"""A whole kernel matrix in float32, for many problems on the same rows in the same order.

It gives the same bits as the column cache. It is quicker when most columns are needed, since
symmetry halves the computing and each column is one run of memory.
"""

cimport cython
from libc.string cimport memset

from .loops cimport count_of, loops, prefetch, round_up
from .sweep cimport MIRRORED_ROWS

cdef Index LONGEST_RUN = 4096


@cython.final
cdef class KernelTable:
    """Serves one sweep at a time. Its memory outlasts them, since fresh pages are slow."""

    def __cinit__(self):
        self.values = Buffer()

    def release(self):
        """Give up the memory."""
        self.values, self.n, self.bytes_held = Buffer(), 0, 0

    cdef Index bytes_for(self, Index n) noexcept nogil:
        return n * self.sweep.square_stride(n, False) * sizeof(float)

    cdef int fill(self, const Index* ids, Index n) except -1 nogil:
        self.n, self.stride = 0, self.sweep.square_stride(n, False)
        self.sweep.square(ids, n, False, self.values.reserve(self.bytes_for(n)))
        self.n, self.bytes_held = n, max(self.bytes_held, self.bytes_for(n))
        return 0

    cdef inline const float* _row(self, Index key) noexcept nogil:
        return <const float*>self.values.data + key * self.stride

    cdef int add(self, const Index* keys, const double* weights, Index n_keys, double* sums) except -1 nogil:
        """sums += K[:, keys] @ weights"""
        cdef Index n_tasks = round_up(count_of(self.n, LONGEST_RUN), self.sweep.crew.n_threads)
        self.keys, self.weights, self.n_keys, self.sums = keys, weights, n_keys, sums
        self.task_length = round_up(count_of(self.n, n_tasks), 64)
        self.n_reused += <double>self.n * n_keys
        return self.sweep.crew.run(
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
        """Like Sweep.square, for ascending keys."""
        self.keys, self.n_keys = keys, n_keys
        self.out, self.out_stride = <float*>out, self.sweep.square_stride(n_keys, False)
        self.n_reused += 0.5 * n_keys * n_keys
        self.sweep.crew.run(_gather_task, <void*>self, count_of(n_keys, MIRRORED_ROWS), 1.0 * n_keys * n_keys, 0)
        return self.sweep.mirror(n_keys, False, out)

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


cdef int _add_task(void* table, Index task, char* scratch) except -1 nogil:
    (<KernelTable>table)._add_part(task, <const void**>scratch)
    return 0


cdef int _gather_task(void* table, Index task, char* scratch) except -1 nogil:
    (<KernelTable>table)._gather_rows(task)
    return 0
