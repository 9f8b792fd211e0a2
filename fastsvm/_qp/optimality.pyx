"""How far from optimal a β is, given its residuals."""

from libc.math cimport INFINITY, NAN, fabs, isnan
from libc.string cimport memset
from libcpp.vector cimport vector

from typing import NamedTuple

from .._native.loops cimport count_of
from .._native.memory cimport doubles
from .slopes cimport fall_offset, rise_offset
from .totals cimport Totals, add_totals, add_variable, bias_within

Optimality = NamedTuple("Optimality", [(name, float) for name in ("violation", "bias", "linear", "quadratic", "gap")])

cdef Index TASK_ROWS = 4096
cdef double ROW_COST = 6  # nominal nanoseconds


cdef struct Sums:
    double top, bottom  # the largest rise and the smallest fall
    double soft, smooth_gap
    Totals totals


cdef struct Job:
    Point point
    double bias, largest
    Sums* sums  # for each task


def measure(problem, beta, residual, bias=None):
    """The `Measures` of one problem with one group, at the given bias or else at the best one."""
    cdef Index n = len(beta)
    cdef Point point = Point(
        n, doubles(problem.target, n), doubles(problem.low, n), doubles(problem.high, n), doubles(problem.diagonal, n),
        problem.epsilon, doubles(beta, n), doubles(residual, n),
    )
    cdef Measures found
    measure_point(&point, NAN if bias is None else bias, None, &found)
    return Optimality(found.violation, found.bias, found.linear, found.quadratic, found.gap)


cdef int measure_point(const Point* point, double bias, ThreadPool pool, Measures* out) except -1 nogil:
    cdef vector[Sums] parts
    parts.resize(max(count_of(point.n, TASK_ROWS), 1))
    cdef Job job = Job(point[0], 0 if isnan(bias) else bias, 0, parts.data())
    cdef Sums* sums = parts.data()
    cdef Index k
    if isnan(bias):
        for k in range(point.n):
            job.largest = max(job.largest, fabs(point.beta[k]))
        _sum(&job, parts.size(), pool)
        job.bias = bias_within(&sums.totals, 0, sums.top, sums.bottom)
    _sum(&job, parts.size(), pool)
    out[0] = Measures(
        max(sums.top, job.bias) - min(sums.bottom, job.bias), job.bias, sums.totals.linear, sums.totals.quadratic,
        sums.soft, max(sums.smooth_gap if point.diagonal else sums.totals.gap, 0),
    )
    return 0


cdef int _sum(Job* job, Index n_tasks, ThreadPool pool) except -1 nogil:
    """Leaves the whole in the first task's sums."""
    cdef Sums* sums = job.sums
    cdef Index task
    if pool is not None:
        pool.run(_sum_some, job, n_tasks, ROW_COST * job.point.n, 0)
    for task in range(n_tasks if pool is None else 0):
        _sum_some(job, task, NULL)
    for task in range(1, n_tasks):
        sums.top, sums.bottom = max(sums.top, sums[task].top), min(sums.bottom, sums[task].bottom)
        sums.soft += sums[task].soft
        sums.smooth_gap += sums[task].smooth_gap
        add_totals(&sums.totals, &sums[task].totals)
    return 0


cdef int _sum_some(void* context, Index task, char* scratch) except -1 nogil:
    cdef Point point = (<Job*>context).point
    cdef double bias = (<Job*>context).bias, largest = (<Job*>context).largest, beta, residual, low, high
    cdef Index k
    cdef Sums sums
    memset(&sums, 0, sizeof(Sums))
    sums.top, sums.bottom = -INFINITY, INFINITY
    for k in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, point.n)):
        beta, residual, low, high = point.beta[k], point.residual[k], point.low[k], point.high[k]
        sums.top = max(sums.top, residual + rise_offset(beta, high, point.epsilon))
        sums.bottom = min(sums.bottom, residual + fall_offset(beta, low, point.epsilon))
        if add_variable(&sums.totals, 0, beta, low, high, point.target[k], residual, point.epsilon, bias, largest):
            if point.diagonal:
                sums.soft += point.diagonal[k] * beta * beta
                sums.smooth_gap += _smooth_gap(beta, low, high, residual - bias, point.epsilon, point.diagonal[k])
    (<Job*>context).sums[task] = sums
    return 0


cdef double best_beta(double slope, double low, double high, double epsilon, double curvature) noexcept nogil:
    slope -= min(max(slope, -epsilon), epsilon)
    return min(max(slope / curvature, low), high) if slope else 0


cdef inline double _smooth_gap(
    double beta, double low, double high, double residual, double epsilon, double diagonal
) noexcept nogil:
    """Under a squared loss, what a variable would gain if the scores Kβ stayed as they are."""
    cdef double best = best_beta(residual + diagonal * beta, low, high, epsilon, diagonal)
    return (best - beta) * (residual - 0.5 * diagonal * (best - beta)) - epsilon * (fabs(best) - fabs(beta))
