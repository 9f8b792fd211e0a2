"""The rows whose outer products make up the Hessian of Crammer and Singer's problem.

A row x with m free classes adds (I − 11ᵀ/m) ⊗ xxᵀ over those classes. That is the sum of ccᵀ/m over their
pairs (a, b), for the contrast c that has x at class a's weights and −x at class b's.
"""

cimport cython
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

import numpy as np

from .._native.loops cimport Index
from .._native.memory cimport Buffer, doubles, elements, indices
from .._native.pool cimport ThreadPool
from .design cimport Design


cdef struct Contrast:
    Index row, first, second  # the last two are where the classes' weights start


@cython.final
cdef class ContrastDesign(Design):
    """The contrasts of the rows `ids`, by pair of classes. `weights` has each one's penalty over m."""

    cdef Design base
    cdef vector[Contrast] contrasts
    cdef readonly object weights

    def __init__(self, Design base not None, ids, is_free, penalties):
        cdef Index n = len(ids), n_classes = is_free.shape[1], width = base.n_features + 1, r, a, b, k
        cdef const Index* row = indices(ids, n)
        cdef const char* free = elements(is_free, n * n_classes, "?", 1)
        cdef const double* penalty = doubles(penalties, n)
        cdef vector[Index] classes
        cdef vector[double] shares
        cdef vector[pair[Index, Index]] order
        shares.resize(n)
        for r in range(n):
            classes.clear()
            for k in range(n_classes):
                if free[r * n_classes + k]:
                    classes.push_back(k)
            shares[r] = penalty[r] / max(<Index>classes.size(), 1)
            for a in classes:
                for b in classes:
                    if a < b:
                        order.push_back(pair[Index, Index](a * n_classes + b, r))
        sort(order.begin(), order.end())
        self.weights = np.empty(order.size())
        cdef double* weight = doubles(self.weights, order.size())
        for k in range(<Index>order.size()):
            a, b, r = order[k].first // n_classes, order[k].first % n_classes, order[k].second
            self.contrasts.push_back(Contrast(row[r], a * width, b * width))
            weight[k] = shares[r]
        self.base, self.n_rows, self.n_features = base, order.size(), n_classes * width - 1
        self.intercept, self.row_cost, self.outer_cost = base.intercept, 2 * base.row_cost, base.outer_cost

    cdef double dot(self, Index row, const double* weights) noexcept nogil:
        cdef Contrast each = self.contrasts[row]
        return self.base.dot(each.row, weights + each.first) - self.base.dot(each.row, weights + each.second)

    cdef void add(self, Index row, double weight, double* weights) noexcept nogil:
        cdef Contrast each = self.contrasts[row]
        self.base.add(each.row, weight, weights + each.first)
        self.base.add(each.row, -weight, weights + each.second)

    cdef double add_squares(self, Index row, double weight, double* weights) noexcept nogil:
        cdef Contrast each = self.contrasts[row]
        weights[each.first + self.base.n_features] += weight * self.intercept ** 2
        weights[each.second + self.base.n_features] += weight * self.intercept ** 2
        self.base.add_squares(each.row, weight, weights + each.first)
        return 2 * self.base.add_squares(each.row, weight, weights + each.second)

    cdef void prefetch_row(self, Index row) noexcept nogil:
        self.base.prefetch_row(self.contrasts[row].row)

    cdef int add_outer(
        self, const Index* ids, const double* weights, Index n, double sign, double* lower, ThreadPool pool,
        Buffer scratch,
    ) except -1 nogil:
        """Each run of one pair's contrasts sums its rows' square once, for the four blocks that have it."""
        cdef Index width = self.base.n_features + 1, stride = self.n_features + 1, start = 0, end, a, b, i, j
        cdef vector[Index] rows
        cdef vector[double] square
        cdef double value
        while start < n:
            a, b, end = self.contrasts[ids[start]].first, self.contrasts[ids[start]].second, start
            rows.clear()
            while end < n and self.contrasts[ids[end]].first == a and self.contrasts[ids[end]].second == b:
                rows.push_back(self.contrasts[ids[end]].row)
                end += 1
            square.clear()
            square.resize(width * width, 0)
            self.base.add_outer(rows.data(), weights + start, end - start, sign, square.data(), pool, scratch)
            for j in range(width):
                for i in range(j, width):
                    value = square[j * width + i]
                    lower[(a + j) * stride + a + i] += value
                    lower[(b + j) * stride + b + i] += value
                    lower[(a + j) * stride + b + i] -= value
                    if i > j:
                        lower[(a + i) * stride + b + j] -= value
            start = end
        return 0
