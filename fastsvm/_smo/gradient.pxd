cimport cython
from libcpp.vector cimport vector

from .._kernel.matrix cimport KernelMatrix
from .._native.loops cimport Index


@cython.final
cdef class Gradient:
    cdef KernelMatrix matrix
    cdef Index n, n_active
    cdef vector[double] residual, squared_changes  # by position
    cdef double recent_changes  # yet to be added to each active row's squared_changes
    cdef double error_factor  # grows if verification finds errors above their estimates
    cdef vector[double] weights  # by column: the β that the residuals reflect once the queue is applied
    cdef bint has_duplicates
    # The queue: columns, and minus the changes in their weights.
    cdef vector[Index] columns, first_entries
    cdef vector[double] changes

    cdef int reset(self, Index n, bint has_duplicates) except -1 nogil
    cdef int set_weight(self, Index column, double weight) except -1 nogil
    cdef int update(self, bint is_float64) except -1 nogil
    cdef int subtract_all(self) except -1 nogil
    cdef void scale(self, double factor) noexcept nogil
    cdef int swap(self, Index front, Index back) except -1 nogil
    cdef void settle(self) noexcept nogil
    cdef double error(self, Index position) noexcept nogil
    cdef double largest_error(self) noexcept nogil
    cdef int queue(self, Index column, double change) except -1 nogil
    cdef bint needs_float64(self, Index start, Index end, double allowance) noexcept nogil
    cdef double queued_squares(self) noexcept nogil
    cdef double apply(self, Index start, Index end, bint is_float64) except -1 nogil
    cdef int merge_duplicates(self) except -1 nogil
    cdef void clear_queue(self) noexcept nogil
