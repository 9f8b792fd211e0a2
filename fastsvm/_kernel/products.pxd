cimport cython
from libcpp.vector cimport vector

from .._native.loops cimport Index, Tile
from .._native.memory cimport Buffer
from .._native.pool cimport ThreadPool
from .rows cimport Lanes, Rows


cdef enum:
    MIRRORED_ROWS = 16


@cython.final
cdef class KernelProducts:
    cdef readonly Rows rows
    cdef readonly ThreadPool pool
    cdef readonly double n_values  # kernel values computed so far
    cdef bint keeps_arguments  # in its squares
    cdef Lanes lanes
    cdef Tile job
    cdef Index task_rows, first_lane
    cdef Buffer row_scratch
    cdef const double* weights
    cdef vector[double] lane_sums, zeros

    cdef int add(
        self, const Index* ids, Index n, Rows sources, const Index* source_ids, const double* weights,
        Index n_sources, bint is_float64, double* sums,
    ) except -1 nogil
    cdef int add_lanes(self, const Index* ids, Index n, Lanes lanes, double* sums) except -1 nogil
    cdef Index square_stride(self, Index n, bint is_float64) noexcept nogil
    cdef int square(self, const Index* ids, Index n, bint is_float64, char* out) except -1 nogil
    cdef int mirror(self, Index n, bint is_float64, char* out) except -1 nogil
    cdef int begin_square(self, const Index* ids, Index n, bint is_float64, char* out) except -1 nogil
    cdef int square_row(self, Index row) except -1 nogil
    cdef int add_symmetric(self, const Index* ids, const double* weights, Index n, double* sums) except -1 nogil
    cdef int _symmetric_task(self, Index task, char* scratch) except -1 nogil
    cdef int _square_task(self, Index task, char* scratch) except -1 nogil
    cdef bint _mirrors(self) noexcept nogil


cdef Tile storing_tile(const Index* ids, Index n_rows, Index n_lanes, void* out, Index stride) noexcept nogil
