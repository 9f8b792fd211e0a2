"""Working-set selection: the free variables that were chosen last, and new violators from both sides.

A scan deals the active positions into buckets, and finds the largest rise and the smallest fall in each.
That is one vector pass, and gives fewer near-copies of one row than a ranking of all the violators would.

Under a large C the slow directions combine a few nearby rows. A neighbourhood of one violator holds those, so
its pair steps gain as much as they would among all the free variables, at a fraction of the cost.
"""

cimport cython
from libc.math cimport INFINITY, NAN
from libcpp.algorithm cimport max_element, nth_element, sort

from .._native.costs cimport SCAN_COST, SELECTION_COST, SHRINKING_COST
from .._native.loops cimport count_of, loops, round_up
from .._qp.slopes cimport middle
from .policy cimport FAR_ONE_IN, NEAR_MARGIN, PLENTIFUL_SHARE, WORST_ONE_IN
from .state cimport Variable
from .working_set cimport Entry


cdef enum:
    VISITED_RUN = 16  # two cache lines of neighbouring rows
    # The least rows for a task of the scan, in all and for each bucket, which repay merging its buckets.
    SCANNED_ROWS = 16384
    ROWS_PER_BUCKET = 32
    RANKED_ONE_IN = 4  # enough to tell how similar the nearest are
    SAMPLED_ROWS = 16  # enough for the typical size of an error


