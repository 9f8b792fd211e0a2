"""The loops of Crammer and Singer's dual, in which each row's β lies on a simplex.

A row's β sums to zero over the classes. It is at most its bound for its own class, and at most zero for the others.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.memory cimport doubles, indices
from .._native.pool cimport ThreadPool, seconds_now
from .design cimport Design
from .shuffle cimport random_below


cdef void _project(double* values, const double* limits, char* is_clipped, Index n) noexcept nogil:
    """Replace the values by the nearest that sum to zero within their upper limits, by Michelot's method."""
    cdef Index n_free = n, n_before = n + 1, k, last = 0
    cdef double level = 0, total
    memset(is_clipped, 0, n)
    while 1 < n_free < n_before:
        total, n_before = 0, n_free
        for k in range(n):
            total += limits[k] if is_clipped[k] else values[k]
        level = total / n_free
        for k in range(n):
            if not is_clipped[k] and values[k] - level >= limits[k] and n_free > 1:
                is_clipped[k], n_free = True, n_free - 1
    total = 0
    for k in range(n):
        values[k] = limits[k] if is_clipped[k] else values[k] - level
        last = k if not is_clipped[k] and (is_clipped[last] or limits[k] >= limits[last]) else last
    # One free value takes what the others leave, so that a vertex is exact.
    for k in range(n):
        total += values[k] if k != last else 0
    values[last] = min(-total, limits[last])


def project(values, labels, bounds):
    """The nearest feasible β to each row of values."""
    cdef Index n = values.shape[0], n_classes = values.shape[1], r
    beta = values.copy()
    cdef double* out = doubles(beta, n * n_classes)
    cdef const Index* label = indices(labels, n)
    cdef const double* bound = doubles(bounds, n)
    cdef vector[double] limits
    cdef vector[char] is_clipped
    limits.resize(n_classes)
    is_clipped.resize(n_classes)
    with nogil:
        for r in range(n):
            limits[label[r]] = bound[r]
            _project(out + r * n_classes, limits.data(), is_clipped.data(), n_classes)
            limits[label[r]] = 0
    return beta


def descend_jointly(
    Design design not None, ThreadPool pool not None, ids, labels, bounds, squared_norms, beta, weights,
    double goal, double max_passes, double max_seconds, uint64_t seed,
):
    """Improve β and the weights in place, one row at a time (Keerthi and others, KDD 2008).

    Classes that a row is not about to need drop out of its steps. It ends when the violation seen among the
    rest is within `goal`, and returns the work done, in passes over all rows and classes.
    """
    cdef Index n = len(ids), n_classes = beta.shape[1], width = design.n_features + 1, n_active = n, r, k, j, count
    cdef const Index* row = indices(ids, n)
    cdef const Index* label = indices(labels, n)
    cdef const double* bound = doubles(bounds, n)
    cdef const double* norms = doubles(squared_norms, n)
    cdef double* betas = doubles(beta, n * n_classes)
    cdef double* w = doubles(weights, n_classes * width)
    cdef double deadline = seconds_now() + max_seconds, passes = 0, worst = INFINITY, reach, top, bottom, step
    cdef vector[Index] order, counts
    cdef vector[int32_t] active  # for each row, its classes that have not dropped out
    cdef vector[double] values, limits, losses
    cdef vector[char] is_clipped
    cdef int32_t* classes
    cdef double* own
    with nogil:
        counts.resize(n, n_classes)
        values.resize(n_classes)
        limits.resize(n_classes)
        losses.resize(n_classes)
        is_clipped.resize(n_classes)
        for r in range(n):
            order.push_back(r)
            for k in range(n_classes):
                active.push_back(<int32_t>k)
        while worst > goal and passes < max_passes and seconds_now() < deadline:
            for j in range(n_active - 1, 0, -1):
                k = random_below(&seed, j + 1)
                order[j], order[k] = order[k], order[j]
            reach, worst = min(worst, 1), 0
            for j in range(n_active - 1, -1, -1):
                r = order[j]
                design.prefetch_row(row[order[max(j - 2, 0)]])
                classes, own, count = &active[r * n_classes], betas + r * n_classes, counts[r]
                top, bottom, passes = -INFINITY, INFINITY, passes + (count + 1.0) / (n * n_classes)
                pool.count_work(count * design.row_cost)
                for k in range(count):
                    limits[k] = bound[r] if classes[k] == label[r] else 0
                    losses[k] = design.dot(row[r], w + classes[k] * width) + (classes[k] != label[r])
                    top = max(top, losses[k])
                    bottom = min(bottom, losses[k] if own[classes[k]] < limits[k] else INFINITY)
                worst = max(worst, top - bottom)
                # A class at its limit may drop out, and the others then keep their own sum.
                for k in range(count - 1, -1, -1):
                    if own[classes[k]] == limits[k] and losses[k] < bottom - reach:
                        count -= 1
                        classes[k], limits[k], losses[k] = classes[count], limits[count], losses[count]
                counts[r] = count
                if count < 2:
                    n_active -= 1
                    order[j] = order[n_active]
                elif top - bottom > 0.1 * goal:
                    step = 1 / max(norms[r] + design.intercept ** 2, 1e-100)
                    for k in range(count):
                        values[k], limits[k] = (bottom - losses[k]) * step, limits[k] - own[classes[k]]
                    _project(values.data(), limits.data(), is_clipped.data(), count)
                    for k in range(count):
                        if values[k] != 0:
                            design.add(row[r], values[k], w + classes[k] * width)
                            own[classes[k]] += values[k]
                        if values[k] >= limits[k]:
                            own[classes[k]] = bound[r] if classes[k] == label[r] else 0
    return passes
