"""Dual coordinate descent, for linear problems with many features.

One variable at a time takes its exact step, with w = Σβx kept up to date (Hsieh and others, ICML
2008). After a sweep, the few variables that gained most are swept again for as long as that pays, since
near-copies of a row converge far more slowly than the rest.

The bias is held by an augmented Lagrangian: it follows the sum of β with a small penalty, and each sweep
adds that penalty times the sum's error. That keeps the equality. For a penalised intercept, it keeps the
constant feature out of the curvature, where it would shorten every step.
"""

cimport cython
from libc.math cimport log

from .._native.pool cimport seconds_now
from .._qp.feasibility cimport spread_sum
from .._qp.optimality cimport Point
from .._qp.slopes cimport fall_offset, rise_offset
from .design cimport AHEAD
from .policy cimport SMO_PASSES, SMO_SUPPORT_PER_FEATURE
from .shuffle cimport random_below

# Of a typical row's curvature. More would shorten every step; less would let the sum wander.
cdef double SUM_PENALTY = 0.03
# Overshooting each step, as in SOR, saves about a third of the passes. Any factor below 2 converges.
# A squared loss's diagonal couples nothing, so its share of the curvature lowers the factor.
cdef double OVERSHOOT = 0.5
cdef double LEAST_VIOLATION = 0.1  # of the goal, for a step to be taken
# All the rows are checked at this share of the violation, or when the work has doubled and grown by so many
# passes. A check reads them in order, and so costs less than a sweep.
cdef double RECHECK = 0.01, UNCHECKED_PASSES = 8, CHECK_PASSES = 0.5
cdef double NEAR = 0.5  # of the violation: the variables that are further from moving stay out
# A variable is swept again if it gained this many times the mean, with up to this share of a sweep's work.
cdef double LARGE_GAIN = 4, REPEATED_SHARE = 1
cdef double FIRST_PROJECTION = 2  # passes, since the first gain more than later ones will
# It goes on for at least the first share of the rival's work, since it also finds that method's support
# vectors, and at most the second.
cdef double LEAST_SHARE = 0.1, MOST_SHARE = 2


