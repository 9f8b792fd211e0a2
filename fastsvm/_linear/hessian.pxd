from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.memory cimport Buffer
from .._native.pool cimport ThreadPool
from .design cimport Design


cdef Hessian hessian_for(Design design, ThreadPool pool, bint is_factored)


cdef class Hessian:
    cdef Design design
    cdef ThreadPool pool
    cdef Buffer scratch
    cdef Index width
    cdef bint is_exact
    # The variables' rows and weights, and a mask of those in J, which Newton's method keeps.
    cdef const Index* all_ids
    cdef const double* all_weights
    cdef vector[char] is_in
    # Some of those rows and weights.
    cdef vector[Index] ids
    cdef vector[double] weights

    cdef int bind(self, const Index* ids, const double* weights, Index n) except -1 nogil
    cdef Index _list(self, const char* included, const char* excluded) except -1 nogil
    cdef int solve(self, double factor, double bias_curvature, double* step) except -1 nogil
