"""A Cholesky factor that grows and shrinks, and that never fails on a singular matrix.

BLAS does the arithmetic, one thread to a fixed block, so the threads do not change the result and
Ctrl-C is seen between blocks. LAPACK's dpotrf offers neither, and stops at the first bad pivot.
"""

cimport cython
from libc.math cimport fabs, sqrt
from libc.string cimport memmove
from scipy.linalg.cython_blas cimport dgemm, drot, dtrsm

import numpy as np

from .._native.blas_calls cimport run_blas
from .._native.loops cimport count_of, loops


# The sides of the blocks, which stay in the second-level cache and leave work for every thread.
cdef enum:
    PANEL = 64
    CHUNK = 96
    STRIP = 32


@cython.final
cdef class Cholesky:
    def __init__(self, ThreadPool pool not None):
        self.pool, self.memory = pool, Buffer()

    cdef int reset(self, Index capacity) except -1 nogil:
        self.size, self.stride = 0, <int>capacity | 1  # an odd stride spreads the columns over the cache
        self.lower = <double*>self.memory.reserve(8 * <Index>self.stride * self.stride)
        self.is_definite = True
        self.spare.resize(capacity)
        self.zeros.resize(capacity)
        self.ridges.resize(capacity)
        self.cosines.resize(capacity)
        self.sines.resize(capacity)
        return 0

    cdef int extend(self, Index size, double ridge) except -1 nogil:
        """Factor further rows, whose lower triangle the caller has written into `lower`.

        Each pivot gains `ridge` times its diagonal entry, and a negative one changes sign.
        """
        cdef Index j
        cdef double n_new = size - self.size, n_below
        self.first, self.size = self.size, <int>size
        if n_new == 0:
            return 0
        for j in range(self.first, size):
            self.ridges[j] = ridge * fabs(self.lower[j * (self.stride + 1)]) + 1e-300
        if size <= PANEL:
            self.panel, self.panel_end = 0, self.size
            self._factor_diagonal()
            return 0
        if self.first:
            run_blas(
                self.pool, _solve_new_rows, <void*>self, count_of(size - self.first, STRIP),
                (0.05 * n_new + 0.2) * self.first * self.first,
            )
        self.panel = self.first
        while self.panel < size:
            self.panel_end, n_below = min(self.panel + PANEL, self.size), size - self.panel
            if self.panel:
                run_blas(
                    self.pool, _update_panel, <void*>self, count_of(size - self.panel, CHUNK),
                    0.05 * n_below * min(PANEL, n_below) * self.panel,
                )
            self._factor_diagonal()
            if self.panel_end < size:
                run_blas(
                    self.pool, _solve_panel, <void*>self, count_of(size - self.panel_end, CHUNK),
                    0.1 * n_below * PANEL * PANEL,
                )
            self.panel = self.panel_end
        return 0

    cdef void _factor_diagonal(self) noexcept nogil:
        """The panel's own square, of which the rows before `first` are done."""
        cdef Index i, j, k, start, end = self.panel_end, stride = self.stride
        cdef double* earlier = self.lower + self.panel * stride
        cdef const void* columns[PANEL]
        cdef double weights[PANEL]
        cdef double* column
        cdef double inverse
        for j in range(self.panel, end):
            column, start = self.lower + j * stride, max(j, self.first)
            for k in range(j - self.panel):
                columns[k], weights[k] = earlier + k * stride + start, -earlier[k * stride + j]
            loops(True).add_columns(columns, weights, j - self.panel, end - start, column + start)
            if j >= self.first:
                self.is_definite &= column[j] + 0.5 * self.ridges[j] > 0
                column[j] = sqrt(fabs(column[j]) + self.ridges[j])
            inverse = 1 / column[j]
            for i in range(max(j + 1, self.first), end):
                column[i] *= inverse

    cdef int remove(self, Index place) except -1 nogil:
        """Delete a row and column, by rotating that column into the later ones.

        The rotation for each later column j is left in cosines[j] and sines[j].
        """
        cdef double* lower = self.lower
        cdef double* spare = self.spare.data()
        cdef Index n = self.size, stride = self.stride, j
        cdef double length
        cdef int count, unit = 1
        memmove(spare + place, lower + place * (stride + 1), 8 * (n - place))
        for j in range(place):
            memmove(lower + j * stride + place, lower + j * stride + place + 1, 8 * (n - place - 1))
        for j in range(place + 1, n):
            length, count = sqrt(lower[j * (stride + 1)] ** 2 + spare[j] ** 2), <int>(n - j)
            self.cosines[j], self.sines[j] = lower[j * (stride + 1)] / length, spare[j] / length
            drot(&count, lower + j * (stride + 1), &unit, spare + j, &unit, &self.cosines[j], &self.sines[j])
            memmove(lower + (j - 1) * (stride + 1), lower + j * (stride + 1), 8 * (n - j))
        self.size -= 1
        return self.pool.count_work(0.25 * (n - place) * (n + 100) + 10 * n)

    cdef void solve(self, double* values, bint transposed) noexcept nogil:
        """Multiply in place by the inverse of L, or of its transpose."""
        cdef const double* column
        cdef Index j, n = self.size
        # BLAS's call would take longer than a small solve, and its lock is shared by all the threads.
        if transposed:
            for j in range(n - 1, -1, -1):
                column = self.lower + j * (self.stride + 1)
                values[j] -= loops(True).dot(column + 1, self.zeros.data(), values + j + 1, n - j - 1)
                values[j] /= column[0]
            return
        for j in range(n):
            column = self.lower + j * (self.stride + 1)
            values[j] /= column[0]
            loops(True).add_row(column + 1, self.zeros.data(), -values[j], n - j - 1, values + j + 1)


