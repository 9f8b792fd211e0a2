"""The two ends of a solver whose variables are in other processes.

`RemoteVariables` turns the decomposition's requests into calls on a Python object, and `ShardServer`
carries them out on one shard. Structs travel as dictionaries, and members as a record array.
"""

cimport cython
from libc.string cimport memcpy

import numpy as np

from .._kernel.crew cimport Crew
from .._kernel.loops cimport Index
from .._kernel.memory cimport address, doubles, indices
from .._kernel.rows cimport Rows
from .._kernel.sweep cimport Sweep
from .block cimport Block, Member
from .shard cimport Shard
from .slopes cimport MAX_GROUPS
from .spread cimport Spread
from .totals cimport Totals
from .variables cimport Audit, Scope, Survey, Variables

MEMBER = np.dtype(
    [("variable", np.intp)]
    + [(name, float) for name in ("beta", "start", "low", "high", "residual", "magnitude")]
    + [("group", np.intc)],
    align=True,
)
assert MEMBER.itemsize == sizeof(Member)


cdef _members_of(Block block):
    members = np.empty(block.members.size(), MEMBER)
    if block.members.size():
        memcpy(address(members), block.members.data(), members.nbytes)
    return members


@cython.final
cdef class RemoteVariables(Variables):
    """One group of variables. Only the blocks' kernel matrices are computed here."""

    cdef object shards
    cdef Crew crew
    cdef Rows block_rows

    def __init__(self, shards, Rows like not None, Crew crew not None):
        """`like` is any rows in the shards' frame."""
        self.shards, self.crew, self.n_groups = shards, crew, 1
        self.value_cost, self.has_single, self.caches = like.cost, like.has_single, like.worth_caching

    def pose(self, problem):
        self.epsilon = problem.epsilon
        self.shards.pose(problem)
        return float(np.ptp(problem.target))

    def usage(self):
        return self.shards.usage()

    def solution(self):
        return self.shards.solution()

    cdef int survey(self, Index n_buckets, Survey* out) except -1 nogil:
        with gil:
            out[0] = self.shards.survey(n_buckets)
        return 0

    cdef int select(self, Block block, Index n_kept, Index n_new, double greed) except -1 nogil:
        with gil:
            members, (block.exposure[0], block.exposure[1]), self.block_rows = self.shards.select(n_kept, n_new, greed)
            block.n_groups, block.epsilon = 1, self.epsilon
            block.members.resize(len(members))
            memcpy(block.members.data(), address(members), block.members.size() * sizeof(Member))
        return 0

    cdef int fill(self, Block block, bint precise) except -1 nogil:
        return self._fill(block, precise)

    cdef int _fill(self, Block block, bint precise) except -1 with gil:
        cdef Sweep sweep = Sweep(self.block_rows, self.crew)
        cdef Index n = block.members.size()
        ids = np.arange(n)
        cdef const Index* every = indices(ids, n)
        with nogil:
            return sweep.square(every, n, precise, block.reserve(sweep, precise))

    cdef int move(self, Block block, bint precise) except -1 nogil:
        with gil:
            self.shards.move(_members_of(block), precise, 0.0 if precise else block.distance())
        return 0

    cdef int shrink(self, const double* below, const double* above, double share) except -1 nogil:
        with gil:
            self.shards.shrink(below[0], above[0], share)
        return 0

    cdef int thaw(self, double allowance) except -1 nogil:
        with gil:
            self.shards.thaw(allowance)
        return 0

    cdef int audit(self, const double* bottom, const double* top, Scope scope, Audit* out) except -1 nogil:
        with gil:
            out[0] = self.shards.audit(bottom[0], top[0], <int>scope)
        return 0

    cdef int total(self, const double* biases, Totals* out) except -1 nogil:
        with gil:
            out[0] = self.shards.sums("total", biases[0])
        return 0

    cdef int spread(self, double centre, Spread* out) except -1 nogil:
        with gil:
            out[0] = self.shards.sums("spread", centre)
        return 0


@cython.final
cdef class ShardServer:
    """A shard whose sources are the rows that have moved anywhere, numbered by their first move."""

    cdef readonly Shard shard
    cdef Block block

    def __init__(self, Shard shard not None):
        self.shard, self.block = shard, Block()

    def use_sources(self, Rows sources not None, ids):
        """Source k is the row ids[k] of `sources`. Only those that the next call needs must be right."""
        self.shard.gradient.use_sources(sources, indices(ids, len(ids)), len(ids))

    def survey(self, Index n_buckets):
        cdef Survey survey
        survey.top[1] = survey.bottom[1] = 0
        with nogil:
            self.shard.survey(n_buckets, &survey)
        return survey

    def select(self, Index n_kept, Index n_new, double greed, double bottom, double top):
        """The members and their exposures. The extremes are those of all the shards."""
        self.shard.extremes[0], self.shard.extremes[1] = top, -bottom
        with nogil:
            self.shard.select(self.block, n_kept, n_new, greed)
        return _members_of(self.block), self.block.exposure

    def move(self, variables, betas, sources, weights, bint precise, double distance):
        """Set some of this shard's β, and the weights of some sources."""
        cdef Index n_own = len(variables), n = len(sources), k
        cdef const Index* own = indices(variables, n_own)
        cdef const double* own_values = doubles(betas, n_own)
        cdef const Index* moved = indices(sources, n)
        cdef const double* values = doubles(weights, n)
        self.shard.drift_squared += distance * distance
        with nogil:
            for k in range(n_own):
                self.shard.set_beta(own[k], own_values[k])
            for k in range(n):
                self.shard.gradient.set_weight(moved[k], values[k])
            self.shard.gradient.commit(precise)

    def shrink(self, double below, double above, double share):
        cdef bint changed
        with nogil:
            changed = self.shard.shrink(&below, &above, share)
        return changed

    def thaw(self, double allowance):
        with nogil:
            self.shard.thaw(allowance)

    def audit(self, double bottom, double top, int scope):
        cdef Audit audit
        with nogil:
            self.shard.audit(&bottom, &top, <Scope>scope, &audit)
        return audit

    def total(self, double bias):
        cdef Totals totals
        cdef double biases[MAX_GROUPS]
        biases = [bias, 0]
        with nogil:
            self.shard.total(biases, &totals)
        return totals

    def spread(self, double centre):
        cdef Spread sums
        with nogil:
            self.shard.spread(centre, &sums)
        return sums
