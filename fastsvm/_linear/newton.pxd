cimport cython
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.memory cimport Buffer
from .._native.pool cimport ThreadPool
from .._qp.optimality cimport Point
from .design cimport Design
from .hessian cimport Hessian
from .iterate cimport Iterate


cdef struct Row:
    double u, beta, low, high
    double penalty  # σ·weight
    double centre  # β̄


cdef struct Part:  # what one task found in its rows
    Index count
    double[3] sums


ctypedef void (*Pass)(ProximalNewton, Index start, Index end, Part* part) noexcept nogil


@cython.final
cdef class ProximalNewton:
    cdef Design design
    cdef ThreadPool pool
    cdef Hessian hessian
    cdef Buffer memory, scratch
    # Of the iterate.
    cdef Point point
    cdef double* z
    cdef double* combined
    cdef double epsilon, softness, damping, sigma, bias_penalty, total
    # The `n` rows that take part. `moves` has their scores' changes along the step, and then those of their β.
    cdef Index n, n_crossing, n_in
    cdef Row* rows
    cdef Index* ids
    cdef Index* variables
    cdef Index* crossing  # each task's own, from the place of its first row
    cdef double* moves
    cdef vector[double] step, before
    cdef double reach, length, distance, typical_move
    # The pass in hand.
    cdef Pass function
    cdef vector[Part] parts
    cdef Index n_steps  # in the last run

    cdef int begin(self, Iterate state) except -1 nogil
    cdef int run(
        self, Iterate state, double sigma, double reach, double accuracy, Index max_steps, double deadline
    ) except -1 nogil
    cdef void undo(self) noexcept nogil
    cdef Part _each_task(self, Pass function) except * nogil
    cdef Row _row_of(self, Index k) noexcept nogil
    cdef int _choose_rows(self, Index n) except -1 nogil
    cdef int _minimise(self, double accuracy, Index max_steps, double deadline, bint shrinks) except -1 nogil
    cdef double _descent(self, Index k) noexcept nogil
    cdef void _shrink(self, double reach) noexcept nogil
    cdef double _search(self, double decrement) except? -1 nogil
    cdef int _advance(self, double length) except -1 nogil