def factor_without(matrix, places):
    """Factor a matrix, and then delete the row and column at each place in turn. For tests."""
    cdef Cholesky factor = Cholesky(ThreadPool())
    factor.reset(len(matrix))
    columns = np.frombuffer(factor.memory, float, factor.stride**2).reshape(factor.stride, -1)
    columns[: len(matrix), : len(matrix)] = matrix
    factor.extend(len(matrix), 0)
    for place in places:
        factor.remove(place)
    return np.tril(columns[: factor.size, : factor.size].T)


cdef void _solve_right(double* triangle, int width, double* rows, int n_rows, int stride) noexcept nogil:
    cdef double one = 1
    dtrsm("R", "L", "T", "N", &n_rows, &width, &one, triangle, &stride, rows, &stride)


cdef int _solve_new_rows(void* factor, Index task, char* scratch) except -1 nogil:
    cdef double* lower = (<Cholesky>factor).lower
    cdef int first = (<Cholesky>factor).first, row = first + <int>task * STRIP
    _solve_right(lower, first, lower + row, min(STRIP, (<Cholesky>factor).size - row), (<Cholesky>factor).stride)
    return 0


cdef int _update_panel(void* factor, Index task, char* scratch) except -1 nogil:
    cdef double* lower = (<Cholesky>factor).lower
    cdef int panel = (<Cholesky>factor).panel, stride = (<Cholesky>factor).stride, row = panel + <int>task * CHUNK
    cdef int width = (<Cholesky>factor).panel_end - panel, n_rows = min(CHUNK, (<Cholesky>factor).size - row)
    cdef double one = 1, minus_one = -1
    dgemm("N", "T", &n_rows, &width, &panel, &minus_one, lower + row, &stride, lower + panel, &stride,
          &one, lower + <Index>panel * stride + row, &stride)
    return 0


cdef int _solve_panel(void* factor, Index task, char* scratch) except -1 nogil:
    cdef int panel = (<Cholesky>factor).panel, end = (<Cholesky>factor).panel_end, row = end + <int>task * CHUNK
    cdef int stride = (<Cholesky>factor).stride
    cdef double* columns = (<Cholesky>factor).lower + <Index>panel * stride
    _solve_right(columns + panel, end - panel, columns + row, min(CHUNK, (<Cholesky>factor).size - row), stride)
    return 0
