cimport cython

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
    cdef object problem  # which owns the vectors
    cdef Vectors vectors
    cdef bint is_single, resumes
    cdef bint is_solved  # false while a solver, which may be interrupted, is at work

    cdef int set_weight(self, Index column, double weight) except -1 nogil
