cimport cython

from .._kernel.loops cimport Index
from .block cimport Block
from .variables cimport Survey, Variables


@cython.final
cdef class Pacing:
    cdef Variables variables
    cdef Index max_block  # of the exact finish
    cdef bint finishing  # whether the next block is solved exactly
    cdef double greed, work, moved_share
    cdef double strain, appetite, pair_rate, patience
    cdef Index n_restless  # the free variables that moved in the last round
    cdef double crawl, crawl_changes, crawl_from

    cdef void reset(self) noexcept nogil
    cdef Index n_new(self, const Survey* survey) noexcept nogil
    cdef Index n_kept(self, const Survey* survey) noexcept nogil
    cdef double reduction(self) noexcept nogil
    cdef double relaxation(self) noexcept nogil
    cdef Index _limit(self) noexcept nogil
    cdef void after_finish(self, Block block, double work) noexcept nogil
    cdef void after_pair_steps(self, Block block, const Survey* survey, double violation, double goal) noexcept nogil
