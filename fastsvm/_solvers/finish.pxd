cimport cython
from libcpp.vector cimport vector

from .._kernel.crew cimport Crew
from .._kernel.loops cimport Index
from .block cimport Block
from .cholesky cimport Cholesky
from .slopes cimport MAX_GROUPS


cdef struct Free:
    Index member
    double low, high, offset  # the linear piece of the objective that it is on
    double solved[MAX_GROUPS + 1]  # L⁻¹ times: each group's indicator, then the slopes


@cython.final
cdef class ActiveSet:
    cdef Crew crew
    cdef Block block
    cdef Cholesky factor
    cdef double coupling, ridge, last_gain, last_work, deadline
    cdef Index max_steps
    cdef double bias[MAX_GROUPS]
    cdef vector[Free] free
    cdef vector[char] is_in
    cdef vector[double] residual, priced, direction, scratch

    cdef int solve(self, double goal, double budget, Index max_steps, double deadline) except -1 nogil
    cdef bint _may_go_on(self) noexcept nogil
    cdef int _append(self) except -1 nogil
    cdef int _remove(self, Index place) except -1 nogil
    cdef void _resolve_slopes(self) noexcept nogil
    cdef Index _newton_step(self) noexcept nogil
    cdef int _refresh(self) except -1 nogil
    cdef double _admit_violators(self, double goal) except? -1 nogil
    cdef void _admit(self, Index member, bint rising) noexcept nogil


cdef double finish_work(double n_free) noexcept nogil