@cython.final
cdef class Selection:
    def __init__(self, State state not None):
        self.state = state

    cdef int reset(self, Index n) except -1 nogil:
        self.is_chosen.clear()
        self.is_chosen.resize(n, False)
        self.recent.clear()
        self.cursor, self.is_seed_falling = 0, False
        return 0

    cdef int scan(self, Index n_buckets, Scan* out) except -1 nogil:
        """Fill the buckets, and set each group's top and bottom."""
        cdef Index n = self.state.gradient.n_active, width = max(min(n_buckets, n), 1), b
        cdef int side
        cdef double best
        self.n_buckets = width
        self._fill_buckets()
        for side in range(2 * self.state.n_groups):
            best = -INFINITY
            for b in range(side * width, (side + 1) * width):
                best = max(best, self.best_slopes[b])
            self.extremes[side] = best
            if side % 2:
                out.bottom[side // 2] = -best
            else:
                out.top[side // 2] = best
        return 0

    cdef int _fill_buckets(self) except -1 nogil:
        """Each task fills buckets of its own from a run of positions. Ties go to the first, as in one pass."""
        cdef Index n = self.state.gradient.n_active, size = 2 * self.state.n_groups * self.n_buckets, task, b
        self.task_length = round_up(max(SCANNED_ROWS, ROWS_PER_BUCKET * self.n_buckets), self.n_buckets)
        cdef Index n_tasks = max(count_of(n, self.task_length), 1)
        self.best_slopes.resize(n_tasks * size)
        self.best_positions.resize(n_tasks * size)
        self.state.matrix.pool.run(_scan_some, <void*>self, n_tasks, SCAN_COST * n * self.state.n_groups, 0)
        for task in range(1, n_tasks):
            for b in range(size):
                if self.best_slopes[task * size + b] > self.best_slopes[b]:
                    self.best_slopes[b] = self.best_slopes[task * size + b]
                    self.best_positions[b] = self.best_positions[task * size + b] + task * self.task_length
        return 0

    cdef void _scan_run(self, Index task) noexcept nogil:
        cdef Index first = task * self.task_length, width = self.n_buckets, place
        cdef int side
        for side in range(2 * self.state.n_groups):
            place = (2 * self.state.n_groups * task + side) * width
            loops(True).bucket_maxima(
                self.state.gradient.residual.data() + first, -1 if side % 2 else 1,
                (self.state.fall_offsets[side // 2] if side % 2 else self.state.rise_offsets[side // 2]) + first,
                min(self.task_length, self.state.gradient.n_active - first), width, self.best_slopes.data() + place,
                self.best_positions.data() + place,
            )

    cdef int select(self, WorkingSet working_set, Index n_kept, Index n_new, double threshold) except -1 nogil:
        cdef Index n = self.state.gradient.n_active, position
        cdef int n_sides = 2 * self.state.n_groups, side
        self.positions.clear()
        if n <= n_kept + n_new:
            self.positions.resize(n)
            for position in range(n):
                self.positions[position] = position
            return self._describe(working_set)
        if n_kept <= n_new:  # violators take the places that free variables do not fill
            n_new += max(n_kept - self.state.n_free, 0)
        self._choose_free(min(n_kept, self.state.n_free))
        n_kept = self.positions.size()
        if n_kept > (0.5 if self.state.matrix.traits.has_all_columns else 1) * self.n_buckets:
            self._refill_buckets()
        for side in range(n_sides):
            self._choose_violators(side, (n_kept + n_new - self.positions.size()) // (n_sides - side), threshold)
        return self._describe(working_set)

    cdef int select_near(self, WorkingSet working_set, Index count) except -1 nogil:
        cdef Index seed = self._worst_violator(), n_far = count // FAR_ONE_IN
        cdef int n_sides = 2 * self.state.n_groups, side
        self.positions.clear()
        self._choose(seed)
        self._choose_neighbours(seed, count - n_far)
        for side in range(n_sides):
            self._choose_violators(side, n_far // n_sides, 1)
        return self._describe(working_set)

    cdef Index _worst_violator(self) noexcept nogil:
        self.is_seed_falling = not self.is_seed_falling
        cdef int side = self.is_seed_falling
        if self.state.n_groups == 2 and self.extremes[2] + self.extremes[3] > self.extremes[0] + self.extremes[1]:
            side += 2
        cdef const double* slopes = self.best_slopes.data()
        cdef Index b = max_element(slopes + side * self.n_buckets, slopes + (side + 1) * self.n_buckets) - slopes
        return max(self.best_positions[b], 0)

    cdef int _choose_neighbours(self, Index seed, Index count) except -1 nogil:
        """About `count` of the variables that could move, by their angle to the seed in the kernel's space."""
        cdef Index n = self.state.gradient.n_active, n_movable = self._list_movable(), k
        cdef double one = 1, least = -INFINITY
        self.similarities.clear()
        self.similarities.resize(n, 0)
        self.state.matrix.add(0, n, &self.state.order[seed], &one, 1, False, self.similarities.data())
        self.sample.clear()
        for k in range(n_movable):
            self.similarities[self.movable[k]] /= self.state.matrix.magnitude(self.movable[k]) or 1
        for k in range(n_movable // RANKED_ONE_IN):
            self.sample.push_back(-self.similarities[self.movable[k * RANKED_ONE_IN]])
        if count // RANKED_ONE_IN < <Index>self.sample.size():
            nth_element(self.sample.begin(), self.sample.begin() + count // RANKED_ONE_IN, self.sample.end())
            least = -self.sample[count // RANKED_ONE_IN]
        for k in range(n_movable):
            if self.similarities[self.movable[k]] >= least and <Index>self.positions.size() < count:
                self._choose(self.movable[k])
        return self.state.matrix.pool.count_work(SHRINKING_COST * n)

    cdef Index _list_movable(self) except -1 nogil:
        """The variables that are free, that violate, or that nearly do."""
        cdef Index n = self.state.gradient.n_active, count = 0, k
        cdef const double* residual = self.state.gradient.residual.data()
        cdef const double* rises
        cdef const double* falls
        cdef double centre, margin
        cdef int g
        self.movable.resize(self.state.n_groups * n + 1)
        cdef Index* movable = self.movable.data()
        for g in range(self.state.n_groups):
            centre = middle(self.extremes[2 * g], -self.extremes[2 * g + 1])
            margin = NEAR_MARGIN * max(self.extremes[2 * g] + self.extremes[2 * g + 1], 0)
            rises, falls = self.state.rise_offsets[g], self.state.fall_offsets[g]
            for k in range(n):
                movable[count] = k
                count += max(residual[k] - centre + rises[k], centre - residual[k] + falls[k]) >= -margin
        return count

    cdef int _choose_free(self, Index count) except -1 nogil:
        """The newest come first, since they have had the fewest chances to settle."""
        cdef Index k
        for k in range(<Index>self.recent.size() - 1, -1, -1):
            if <Index>self.positions.size() < count:
                self._choose_if_free(self.state.variables[self.recent[k]].position)
        for k in range(self.state.gradient.n_active):
            if <Index>self.positions.size() == count:
                break
            self._choose_if_free(k)
        return 0

    cdef int _refill_buckets(self) except -1 nogil:
        """Scan again without the chosen variables, which would win most buckets and hide the next violators."""
        cdef double* residual = self.state.gradient.residual.data()
        cdef Index k
        self.hidden_residuals.clear()
        for k in self.positions:
            self.hidden_residuals.push_back(residual[k])
            residual[k] = NAN
        self._fill_buckets()
        for k in range(<Index>self.positions.size()):
            residual[self.positions[k]] = self.hidden_residuals[k]
        return 0

    cdef int _choose_violators(self, int side, Index count, double threshold) except -1 nogil:
        """The best of one side's buckets or, if many violate by `threshold` of the worst, a spread of those."""
        cdef Index n = self.state.gradient.n_active, end = self.positions.size() + count, b, _, n_over = 0, position
        cdef int g = side // 2
        cdef double sign = -1 if side % 2 else 1, worst = self.extremes[side]
        cdef double least_slope = worst - (1 - threshold) * 0.5 * (worst + self.extremes[side ^ 1])
        self.ranking.clear()
        for b in range(side * self.n_buckets, (side + 1) * self.n_buckets):
            n_over += self.best_slopes[b] > least_slope
            if self.best_positions[b] >= 0 and not self.is_chosen[self.best_positions[b]]:
                self.ranking.push_back(pair[double, Index](-self.best_slopes[b], self.best_positions[b]))
        cdef bint are_plentiful = n_over > max(count, PLENTIFUL_SHARE * self.n_buckets)
        if are_plentiful:
            count //= WORST_ONE_IN
        if count < <Index>self.ranking.size():
            nth_element(self.ranking.begin(), self.ranking.begin() + count + 1, self.ranking.end())
        for b in range(min(count + 1, <Index>self.ranking.size())):
            if <Index>self.positions.size() < end:
                self._choose(self.ranking[b].second)

        # Golden-ratio steps spread the visits evenly, whatever the order of the rows.
        cdef Index stride = <Index>(0.6180339887498949 * n) | 1
        cdef const double* residual = self.state.gradient.residual.data()
        cdef const double* offsets = (
            self.state.fall_offsets[g] if side % 2 else self.state.rise_offsets[g]
        )
        position = self.cursor % n
        for _ in range(n // VISITED_RUN if are_plentiful else 0):
            position += stride - (n if position + stride >= n else 0)
            for b in range(position, min(position + VISITED_RUN, n)):
                if sign * residual[b] + offsets[b] > least_slope and <Index>self.positions.size() < end:
                    self._choose(b)
            if <Index>self.positions.size() == end:
                break
        self.cursor = position + 1
        return 0

    cdef inline int _choose(self, Index position) except -1 nogil:
        if not self.is_chosen[position]:
            self.is_chosen[position] = True
            self.positions.push_back(position)
        return 0

    cdef inline int _choose_if_free(self, Index position) except -1 nogil:
        cdef int g
        for g in range(self.state.n_groups):
            if self.state.rise_offsets[g][position] == -self.state.fall_offsets[g][position]:
                self._choose(position)
        return 0

    cdef int _describe(self, WorkingSet working_set) except -1 nogil:
        """Copy the chosen variables into the working set."""
        cdef Index size = self.positions.size(), position, k, count
        cdef Variable* variable
        cdef int is_float64
        cdef Entry* entry
        self.recent.resize(size)
        for k in range(size):
            self.recent[k] = self.state.order[self.positions[k]]
        if self.state.matrix.traits.reads_memory and size < self.state.gradient.n_active:
            sort(self.positions.begin(), self.positions.end())  # so that each column is read from front to back
        self.variables.resize(size)
        working_set.entries.resize(size)
        working_set.n_groups, working_set.epsilon = self.state.n_groups, self.state.epsilon
        for k in range(size):
            position, entry = self.positions[k], &working_set.entries[k]
            self.is_chosen[position] = False
            entry.variable = self.variables[k] = self.state.order[position]
            variable = &self.state.variables[entry.variable]
            entry.beta = entry.start = variable.beta
            entry.low, entry.high, entry.group = variable.low, variable.high, variable.group
            entry.residual = self.state.gradient.residual[position]
            entry.magnitude = self.state.matrix.magnitude(position)
        working_set.error_bound = [0, 0]
        for is_float64 in range(not self.state.matrix.traits.has_float32, 2):
            k = count = 0
            while k < size:
                working_set.error_bound[is_float64] += self.state.matrix.error_bound(self.positions[k], is_float64)
                k, count = k + 1 + size // SAMPLED_ROWS, count + 1
            working_set.error_bound[is_float64] /= max(count, 1)
        return self.state.matrix.pool.count_work(SELECTION_COST * size)


cdef int _scan_some(void* selection, Index task, char* scratch) except -1 nogil:
    (<Selection>selection)._scan_run(task)
    return 0
