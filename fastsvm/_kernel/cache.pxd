cimport cython
from libcpp.list cimport list as linked_list
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .products cimport KernelProducts
from .rows cimport Rows


cdef cppclass CachedColumn:
    vector[char*] pages
    Index length  # the leading positions that hold values
    Index swaps_done, last_use
    linked_list[Index].iterator place  # in the order of use, while it has pages


cdef struct Swap:
    Index front, back


@cython.final
cdef class ColumnCache:
    cdef KernelProducts products
    cdef bint is_float64
    cdef Index page_shift, page_rows, strip_rows, page_bytes, budget
    cdef readonly Index bytes_held
    cdef readonly double n_reused
    cdef list slabs
    cdef vector[char*] free_pages
    cdef vector[CachedColumn] columns
    cdef linked_list[Index] recency
    cdef vector[Swap] swaps
    cdef Index clock
    # The job in hand.
    cdef const Index* ids
    cdef const Index* keys
    cdef const double* weights
    cdef double* sums
    cdef const Index* positions
    cdef char* out
    cdef Index n_keys, start, end, stride
    cdef vector[Index] missing, missing_ids

    cdef void clear(self) noexcept nogil
    cdef int swap(self, Index front, Index back) except -1 nogil
    cdef int square(
        self, const Index* keys, const Index* positions, const Index* ids, Index n, char* out
    ) except -1 nogil
    cdef int _prepare(self, const Index* keys, Index n_keys) except -1 nogil
    cdef int _mark_newest(self, Index key) except -1 nogil
    cdef void _gather(self, Index k) noexcept nogil
    cdef int _missing_rows(self, Index task, char* scratch) except -1 nogil
    cdef Index _pointer_bytes(self) noexcept nogil
    cdef Index _scratch_bytes(self) noexcept nogil
    cdef int _compute(self, const Index* ids, Index n, void** columns, char* scratch) except -1 nogil
    cdef int add(
        self, const Index* ids, Index start, Index end, Rows sources, const Index* keys,
        const Index* source_ids, const double* weights, Index n_keys, double* sums,
    ) except -1 nogil
    cdef int _add_segment(self, Rows sources, const Index* source_ids) except -1 nogil
    cdef int _page_task(self, Index task, char* scratch) except -1 nogil
    cdef void _catch_up(self, CachedColumn* column) noexcept nogil
    cdef int _extend(self, Index key, Index length) except -1 nogil
    cdef int _find_pages(self, Index count) except -1 nogil
    cdef void _release(self, Index key) noexcept nogil
    cdef int _add_slab(self) except -1 with gil
