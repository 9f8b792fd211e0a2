cimport cython
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .selection cimport Selection
from .shrinking cimport Shrinking
from .state cimport State, Vectors
from .variables cimport Variables
from .verification cimport Verifier


@cython.final
cdef class LocalVariables(Variables):
    cdef State state
    cdef Selection selection
    cdef Shrinking shrinking
    cdef Verifier verifier
    cdef object arrays  # owns the memory behind the pointers
    cdef Vectors vectors
    cdef const Index* ends
    cdef const double* growths
    cdef const double* gamma_factors
    cdef const double* last_beta
    cdef vector[double] start
    cdef bint is_solved  # false while a solver, which may be interrupted, is at work

    cdef int set_weight(self, Index column, double weight) except -1 nogil
