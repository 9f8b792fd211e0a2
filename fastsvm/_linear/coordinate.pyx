"""Dual coordinate descent, for linear problems with many features.

One variable at a time takes its exact step, with w = Σβx kept up to date (Hsieh and others, ICML
2008). The equality is held by an augmented Lagrangian: the bias is its multiplier plus a penalty on
the sum's present error, and each pass makes that the new multiplier.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.memory cimport doubles, indices
from .._native.pool cimport ThreadPool, seconds_now
from .._qp.slopes cimport fall_offset, rise_offset
from .design cimport Design
from .shuffle cimport random_below

# Of a typical row's squared norm. More would shorten every step; less would let the sum wander.
cdef double SUM_PENALTY = 0.03
# Overshooting each step, as in SOR, saves about a third of the passes. Any factor below 2 converges.
# The squared losses are better conditioned, and need less.
cdef double RELAXATION = 1.5, SOFT_RELAXATION = 1.2
cdef Index AHEAD = 4


cdef struct Coordinate:
    Index row, variable
    double beta, low, high, target, diagonal, curvature


def descend(
    Design design not None, ThreadPool pool not None, state, double goal, double max_passes, double max_seconds,
    observer,
):
    """Improve state.beta and state.z until the violation seen in a pass over all rows is within `goal`.

    Returns the work done, in passes over all rows. After each such pass, `observer` gets that work, the
    violation seen and the dual objective, and ends the descent by returning a true value.
    """
    problem = state.problem
    cdef Index n = len(problem.ids), last = design.n_features, n_active, k
    cdef const Index* ids = indices(problem.ids, n)
    cdef const double* low = doubles(problem.low, n)
    cdef const double* high = doubles(problem.high, n)
    cdef const double* target = doubles(problem.target, n)
    cdef const double* diagonal = doubles(problem.diagonal, n)
    cdef const double* norms = doubles(state.squared_norms, n)
    cdef double* beta = doubles(state.beta, n)
    cdef double* z = doubles(state.z, last + 1)
    cdef bint has_equality = problem.intercept is None
    cdef double penalty = SUM_PENALTY * state.typical_norm if has_equality else design.intercept ** 2
    cdef double excess = state.combined[last] - state.total
    cdef double epsilon = problem.epsilon, deadline = seconds_now() + max_seconds, passes = 0
    cdef double residual, rise, fall, top, bottom, old_top = INFINITY, old_bottom = -INFINITY, moved, bias
    cdef double checkpoint = INFINITY, relaxation = SOFT_RELAXATION if diagonal else RELAXATION
    cdef uint64_t seed = state.n_steps + 1
    cdef vector[Coordinate] coordinates
    cdef Coordinate* each
    cdef bint sees_all, is_observed = observer is not None
    coordinates.reserve(n)
    with nogil:
        for k in range(n):
            if low[k] < high[k]:
                residual = diagonal[k] if diagonal else 0
                coordinates.push_back(Coordinate(
                    ids[k], k, beta[k], low[k], high[k], target[k], residual,
                    max(norms[k] + residual + penalty, 1e-300) / relaxation
                ))
        n = n_active = coordinates.size()
        each = coordinates.data()
        while passes < max_passes and seconds_now() < deadline:
            sees_all = n_active == n and old_top == INFINITY
            passes += (n_active + 1.0) / (n + 1)
            for k in range(n_active - 1, 0, -1):
                _swap(each + k, each + random_below(&seed, k + 1))
            top, bottom, k = 0, 0, n_active
            if has_equality:
                z[last] += penalty * excess
            while k > 0:
                k -= 1
                design.prefetch_row(each[max(k - AHEAD, 0)].row)
                if k % 1024 == 0:
                    pool.count_work(2048 * design.row_cost)
                residual = each[k].target - design.dot(each[k].row, z) - each[k].diagonal * each[k].beta
                rise = residual + rise_offset(each[k].beta, each[k].high, epsilon)
                fall = residual + fall_offset(each[k].beta, each[k].low, epsilon)
                top, bottom = max(top, rise), min(bottom, fall)
                if max(rise, -fall) > 0.1 * goal:
                    moved = _step(each + k, residual, epsilon)
                    bias = z[last]
                    design.add(each[k].row, moved, z)
                    if has_equality:
                        excess += moved
                        z[last] = bias + penalty * moved
                elif rise < old_bottom and fall > old_top:
                    n_active -= 1
                    _swap(each + k, each + n_active)

            old_top, old_bottom = top, bottom
            if sees_all:
                if top - bottom <= goal:
                    break
                if is_observed:
                    with gil:
                        if observer(passes, top - bottom, _dual(each, n, z, last + (not has_equality), epsilon)):
                            break
                checkpoint = max(0.03 * (top - bottom), 0.7 * goal)
            elif top - bottom <= checkpoint:  # look at the rows set aside before going further
                n_active, old_top, old_bottom = n, INFINITY, -INFINITY
        for k in range(n):
            beta[each[k].variable] = each[k].beta
    return passes


cdef double _dual(const Coordinate* each, Index n, const double* z, Index width, double epsilon) noexcept nogil:
    cdef double dual = 0
    cdef Index k
    for k in range(n):
        dual += (each[k].target - 0.5 * each[k].diagonal * each[k].beta) * each[k].beta - epsilon * fabs(each[k].beta)
    for k in range(width):
        dual -= 0.5 * z[k] * z[k]
    return dual


cdef inline double _step(Coordinate* each, double residual, double epsilon) noexcept nogil:
    cdef double before = each.beta, free = before + residual / each.curvature, width = epsilon / each.curvature
    each.beta = min(max(free - min(max(free, -width), width), each.low), each.high)
    return each.beta - before


cdef inline void _swap(Coordinate* a, Coordinate* b) noexcept nogil:
    a[0], b[0] = b[0], a[0]
