cimport cython
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.pool cimport ThreadPool
from .._qp.cholesky cimport Cholesky
from .._qp.slopes cimport MAX_GROUPS
from .working_set cimport WorkingSet


cdef struct Free:
    Index variable  # its place in the working set
    double low, high, offset  # the linear piece of the objective that it is on
    double solved[MAX_GROUPS + 1]  # L⁻¹ times: each group's indicator, then the slopes


@cython.final
cdef class ActiveSet:
    cdef ThreadPool pool
    cdef WorkingSet working_set
    cdef Cholesky factor
    cdef double epsilon, coupling, ridge, last_gain, last_work, deadline
    cdef Index max_steps
    cdef double bias[MAX_GROUPS]
    cdef vector[Free] free
    cdef vector[char] is_in
    cdef vector[double] residual, refreshed, direction, scratch, changes
    cdef vector[const void*] rows
    cdef vector[pair[double, Index]] ranking

    cdef int solve(self, double goal, double budget, Index max_steps, double deadline) except -1 nogil
    cdef const double* _row(self, Index k) noexcept nogil
    cdef bint _may_go_on(self) noexcept nogil
    cdef int _append(self) except -1 nogil
    cdef int _remove(self, Index place) except -1 nogil
    cdef void _resolve_slopes(self) noexcept nogil
    cdef Index _newton_step(self) noexcept nogil
    cdef int _refresh(self) except -1 nogil
    cdef double _admit_violators(self, double goal) except? -1 nogil
    cdef int _admit(self, Index variable, bint rising) except -1 nogil
