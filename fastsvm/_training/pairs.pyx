"""Class numbers, each pair of classes' rows, and the pairs' solutions laid out as a model's.

Pairs are in the order (0, 1), (0, 2), …, (1, 2), …, and a pair's first class has the sign +1.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int64_t
from libcpp.algorithm cimport lower_bound
from libcpp.utility cimport pair
from libcpp.vector cimport vector

import numpy as np

from .._native.loops cimport Index
from .._native.memory cimport address, doubles, elements, indices
from .._qp.runs cimport run_start

cdef int64_t MOST_COUNTED = 10_000  # values between the least label and the largest


def number_by_counting(y):
    """The sorted classes and each row's class number, or None if the integers in y are far apart."""
    cdef Index n = len(y), n_classes = 0, k
    cdef const int64_t* value = <int64_t*>elements(y, n, "lq", 8)
    cdef int64_t least = value[0], most = value[0]
    cdef vector[Index] numbers
    for k in range(n):
        least, most = min(least, value[k]), max(most, value[k])
    if <double>most - <double>least > MOST_COUNTED or max(fabs(<double>most), fabs(<double>least)) > 1e15:
        return None
    numbers.resize(most - least + 1)
    for k in range(n):
        n_classes += not numbers[value[k] - least]
        numbers[value[k] - least] = 1
    classes, labels = np.empty(n_classes, np.int64), np.empty(n, np.intp)
    cdef int64_t* each_class = <int64_t*>address(classes)
    cdef Index* label = indices(labels, n)
    n_classes = 0
    for k in range(most - least + 1):
        if numbers[k]:
            each_class[n_classes], numbers[k], n_classes = least + k, n_classes, n_classes + 1
    for k in range(n):
        label[k] = numbers[value[k] - least]
    return classes, labels


