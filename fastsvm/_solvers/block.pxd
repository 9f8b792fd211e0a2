cimport cython
from libcpp.vector cimport vector

from .._kernel.loops cimport Index
from .._kernel.memory cimport Buffer
from .._kernel.sweep cimport Sweep


cdef struct Member:
    Index variable
    double beta, start  # now, and when the block was chosen
    double low, high
    double residual  # at `start`
    double magnitude
    int group


@cython.final
cdef class Block:
    cdef vector[Member] members
    cdef int n_groups
    cdef double epsilon
    cdef double exposure[2]  # the members' typical one, in float32 and in float64
    cdef Buffer kernel
    cdef Index stride
    cdef bint precise
    cdef Buffer slopes
    cdef double gain
    cdef Index n_steps

    cdef char* reserve(self, Sweep sweep, bint precise) except NULL nogil
    cdef int take_pair_steps(self, double goal, double reduction, Index max_steps) except -1 nogil
    cdef void _move(self, Index k, double beta, double residual, char* rise, char* fall, double unit) noexcept nogil
    cdef void undo(self) noexcept nogil
    cdef double distance(self) noexcept nogil
