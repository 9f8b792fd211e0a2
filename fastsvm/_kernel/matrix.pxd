from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.memory cimport Buffer
from .._native.pool cimport ThreadPool
from .products cimport KernelProducts
from .rows cimport Rows


cdef struct Traits:  # what SMO's policy needs to know of a kernel matrix
    double value_cost  # nominal nanoseconds to compute one value, in float32 if there is that
    bint has_float32
    bint reads_memory  # whether most values are read from memory, rather than computed for each use
    bint has_all_columns  # and whether that is so for every column, at its full length
    double least_idle_share  # of the active rows, for shrinking to repay reordering them; above 1 for never
    bint is_small  # whether all the variables are one working set, whose block the matrix holds


cdef struct Usage:
    double n_computed, n_reused, bytes_held


cdef class KernelMatrix:
    cdef readonly Traits traits
    cdef KernelProducts products
    cdef Rows rows, columns
    cdef ThreadPool pool
    cdef vector[Index] row_ids  # by position
    cdef vector[Index] column_ids  # by variable
    cdef bint is_symmetric  # whether each variable's column is of its own row, and no two are alike
    cdef double gamma_factor  # of the next problem; only a small one's may differ from 1
    cdef vector[Index] chosen_rows, chosen_columns

    cdef int load(self, const Index* ids, Index n, bint has_duplicates) except -1 nogil
    cdef int use_columns(self, Rows columns, const Index* ids, Index n) except -1
    cdef int swap(self, Index front, Index back) except -1 nogil
    cdef void end_swaps(self) noexcept nogil
    cdef Index block_stride(self, Index n, bint is_float64) noexcept nogil
    cdef char* block_memory(self, Index n, bint is_float64, Buffer spare) except NULL nogil
    cdef int block(
        self, const Index* positions, const Index* variables, Index n, bint is_float64, bint may_wait, char* out
    ) except -1 nogil
    cdef int block_row(self, Index row) except -1 nogil
    cdef int add(
        self, Index start, Index end, const Index* variables, const double* weights, Index n, bint is_float64,
        double* sums,
    ) except -1 nogil
    cdef int add_exact(
        self, const Index* positions, Index count, const Index* variables, const double* weights, Index n, double* sums
    ) except -1 nogil
    cdef bint prefers_symmetry(self) noexcept nogil
    cdef int add_exact_own(
        self, const Index* positions, Index count, const double* weights, Index n, double* sums
    ) except -1 nogil
    cdef double error_bound(self, Index position, bint is_float64) noexcept nogil
    cdef double largest_error_bound(self, bint is_float64) noexcept nogil
    cdef double magnitude(self, Index position) noexcept nogil
    cdef double column_magnitude(self, Index variable) noexcept nogil
    cdef Usage usage(self) noexcept nogil
    cdef const Index* _rows_at(self, const Index* positions, Index n) except? NULL nogil
    cdef const Index* _columns_of(self, const Index* variables, Index n) except? NULL nogil
