from libcpp.vector cimport vector

from .._native.loops cimport Index
from .rows cimport FeatureRows, Lanes


cdef class DenseRows(FeatureRows):
    cdef object source, float32_values  # own the memory behind the two pointers
    cdef const char* source_data
    cdef float* float32_data
    cdef bint source_is_double, differences
    cdef const double* shift
    cdef vector[double] no_shift
    cdef vector[Index] consecutive

    cdef double convert(self, Index row, bint is_float64, void* out) noexcept nogil
    cdef void pack_panel(self, Lanes lanes, Index panel, char* scratch) noexcept nogil
