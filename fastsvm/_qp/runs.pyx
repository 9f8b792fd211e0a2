"""Vectors that hold many problems in a row. `ends` says where each problem's run of entries ends."""

from libc.math cimport INFINITY, sqrt
from libcpp.algorithm cimport nth_element
from libcpp.vector cimport vector

import numpy as np

from .._native.memory cimport doubles, indices

# Any value among the targets would do as their level, so a rough median is enough.
cdef Index MEDIAN_SAMPLE = 64


def select_runs(ends, numbers):
    """The places of the entries of some runs, one run after the other, and the runs' new ends."""
    cdef Index n_runs = len(ends), count = len(numbers), total = 0, k, place
    cdef const Index* end = indices(ends, n_runs)
    cdef const Index* number = indices(numbers, count)
    new_ends = np.empty(count, np.intp)
    cdef Index* new_end = indices(new_ends, count)
    for k in range(count):
        if not 0 <= number[k] < n_runs:
            raise IndexError(f"There is no run {number[k]}.")
        new_end[k] = total = total + end[number[k]] - run_start(end, number[k])
    places = np.empty(total, np.intp)
    cdef Index* out = indices(places, total)
    with nogil:
        for k in range(count):
            for place in range(run_start(end, number[k]), end[number[k]]):
                out[0] = place
                out += 1
    return places, new_ends


def run_lengths(ends):
    """The number of entries in each run."""
    cdef Index count = len(ends), k
    cdef const Index* end = indices(ends, count)
    lengths = np.empty(count, np.intp)
    cdef Index* length = indices(lengths, count)
    for k in range(count):
        length[k] = end[k] - run_start(end, k)
    return lengths


def run_sums(values, ends):
    """Each run's sum, with the rounding of each addition carried along."""
    cdef Index count = len(ends), k
    cdef const Index* end = indices(ends, count)
    values, sums = np.ascontiguousarray(values, np.float64), np.empty(count)
    cdef const double* value = doubles(values, run_start(end, count))
    cdef double* out = doubles(sums, count)
    with nogil:
        for k in range(count):
            out[k] = careful_sum(value + run_start(end, k), end[k] - run_start(end, k), 0)
    return sums


def run_maxima(values, ends):
    """Each run's largest value, or −∞ if it is empty."""
    cdef Index count = len(ends), k, place
    cdef const Index* end = indices(ends, count)
    cdef const double* value = doubles(values, run_start(end, count))
    maxima = np.empty(count)
    cdef double* out = doubles(maxima, count)
    for k in range(count):
        out[k] = -INFINITY
        for place in range(run_start(end, k), end[k]):
            out[k] = max(out[k], value[place])
    return maxima


def levels_and_deviations(values, weights, ends):
    """Of each run's values that have a weight: a rough median, and the standard deviation."""
    cdef Index count = len(ends), k, place, n
    cdef const Index* end = indices(ends, count)
    cdef const double* value = doubles(values, run_start(end, count))
    cdef const double* weight = doubles(weights, run_start(end, count))
    levels, deviations = np.zeros(count), np.zeros(count)
    cdef double* level = doubles(levels, count)
    cdef double* deviation = doubles(deviations, count)
    cdef vector[double] used, sample
    cdef double mean, each
    for k in range(count):
        used.clear()
        sample.clear()
        for place in range(run_start(end, k), end[k]):
            if weight[place] > 0:
                used.push_back(value[place])
        n, mean, place = used.size(), 0, 0
        if n == 0:
            continue
        while place < n:
            sample.push_back(used[place])
            place += 1 + n // MEDIAN_SAMPLE
        nth_element(sample.begin(), sample.begin() + sample.size() // 2, sample.end())
        level[k] = sample[sample.size() // 2]
        for each in used:
            mean += (each - level[k]) / n
        for each in used:
            deviation[k] += (each - level[k] - mean) ** 2
        deviation[k] = sqrt(deviation[k] / n)
    return levels, deviations


cdef for_each_problem(values, Index count):
    """An array, from one of a `Problem`'s fields that may be a single number."""
    if not isinstance(values, float):
        return values
    array = np.empty(count)
    array.fill(values)
    return array