@cython.final
cdef class Pairs:
    """The pairs among the rows with a positive weight.

    `labels` are class numbers. Both arrays may have a row for each of several models, such as those of
    folds. Pair p of model m then has the number m · n_pairs + p.
    """

    cdef readonly Index n_classes, n_pairs
    cdef readonly object counts  # by model and class
    cdef readonly object members  # the ids, by model and then by class
    cdef vector[Index] ends, first_pairs
    cdef object labels
    cdef Index n_rows, n_models

    def __init__(self, labels, Index n_classes, weights):
        cdef Index n = labels.shape[labels.ndim - 1], size = labels.size, n_models = size // n, model, k, group
        cdef const Index* label = indices(labels, size)
        cdef const double* weight = doubles(weights, size)
        self.n_classes, self.n_pairs = n_classes, n_classes * (n_classes - 1) // 2
        self.labels, self.n_rows, self.n_models = labels, n, n_models
        self.counts = np.zeros((n_models, n_classes), np.intp)
        cdef Index* count = indices(self.counts, n_models * n_classes)
        for model in range(n_models):
            for k in range(model * n, (model + 1) * n):
                count[model * n_classes + label[k]] += weight[k] > 0
        self.ends.resize(n_models * n_classes)
        size = 0
        for group in range(n_models * n_classes):
            self.ends[group], size = size, size + count[group]
        self.members = np.empty(size, np.intp)
        cdef Index* member = indices(self.members, size)
        for model in range(n_models):
            for k in range(n):
                if weight[model * n + k] > 0:
                    # Two classes stay in the order stored, which streams best.
                    group = model * n_classes + (label[model * n + k] if n_classes > 2 else 0)
                    member[self.ends[group]] = k
                    self.ends[group] += 1
            if n_classes == 2:
                self.ends[2 * model + 1] = self.ends[2 * model]
        for k in range(n_classes):
            self.first_pairs.push_back(k * (2 * n_classes - k - 1) // 2)

    cdef inline pair[Index, Index] _groups(self, Index number) noexcept nogil:
        """The places in `counts` of a pair's classes."""
        cdef Index corner = number // self.n_pairs * self.n_classes, place = number % self.n_pairs
        cdef Index* starts = self.first_pairs.data()
        cdef Index first = lower_bound(starts, starts + self.n_classes, place + 1) - starts - 1
        return pair[Index, Index](corner + first, corner + first + 1 + place - starts[first])

    def classes(self, numbers):
        """These pairs' first classes, and their second ones."""
        cdef Index n = len(numbers), k
        cdef const Index* number = indices(numbers, n)
        found = np.empty((2, n), np.intp)
        cdef Index* out = indices(found, 2 * n)
        for k in range(n):
            out[k] = self._groups(number[k]).first % self.n_classes
            out[n + k] = self._groups(number[k]).second % self.n_classes
        return found[0], found[1]

    def sizes(self):
        """Each pair's number of rows, or 0 if either class has none."""
        sizes = np.empty(self.n_models * self.n_pairs, np.intp)
        cdef Index* size = indices(sizes, len(sizes))
        cdef const Index* count = indices(self.counts, self.counts.size)
        cdef Index _, first, second
        for _ in range(self.n_models):
            for first in range(self.n_classes):
                for second in range(first + 1, self.n_classes):
                    size[0] = count[first] + count[second] if count[first] and count[second] else 0
                    size += 1
            count += self.n_classes
        return sizes

    def rows(self, numbers):
        """The ids of some pairs in a row, where each pair's end, and their signs."""
        cdef Index n = len(numbers), total = 0, k, place, group, side
        cdef const Index* number = indices(numbers, n)
        cdef const Index* count = indices(self.counts, self.counts.size)
        cdef const Index* member = indices(self.members, len(self.members))
        cdef const Index* label = indices(self.labels, self.labels.size)
        cdef pair[Index, Index] groups
        ends = np.empty(n, np.intp)
        cdef Index* end = indices(ends, n)
        for k in range(n):
            groups = self._groups(number[k])
            end[k] = total = total + count[groups.first] + count[groups.second]
        ids, signs = np.empty(total, np.intp), np.empty(total)
        cdef Index* out = indices(ids, total)
        cdef double* sign = doubles(signs, total)
        cdef const Index* own_labels
        with nogil:
            for k in range(n):
                groups, own_labels = self._groups(number[k]), label + number[k] // self.n_pairs * self.n_rows
                for side in range(2):
                    group = groups.second if side else groups.first
                    for place in range(run_start(self.ends.data(), group), self.ends[group]):
                        out[0] = member[place]
                        sign[0] = 1 - 2 * (side if self.n_classes > 2 else own_labels[member[place]])
                        out, sign = out + 1, sign + 1
        return ids, ends, signs


def lay_out(ids, beta, ends, labels, Index n_classes):
    """The pairs' runs of ids and β as a model's support, n_support and dual_coef.

    Those of several models, one after the other, share a support and stack their dual_coef.
    """
    cdef Index n = len(labels), n_entries = len(ids), depth = n_classes - 1, k, first, second, _, number = 0
    cdef Index n_models = len(ends) // (n_classes * depth // 2)
    cdef const Index* row = indices(ids, n_entries)
    cdef const double* value = doubles(beta, n_entries)
    cdef const Index* end = indices(ends, len(ends))
    is_support = np.zeros(n)
    cdef double* flag = doubles(is_support, n)
    for k in range(n_entries):
        flag[row[k]] = 1
    # With a third, empty class, even two are grouped.
    cdef Pairs grouped = Pairs(labels, max(n_classes, 3), is_support)
    cdef Index width = len(grouped.members)
    cdef const Index* member = indices(grouped.members, width)
    cdef vector[Index] columns
    columns.resize(n)
    for k in range(width):
        columns[member[k]] = k
    dual_coef = np.zeros((depth * n_models, width))
    cdef double* out = doubles(dual_coef, dual_coef.size)
    cdef double sign = -1 if n_classes == 2 else 1
    with nogil:
        for _ in range(n_models):
            for first in range(n_classes):
                for second in range(first + 1, n_classes):
                    for k in range(run_start(end, number), end[number]):
                        out[(second - 1 if value[k] > 0 else first) * width + columns[row[k]]] = sign * value[k]
                    number += 1
            out += depth * width
    return grouped.members, grouped.counts[0, :n_classes], dual_coef
