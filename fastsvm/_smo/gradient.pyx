"""The gradient r = t − Kβ, called the residual, kept up to date as β changes.

The active rows come first and follow every change. Each row also sums the squares of the changes that it
took in float32, from which its accumulated rounding error is estimated.
"""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport sqrt

cdef Index SAMPLED_ROWS = 16  # enough for the typical size of an error


@cython.final
cdef class Gradient:
    def __init__(self, KernelMatrix matrix not None):
        self.matrix = matrix

    cdef int reset(self, Index n, bint has_duplicates) except -1 nogil:
        """Start from zeros. With duplicates, the second half of the columns repeats the first."""
        self.n = self.n_active = n
        self.residual.clear()  # unlike `resize`, `assign` would not turn a failure into MemoryError
        self.residual.resize(n, 0)
        self.squared_changes.clear()
        self.squared_changes.resize(n, 0)
        self.weights.clear()
        self.weights.resize(n, 0)
        self.recent_changes, self.error_factor, self.has_duplicates = 0, 1, has_duplicates
        self.clear_queue()
        return 0

    cdef int set_weight(self, Index column, double weight) except -1 nogil:
        """Queue a change, for `update` to apply."""
        self.queue(column, weight - self.weights[column])
        self.weights[column] = weight
        return 0

    cdef int update(self, bint is_float64) except -1 nogil:
        self.recent_changes += self.apply(0, self.n_active, is_float64)
        return 0

    cdef int subtract_all(self) except -1 nogil:
        """Subtract Kβ from residuals that hold the targets. It is in float64, so no error is counted."""
        cdef Index k, count = 0
        self.columns.resize(self.n)
        self.changes.resize(self.n)
        for k in range(self.n):
            self.columns[count], self.changes[count] = k, -self.weights[k]
            count += self.weights[k] != 0
        self.columns.resize(count)
        self.changes.resize(count)
        self.merge_duplicates()
        self.matrix.add(
            0, self.n, self.columns.data(), self.changes.data(), self.columns.size(), True, self.residual.data()
        )
        self.clear_queue()
        return 0

    cdef void scale(self, double factor) noexcept nogil:
        """Multiply every weight and residual. Every row must be active."""
        cdef Index k
        self.settle()
        for k in range(<Index>self.weights.size()):
            self.weights[k] *= factor
        for k in range(self.n):
            self.residual[k] *= factor
            self.squared_changes[k] *= factor * factor

    cdef int swap(self, Index a, Index b) except -1 nogil:
        self.residual[a], self.residual[b] = self.residual[b], self.residual[a]
        self.squared_changes[a], self.squared_changes[b] = self.squared_changes[b], self.squared_changes[a]
        return self.matrix.swap(a, b)

    cdef void settle(self) noexcept nogil:
        """Add the recent changes to each active row's own sum."""
        cdef Index position
        if self.recent_changes:
            for position in range(self.n_active):
                self.squared_changes[position] += self.recent_changes
        self.recent_changes = 0

    cdef double error(self, Index position) noexcept nogil:
        """A generous estimate of a residual's error, after `settle`."""
        cdef double bound = self.matrix.error_bound(position, not self.matrix.traits.has_float32)
        return self.error_factor * bound * sqrt(self.squared_changes[position])

    cdef double largest_error(self) noexcept nogil:
        cdef double most = 0, each
        for each in self.squared_changes:
            most = max(most, each)
        return self.error_factor * self.matrix.largest_error_bound(not self.matrix.traits.has_float32) * sqrt(most)

    cdef inline int queue(self, Index column, double change) except -1 nogil:
        if change != 0:
            self.columns.push_back(column)
            self.changes.push_back(-change)
        return 0

    cdef bint needs_float64(self, Index start, Index end, double allowance) noexcept nogil:
        """Whether applying the queue to these positions in float32 would add more error than `allowance`."""
        cdef Index step = 1 + (end - start) // SAMPLED_ROWS, count = 0
        cdef double squares = 0
        while start < end:
            squares += self.matrix.error_bound(start, False) ** 2
            count += 1
            start += step
        return squares * self.queued_squares() > count * allowance * allowance

    cdef double queued_squares(self) noexcept nogil:
        cdef double total = 0
        cdef Index k
        for k in range(<Index>self.columns.size()):
            total += (self.changes[k] * self.matrix.column_magnitude(self.columns[k])) ** 2
        return total

    cdef double apply(self, Index start, Index end, bint is_float64) except -1 nogil:
        """Apply the queue to a range of positions, and return what that adds to their squared changes."""
        self.merge_duplicates()
        cdef double squares = self.queued_squares()
        if is_float64 and self.matrix.traits.has_float32:
            squares *= (DBL_EPSILON / FLT_EPSILON) ** 2
        self.matrix.add(
            start, end, self.columns.data(), self.changes.data(), self.columns.size(), is_float64, self.residual.data()
        )
        self.clear_queue()
        return squares

    cdef int merge_duplicates(self) except -1 nogil:
        """Where two queued columns are of the same row, queue the sum of their changes, if it is not 0."""
        cdef Index n = self.columns.size(), half = self.n // 2, k, first, kept = 0
        if not self.has_duplicates:
            return 0
        self.first_entries.resize(half)
        for k in range(n - 1, -1, -1):
            self.first_entries[self.columns[k] % half] = k
        for k in range(n):
            first = self.first_entries[self.columns[k] % half]
            if first < k:
                self.changes[first] += self.changes[k]
                self.changes[k] = 0
        for k in range(n):
            self.columns[kept], self.changes[kept] = self.columns[k], self.changes[k]
            kept += self.changes[k] != 0
        self.columns.resize(kept)
        self.changes.resize(kept)
        return 0

    cdef void clear_queue(self) noexcept nogil:
        self.columns.clear()
        self.changes.clear()
