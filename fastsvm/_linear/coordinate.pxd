cimport cython
from libc.stdint cimport uint64_t
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.pool cimport ThreadPool
from .design cimport Design
from .iterate cimport Iterate


cdef struct Coordinate:
    Index row, variable
    double beta, low, high, target, diagonal, curvature
    float cost  # of a step, over a typical row's
    double gain  # of its last step, over that cost


cdef struct Rival:  # what other methods would cost, in passes
    double newton_steps, newton_sums  # the second is for its Hessian, if every row is a support vector
    double in_span  # Newton's method in the span of the rows, if they are few; otherwise infinite
    bint may_be_smo


@cython.final
cdef class Descent:
    cdef Design design
    cdef ThreadPool pool
    cdef vector[Coordinate] coordinates
    cdef double* z
    cdef Index n, n_active, n_support
    cdef double epsilon, goal, penalty, inverse_square, excess
    cdef double top, bottom, old_top, old_bottom  # the extreme rise and fall in this sweep and the last
    cdef uint64_t seed
    cdef Rival rival
    cdef double swept  # the costs of the last sweep's variables
    cdef double passes  # the work done, in passes over all the rows
    cdef double marked_passes, marked_gain
    cdef bint is_slow

    cdef void begin(self, Iterate state, Rival rival, uint64_t seed) noexcept nogil
    cdef int load(self, Iterate state, double violation) except -1 nogil
    cdef int run(self, double violation, double goal, double max_passes, double deadline) except -1 nogil
    cdef void store(self, Iterate state) noexcept nogil
    cdef double newton_passes(self) noexcept nogil
    cdef double yielding_passes(self) noexcept nogil
    cdef double _bias(self) noexcept nogil
    cdef void _move_bias(self, double change) noexcept nogil
    cdef bint _is_idle(self, double rise, double fall) noexcept nogil
    cdef double _sweep(self, Index k, bint shrinks) except? -1 nogil
    cdef int _repeat(self, Index n, double gain, double max_passes) except -1 nogil
    cdef void _project(self, double gain, double violation) noexcept nogil
