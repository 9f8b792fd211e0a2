cimport cython
from libcpp.vector cimport vector

from .._kernel.cache cimport ColumnCache
from .._kernel.loops cimport Index
from .._kernel.rows cimport Rows
from .._kernel.sweep cimport Sweep
from .._kernel.table cimport KernelTable


cdef struct Level:
    Index end  # its rows are those from the next level's end, or the active count, up to here
    Index first_record


cdef struct Record:
    Index source
    double weight


@cython.final
cdef class Gradient:
    cdef readonly Sweep sweep
    cdef readonly ColumnCache cache
    cdef KernelTable table
    cdef bint caches  # whether the coarsest kernel values are stored, in the table or else the cache
    cdef Index n, n_active
    # By position.
    cdef vector[Index] ids
    cdef vector[double] residual, doubt
    # By source.
    cdef Rows sources
    cdef vector[Index] source_ids, recorded
    cdef vector[double] weights, earlier

    cdef double recent_doubt, caution
    cdef bint has_twins, is_own_source
    cdef vector[Level] levels
    cdef vector[Record] journal
    cdef vector[Index] keys, key_ids, chosen_ids, first_entries
    cdef vector[double] changes, sums, own_weights

    cdef int load(self, const Index* ids, Index n) except -1 nogil
    cdef int tabulate(self) except -1 nogil
    cdef int use_sources(self, Rows sources, const Index* ids, Index n) except -1
    cdef int set_weight(self, Index source, double weight) except -1 nogil
    cdef int commit(self, bint precise) except -1 nogil
    cdef int commit_within(self, double allowance) except -1 nogil
    cdef void scale(self, double factor) noexcept nogil
    cdef int swap(self, Index front, Index back) except -1 nogil
    cdef int freeze(self, Index n_active) except -1 nogil
    cdef int thaw(self, double allowance) except -1 nogil
    cdef double backlog(self) noexcept nogil
    cdef void settle_doubt(self) noexcept nogil
    cdef double uncertainty(self, Index position) noexcept nogil
    cdef double largest_exposure(self, bint precise) noexcept nogil
    cdef double largest_uncertainty(self) noexcept nogil
    cdef int recompute(
        self, const Index* positions, const double* targets, Index count, const Index* sources, Index n_shared
    ) except -1 nogil
    cdef int _queue_others(self, const Index* sources, Index count) except -1 nogil
    cdef bint _needs_double(self, Index start, Index end, double allowance) noexcept nogil
    cdef double _energy(self) noexcept nogil
    cdef double _apply(self, Index start, Index end, bint precise) except -1 nogil
    cdef int _queue(self, Index source, double change) except -1 nogil
    cdef int _merge_twins(self) except -1 nogil
    cdef void _clear_queue(self) noexcept nogil
