"""Chooses each block's size and make-up, and whether pair steps or the exact finish solve it.

These choices affect only the time. They rest on counts, never on clocks or on what the cache holds,
so a fit takes the same path on any number of threads and whatever memory is free.
"""

cimport cython
from libc.math cimport INFINITY, log2, sqrt

from .._kernel.loops cimport DOUBLE_COST
from .block cimport Member
from .finish cimport finish_work
from .slopes cimport is_free

cdef double LEAST_GREED = 0.03
# Pair steps for each variable that moved: above these, the free variables begin to strain against
# each other, and then do so strongly.
cdef double TAUT = 1.2, STRAINED = 2
cdef double CRAWLING = 32  # pair steps for each variable that left or reached a bound
cdef Index MAX_PAIR_BLOCK = 2400  # 23 MB in float32


cdef struct Moves:
    Index n_moved
    Index n_bound, n_released  # the members that began at a bound, and those of them that moved
    Index n_changed  # those that left or reached a bound


cdef Moves _count_moves(Block block) noexcept nogil:
    cdef Moves moves = Moves(0, 0, 0, 0)
    cdef bint was_free, moved
    cdef Member member
    for member in block.members:
        was_free, moved = is_free(member.start, member.low, member.high, block.epsilon), member.beta != member.start
        moves.n_moved += moved
        moves.n_bound += not was_free
        moves.n_released += moved and not was_free
        moves.n_changed += moved and not (was_free and is_free(member.beta, member.low, member.high, block.epsilon))
    return moves


cdef double _scaled_greed(double greed, Moves moves) noexcept nogil:
    """The worst violators are often near-copies, of which few move. Then take milder ones too."""
    if moves.n_released > 0.5 * moves.n_bound:
        return min(2 * greed, 1)
    return max(0.5 * greed, LEAST_GREED) if moves.n_released < 0.3 * moves.n_bound else greed


@cython.final
cdef class Pacing:
    def __init__(self, Variables variables not None, Index max_block):
        self.variables, self.max_block = variables, max_block

    cdef void reset(self) noexcept nogil:
        self.finishing, self.work, self.strain, self.pair_rate, self.patience = False, 0, 0, 0, 1
        self.crawl, self.crawl_changes, self.crawl_from = 0, 0, INFINITY
        self.appetite, self.n_restless, self.moved_share = 2, 0, 0
        # A costly column is worth computing only for a row that is likely to stay a support vector.
        self.greed = 1 if self.variables.caches else 0.125

    cdef Index n_new(self, const Survey* survey) noexcept nogil:
        """A block costs its size squared and a round's other work grows with n: they balance at √n."""
        # With every column stored, a larger block saves no computing and costs more to gather.
        cdef double appetite = 1.2 if self.variables.stores_all else self.appetite
        cdef Index usual = max(<Index>(appetite * sqrt(<double>(survey.n_active + survey.n_frozen))), 32)
        return min(max(usual, 128, survey.n_free // 3) if self.finishing else usual, self._limit() // 3)

    cdef Index n_kept(self, const Survey* survey) noexcept nogil:
        """Free variables that strain against each other settle much sooner in one block."""
        cdef Index n_new = self.n_new(survey), limit = self._limit()
        if not self.finishing and self.strain < STRAINED:
            if self.variables.stores_all:
                return n_new
            return max(n_new, min(3 * self.n_restless // 2, survey.n_free // 4, 1024))
        if survey.n_active <= min(1.25 * survey.n_free + n_new, limit):
            return max(survey.n_active - n_new, n_new)
        return min(max(n_new, survey.n_free), limit - n_new)

    cdef double reduction(self) noexcept nogil:
        """Of a block's violation. More is wasted, since the variables outside will move its optimum."""
        return 0.15 if self.variables.caches and not self.variables.stores_all else 0.25

    cdef double relaxation(self) noexcept nogil:
        """Under strain, others soon push a variable further the same way, so it pays to overshoot."""
        return 1.3 if self.strain >= TAUT else 1

    cdef inline Index _limit(self) noexcept nogil:
        return self.max_block if self.finishing else MAX_PAIR_BLOCK

    cdef void after_finish(self, Block block, double work) noexcept nogil:
        """Stay with the exact finish while it gains faster than pair steps did."""
        self.greed = _scaled_greed(self.greed, _count_moves(block))
        self.work += work
        self.finishing = block.gain > self.pair_rate * work
        self.patience = 1 if self.finishing else 2 * self.patience
        self.pair_rate *= 0.5
        self.crawl, self.crawl_changes = 0, 0

    cdef void after_pair_steps(self, Block block, const Survey* survey, double violation, double goal) noexcept nogil:
        cdef Moves moves = _count_moves(block)
        cdef Index size = block.members.size()
        self.strain, self.n_restless = block.n_steps / (moves.n_moved + 1.0), moves.n_moved - moves.n_released
        self.greed = min(2 * self.greed, 1) if self.strain >= TAUT else _scaled_greed(self.greed, moves)
        self.moved_share = moves.n_moved / (size + 1.0)
        # If nearly every violator stays a support vector, there is no waste in taking more at once.
        if moves.n_released > 0.85 * moves.n_bound and self.strain < 1:
            self.appetite = min(1.5 * self.appetite, 8)
        elif self.moved_share > 0.3 and 2 * self.n_restless > moves.n_released and not self.variables.caches:
            self.appetite = 3.5  # every round moves the restless again, so there should be few rounds
        else:  # and where kernel values are costly, idle members are too
            self.appetite = max(
                self.appetite / 1.5, 0.7 if self.variables.caches and moves.n_released < 0.35 * moves.n_bound else 2
            )

        cdef double value_cost = self.variables.value_cost * (DOUBLE_COST if block.precise else 1)
        cdef double work = block.step_work() + 0.5 * (size * size + moves.n_moved * survey.n_active) * (
            0.6 if self.variables.caches and not block.precise else value_cost
        )
        self.work += work
        self.pair_rate = block.gain / work

        # If halving the violation has taken this long, so will each of the halvings still to come.
        if violation < 0.5 * self.crawl_from:
            self.crawl, self.crawl_changes, self.crawl_from = 0.5 * self.crawl, 0.5 * self.crawl_changes, violation
        if block.n_steps >= CRAWLING * moves.n_changed:
            self.crawl += work
            self.crawl_changes += moves.n_changed
        cdef double n_free = min(survey.n_free, self.max_block)
        self.finishing = self.crawl * min(log2(violation / goal), 20) > self.patience * (
            finish_work(n_free) + 0.2 * min(self.crawl_changes, n_free) * n_free * n_free
            + 1.2 * self.variables.value_cost * n_free * (n_free + survey.n_active)
        )
