"""Shrinking: variables that no violator would pair with move behind the active ones.

Their residuals then go stale. Unshrinking brings each level up to date from the net change in β since it
was set aside, which is much less than the sum of the steps.
"""

cimport cython

from .._native.costs cimport SHRINKING_COST
from .._native.loops cimport count_of
from .._qp.subsample cimport SUBSAMPLE_ONE_IN, subsample_row

cdef Index SAMPLED_ROWS = 256  # enough to tell whether a whole pass would find many idle
cdef Index TASK_ROWS = 4096


@cython.final
cdef class Shrinking:
    def __init__(self, State state not None):
        self.state, self.gradient = state, state.gradient

    cdef int reset(self, Index n) except -1 nogil:
        self.levels.clear()
        self.journal.clear()
        self.recorded.clear()
        self.recorded.resize(n, 0)
        return 0

    cdef int record(self, Index column) except -1 nogil:
        """Note a column's weight, which is about to change."""
        if self.recorded[column] < <Index>self.levels.size():
            self.recorded[column] = self.levels.size()
            self.journal.push_back(Change(column, self.gradient.weights[column]))
        return 0

    cdef int shrink(self, const double* below, const double* above) except -1 nogil:
        """Set the idle variables aside, if they are enough to repay the reordering."""
        cdef Index n = self.gradient.n_active, n_idle = 0, step = 1 + n // SAMPLED_ROWS, k
        cdef double share = self.state.matrix.traits.least_idle_share
        for k in range(n // step if share <= 1 else 0):
            n_idle += self._is_idle(k * step, below, above)
        if n_idle == 0 or n_idle < share * (n // step):
            return 0
        self.below, self.above = below, above
        self.are_idle.resize(n)
        self.state.matrix.pool.run(_mark_some, <void*>self, count_of(n, TASK_ROWS), SHRINKING_COST * n, 0)
        # The idle positions fill this list from its start, and the others from its end.
        self.positions.resize(n)
        cdef Index* places = self.positions.data()
        n_idle = 0
        for k in range(n):
            places[n_idle] = places[n - 1 - k + n_idle] = k
            n_idle += self.are_idle[k]
        for k in range(min(n_idle, n - n_idle)):
            if places[k] >= n - n_idle:
                break
            self.state.swap(places[k], places[n_idle + k])
        self._keep_active(n - n_idle)
        return 1

    cdef int keep_subsample(self) except -1 nogil:
        cdef Index n_kept = self.gradient.n_active // SUBSAMPLE_ONE_IN, k
        for k in range(n_kept):
            self.state.swap(k, subsample_row(k))
        self._keep_active(n_kept)
        return 1

    cdef int unshrink(self, double allowance) except -1 nogil:
        """Make every row active, in float32 where the error stays within `allowance`."""
        cdef vector[Index] changed
        cdef Level level
        cdef Change change
        cdef Index column, position, start
        cdef double squares
        cdef double* squared_changes = self.gradient.squared_changes.data()
        self.gradient.settle()
        self.earlier_weights.resize(self.gradient.weights.size())
        while not self.levels.empty():
            level, start = self.levels.back(), self.gradient.n_active
            while <Index>self.journal.size() > level.first_change:
                change = self.journal.back()
                self.journal.pop_back()
                self.earlier_weights[change.column] = change.weight
                if self.recorded[change.column]:
                    self.recorded[change.column] = 0
                    changed.push_back(change.column)
            for column in changed:
                self.gradient.queue(column, self.gradient.weights[column] - self.earlier_weights[column])
            squares = self.gradient.apply(start, level.end, self.gradient.needs_float64(start, level.end, allowance))
            for position in range(start, level.end):
                squared_changes[position] += squares
            self.gradient.n_active = level.end
            self.levels.pop_back()
        self.state.matrix.end_swaps()
        return 0

    cdef double backlog(self) noexcept nogil:
        """A bound on the work of `unshrink`."""
        cdef Index n_changed = min(self.journal.size(), self.gradient.weights.size())
        return self.state.matrix.traits.value_cost * (self.gradient.n - self.gradient.n_active) * n_changed

    cdef inline bint _is_idle(self, Index position, const double* below, const double* above) noexcept nogil:
        cdef double residual = self.gradient.residual[position]
        cdef bint is_idle = True
        cdef int g
        for g in range(self.state.n_groups):
            is_idle &= residual + self.state.rise_offsets[g][position] < below[g]
            is_idle &= residual - self.state.fall_offsets[g][position] > above[g]
        return is_idle

    cdef void _mark_idle(self, Index first, Index end) noexcept nogil:
        cdef Index k
        for k in range(first, min(end, self.gradient.n_active)):
            self.are_idle[k] = self._is_idle(k, self.below, self.above)

    cdef int _keep_active(self, Index n_active) except -1 nogil:
        self.gradient.settle()
        self.levels.push_back(Level(self.gradient.n_active, self.journal.size()))
        self.gradient.n_active = n_active
        return 0


cdef int _mark_some(void* shrinking, Index task, char* scratch) except -1 nogil:
    (<Shrinking>shrinking)._mark_idle(task * TASK_ROWS, (task + 1) * TASK_ROWS)
    return 0
