"""Verification: the residuals whose float32 errors could change the violation are recomputed in float64.

It also measures the noise, which is what float64's own rounding could add when someone else recomputes the
violation. The estimates of error are those of _kernel/errors.pxd.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt

from .._kernel.errors cimport CLASS_SUM_ERROR, LARGE_ERROR_SHARE
from .policy cimport WIDENING
from .variables cimport DECIDING, EVERY_ROW, SUPPORT

# A recomputed residual may differ by this many of float64's own roundings before the estimate counts as wrong.
cdef double FLOAT64_ROUNDINGS = 64


@cython.final
cdef class Verifier:
    def __init__(self, State state not None):
        self.state, self.gradient, self.matrix = state, state.gradient, state.matrix

    cdef int verify(self, const double* bottom, const double* top, Scope scope, Verification* out) except -1 nogil:
        cdef Index position, k
        cdef double clearance, residual, noise, term, size = 0, sum_error = 0, n_terms = 0
        cdef int g
        for k in range(<Index>self.gradient.weights.size()):
            if self.gradient.weights[k] != 0:
                term = fabs(self.gradient.weights[k]) * self.matrix.column_magnitude(k)
                size += term * term
                sum_error += term
                n_terms += 1
        size = LARGE_ERROR_SHARE * sqrt(size)
        sum_error *= CLASS_SUM_ERROR * sqrt(n_terms)
        self.gradient.settle()
        self.positions.clear()
        out.noise = 0
        # Most rows are further from the extremes than any error reaches, and need no estimate of their own.
        cdef double reach = INFINITY
        if scope != EVERY_ROW and not self.matrix.traits.is_small:
            # An error bound is at least four roundings of the row's magnitude.
            reach = self.gradient.largest_error() + (size + 0.25 * sum_error) * self.matrix.largest_error_bound(True)
        for position in range(self.gradient.n_active):
            clearance, residual = INFINITY, self.gradient.residual[position]
            for g in range(self.state.n_groups):
                # A barred move gives infinity or NaN, and min keeps its first argument for either.
                clearance = min(clearance, top[g] - residual - self.state.rise_offsets[g][position])
                clearance = min(clearance, residual - self.state.fall_offsets[g][position] - bottom[g])
            if reach + DBL_EPSILON * fabs(residual) < clearance < INFINITY and (
                scope == DECIDING or self._at(position).beta == 0
            ):
                continue
            noise = size * self.matrix.error_bound(position, True)
            noise += DBL_EPSILON * (fabs(residual) + sum_error * self.matrix.magnitude(position))
            out.noise = max(out.noise, 2 * (noise - clearance))
            if self.gradient.squared_changes[position] > 0 and (
                clearance <= self.gradient.error(position) + noise
                or clearance == INFINITY  # a held-out row, whose residual is its validation score
                or scope == EVERY_ROW or scope == SUPPORT and self._at(position).beta != 0
            ):
                self.positions.push_back(position)
        out.n_recomputed, self.state.unverified_squared = self.positions.size(), 0
        return self._recompute() if out.n_recomputed else 0

    cdef int _recompute(self) except -1 nogil:
        """Replace the chosen residuals by their values in float64, computed from nothing."""
        cdef Index n = self.positions.size(), n_own = 0, k, position
        cdef double error, expected, excess = 0
        # Support vectors go first, so that the values among them can serve both ways.
        for k in range(n if self.matrix.prefers_symmetry() else 0):
            if self._at(self.positions[k]).beta != 0:
                self.positions[k], self.positions[n_own] = self.positions[n_own], self.positions[k]
                n_own += 1
        self.sums.resize(n)
        for k in range(n):
            self.sums[k] = self._at(self.positions[k]).target
        for k in range(<Index>self.gradient.weights.size()):
            self.gradient.queue(k, self.gradient.weights[k])
        self.gradient.merge_duplicates()
        cdef double size = sqrt(self.gradient.queued_squares())
        if n_own:
            self._add_own_columns(n_own)
        self.matrix.add_exact(
            self.positions.data(), n, self.gradient.columns.data(), self.gradient.changes.data(),
            self.gradient.columns.size(), self.sums.data(),
        )
        self.gradient.clear_queue()
        for k in range(n):
            position = self.positions[k]
            error = fabs(self.sums[k] - self.gradient.residual[position])
            expected = self.gradient.error(position) + FLOAT64_ROUNDINGS * (
                size * self.matrix.error_bound(position, True) + DBL_EPSILON * fabs(self._at(position).target)
            )
            if error > excess * expected:
                excess = error / expected
            self.gradient.residual[position], self.gradient.squared_changes[position] = self.sums[k], 0
        # Repeated rows repeat their errors, which then grow faster than the estimate assumes.
        self.gradient.error_factor *= max(1, WIDENING * min(excess, 1e6))
        return 0

    cdef int _add_own_columns(self, Index count) except -1 nogil:
        """Add the columns of the first `count` chosen rows, and leave only the others in the queue."""
        cdef vector[char] is_own = vector[char](self.gradient.weights.size())
        cdef Index k, column
        self.own_weights.resize(count)
        for k in range(count):
            column = self.state.order[self.positions[k]]
            self.own_weights[k], is_own[column] = -self.gradient.weights[column], True
        self.gradient.clear_queue()
        for k in range(<Index>self.gradient.weights.size()):
            self.gradient.queue(k, 0 if is_own[k] else self.gradient.weights[k])
        return self.matrix.add_exact_own(
            self.positions.data(), self.positions.size(), self.own_weights.data(), count, self.sums.data()
        )

    cdef inline Variable* _at(self, Index position) noexcept nogil:
        return &self.state.variables[self.state.order[position]]
