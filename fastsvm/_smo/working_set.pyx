"""The variables that one round optimises, with their block of the kernel matrix."""

cimport cython
from libc.math cimport sqrt

from .._native.costs cimport STEP_COST, STEP_VARIABLE_COST


@cython.final
cdef class WorkingSet:
    def __cinit__(self):
        self.memory = Buffer()

    cdef int compute_block(
        self, KernelMatrix matrix, const Index* positions, const Index* variables, bint is_float64
    ) except -1 nogil:
        cdef Index n = self.entries.size()
        self.is_float64, self.stride, self.matrix = is_float64, matrix.block_stride(n, is_float64), <void*>matrix
        self.is_missing.clear()
        self.kernel = matrix.block_memory(n, is_float64, self.memory)
        if matrix.block(positions, variables, n, is_float64, self.may_wait, self.kernel):
            self.is_missing.resize(n, True)
        return 0

    cdef int require_row(self, Index row) except -1 nogil:
        if not self.is_missing.empty() and self.is_missing[row]:
            self.is_missing[row] = False
            (<KernelMatrix>self.matrix).block_row(row)
        return 0

    cdef double step_work(self) noexcept nogil:
        """Nominal nanoseconds of the last pair steps."""
        return self.n_steps * (STEP_COST + STEP_VARIABLE_COST * self.entries.size())

    cdef void undo(self) noexcept nogil:
        cdef Index k
        for k in range(<Index>self.entries.size()):
            self.entries[k].beta = self.entries[k].start
        self.gain, self.n_steps = 0, 0

    cdef double distance(self) noexcept nogil:
        """How far β has moved, in the norm that rounding errors grow with."""
        cdef double total = 0
        cdef Entry each
        for each in self.entries:
            total += ((each.beta - each.start) * each.magnitude) ** 2
        return sqrt(total)
