from libc.stdint cimport int32_t, int64_t


cdef extern from "loops.h" namespace "fastsvm" nogil:
    ctypedef Py_ssize_t Index

    cdef enum Form:
        DOT, POWER, TANH, EXP_DOT, EXP_SQUARE, EXP_ABS, EXP_OVERLAP

    const Index MAX_SPARSE_ROWS, SUMMED_LANES, SUMMED_FEATURES

    cdef struct Tile:
        Form form
        int degree
        double multiplier
        const void* panels
        const void* lane_offsets
        Index n_lanes, n_features
        const Index* ids
        Index n_rows
        const void* row_offsets
        const void* values
        Index row_stride
        const Index* bounds
        Index n_bands
        const int32_t* columns
        const void* partial
        Index partial_stride
        const void* coefficients
        double factor
        double* sums
        void* out
        Index out_stride
        bint keeps_arguments

    cdef struct Extremes:
        Index rising
        double lowest_fall

    cdef cppclass Loops:
        Index itemsize, vector_width, dense_width, sparse_width
        double absent, integer_share
        void dense_tile(const Tile*) const
        void sparse_tile(const Tile*) const
        void integer_tile(const Tile*) const
        void apply(Form, int, double, double, void*, Index) const
        double convert(const void*, bint, const double*, double, Index, bint, void*) const
        void transpose(const void*, Index, Index, Index, void**) const
        void add_columns(const void**, const double*, Index, Index, double*) const
        Extremes advance(const void*, const void*, double, void*, void*, Index) const
        Index partner(const void*, const void*, const void*, double, double, double, Index) const
        void bucket_maxima(const double*, double, const double*, Index, Index, double*, int64_t*) const
        double dot(const void*, const double*, const double*, Index) const
        void add_row(const void*, const double*, double, Index, double*) const

    const Loops* loops_at_level(int)


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*) nogil


# The loops for float64 if `is_float64`, otherwise for float32.
cdef const Loops* loops(bint is_float64) noexcept nogil


cdef inline double get(const void* array, Index i, bint is_float64) noexcept nogil:
    return (<const double*>array)[i] if is_float64 else (<const float*>array)[i]


cdef inline void put(void* array, Index i, double value, bint is_float64) noexcept nogil:
    if is_float64:
        (<double*>array)[i] = value
    else:
        (<float*>array)[i] = <float>value


cdef inline char* at(const void* array, Index i, bint is_float64) noexcept nogil:
    return <char*>array + (i << (3 if is_float64 else 2))


cdef inline Index count_of(Index n, Index unit) noexcept nogil:
    return (n + unit - 1) // unit


cdef inline Index round_up(Index n, Index unit) noexcept nogil:
    return count_of(n, unit) * unit
