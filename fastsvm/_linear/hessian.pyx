"""Solves Newton's system (R + factor · Σ_J weight xxᵀ) step = given, for the rows J near the margin.

R is the identity, apart from its last entry, which is the bias's own curvature.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport exp, log
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from .._native.loops cimport round_up
from .._native.memory cimport doubles, indices
from .._qp.cholesky cimport Cholesky

cdef double RIDGE = 16 * DBL_EPSILON
cdef double MOST_WEAR = 64  # times the weight in the sum, after which it is summed afresh
cdef double GRADIENT_REDUCTION = 1e-3  # of its squared norm, in one inexact solve
cdef Index MAX_CONJUGATE_STEPS = 400


cdef class Hessian:
    def __init__(self, Design design not None, ThreadPool pool not None):
        self.design, self.pool, self.width, self.scratch = design, pool, design.n_features + 1, Buffer()

    cdef int bind(self, const Index* ids, const double* weights, Index n) except -1 nogil:
        """Turn to other variables, none of which is in J."""
        self.all_ids, self.all_weights = ids, weights
        self.is_in.clear()
        self.is_in.resize(round_up(n + 1, 8))  # never empty, and so never null
        return 0

    cdef Index _list(self, const char* included, const char* excluded) except -1 nogil:
        """Set `ids` and `weights` to the variables of one mask that are not in the other, which may be null."""
        cdef const uint64_t* ones = <const uint64_t*>included
        cdef const uint64_t* others = <const uint64_t*>excluded
        cdef Index n_words = self.is_in.size() // 8, count = 0, word, k
        for word in range(n_words):  # the product adds up the word's bytes in its highest one
            count += (ones[word] & ~(others[word] if others else 0)) * 0x0101010101010101ULL >> 56
        self.ids.resize(count + 1)
        self.weights.resize(count)
        cdef Index* ids = self.ids.data()
        count = 0
        for word in range(n_words):
            if ones[word] & ~(others[word] if others else 0):
                for k in range(8 * word, 8 * word + 8):
                    ids[count] = k
                    count += included[k] > (excluded[k] if excluded else 0)
        for k in range(count):
            ids[k], self.weights[k] = self.all_ids[ids[k]], self.all_weights[ids[k]]
        return count

    cdef int solve(self, double factor, double bias_curvature, double* step) except -1 nogil:
        """Overwrite the right-hand side with the step."""


@cython.final
cdef class FactoredHessian(Hessian):
    """For few features: keeps the sum, updated by the rows that join and leave J, and factors it."""

    cdef Cholesky factor
    cdef Buffer memory
    cdef double* gram
    cdef vector[char] is_held  # a mask of the variables in the sum
    cdef vector[Index] used
    cdef Index n_held
    cdef double total, wear  # the weight in the sum, and all that has passed through it, which its rounding follows

    def __init__(self, Design design not None, ThreadPool pool not None):
        super().__init__(design, pool)
        self.is_exact, self.factor, self.memory = True, Cholesky(pool), Buffer()

    cdef int bind(self, const Index* ids, const double* weights, Index n) except -1 nogil:
        Hessian.bind(self, ids, weights, n)
        self.gram, self.n_held = <double*>self.memory.reserve(8 * self.width * self.width), 0
        self.is_held.clear()
        self.is_held.resize(self.is_in.size())
        return 0

    cdef int solve(self, double factor, double bias_curvature, double* step) except -1 nogil:
        cdef Index i, j, width = self.width
        self._update()
        # A feature that no row of J has is its own equation, which the right-hand side already solves.
        self.used.clear()
        for j in range(width):
            if self.gram[j * (width + 1)] > 0 or j + 1 == width:
                self.used.push_back(j)
        cdef Index size = self.used.size()
        cdef const Index* used = self.used.data()
        cdef double* values = <double*>self.scratch.reserve(8 * size)
        cdef double* column
        cdef const double* source
        self.factor.reset(size)
        for j in range(size):
            column, source = self.factor.lower + j * self.factor.stride, self.gram + used[j] * width
            for i in range(j, size):
                column[i] = factor * source[used[i]]
            column[j], values[j] = max(column[j], 0) + (1 if j + 1 < size else bias_curvature), step[used[j]]
        self.factor.extend(size, RIDGE)
        self.factor.solve(values, False)
        self.factor.solve(values, True)
        for j in range(size):
            step[used[j]] = values[j]
        return 0

    cdef int _update(self) except -1 nogil:
        cdef Index j
        cdef Index n_leaving = self._list(self.is_held.data(), self.is_in.data())
        if 2 * n_leaving >= self.n_held or self.wear > MOST_WEAR * (self.total - self._listed_weight()):
            for j in range(self.width):
                memset(self.gram + j * (self.width + 1), 0, 8 * (self.width - j))
            memset(self.is_held.data(), 0, self.is_held.size())
            self.n_held, self.total, self.wear = 0, 0, 0
        else:
            self._add_listed(-1)
        self._list(self.is_in.data(), self.is_held.data())
        self._add_listed(1)
        memcpy(self.is_held.data(), self.is_in.data(), self.is_in.size())
        return 0

    cdef double _listed_weight(self) noexcept nogil:
        cdef double total = 0, weight
        for weight in self.weights:
            total += weight
        return total

    cdef int _add_listed(self, int sign) except -1 nogil:
        cdef Index count = self.weights.size()
        cdef double weight = self._listed_weight()
        self.n_held, self.total, self.wear = self.n_held + sign * count, self.total + sign * weight, self.wear + weight
        return self.design.add_outer(
            self.ids.data(), self.weights.data(), count, sign, self.gram, self.pool, self.scratch
        )


@cython.final
cdef class IteratedHessian(Hessian):
    """For many features: conjugate gradients, preconditioned by the diagonal where it is uneven."""

    cdef vector[double] scales, remainder, direction, image, products

    cdef int solve(self, double factor, double bias_curvature, double* step) except -1 nogil:
        cdef Index n = self._list(self.is_in.data(), NULL), width = self.width, last = width - 1, k, _
        cdef double size = 0, first_size, next_size, along, total = 0, typical = 0, n_used = 0
        self.scales.clear()
        self.scales.resize(width, 0)
        self.remainder.assign(step, step + width)
        self.direction.resize(width)
        self.image.resize(width)
        self.products.resize(n)
        cdef double* scales = self.scales.data()
        cdef double* remainder = self.remainder.data()
        cdef double* direction = self.direction.data()
        cdef double* image = self.image.data()
        for k in range(n):
            self.design.add_squares(self.ids[k], factor * self.weights[k], scales)
            total += factor * self.weights[k]
        for k in range(last):
            n_used += scales[k] > 0
            typical += log(1 + scales[k])
        # With more features than rows, most eigenvalues are exactly 1, and scaling would spread them.
        # So only the columns that stand far out are scaled.
        typical = 1 if n >= n_used else 30 * exp(typical / n_used)
        scales[last] = total * self.design.intercept ** 2
        for k in range(width):
            scales[k] = 1 / ((1 if k < last else bias_curvature) + scales[k] / typical)
            step[k], direction[k] = 0, scales[k] * remainder[k]
            size += remainder[k] * direction[k]
        first_size = size

        for _ in range(MAX_CONJUGATE_STEPS):
            if not size > GRADIENT_REDUCTION * first_size:
                break
            self.design.multiply_into(self.ids.data(), n, direction, self.products.data(), self.pool)
            for k in range(n):
                self.products[k] *= factor * self.weights[k]
            self.image.assign(direction, direction + width)
            image[last] *= bias_curvature
            self.design.add_rows(self.ids.data(), self.products.data(), n, image, self.pool, self.scratch)
            along, next_size = 0, 0
            for k in range(width):
                along += direction[k] * image[k]
            for k in range(width):
                step[k] += size / along * direction[k]
                remainder[k] -= size / along * image[k]
                next_size += scales[k] * remainder[k] ** 2
            for k in range(width):
                direction[k] = scales[k] * remainder[k] + next_size / size * direction[k]
            size = next_size
            self.pool.count_work(5.0 * width)
        return 0


cdef Hessian hessian_for(Design design, ThreadPool pool, bint is_factored):
    return (FactoredHessian if is_factored else IteratedHessian)(design, pool)


def newton_step(Design design not None, ThreadPool pool not None, weights, given, bint is_factored):
    """Solve (I + Σ weight xxᵀ) step = given, over all the rows."""
    cdef Hessian hessian = hessian_for(design, pool, is_factored)
    cdef Index n = design.n_rows
    ids, step = np.arange(n, dtype=np.intp), given.copy()
    cdef double* out = doubles(step, hessian.width)
    hessian.bind(indices(ids, n), doubles(weights, n), n)
    with nogil:
        memset(hessian.is_in.data(), True, n)
        hessian.solve(1, 1, out)
    return step


def gram_root(Design design not None, ThreadPool pool not None, ids, weights, columns):
    """Rows whose products are those of some ascending columns of the rows `ids`, under these weights."""
    cdef Index n = len(ids), width = design.n_features + 1, size = len(columns), i, j
    gram, root = np.zeros((width, width)), np.zeros((size, size))
    cdef const Index* rows = indices(ids, n)
    cdef const Index* used = indices(columns, size)
    cdef const double* weight = doubles(weights, n)
    cdef double* sums = doubles(gram, width * width)
    cdef double* out = doubles(root, size * size)
    cdef Cholesky factor = Cholesky(pool)
    cdef Buffer scratch = Buffer()
    with nogil:
        design.add_outer(rows, weight, n, 1, sums, pool, scratch)
        factor.reset(size)
        for j in range(size):
            for i in range(j, size):
                factor.lower[j * factor.stride + i] = sums[used[j] * width + used[i]]
        factor.extend(size, RIDGE * size)
        for j in range(size):
            for i in range(j, size):
                out[i * size + j] = factor.lower[j * factor.stride + i]
    return root
