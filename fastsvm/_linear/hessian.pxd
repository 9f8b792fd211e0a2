from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.memory cimport Buffer
from .._native.pool cimport ThreadPool
from .design cimport Design


cdef class Hessian:
    cdef Design design
    cdef ThreadPool pool
    cdef Buffer scratch
    cdef Index width
    cdef bint is_exact
    cdef vector[Index] ids  # J
    cdef vector[double] weights

    cdef int solve(self, double factor, double bias_curvature, double* step) except -1 nogil
