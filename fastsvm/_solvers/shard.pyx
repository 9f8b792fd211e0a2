"""The variables whose rows are in this process: their bounds, their residuals and their choice."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memset
from libcpp.algorithm cimport nth_element, sort

import numpy as np

from .._kernel.crew cimport Crew
from .._kernel.loops cimport loops
from .._kernel.memory cimport doubles, elements, indices
from .._kernel.rows cimport Rows
from .._kernel.sweep cimport Sweep
from .block cimport Member
from .slopes cimport SINGLE_ALLOWANCE, fall_offset, is_free, rise_offset
from .spread cimport Spread, add_score
from .totals cimport Totals, add_variable
from .variables cimport DECIDING, EVERY_ROW, SUPPORT, Audit, Scope, Survey


cdef Index VISITED_RUN = 16  # two cache lines of neighbouring rows


cdef Posed view_of(problem) except *:
    cdef Index n = len(problem.ids)
    return Posed(
        indices(problem.ids, n), doubles(problem.target, n), doubles(problem.low, n), doubles(problem.high, n),
        doubles(problem.start, n), elements(problem.groups, n, "B?", 1), problem.epsilon,
        problem.stores_all, problem.tabulates,
    )


@cython.final
cdef class Shard(Variables):
    """Reusable for any number of problems on the same packed rows."""

    def __init__(self, Rows rows not None, Crew crew not None, Index cache_bytes, table=None):
        self.gradient = Gradient(Sweep(rows, crew), cache_bytes, table)
        self.value_cost, self.has_single, self.caches = rows.cost, rows.has_single, rows.worth_caching

    def pose(self, problem):
        """Take up a problem and return its targets' scale.

        If its ids are those of the last solution, the cache and the residuals carry over.
        """
        cdef Index n = len(problem.ids)
        cdef Posed posed = view_of(problem)
        cdef bint resumes = problem.ids is self.ids and self.is_whole
        cdef double scale
        self.ids, self.is_whole = problem.ids, False
        with nogil:
            scale = self.take_up(posed, n, resumes)
        return scale

    cdef double take_up(self, Posed posed, Index n, bint resumes) except -1 nogil:
        cdef Variable* variable
        cdef double lowest = INFINITY, highest = -INFINITY
        cdef Index k
        self.epsilon, self.n_groups = posed.epsilon, 2 if posed.groups else 1
        if not resumes:
            self.gradient.load(posed.ids, n)
            self.gradient.sweep.crew.foresee(0.5 * self.value_cost * n * min(n, 1000))
            self.gradient.caches |= posed.stores_all
            self.stores_all = posed.stores_all or self.gradient.sweep.rows.is_stored
            self.caches = self.gradient.caches or self.stores_all
            if posed.tabulates:
                self.gradient.tabulate()
            self.variables.clear()
            self.variables.resize(n, Variable(0, 0, 0, 0, 0, 0))
            self.is_chosen.clear()
            self.is_chosen.resize(n)
            self.order.resize(n)
            for k in range(n):
                self.order[k] = self.variables[k].position = k
        cdef double* residual = self.gradient.residual.data()
        for k in range(n):
            variable = &self.variables[k]
            residual[variable.position] -= variable.target
            variable.low, variable.high, variable.target = posed.low[k], posed.high[k], posed.target[k]
            variable.group = posed.groups[k] if posed.groups else 0
            lowest, highest = min(lowest, variable.target), max(highest, variable.target)
        self._begin(posed.start, highest - lowest)
        return max(highest - lowest, 0)

    def usage(self):
        """The kernel values computed and those reused so far, and the cache's bytes."""
        cdef Gradient gradient = self.gradient
        return (
            int(gradient.sweep.n_values), int(gradient.cache.n_reused + gradient.table.n_reused),
            gradient.cache.bytes_held + gradient.table.bytes_held,
        )

    cdef int _begin(self, const double* start, double scale) except -1 nogil:
        """Move to the start, from a multiple of the present β if that leaves less to compute."""
        cdef Index n = self.variables.size(), k, largest = 0, n_unlike = 0, n_nonzero = 0
        cdef double* residual = self.gradient.residual.data()
        cdef double factor = 0, beta = 0
        cdef int g
        for k in range(n if start else 0):
            if fabs(self.variables[k].beta) > beta:
                largest, beta = k, fabs(self.variables[k].beta)
        if start and self.variables[largest].beta != 0:
            factor = start[largest] / self.variables[largest].beta
            for k in range(n):
                n_nonzero += start[k] != 0
                n_unlike += fabs(start[k] - factor * self.variables[k].beta) > 4 * DBL_EPSILON * fabs(start[k])
        self.gradient.scale(factor if n_unlike < n_nonzero else 0)

        for g in range(self.n_groups):
            self.rise_offsets[g].clear()
            self.rise_offsets[g].resize(n, -INFINITY)
            self.fall_offsets[g].clear()
            self.fall_offsets[g].resize(n, -INFINITY)
        self.n_free, self.n_support, self.size_squared = 0, 0, 0
        self.recent.clear()
        self.cursor = 0
        for k in range(n):
            beta = self.variables[k].beta = start[k] if start else 0
            residual[self.variables[k].position] += self.variables[k].target
            self.n_free += is_free(beta, self.variables[k].low, self.variables[k].high, self.epsilon)
            self._set_offsets(&self.variables[k])
            if fabs(beta - self.gradient.weights[k]) > 4 * DBL_EPSILON * fabs(beta):
                self.gradient.set_weight(k, beta)
            self.gradient.weights[k] = beta
            if beta != 0:
                self.n_support += 1
                self.size_squared += (beta * self._magnitude(self.variables[k].position)) ** 2
        self.drift_squared = self.size_squared
        return self.gradient.commit_within(SINGLE_ALLOWANCE * scale if scale > 0 else 1e-4 * sqrt(self.size_squared))

    def solution(self):
        """β and the residuals, in the problem's order."""
        cdef Index n = self.variables.size(), k
        beta, residual = np.empty(n), np.empty(n)
        cdef double* betas = doubles(beta, n)
        cdef double* residuals = doubles(residual, n)
        for k in range(n):
            betas[k], residuals[k] = self.variables[k].beta, self.gradient.residual[self.variables[k].position]
        self.is_whole = True
        return beta, residual

    cdef inline double _magnitude(self, Index position) noexcept nogil:
        return self.gradient.sweep.rows.magnitude(self.gradient.ids[position])

    cdef inline void _set_offsets(self, Variable* variable) noexcept nogil:
        self.rise_offsets[variable.group][variable.position] = rise_offset(variable.beta, variable.high, self.epsilon)
        self.fall_offsets[variable.group][variable.position] = -fall_offset(variable.beta, variable.low, self.epsilon)

    cdef void set_beta(self, Index k, double beta) noexcept nogil:
        cdef Variable* variable = &self.variables[k]
        cdef double squared = self._magnitude(variable.position) ** 2
        self.n_free += is_free(beta, variable.low, variable.high, self.epsilon)
        self.n_free -= is_free(variable.beta, variable.low, variable.high, self.epsilon)
        self.n_support += (beta != 0) - (variable.beta != 0)
        self.size_squared = max(0, self.size_squared + (beta * beta - variable.beta ** 2) * squared)
        variable.beta = beta
        self._set_offsets(variable)

    cdef int survey(self, Index n_buckets, Survey* out) except -1 nogil:
        """Also nominates violators: the best of each bucket, which is quicker than a ranking of all
        and gives fewer near-copies of one another."""
        cdef Index n = self.gradient.n_active, width = min(n_buckets, n), b
        cdef int g, side
        cdef double best
        self.n_surveyed = width
        self.scores.resize(2 * self.n_groups * width)
        self.places.resize(2 * self.n_groups * width)
        self._nominate()
        for side in range(2 * self.n_groups):
            g, best = side // 2, -INFINITY
            for b in range(side * width, (side + 1) * width):
                best = max(best, self.scores[b])
            self.extremes[side] = best
            if side % 2:
                out.bottom[g] = -best
            else:
                out.top[g] = best
        out.n_active, out.n_frozen, out.n_free = n, self.gradient.n - n, self.n_free
        out.size, out.drift, out.backlog = sqrt(self.size_squared), sqrt(self.drift_squared), self.gradient.backlog()
        out.n_support, out.work = self.n_support, self.gradient.sweep.crew.work
        return self.gradient.sweep.crew.spend(0.7 * n * self.n_groups)

    cdef void _nominate(self) noexcept nogil:
        cdef Index width = self.n_surveyed
        cdef int side
        for side in range(2 * self.n_groups):
            loops(True).bucket_maxima(
                self.gradient.residual.data(), -1 if side % 2 else 1,
                self.fall_offsets[side // 2].data() if side % 2 else self.rise_offsets[side // 2].data(),
                self.gradient.n_active, width, self.scores.data() + side * width, self.places.data() + side * width,
            )

    cdef int select(self, Block block, Index n_kept, Index n_new, double greed) except -1 nogil:
        cdef Index n = self.gradient.n_active, k, position
        cdef Variable* variable
        cdef int side, precision
        self.positions.clear()
        if n <= n_kept + n_new:
            for position in range(n):
                self._choose(position)
        else:
            n_new += max(n_kept - self.n_free, 0) if n_kept <= n_new else 0
            n_kept = min(n_kept, self.n_free)
            # The newest free variables have had the fewest chances to settle.
            for k in range(<Index>self.recent.size() - 1, -1, -1):
                if <Index>self.positions.size() < n_kept:
                    self._choose_if_free(self.variables[self.recent[k]].position)
            for position in range(n):
                if <Index>self.positions.size() == n_kept:
                    break
                self._choose_if_free(position)
            n_kept = self.positions.size()
            if n_kept > (0.5 if self.stores_all else 1) * self.n_surveyed:
                self._nominate_others()
            for side in range(2 * self.n_groups):
                self._choose_violators(
                    side, (n_kept + n_new - self.positions.size()) // (2 * self.n_groups - side), greed
                )

        self.recent.clear()
        for position in self.positions:
            self.recent.push_back(self.order[position])
        if self.caches:  # the block is then read from cached columns, front to back
            sort(self.positions.begin(), self.positions.end())
        block.members.clear()
        block.n_groups, block.epsilon = self.n_groups, self.epsilon
        for position in self.positions:
            variable = &self.variables[self.order[position]]
            self.is_chosen[position] = False
            block.members.push_back(Member(
                self.order[position], variable.beta, variable.beta, variable.low, variable.high,
                self.gradient.residual[position], self._magnitude(position), variable.group,
            ))
        for precision in range(2):
            block.exposure[precision] = 0
            for k in range(16 if self.positions.size() else 0):
                position = self.positions[k * self.positions.size() // 16]
                block.exposure[precision] += (
                    self.gradient.sweep.rows.exposure(self.gradient.ids[position], precision) / 16
                )
        return self.gradient.sweep.crew.spend(40.0 * self.positions.size())

    cdef int _nominate_others(self) except -1 nogil:
        """Many kept variables would win most buckets, and crowd out the rows next in line."""
        cdef double* residual = self.gradient.residual.data()
        cdef Index k
        self.hidden.clear()
        for k in self.positions:
            self.hidden.push_back(residual[k])
            residual[k] = NAN
        self._nominate()
        for k in range(<Index>self.positions.size()):
            residual[self.positions[k]] = self.hidden[k]
        return 0

    cdef inline int _choose(self, Index position) except -1 nogil:
        if not self.is_chosen[position]:
            self.is_chosen[position] = True
            self.positions.push_back(position)
        return 0

    cdef inline int _choose_if_free(self, Index position) except -1 nogil:
        cdef int g
        for g in range(self.n_groups):
            if self.rise_offsets[g][position] == -self.fall_offsets[g][position]:
                self._choose(position)
        return 0

    cdef int _choose_violators(self, int side, Index count, double greed) except -1 nogil:
        """The worst violators on one side or, if `greed` is below 1, any with that share of the worst."""
        cdef Index n = self.gradient.n_active, end = self.positions.size() + count, b, _, n_over = 0, position
        cdef Index stride = <Index>(0.6180339887498949 * n) | 1
        cdef int g = side // 2
        cdef double sign = -1 if side % 2 else 1, worst = self.extremes[side]
        cdef double threshold = worst - (1 - greed) * 0.5 * (worst + self.extremes[side ^ 1])
        cdef const double* offsets = self.fall_offsets[g].data() if side % 2 else self.rise_offsets[g].data()
        cdef const double* residual = self.gradient.residual.data()
        self.ranking.clear()
        for b in range(side * self.n_surveyed, (side + 1) * self.n_surveyed):
            n_over += self.scores[b] > threshold
            if self.places[b] >= 0 and not self.is_chosen[self.places[b]]:
                self.ranking.push_back(pair[double, Index](-self.scores[b], self.places[b]))
        cdef bint plentiful = n_over > max(count, 0.8 * self.n_surveyed)
        if plentiful:
            count //= 16
        if count < <Index>self.ranking.size():
            nth_element(self.ranking.begin(), self.ranking.begin() + count + 1, self.ranking.end())
        for b in range(min(count + 1, <Index>self.ranking.size())):
            if <Index>self.positions.size() < end:
                self._choose(self.ranking[b].second)
        # Golden-ratio steps spread the visits evenly, whatever the order of the rows.
        position = self.cursor % n
        for _ in range(n // VISITED_RUN if plentiful else 0):
            position += stride - (n if position + stride >= n else 0)
            for b in range(position, min(position + VISITED_RUN, n)):
                if sign * residual[b] + offsets[b] > threshold and <Index>self.positions.size() < end:
                    self._choose(b)
            if <Index>self.positions.size() == end:
                break
        self.cursor = position + 1
        return 0

    cdef int fill(self, Block block, bint precise) except -1 nogil:
        cdef Index n = self.positions.size(), k
        cdef char* out = block.reserve(self.gradient.sweep, precise)
        self.block_ids.resize(n)
        self.block_keys.resize(n)
        for k in range(n):
            self.block_ids[k], self.block_keys[k] = self.gradient.ids[self.positions[k]], self.order[self.positions[k]]
        if self.gradient.table.n and not precise:
            return self.gradient.table.square(self.positions.data(), n, out)
        if self.gradient.caches and precise == self.gradient.cache.precise:
            return self.gradient.cache.square(
                self.block_keys.data(), self.positions.data(), self.block_ids.data(), n, out
            )
        if block.is_lazy and not self.caches and n <= self.gradient.sweep.rows.lane_batch:
            block.defer()
            return self.gradient.sweep.begin_square(self.block_ids.data(), n, precise, out)
        return self.gradient.sweep.square(self.block_ids.data(), n, precise, out)

    cdef int move(self, Block block, bint precise) except -1 nogil:
        cdef Member member
        for member in block.members:
            if member.beta != member.start:
                self.set_beta(member.variable, member.beta)
                self.gradient.set_weight(member.variable, member.beta)
        if not precise:
            self.drift_squared += block.distance() ** 2
        return self.gradient.commit(precise)

    cdef inline bint _is_idle(self, Index position, const double* below, const double* above) noexcept nogil:
        cdef double residual = self.gradient.residual[position]
        cdef bint idle = True
        cdef int g
        for g in range(self.n_groups):
            idle &= (
                residual + self.rise_offsets[g][position] < below[g]
            ) & (residual - self.fall_offsets[g][position] > above[g])
        return idle

    cdef int shrink(self, const double* below, const double* above, double share) except -1 nogil:
        cdef Index n = self.gradient.n_active, n_idle = 0, step = 1 + n // 256, k
        if self.stores_all and self.gradient.caches:
            return 0
        if self.stores_all:  # scattered reads cost many times more than a run of them
            share = 0.85
        for k in range(n // step):
            n_idle += self._is_idle(k * step, below, above)
        if n_idle == 0 or n_idle < share * (n // step):
            return 0
        # The idle positions fill `positions` from its start, and the others from its end.
        self.positions.resize(n)
        cdef Index* places = self.positions.data()
        n_idle = 0
        for k in range(n):
            places[n_idle] = places[n - 1 - k + n_idle] = k
            n_idle += self._is_idle(k, below, above)
        for k in range(min(n_idle, n - n_idle)):
            if places[k] >= n - n_idle:
                break
            self._swap(places[k], places[n_idle + k])
        self.gradient.freeze(n - n_idle)
        self.gradient.sweep.crew.spend(8.0 * n)
        return 1

    cdef int sample(self, Index one_in) except -1 nogil:
        cdef Index n_kept = self.gradient.n_active // one_in, k
        # One from each run of rows, at a varying place in it, so that no period in the data matters.
        for k in range(n_kept):
            self._swap(k, k * one_in + (k * 2654435761LL >> 16) % one_in)
        self.gradient.freeze(n_kept)
        return 1

    cdef int _swap(self, Index a, Index b) except -1 nogil:
        cdef int g
        self.order[a], self.order[b] = self.order[b], self.order[a]
        self.variables[self.order[a]].position, self.variables[self.order[b]].position = a, b
        for g in range(self.n_groups):
            self.rise_offsets[g][a], self.rise_offsets[g][b] = self.rise_offsets[g][b], self.rise_offsets[g][a]
            self.fall_offsets[g][a], self.fall_offsets[g][b] = self.fall_offsets[g][b], self.fall_offsets[g][a]
        return self.gradient.swap(a, b)

    cdef int thaw(self, double allowance) except -1 nogil:
        return self.gradient.thaw(allowance)

    cdef int audit(self, const double* bottom, const double* top, Scope scope, Audit* out) except -1 nogil:
        cdef Index position, k
        cdef double clearance, residual, noise, size = 0, spread = 0, n_terms = 0, term
        cdef int g
        for k in range(<Index>self.gradient.weights.size()):
            if self.gradient.weights[k] != 0:
                term = fabs(self.gradient.weights[k]) * self.gradient.sources.magnitude(self.gradient.source_ids[k])
                size += term * term
                spread += term
                n_terms += 1
        size = 0.25 * sqrt(size)  # exposures are bounds, about four times the typical error
        # Whoever sums the expansion class by class rounds each step at the size of a class's sum.
        spread *= 0.1 * sqrt(n_terms)
        self.gradient.settle_doubt()
        self.positions.clear()
        out.noise = 0
        # Most rows are too far from the extremes to need their own estimates.
        cdef double reach = INFINITY
        if scope != EVERY_ROW:  # an exposure is at least four roundings of the row's magnitude
            reach = self.gradient.largest_uncertainty() + (size + 0.25 * spread) * self.gradient.largest_exposure(True)
        for position in range(self.gradient.n_active):
            clearance, residual = INFINITY, self.gradient.residual[position]
            for g in range(self.n_groups):
                # A barred move gives infinity or NaN, and min keeps its first argument for either.
                clearance = min(clearance, top[g] - residual - self.rise_offsets[g][position])
                clearance = min(clearance, residual - self.fall_offsets[g][position] - bottom[g])
            if reach + DBL_EPSILON * fabs(residual) < clearance < INFINITY and (
                scope == DECIDING or self.variables[self.order[position]].beta == 0
            ):
                continue
            noise = size * self.gradient.sweep.rows.exposure(self.gradient.ids[position], True)
            noise += DBL_EPSILON * (fabs(residual) + spread * self._magnitude(position))
            out.noise = max(out.noise, 2 * (noise - clearance))
            if self.gradient.doubt[position] > 0 and (
                clearance <= self.gradient.uncertainty(position) + noise
                or clearance == INFINITY  # a held-out row, whose residual is its validation score
                or scope == EVERY_ROW or scope == SUPPORT and self.variables[self.order[position]].beta != 0
            ):
                self.positions.push_back(position)
        out.n_recomputed, self.drift_squared = self.positions.size(), 0
        return self._recompute() if out.n_recomputed else 0

    cdef int _recompute(self) except -1 nogil:
        """Support vectors go first: where values are costly, those among them serve both ways."""
        cdef Index n = self.positions.size(), n_shared = 0, k
        for k in range(n if self.gradient.caches and self.gradient.is_own_source else 0):
            if self.variables[self.order[self.positions[k]]].beta != 0:
                self.positions[k], self.positions[n_shared] = self.positions[n_shared], self.positions[k]
                n_shared += 1
        self.targets.resize(n)
        self.block_keys.resize(n)
        for k in range(n):
            self.block_keys[k] = self.order[self.positions[k]]
            self.targets[k] = self.variables[self.block_keys[k]].target
        return self.gradient.recompute(self.positions.data(), self.targets.data(), n, self.block_keys.data(), n_shared)

    cdef int total(self, const double* biases, Totals* out) except -1 nogil:
        cdef Variable* each
        cdef Index k
        cdef double largest = 0
        memset(out, 0, sizeof(Totals))
        for k in range(<Index>self.variables.size()):
            largest = max(largest, fabs(self.variables[k].beta))
        for k in range(<Index>self.variables.size()):
            each = &self.variables[k]
            add_variable(
                out, each.group, each.beta, each.low, each.high, each.target,
                self.gradient.residual[each.position], self.epsilon, biases[each.group], largest,
            )
        return 0

    cdef int spread(self, double centre, Spread* out) except -1 nogil:
        cdef Spread sums = Spread(0, 0, 0, 0, 0, 0)
        cdef Variable* each
        cdef Index k
        for k in range(<Index>self.variables.size()):
            each = &self.variables[k]
            if each.low < each.high:
                add_score(
                    &sums, each.target - self.gradient.residual[each.position], centre, each.beta,
                    self._magnitude(each.position) ** 2 if each.beta else 0,
                )
        out[0] = sums
        return 0
