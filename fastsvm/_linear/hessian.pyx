"""Solves Newton's system (R + factor · Σ_J weight xxᵀ) step = given, for the rows J near the margin.

R is the identity, apart from its last entry, which is the bias's own curvature.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport exp, log
from libc.string cimport memset

from .._native.memory cimport doubles
from .._qp.cholesky cimport Cholesky

cdef double RIDGE = 16 * DBL_EPSILON
cdef double GRADIENT_REDUCTION = 1e-3  # of its squared norm, in one inexact solve
cdef Index MAX_CONJUGATE_STEPS = 400


cdef class Hessian:
    def __init__(self, Design design not None, ThreadPool pool not None):
        self.design, self.pool, self.width, self.scratch = design, pool, design.n_features + 1, Buffer()

    cdef int solve(self, double factor, double bias_curvature, double* step) except -1 nogil:
        """Overwrite the right-hand side with the step."""


@cython.final
cdef class FactoredHessian(Hessian):
    """For few features: keeps the sum, updated by the rows that join and leave J, and factors it."""

    cdef Cholesky factor
    cdef vector[double] gram
    cdef vector[Index] held_ids, changed_ids
    cdef vector[double] held_weights, changed_weights
    cdef vector[char] marks
    cdef double wear  # the weight that has passed through the sum, which its rounding error follows

    def __init__(self, Design design not None, ThreadPool pool not None):
        super().__init__(design, pool)
        self.is_exact, self.factor = True, Cholesky(pool)
        self.gram.resize(self.width * self.width)
        self.marks.resize(design.n_rows)

    cdef int solve(self, double factor, double bias_curvature, double* step) except -1 nogil:
        cdef Index i, j, width = self.width
        self._update()
        self.factor.reset(width)
        cdef double* column
        for j in range(width):
            column = self.factor.lower + j * self.factor.stride
            for i in range(j, width):
                column[i] = factor * self.gram[j * width + i]
            column[j] = max(column[j], 0) + (1 if j + 1 < width else bias_curvature)
        self.factor.extend(width, RIDGE)
        self.factor.solve(step, False)
        self.factor.solve(step, True)
        return 0

    cdef int _update(self) except -1 nogil:
        cdef Index n_leaving = self._list_difference(self.held_ids, self.held_weights, self.ids), k
        cdef double total = 0
        for k in range(<Index>self.ids.size()):
            total += self.weights[k]
        if 2 * n_leaving >= <Index>self.held_ids.size() or self.wear > 64 * total:
            memset(self.gram.data(), 0, 8 * self.gram.size())
            self.held_ids.clear()
            self.wear = 0
        else:
            self._add_listed(-1)
        self._list_difference(self.ids, self.weights, self.held_ids)
        self._add_listed(1)
        self.held_ids.assign(self.ids.begin(), self.ids.end())
        self.held_weights.assign(self.weights.begin(), self.weights.end())
        return 0

    cdef Index _list_difference(
        self, vector[Index]& ids, vector[double]& weights, vector[Index]& without
    ) except -1 nogil:
        cdef Index k
        self.changed_ids.clear()
        self.changed_weights.clear()
        for k in without:
            self.marks[k] = True
        for k in range(<Index>ids.size()):
            if not self.marks[ids[k]]:
                self.changed_ids.push_back(ids[k])
                self.changed_weights.push_back(weights[k])
        for k in without:
            self.marks[k] = False
        return self.changed_ids.size()

    cdef int _add_listed(self, double sign) except -1 nogil:
        cdef double weight
        for weight in self.changed_weights:
            self.wear += weight
        return self.design.add_outer(
            self.changed_ids.data(), self.changed_weights.data(), self.changed_ids.size(), sign,
            self.gram.data(), self.pool, self.scratch,
        )


@cython.final
cdef class IteratedHessian(Hessian):
    """For many features: conjugate gradients, preconditioned by the diagonal where it is uneven."""

    cdef vector[double] scales, remainder, direction, image, products

    cdef int solve(self, double factor, double bias_curvature, double* step) except -1 nogil:
        cdef Index n = self.ids.size(), width = self.width, last = width - 1, k, _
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


def newton_step(Design design not None, ThreadPool pool not None, weights, given, bint is_factored):
    """Solve (I + Σ weight xxᵀ) step = given, over all the rows."""
    cdef Hessian hessian = (FactoredHessian if is_factored else IteratedHessian)(design, pool)
    cdef const double* weight = doubles(weights, design.n_rows)
    cdef Index k
    step = given.copy()
    cdef double* out = doubles(step, hessian.width)
    with nogil:
        for k in range(design.n_rows):
            hessian.ids.push_back(k)
            hessian.weights.push_back(weight[k])
        hessian.solve(1, 1, out)
    return step
