cimport cython
from libcpp.vector cimport vector

from .._kernel.matrix cimport KernelMatrix
from .._native.loops cimport Index
from .gradient cimport Gradient
from .state cimport State, Variable
from .variables cimport Scope, Verification


@cython.final
cdef class Verifier:
    cdef State state
    cdef Gradient gradient
    cdef KernelMatrix matrix
    cdef vector[Index] positions  # to recompute
    cdef vector[double] sums, own_weights

    cdef int verify(self, const double* bottom, const double* top, Scope scope, Verification* out) except -1 nogil
    cdef int _recompute(self) except -1 nogil
    cdef int _add_own_columns(self, Index count) except -1 nogil
    cdef Variable* _at(self, Index position) noexcept nogil
