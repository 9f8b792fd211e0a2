"""Chooses each working set's size and make-up, and whether pair steps or the active-set method solve it.

The choices rest on counts, never on clocks or on what the cache holds, so a fit takes the same path on any
number of threads and whatever memory is free. The constants are in policy.pxd.
"""

cimport cython
from libc.math cimport INFINITY, log2, sqrt

from .._native.costs cimport CACHED_VALUE_COST, FLOAT64_COST
from .._native.loops cimport round_up
from .._qp.slopes cimport is_free
from .working_set cimport Entry


cdef struct Moves:
    Index n_moved
    Index n_bound, n_released  # the variables that began at a bound, and those of them that moved
    Index n_changed  # those that left or reached a bound


cdef Moves _count_moves(WorkingSet working_set) noexcept nogil:
    cdef Moves moves = Moves(0, 0, 0, 0)
    cdef double epsilon = working_set.epsilon
    cdef bint was_free, moved
    cdef Entry each
    for each in working_set.entries:
        was_free, moved = is_free(each.start, each.low, each.high, epsilon), each.beta != each.start
        moves.n_moved += moved
        moves.n_bound += not was_free
        moves.n_released += moved and not was_free
        moves.n_changed += moved and not (was_free and is_free(each.beta, each.low, each.high, epsilon))
    return moves


cdef double _next_threshold(double threshold, Moves moves) noexcept nogil:
    """The worst violators are often near-copies, of which few move. Then take milder ones too."""
    if moves.n_released > MANY_RELEASED * moves.n_bound:
        return min(2 * threshold, 1)
    return max(0.5 * threshold, LEAST_THRESHOLD) if moves.n_released < FEW_RELEASED * moves.n_bound else threshold


