from .._native.loops cimport Index
from .._native.memory cimport Buffer
from .._native.pool cimport ThreadPool


cdef extern from *:
    const double TASK_WORK "30e3"  # nominal nanoseconds, which repay handing out a task
    const Index MAX_PARTS "64"  # of a sum, each of which needs memory of its own
    const Index AHEAD "6"  # rows, which is as far as memory lags


cdef enum:
    LISTED_ROWS = 256  # at a time, on the stack


cdef struct Outer:  # a call of `add_outer`, for its tasks
    void* design
    const Index* ids
    const double* weights
    Index n, n_parts
    double sign
    double* lower
    double* rows  # dense ones, gathered one after another, each times the root of its weight


cdef class Design:
    cdef readonly Index n_rows, n_features
    cdef readonly double intercept, density, squared_shift
    cdef readonly object shift
    cdef readonly double row_cost, outer_cost  # nominal nanoseconds for a product, and for xxᵀ
    cdef object arrays  # owns the memory behind the pointers
    cdef const char* values
    cdef bint is_double

    cdef double dot(self, Index row, const double* vector) noexcept nogil
    cdef void add(self, Index row, double weight, double* vector) noexcept nogil
    cdef double add_squares(self, Index row, double weight, double* vector) noexcept nogil
    cdef double relative_cost(self, Index row) noexcept nogil
    cdef void prefetch_row(self, Index row) noexcept nogil
    cdef int add_outer(
        self, const Index* ids, const double* weights, Index n, double sign, double* lower, ThreadPool pool,
        Buffer scratch,
    ) except -1 nogil
    cdef int multiply_into(
        self, const Index* ids, Index n, const double* vector, double* out, ThreadPool pool
    ) except -1 nogil
    cdef int add_rows(
        self, const Index* ids, const double* weights, Index n, double* vector, ThreadPool pool,
        Buffer scratch,
    ) except -1 nogil