@cython.final
cdef class Descent:
    def __init__(self, Design design not None, ThreadPool pool not None):
        self.design, self.pool = design, pool

    cdef void begin(self, Iterate state, Rival rival, uint64_t seed) noexcept nogil:
        """Turn to another problem."""
        cdef double square = self.design.intercept ** 2
        self.rival, self.seed, self.passes, self.marked_passes, self.is_slow = rival, seed, 0, 0, False
        self.epsilon, self.penalty = state.point.epsilon, SUM_PENALTY * (state.typical_norm + state.softness)
        if not state.has_equality:
            self.penalty, self.inverse_square = min(self.penalty, square), 1 / square if square else 0

    cdef int load(self, Iterate state, double violation) except -1 nogil:
        """Take the variables that a violation of this size could move. z is overwritten from here on."""
        cdef Point point = state.point
        cdef double own, coupled, curvature, beta
        cdef Index k
        self.z, self.excess, self.n_support, self.n = state.z.data(), -state.total, 0, point.n
        self.old_top, self.old_bottom = NEAR * violation, -NEAR * violation
        self.coordinates.clear()
        for k in range(point.n):
            beta = point.beta[k]
            self.excess += beta
            self.n_support += beta != 0
            if not self._is_idle(
                point.residual[k] + rise_offset(beta, point.high[k], self.epsilon),
                point.residual[k] + fall_offset(beta, point.low[k], self.epsilon),
            ):
                own = point.diagonal[k] if point.diagonal else 0
                coupled = state.squared_norms[state.ids[k]] + self.penalty
                curvature = max(coupled + own, 1e-300)
                curvature /= 1 + OVERSHOOT * (coupled / curvature) ** 2
                self.coordinates.push_back(Coordinate(
                    state.ids[k], k, beta, point.low[k], point.high[k], point.target[k], own, curvature,
                    self.design.relative_cost(state.ids[k]), 0,
                ))
        self.n_active = self.coordinates.size()
        return 0

    cdef void store(self, Iterate state) noexcept nogil:
        """Hand back β. Under a penalised intercept, its sum is made to give the present bias."""
        cdef Point point = state.point
        cdef Coordinate each
        for each in self.coordinates:
            point.beta[each.variable] = each.beta
        if self.inverse_square:
            spread_sum(point.beta, point.low, point.high, point.n, self._bias() * self.inverse_square)

    cdef int run(self, double violation, double goal, double max_passes, double deadline) except -1 nogil:
        """From this violation, descend until it is time to look at all the rows again."""
        cdef double gain, checkpoint = max(RECHECK * violation, goal)
        max_passes, self.goal = min(max_passes, 2 * self.passes + UNCHECKED_PASSES), goal
        while True:
            self.top = self.bottom = 0
            self._move_bias(self.penalty * (self.excess - self._bias() * self.inverse_square))
            gain = self._sweep(self.n_active, True)
            self.old_top, self.old_bottom, violation = self.top, self.bottom, self.top - self.bottom
            self._repeat(self.n_active, gain, max_passes)
            self._project(gain, violation)
            if not violation > checkpoint or self.is_slow or self.passes >= max_passes or seconds_now() >= deadline:
                self.passes += CHECK_PASSES
                return 0

    cdef inline bint _is_idle(self, double rise, double fall) noexcept nogil:
        return (rise < self.old_bottom) & (fall > self.old_top)

    cdef inline double _bias(self) noexcept nogil:
        return self.z[self.design.n_features] * self.design.intercept

    cdef inline void _move_bias(self, double change) noexcept nogil:
        self.z[self.design.n_features] += change / self.design.intercept if self.penalty else 0

    cdef double _sweep(self, Index k, bint shrinks) except? -1 nogil:
        """Step the first `k` variables in a random order, and return the gain."""
        cdef Coordinate* each = self.coordinates.data()
        cdef double* z = self.z
        cdef double residual, rise, fall, moved, constant, gain = 0, epsilon = self.epsilon
        cdef Index last = self.design.n_features, place
        self.swept = 1
        for place in range(k - 1, 0, -1):
            _swap(each + place, each + random_below(&self.seed, place + 1))
        while k > 0:
            k -= 1
            self.swept += each[k].cost
            self.design.prefetch_row(each[max(k - AHEAD, 0)].row)
            if k % 1024 == 0:
                self.pool.count_work(2048 * self.design.row_cost)
            residual = each[k].target - self.design.dot(each[k].row, z) - each[k].diagonal * each[k].beta
            rise = residual + rise_offset(each[k].beta, each[k].high, epsilon)
            fall = residual + fall_offset(each[k].beta, each[k].low, epsilon)
            self.top, self.bottom, each[k].gain = max(self.top, rise), min(self.bottom, fall), 0
            if max(rise, -fall) > LEAST_VIOLATION * self.goal:
                self.n_support -= each[k].beta != 0
                moved, constant = _step(each + k, residual, epsilon), z[last]
                self.design.add(each[k].row, moved, z)
                self.n_support += each[k].beta != 0
                z[last], each[k].gain = constant, each[k].curvature * moved * moved / each[k].cost
                self._move_bias(self.penalty * moved)
                self.excess += moved
                gain += each[k].gain * each[k].cost
            elif shrinks and self._is_idle(rise, fall):
                self.n_active -= 1
                _swap(each + k, each + self.n_active)
        self.passes += self.swept / (self.n + 1)
        return gain

    cdef int _repeat(self, Index n, double gain, double max_passes) except -1 nogil:
        """After a sweep of n variables, sweep those that gained most for as long as they gain faster."""
        cdef Coordinate* each = self.coordinates.data()
        cdef double large = LARGE_GAIN * gain / self.swept, others = 0, swept = self.swept
        cdef Index count = 0, k
        max_passes = min(max_passes, self.passes + REPEATED_SHARE * swept / self.n)
        for k in range(n):
            if each[k].gain > large:
                _swap(each + k, each + count)
                count += 1
            else:
                others += each[k].gain * each[k].cost
        while count and self.passes < max_passes:
            gain = self._sweep(count, False)
            if gain <= self.swept * others / swept:
                break
            self._repeat(count, gain, max_passes)
        return 0

    cdef void _project(self, double gain, double violation) noexcept nogil:
        """At each doubling of the work, ask whether the rest would take longer than the rival's."""
        if self.passes < max(2 * self.marked_passes, FIRST_PROJECTION):
            return
        cdef double rival = min(self.newton_passes(), self.yielding_passes())
        # The gain is steadier than the largest violation, and goes as its square.
        cdef double rate = 0.5 * log(self.marked_gain / gain) / (self.passes - self.marked_passes)
        if self.marked_passes and self.passes > LEAST_SHARE * rival:
            self.is_slow = log(violation / self.goal) > rate * rival or self.passes > MOST_SHARE * rival
        self.marked_passes, self.marked_gain = self.passes, gain

    cdef double newton_passes(self) noexcept nogil:
        return self.rival.newton_steps + self.rival.newton_sums * self.n_support / self.n

    cdef double yielding_passes(self) noexcept nogil:
        """SMO is slow under the linear kernel once support vectors far outnumber the features."""
        if self.rival.may_be_smo and self.n_support <= SMO_SUPPORT_PER_FEATURE * self.design.n_features:
            return SMO_PASSES * self.n_support
        return self.rival.in_span


cdef inline double _step(Coordinate* each, double residual, double epsilon) noexcept nogil:
    cdef double before = each.beta, free = before + residual / each.curvature, width = epsilon / each.curvature
    each.beta = min(max(free - min(max(free, -width), width), each.low), each.high)
    return each.beta - before


cdef inline void _swap(Coordinate* a, Coordinate* b) noexcept nogil:
    a[0], b[0] = b[0], a[0]
