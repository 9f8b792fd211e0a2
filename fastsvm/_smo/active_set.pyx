"""A primal active-set method, which solves a working set exactly where pair steps are slow.

With the other variables held, the free ones F are optimal after the Newton step d that solves
K_FF d = slopes − bias with a zero sum in each group. The step stops at the first limit that it
meets, and that variable leaves F. After a whole step, the worst violators join F.

The Cholesky factor L is of K_FF + coupling·[same group] + a tiny ridge. The coupling changes nothing
for steps of zero sum. The ridge makes a singular K_FF safe: along its null space the step is long,
and ends at a bound. Joining and leaving update L in O(|F|²).
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, exp, fabs, log
from libcpp.algorithm cimport sort

from .._native.loops cimport loops
from .._native.pool cimport seconds_now
from .._qp.slopes cimport fall_limit, fall_offset, is_free, middle, rise_limit, rise_offset
from .policy cimport FREE_PER_JOINING, LEAST_JOINING
from .working_set cimport Entry

# Of each diagonal entry. It has to be above the rounding of K and of the factor, and rises until it is.
cdef double LEAST_RIDGE = 64 * DBL_EPSILON, LARGEST_RIDGE = 1e-9
# Of the largest diagonal entry. With less, rounding in the biases would swamp that variable's step.
cdef double LEAST_COUPLING = 1e-20
cdef double SNAP = 1e-13  # of the step: how near a limit counts as reaching it


@cython.final
cdef class ActiveSet:
    def __init__(self, WorkingSet working_set not None, ThreadPool pool not None):
        self.working_set, self.pool, self.factor = working_set, pool, Cholesky(pool)

    cdef int solve(self, double goal, double budget, Index max_steps, double deadline) except -1 nogil:
        """Improve a working set in float64 until its violation is at most `goal`, or a limit is reached."""
        cdef Index n = self.working_set.entries.size(), k, leaving, n_positive = 0, n_idle = 0
        cdef double logs = 0, largest = 0, violation, least = INFINITY
        cdef Entry* entries = self.working_set.entries.data()
        cdef double room, own
        self.last_work, self.max_steps, self.deadline = self.pool.work + budget, max_steps, deadline
        self.epsilon = self.working_set.epsilon
        self.factor.reset(n)
        self.ridge = LEAST_RIDGE * (1 + n / 64.0)
        self.residual.resize(n)
        self.refreshed.resize(n)
        self.direction.resize(n)
        self.scratch.resize(n)
        self.is_in.clear()
        self.is_in.resize(n, False)
        self.free.clear()
        self.ranking.clear()
        for k in range(n):
            self.residual[k], self.refreshed[k] = entries[k].residual, entries[k].beta
            own = self._row(k)[k] if self.working_set.is_missing.empty() else entries[k].magnitude ** 2
            if own > 0:
                logs += log(own) if own != 1 else 0
                largest = max(largest, own)
                n_positive += 1
            if is_free(entries[k].beta, entries[k].low, entries[k].high, self.epsilon):
                room = min(entries[k].beta - entries[k].low, entries[k].high - entries[k].beta, fabs(entries[k].beta))
                self.ranking.push_back(pair[double, Index](-room, k))
        # Those nearest a limit are the likeliest to leave, and leaving from the end of L is cheapest.
        sort(self.ranking.begin(), self.ranking.end())
        for k in range(<Index>self.ranking.size()):
            self._admit(self.ranking[k].second, True)
        self.coupling = max(exp(logs / n_positive), LEAST_COUPLING * largest) if n_positive else 1
        self.working_set.gain, self.working_set.n_steps = 0, 0
        self._append()

        while n_idle < 3 and self._may_go_on():
            violation = self._admit_violators(goal)
            if violation <= goal:
                break
            # Near the rounding floor the violation stops falling and the gain is noise.
            n_idle = 0 if violation < 0.5 * least or self.last_gain > 1e-12 * self.working_set.gain > 0 else n_idle + 1
            least = min(least, violation)
            self._resolve_slopes()
            while self._may_go_on():
                leaving = self._newton_step()
                self.working_set.n_steps += 1
                self.pool.count_work(0.15 * self.free.size() * (self.free.size() + 100))
                if leaving < 0:
                    break
                self._remove(leaving)
            if not self._refresh():
                break
        return 0

    cdef inline const double* _row(self, Index k) noexcept nogil:
        return <double*>self.working_set.kernel + k * self.working_set.stride

    cdef bint _may_go_on(self) noexcept nogil:
        cdef bint has_budget = self.working_set.n_steps < self.max_steps and self.pool.work < self.last_work
        return has_budget and (self.deadline == INFINITY or seconds_now() < self.deadline)

    cdef int _admit(self, Index k, bint rising) except -1 nogil:
        cdef Entry variable = self.working_set.entries[k]
        cdef double epsilon = self.epsilon
        cdef bint positive = variable.beta > 0 or variable.beta == 0 and rising
        cdef Free entry
        entry.variable, entry.offset = k, -epsilon if positive else epsilon
        entry.low = fall_limit(1 if positive else -1, variable.low, epsilon)
        entry.high = rise_limit(1 if positive else -1, variable.high, epsilon)
        entry.solved = [variable.group == 0, variable.group == 1, 0]
        self.is_in[k] = True
        self.free.push_back(entry)
        return self.working_set.require_row(k)

    cdef int _append(self) except -1 nogil:
        """Extend L, and the solved indicators, to the variables that have joined."""
        cdef Entry* entries = self.working_set.entries.data()
        cdef Free* free = self.free.data()
        cdef Index first = self.factor.size, n = self.free.size(), i, j
        cdef const double* row
        cdef double* column
        cdef int g
        for j in range(n if n > first else 0):
            row = self._row(free[j].variable)
            column, g = self.factor.lower + j * self.factor.stride, entries[free[j].variable].group
            for i in range(max(first, j), n):
                column[i] = row[free[i].variable] + self.coupling * free[i].solved[g]
        self.factor.extend(n, self.ridge)
        if not self.factor.is_definite and self.ridge < LARGEST_RIDGE:
            self.ridge *= 16
            self.factor.reset(self.working_set.entries.size())
            for j in range(n):
                free[j].solved = [entries[free[j].variable].group == 0, entries[free[j].variable].group == 1, 0]
            return self._append()
        for j in range(n if n > first else 0):
            column = self.factor.lower + j * self.factor.stride
            for g in range(self.working_set.n_groups):
                if j >= first:
                    free[j].solved[g] /= column[j]
                for i in range(max(first, j + 1), n):
                    free[i].solved[g] -= column[i] * free[j].solved[g]
        return self.pool.count_work(3.0 * n * (n - first))

    cdef int _remove(self, Index place) except -1 nogil:
        cdef Free gone = self.free[place]
        cdef double cosine, sine, kept
        cdef Index j
        cdef int g
        self.is_in[gone.variable] = False
        self.factor.remove(place)
        for j in range(place + 1, <Index>self.free.size()):
            cosine, sine, self.free[j - 1] = self.factor.cosines[j], self.factor.sines[j], self.free[j]
            for g in range(MAX_GROUPS + 1):
                kept = self.free[j].solved[g]
                self.free[j - 1].solved[g] = cosine * kept + sine * gone.solved[g]
                gone.solved[g] = cosine * gone.solved[g] - sine * kept
        self.free.pop_back()
        return 0

    cdef void _resolve_slopes(self) noexcept nogil:
        cdef int n = <int>self.free.size(), k
        cdef Index variable
        for k in range(n):
            variable = self.free[k].variable
            self.scratch[k] = self.residual[variable] + self.free[k].offset
            self.scratch[k] -= self.bias[self.working_set.entries[variable].group]
        self.factor.solve(self.scratch.data(), False)
        for k in range(n):
            self.free[k].solved[MAX_GROUPS] = self.scratch[k]

    cdef Index _newton_step(self) noexcept nogil:
        """Move the free variables. Returns the place of the one that met a limit, or -1."""
        cdef Entry* entries = self.working_set.entries.data()
        cdef Free* free = self.free.data()
        cdef double* d = self.direction.data()
        cdef int n = <int>self.free.size(), k, g
        cdef double aa = 0, ab = 0, bb = 0, ar = 0, br = 0, first = 0, second = 0, length = 1, room, reach = 0
        cdef double sums[MAX_GROUPS]
        cdef double weights[MAX_GROUPS]
        cdef Index counts[MAX_GROUPS]
        cdef Index leaving = -1
        cdef Entry* variable
        for g in range(MAX_GROUPS):
            sums[g], weights[g], counts[g] = 0, 0, 0
        for k in range(n):
            counts[entries[free[k].variable].group] += 1
            aa += free[k].solved[0] ** 2
            ab += free[k].solved[0] * free[k].solved[1]
            bb += free[k].solved[1] ** 2
            ar += free[k].solved[0] * free[k].solved[MAX_GROUPS]
            br += free[k].solved[1] * free[k].solved[MAX_GROUPS]
        # The changes of bias that give each group's step a zero sum.
        if counts[0] and counts[1]:
            first, second = (ar * bb - br * ab) / (aa * bb - ab * ab), (br * aa - ar * ab) / (aa * bb - ab * ab)
        elif n:
            first, second = ar / aa if counts[0] else 0, br / bb if counts[1] else 0
        for k in range(n):
            free[k].solved[MAX_GROUPS] -= first * free[k].solved[0] + second * free[k].solved[1]
            d[k] = free[k].solved[MAX_GROUPS]
        self.factor.solve(d, True)

        # Rounding leaves a small sum. The variables that move most absorb it.
        for k in range(n):
            sums[entries[free[k].variable].group] += d[k]
            weights[entries[free[k].variable].group] += fabs(d[k])
        for k in range(n):
            variable = entries + free[k].variable
            if d[k] != 0:
                d[k] -= sums[variable.group] * (fabs(d[k]) / weights[variable.group])
            room = (free[k].high if d[k] > 0 else free[k].low) - variable.beta
            if fabs(room) < length * fabs(d[k]):
                length, leaving = room / d[k], k
            reach = max(reach, fabs(d[k]))
        for k in range(n):
            variable = entries + free[k].variable
            room = (free[k].high if d[k] > 0 else free[k].low) - variable.beta
            if k == leaving or fabs(room) <= length * (fabs(d[k]) + SNAP * reach):
                variable.beta = free[k].high if d[k] > 0 else free[k].low
            else:
                variable.beta += length * d[k]
            free[k].solved[MAX_GROUPS] *= 1 - length
        return leaving

    cdef int _refresh(self) except -1 nogil:
        """Bring the working set's residuals up to date. If the objective fell, restore it and return 0."""
        cdef Entry* entries = self.working_set.entries.data()
        cdef Index n = self.residual.size(), k
        cdef double gain = 0, rounding = 0, change, slope
        self.rows.clear()
        self.changes.clear()
        for k in range(n):
            self.scratch[k] = 0
            if entries[k].beta != self.refreshed[k]:
                self.rows.push_back(self._row(k))
                self.changes.push_back(self.refreshed[k] - entries[k].beta)
        loops(True).add_columns(self.rows.data(), self.changes.data(), self.rows.size(), n, self.scratch.data())
        self.pool.count_work(0.3 * n * self.rows.size())
        for k in range(n):
            change = entries[k].beta - self.refreshed[k]
            slope = self.residual[k] - self.bias[entries[k].group] + 0.5 * self.scratch[k]
            gain += change * slope - self.epsilon * (fabs(entries[k].beta) - fabs(self.refreshed[k]))
            if change != 0:
                rounding += 4 * DBL_EPSILON * (self.epsilon + fabs(slope)) * (fabs(entries[k].beta) + fabs(change))
        if not gain >= -rounding:
            for k in range(n):
                entries[k].beta = self.refreshed[k]
            return 0
        for k in range(n):
            self.residual[k] += self.scratch[k]
            self.refreshed[k] = entries[k].beta
        self.last_gain = max(gain, 0)
        self.working_set.gain += self.last_gain
        return 1

    cdef double _admit_violators(self, double goal) except? -1 nogil:
        """Update the biases, let the worst violators join F, and return the violation."""
        cdef Entry* entries = self.working_set.entries.data()
        cdef double epsilon = self.epsilon, rise, fall, violation = 0
        cdef double top[MAX_GROUPS]
        cdef double bottom[MAX_GROUPS]
        cdef Index counts[MAX_GROUPS]
        cdef Index n = self.residual.size(), n_old = self.free.size(), k
        cdef Free entry
        cdef int g
        for g in range(MAX_GROUPS):
            top[g], bottom[g], counts[g], self.bias[g] = -INFINITY, INFINITY, 0, 0
        for k in range(n):
            g = entries[k].group
            top[g] = max(top[g], self.residual[k] + rise_offset(entries[k].beta, entries[k].high, epsilon))
            bottom[g] = min(bottom[g], self.residual[k] + fall_offset(entries[k].beta, entries[k].low, epsilon))
        for entry in self.free:
            g = entries[entry.variable].group
            counts[g] += 1
            self.bias[g] += (self.residual[entry.variable] + entry.offset - self.bias[g]) / counts[g]
        for g in range(MAX_GROUPS):
            violation = max(violation, top[g] - bottom[g])
            if counts[g] == 0:
                self.bias[g] = middle(top[g], bottom[g])
        if violation <= goal:
            return violation

        self.ranking.clear()
        for k in range(n):
            rise = (
                self.residual[k] + rise_offset(entries[k].beta, entries[k].high, epsilon) - self.bias[entries[k].group]
            )
            fall = (
                self.residual[k] + fall_offset(entries[k].beta, entries[k].low, epsilon) - self.bias[entries[k].group]
            )
            if not self.is_in[k] and max(rise, -fall) > 0.25 * goal:
                self.ranking.push_back(pair[double, Index](min(-rise, fall), k))
        sort(self.ranking.begin(), self.ranking.end())
        for k in range(min(<Index>self.ranking.size(), LEAST_JOINING + n_old // FREE_PER_JOINING)):
            g = entries[self.ranking[k].second].group
            self._admit(self.ranking[k].second, self.residual[self.ranking[k].second] > self.bias[g])
        self._append()
        return violation
