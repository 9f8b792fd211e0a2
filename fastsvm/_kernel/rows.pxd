cimport cython
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from .._native.loops cimport Form, Index, Tile
from .._native.memory cimport Buffer
from .._native.pool cimport ThreadPool


cdef enum:
    # Coefficients within a class share a sign, so a longer float32 sum of them would lose digits.
    RUN_LANES = 96


cdef struct Span:
    int32_t start, end


@cython.final
cdef class Lanes:
    cdef vector[Index] ids
    cdef Index count, padded
    cdef bint is_float64
    cdef void* source  # the Rows that the ids refer to, which the caller keeps alive
    cdef Buffer panels, offsets, coefficients
    cdef double factor
    # Sparse rows only: for each rare feature, the lanes that have it and their values.
    cdef vector[Span] spans
    cdef vector[int32_t] rare_features, rare_lanes
    cdef Buffer rare_values

    cdef int weigh(self, const double* weights) except -1 nogil


cdef class Rows:
    cdef readonly Index n_rows
    cdef readonly double cost  # nominal nanoseconds for one kernel value in the coarsest precision
    cdef readonly bint has_float32  # whether float32 tiles are usable
    cdef readonly bint worth_caching
    cdef bint is_stored  # whether the values are in a large matrix, which is quickest to read in order
    cdef bint is_supplied, needs_gil
    cdef Index lane_batch  # the most lanes to pack at once
    cdef Index task_rows  # the most rows to stream in one tile

    cdef int pack(self, Lanes lanes, const Index* ids, Index count, bint is_float64, ThreadPool pool) except -1 nogil
    cdef Index lane_width(self, bint is_float64) noexcept nogil
    cdef int fill_lanes(self, Lanes lanes, ThreadPool pool) except -1 nogil
    cdef Index scratch_bytes(self, Index n_lanes, bint is_float64) noexcept nogil
    cdef int tile(self, Lanes lanes, Tile* tile, char* scratch) except -1 nogil
    cdef void apply(self, double gamma_factor, double* arguments, Index n) noexcept nogil
    cdef double value_cost(self, bint is_float64) noexcept nogil
    cdef double error_bound(self, Index row, bint is_float64) noexcept nogil
    cdef double largest_error_bound(self, bint is_float64) noexcept nogil
    cdef double magnitude(self, Index row) noexcept nogil


cdef class FeatureRows(Rows):
    cdef readonly object transform
    cdef readonly double largest_norm
    cdef Form form
    cdef int degree
    cdef double coef0, scale, typical_terms
    cdef bint manhattan
    cdef Index n_features, farthest_row
    cdef vector[double] norms

    cdef int adopt(self, transform, Index n_rows) except -1
    cdef void measure(self) noexcept
    cdef void write_offsets(self, const Index* ids, Index n, bint is_float64, char* out) noexcept nogil
    cdef void describe(self, Lanes lanes, Tile* tile, char* row_offsets) noexcept nogil
    cdef int reserve_lanes(self, Lanes lanes) except -1 nogil
    cdef Index n_terms(self, Index row) noexcept nogil
