// The vector loops, as one table of functions for each instruction set and precision.
// A void pointer addresses the table's own real type: float or double.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fastsvm {

using Index = std::ptrdiff_t;

// Every kernel is a function of s = offset(x) + offset(z) + the sum over features of a term.
enum Form {
    DOT,        // term x z;             s
    POWER,      // term x z;             s ^ degree
    TANH,       // term x z;             tanh s
    EXP_DOT,    // term x z;             2 ^ s
    EXP_SQUARE, // term (x - z)^2;       2 ^ (multiplier s), without offsets; dense only
    EXP_ABS,    // term |x - z|;         2 ^ (multiplier s), without offsets; dense only
    EXP_OVERLAP // term |x|+|z|-|x - z|; 2 ^ s; sparse only, as it vanishes where x or z does
};

constexpr Index MAX_SPARSE_ROWS = 128; // streamed in one tile
// A row's running sum moves to double after this many lanes, which bounds its rounding error.
constexpr Index SUMMED_LANES = 512;
// A longer dense row is summed in parts of this many features, for the same reason.
constexpr Index SUMMED_FEATURES = 48;

// Kernel values between streamed rows, taken a few at a time, and rows packed across vector lanes.
struct Tile {
    Form form;
    int degree;
    double multiplier;

    const void* panels; // [panel][feature][lane], zero-padded to whole panels
    const void* lane_offsets;
    Index n_lanes, n_features;

    const Index* ids; // which rows to stream
    Index n_rows;
    const void* row_offsets; // by position in ids
    const void* values;
    Index row_stride;              // of dense rows in `values`, or of sparse rows in `bounds`
    const Index* bounds;           // sparse rows: where each band of features starts, and the end
    Index n_bands;
    const std::int32_t* columns;
    const void* partial;           // terms already summed, [row][lane], or null
    Index partial_stride;

    const void* coefficients; // if set, sums[row] += factor * sum of coefficient * value
    double factor;
    double* sums;
    void* out; // otherwise out[row][lane] = value, perhaps into the last panel's padding
    Index out_stride;
    bool keeps_arguments; // whether `out` gets the function's argument, for `apply`, in place of its value
};

struct Extremes {
    Index rising; // where `rise` is largest, to within its lowest bits
    double lowest_fall;
};

struct Loops {
    Index itemsize, vector_width, dense_width, sparse_width;
    double absent; // stands for infinity in the pair steps' arrays
    double integer_share; // the time of a product in integer_tile, over that in float32

    void (*dense_tile)(const Tile*);
    void (*sparse_tile)(const Tile*);
    // out = multiplier * the rows' dot products, where each feature is a pair of 16-bit integers.
    // The panels are as wide as float32's.
    void (*integer_tile)(const Tile*);

    // Replaces each argument s by the form's function of factor * s + offset. n is a multiple of a vector.
    void (*apply)(Form form, int degree, double factor, double offset, void* values, Index n);

    // out = (row - shift) * scale, unless out is null.
    // Returns its squared norm, or its 1-norm if `manhattan`.
    double (*convert)(const void* row, bool row_is_double, const double* shift, double scale,
                      Index n, bool manhattan, void* out);
    // columns[c][r] = matrix[r][c]
    void (*transpose)(const void* matrix, Index stride, Index n_rows, Index n_columns,
                      void* const* columns);
    // sums += weights[c] * columns[c], in groups of eight columns
    void (*add_columns)(const void* const* columns, const double* weights, Index n_columns,
                        Index n, double* sums);

    // Subtracts step * (first - second) from rise and fall. n is a multiple of two vectors.
    Extremes (*advance)(const void* first, const void* second, double step, void* rise,
                        void* fall, Index n);
    // The j that maximises (top - fall[j])^2 / (own + diagonal[j] - 2 row[j]) with fall[j] < top.
    Index (*partner)(const void* row, const void* diagonal, const void* fall, double own,
                     double top, double least_curvature, Index n);
    // For each b, the largest sign * values[i] + offsets[i] over i = b modulo n_buckets, and its i.
    void (*bucket_maxima)(const double* values, double sign, const double* offsets, Index n,
                          Index n_buckets, double* best, std::int64_t* where);

    // One dense row of this precision against a vector of doubles.
    double (*dot)(const void* row, const double* shift, const double* vector, Index n);
    void (*add_row)(const void* row, const double* shift, double weight, Index n, double* vector);
};

// Each returns two tables: float, then double.
const Loops* baseline_loops();
#if defined(__x86_64__)
const Loops* avx2_loops();
const Loops* avx512_loops();
#endif

// Level 0 is the baseline, 1 AVX2 and 2 AVX-512. Null if this processor lacks the level.
const Loops* loops_at_level(int level);

} // namespace fastsvm