@cython.final
cdef class Policy:
    def __init__(self, Index max_active_set):
        self.max_active_set = min(max_active_set, MAX_WORKING_SET)

    cdef void reset(self, Traits matrix) noexcept nogil:
        self.matrix, self.uses_active_set, self.work, self.patience = matrix, False, 0, 1
        self.slow_work, self.slow_changes, self.slow_from, self.is_near = 0, 0, INFINITY, False
        self.moved_share, self.steps_per_moved, self.pair_rate, self.n_moved_free = 0, 0, 0, 0
        self.size_factor, self.threshold = USUAL_SIZE_FACTOR, 1 if matrix.reads_memory else FIRST_CHEAP_THRESHOLD

    cdef Index n_new(self, const Scan* scan) noexcept nogil:
        """The violators to take."""
        cdef double factor = STORED_SIZE_FACTOR if self.matrix.has_all_columns else self.size_factor
        cdef Index count = max(<Index>(factor * sqrt(<double>(scan.n_active + scan.n_shrunk))), LEAST_NEW)
        if self.uses_active_set:
            count = max(count, LEAST_NEW_ACTIVE_SET, scan.n_free // NEW_ONE_IN)
        return min(count, self._limit() // NEW_ONE_IN)

    cdef Index n_buckets(self, const Scan* scan) noexcept nogil:
        """A small problem's scan needs only the extremes."""
        return 4 if self.matrix.is_small else round_up(self.n_new(scan), 8)

    cdef Index n_kept(self, const Scan* scan) noexcept nogil:
        """The free variables to take. Strongly coupled ones settle much sooner in one working set."""
        cdef Index n_new = self.n_new(scan), limit = self._limit()
        if self.matrix.is_small:
            return scan.n_active
        if not self.uses_active_set and self.steps_per_moved < STRONGLY_COUPLED:
            if self.matrix.has_all_columns:
                return n_new
            return max(n_new, min(3 * self.n_moved_free // 2, scan.n_free // KEPT_ONE_IN, MOST_KEPT))
        if scan.n_active <= min(NEARLY_ALL_FREE * scan.n_free + n_new, limit):
            return max(scan.n_active - n_new, n_new)
        return min(max(n_new, scan.n_free), limit - n_new)

    cdef Index n_near(self, const Scan* scan) noexcept nogil:
        """The size of a neighbourhood to take in place of the usual working set, or 0."""
        if self.uses_active_set:
            return self.max_active_set if scan.n_free > self.max_active_set else 0
        cdef double size = min(max(NEAR_SIZE_FACTOR * sqrt(<double>scan.n_active), LEAST_NEAR), MAX_PAIR_SET)
        cdef bint is_coupled = self.steps_per_moved >= (COUPLED if self.is_near else STRONGLY_COUPLED)
        return <Index>size if is_coupled and scan.n_free > FREE_PER_NEAR * size and not self.matrix.is_small else 0

    cdef Index max_steps(self, Index size) noexcept nogil:
        return size * (NEAR_STEPS_PER_VARIABLE if self.is_near else STEPS_PER_VARIABLE)

    cdef double reduction(self, bint has_all_variables) noexcept nogil:
        if self.is_near:
            return NEAR_REDUCTION
        if has_all_variables:
            return 0 if self.matrix.is_small else WHOLE_REDUCTION
        return CACHED_REDUCTION if self.matrix.reads_memory and not self.matrix.has_all_columns else REDUCTION

    cdef double relaxation(self) noexcept nogil:
        return RELAXATION if self.steps_per_moved >= COUPLED else 1

    cdef inline Index _limit(self) noexcept nogil:
        return self.max_active_set if self.uses_active_set else MAX_PAIR_SET

    cdef void after_active_set(self, WorkingSet working_set, double work) noexcept nogil:
        """Stay with the active-set method while it gains faster than pair steps did."""
        self.threshold = _next_threshold(self.threshold, _count_moves(working_set))
        self.work += work
        self.uses_active_set = working_set.gain > self.pair_rate * work
        self.patience = 1 if self.uses_active_set else 2 * self.patience
        self.pair_rate *= 0.5  # pair steps too would gain less by now
        self.slow_work, self.slow_changes = 0, 0

    cdef void after_pair_steps(
        self, WorkingSet working_set, const Scan* scan, double violation, double goal
    ) noexcept nogil:
        cdef Moves moves = _count_moves(working_set)
        cdef Index size = working_set.entries.size()
        cdef bint reads_memory = self.matrix.reads_memory
        self.steps_per_moved = working_set.n_steps / (moves.n_moved + 1.0)
        self.n_moved_free, self.moved_share = moves.n_moved - moves.n_released, moves.n_moved / (size + 1.0)
        if self.steps_per_moved >= COUPLED:
            self.threshold = min(2 * self.threshold, 1)
        else:
            self.threshold = _next_threshold(self.threshold, moves)
        if moves.n_released > NEARLY_ALL_RELEASED * moves.n_bound and self.steps_per_moved < 1:
            self.size_factor = min(SIZE_GROWTH * self.size_factor, LARGEST_SIZE_FACTOR)
        elif self.moved_share > MANY_MOVED and 2 * self.n_moved_free > moves.n_released and not reads_memory:
            self.size_factor = UNSETTLED_SIZE_FACTOR
        elif reads_memory and moves.n_released < SOME_RELEASED * moves.n_bound:
            self.size_factor = max(self.size_factor / SIZE_GROWTH, LEAST_SIZE_FACTOR)
        else:
            self.size_factor = max(self.size_factor / SIZE_GROWTH, USUAL_SIZE_FACTOR)

        cdef double value_cost = CACHED_VALUE_COST if reads_memory else self.matrix.value_cost
        if working_set.is_float64:
            value_cost = self.matrix.value_cost * FLOAT64_COST
        cdef double work = working_set.step_work() + 0.5 * (size * size + moves.n_moved * scan.n_active) * value_cost
        self.work += work
        self.pair_rate = working_set.gain / work

        # If halving the violation has taken this long, so will each of the halvings still to come.
        if violation < 0.5 * self.slow_from:
            self.slow_work, self.slow_changes, self.slow_from = 0.5 * self.slow_work, 0.5 * self.slow_changes, violation
        if working_set.n_steps >= SLOW_STEPS * moves.n_changed:
            self.slow_work += work / (NEAR_PATIENCE if self.is_near else 1)
            self.slow_changes += moves.n_changed
        cdef double n_free = min(scan.n_free, self.max_active_set)
        self.uses_active_set = self.slow_work * min(log2(violation / goal), MOST_HALVINGS) > self.patience * (
            active_set_work(n_free) + UPDATE_COST * min(self.slow_changes, n_free) * n_free * n_free
            + ACTIVE_SET_VALUE_COST * self.matrix.value_cost * n_free * (n_free + scan.n_active)
        )
