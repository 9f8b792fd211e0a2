cimport cython
from libcpp.vector cimport vector

from .._native.loops cimport Index


cdef struct Moment:
    double seconds, n_steps, violation, objective


@cython.final
cdef class History:
    cdef vector[Moment] moments  # of all the problems so far
    cdef Index first, spacing  # of the problem in hand: its first moment, and the rounds between two

    cdef int begin(self, Moment moment) except -1 nogil
    cdef int add_round(self, Index number, Moment moment) except -1 nogil
    cdef Index end(self, Moment moment) except -1 nogil
    cdef take(self)
