cimport cython
from libcpp.vector cimport vector

from .._kernel.crew cimport Crew
from .._kernel.design cimport Design
from .._kernel.loops cimport Index
from .._kernel.memory cimport Buffer
from .cholesky cimport Cholesky


cdef class Curvature:
    cdef Design design
    cdef Crew crew
    cdef Buffer scratch
    cdef Index width
    cdef bint is_exact
    cdef vector[Index] ids  # J
    cdef vector[double] weights

    cdef int solve(self, double factor, double bias_curvature, double* step) except -1 nogil
