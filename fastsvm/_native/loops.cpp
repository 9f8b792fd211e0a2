// The loops of loops.h. The build compiles this file once for each instruction set, with LOOPS
// defined as the name of that set's tables.
#include "tiles.hpp"

namespace fastsvm {
namespace {

constexpr int DOUBLES = WIDTH<double>;

template <class T, class Source>
double convert_from(const Source* row, const double* shift, double scale, Index n, bool manhattan, T* out) {
    Doubles norms{};
    Index k = 0;
    for (; k + DOUBLES <= n; k += DOUBLES) {
        const Doubles v = (load_doubles(row + k) - load(shift + k)) * scale;
        norms += manhattan ? magnitude<double>(v) : v * v;
        if (out) store(out + k, __builtin_convertvector(v, typename VectorOf<T, DOUBLES>::type));
    }
    double norm = total<double>(norms);
    for (; k < n; k++) {
        const double v = (row[k] - shift[k]) * scale;
        norm += manhattan ? __builtin_fabs(v) : v * v;
        if (out) out[k] = T(v);
    }
    return norm;
}

template <class T>
double convert(const void* row, bool row_is_double, const double* shift, double scale, Index n,
               bool manhattan, void* out) {
    T* to = static_cast<T*>(out);
    return row_is_double ? convert_from(static_cast<const double*>(row), shift, scale, n, manhattan, to)
                         : convert_from(static_cast<const float*>(row), shift, scale, n, manhattan, to);
}

template <class T> using Quad = typename VectorOf<T, 4>::type;

// Four of the eight elements of a and b.
template <class T, int... PLACES> INLINE Quad<T> pick(Quad<T> a, Quad<T> b) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, PLACES...);
#else
    return __builtin_shuffle(a, b, typename VectorOf<Word<T>, 4>::type{PLACES...});
#endif
}

template <class T> INLINE void transpose_quads(const T* from, Index stride, T* const* columns, Index row) {
    Quad<T> q[4];
    UNROLL for (int k = 0; k < 4; k++) {
        Quad<T> loaded;
        std::memcpy(&loaded, from + k * stride, sizeof loaded);
        q[k] = loaded;
    }
    const Quad<T> low01 = pick<T, 0, 4, 1, 5>(q[0], q[1]), high01 = pick<T, 2, 6, 3, 7>(q[0], q[1]);
    const Quad<T> low23 = pick<T, 0, 4, 1, 5>(q[2], q[3]), high23 = pick<T, 2, 6, 3, 7>(q[2], q[3]);
    store(columns[0] + row, pick<T, 0, 1, 4, 5>(low01, low23));
    store(columns[1] + row, pick<T, 2, 3, 6, 7>(low01, low23));
    store(columns[2] + row, pick<T, 0, 1, 4, 5>(high01, high23));
    store(columns[3] + row, pick<T, 2, 3, 6, 7>(high01, high23));
}

template <class T>
void transpose(const void* matrix, Index stride, Index n_rows, Index n_columns, void* const* columns) {
    const T* from = static_cast<const T*>(matrix);
    const Index whole_rows = n_rows & ~3, whole_columns = n_columns & ~3;
    // A few lines' worth of rows at a time, so that no line is fetched twice on either side.
    constexpr Index RUN = 32;
    for (Index first = 0; first < whole_rows; first += RUN)
        for (Index c = 0; c < whole_columns; c += 4) {
            T* to[4];
            UNROLL for (int k = 0; k < 4; k++) {
                to[k] = static_cast<T*>(columns[c + k]);
                UNROLL for (int r = RUN; r < 2 * RUN; r += 16) __builtin_prefetch(to[k] + first + r, 1);
            }
            for (Index r = first; r < smaller(first + RUN, whole_rows); r += 4) {
                __builtin_prefetch(from + smaller(r + RUN + c / 4 % 4, n_rows - 1) * stride + (c & ~15));
                transpose_quads(from + r * stride + c, stride, to, r);
            }
        }
    for (Index c = 0; c < n_columns; c++)
        for (Index r = c < whole_columns ? whole_rows : 0; r < n_rows; r++)
            static_cast<T*>(columns[c])[r] = from[r * stride + c];
}

// A few columns are summed in their own precision, which is quicker than widening each value.
template <class T, int COUNT>
INLINE void add_some(const T* const* columns, const T* const* next, const double* weights, Index n, double* sums) {
    constexpr int W = WIDTH<T>;
    // A power of two brings the weights into float's range.
    double largest = 0;
    UNROLL for (int c = 0; c < COUNT; c++) largest = larger(__builtin_fabs(weights[c]), largest);
    const double unit = IS_FLOAT<T> && largest > 0 ? __builtin_ldexp(1, __builtin_ilogb(largest)) : 1;
    Vec<T> shares[COUNT];
    UNROLL for (int c = 0; c < COUNT; c++) shares[c] = splat(T(weights[c] / unit));

    T part[W];
    const auto combine = [&](auto values) {
        Vec<T> sum = values(0) * shares[0];
        UNROLL for (int c = 1; c < COUNT; c++) sum = fused(values(c), shares[c], sum);
        store(part, sum);
    };
    Index i = 0;
    for (; i + W <= n; i += W) {
        combine([&](int c) { return load(columns[c] + i); });
        UNROLL for (int k = 0; k < W; k += DOUBLES)
            store(sums + i + k, load(sums + i + k) + load_doubles(part + k) * unit);
        if (i % (64 / sizeof(T)) == 0) {
            UNROLL for (int c = 0; c < COUNT; c++) __builtin_prefetch(next[c] + i);
        }
    }
    // The last few take the same vector operations, so that every position rounds alike.
    for (; i < n; i++) {
        combine([&](int c) { return splat(columns[c][i]); });
        sums[i] += part[0] * unit;
    }
}

template <class T>
void add_columns(const void* const* untyped, const double* weights, Index n_columns, Index n, double* sums) {
    constexpr int GROUP = 8;
    const T* const* columns = reinterpret_cast<const T* const*>(untyped);
    Index c = 0;
    for (; c + GROUP <= n_columns; c += GROUP)
        add_some<T, GROUP>(columns + c, columns + smaller(c + GROUP, n_columns - GROUP), weights + c, n, sums);
    for (; c + 2 <= n_columns; c += 2) add_some<T, 2>(columns + c, columns + c, weights + c, n, sums);
    for (; c < n_columns; c++) add_some<T, 1>(columns + c, columns + c, weights + c, n, sums);
}

// The pair steps find a maximum and its place at once, by writing the place into the lowest bits
// of each value. That limits a block to 4096 variables.
constexpr unsigned PLACE_BITS = 4095;

template <class T> INLINE Bits<T> first_places() {
    Bits<T> places;
    UNROLL for (int k = 0; k < WIDTH<T>; k++) places[k] = k;
    return places;
}
template <class T> INLINE Vec<T> with_places(Vec<T> v, Bits<T> places) {
    return Vec<T>((Bits<T>(v) & ~Word<T>(PLACE_BITS)) | places);
}
template <class T> INLINE Index place_of_largest(Vec<T> v) {
    const T best = largest<T>(v);
    Word<T> bits;
    std::memcpy(&bits, &best, sizeof bits);
    return bits & PLACE_BITS;
}

template <class T> constexpr T ABSENT = T(IS_FLOAT<T> ? 1e30 : 1e300);

template <class T>
Extremes advance(const void* first, const void* second, double step, void* rises, void* falls, Index n) {
    constexpr int W = WIDTH<T>;
    const T *a = static_cast<const T*>(first), *b = static_cast<const T*>(second);
    T *rise = static_cast<T*>(rises), *fall = static_cast<T*>(falls);
    const Vec<T> start = splat(2 * ABSENT<T>), steps = splat(T(step));
    Vec<T> top[2] = {-start, -start}, bottom[2] = {start, start};
    Bits<T> places = first_places<T>();
    for (Index i = 0; i < n;) {
        UNROLL for (int half = 0; half < 2; half++, i += W, places += W) {
            const Vec<T> change = load(b + i) - load(a + i);
            const Vec<T> up = fused(change, steps, load(rise + i));
            const Vec<T> down = fused(change, steps, load(fall + i));
            store(rise + i, up);
            store(fall + i, down);
            top[half] = larger(with_places<T>(up, places), top[half]);
            bottom[half] = smaller(down, bottom[half]);
        }
    }
    return {place_of_largest<T>(larger(top[0], top[1])), -largest<T>(-smaller(bottom[0], bottom[1]))};
}

template <class T>
Index partner(const void* kernel_row, const void* diagonals, const void* falls, double own, double top,
              double least_curvature, Index n) {
    constexpr int W = WIDTH<T>;
    const T *row = static_cast<const T*>(kernel_row), *diagonal = static_cast<const T*>(diagonals);
    const T* fall = static_cast<const T*>(falls);
    Vec<T> best[2] = {};
    Bits<T> places = first_places<T>();
    for (Index i = 0; i < n;) {
        UNROLL for (int half = 0; half < 2; half++, i += W, places += W) {
            const Vec<T> gap = larger(T(top) - load(fall + i), Vec<T>{});
            const Vec<T> curvature = fused(load(row + i), splat<T>(-2), load(diagonal + i) + T(own));
            const Vec<T> gain = gap * gap / larger(curvature, splat(T(least_curvature)));
            best[half] = larger(with_places<T>(gain, places), best[half]);
        }
    }
    return place_of_largest<T>(larger(best[0], best[1]));
}

void bucket_maxima(const double* values, double sign, const double* offsets, Index n, Index n_buckets,
                   double* best, std::int64_t* where) {
    for (Index b = 0; b < n_buckets; b++) best[b] = -__builtin_inf(), where[b] = -1;
    for (Index base = 0; base < n; base += n_buckets) {
        const Index count = smaller(n_buckets, n - base);
        Bits<double> places = first_places<double>() + std::uint64_t(base);
        Index b = 0;
        for (; b + DOUBLES <= count; b += DOUBLES, places += DOUBLES) {
            const Doubles score = fused(load(values + base + b), splat(sign), load(offsets + base + b));
            const Doubles old = load(best + b);
            store(where + b, score > old ? places : Bits<double>(load(where + b)));
            store(best + b, larger(score, old));
        }
        for (; b < count; b++) {
            const double score = values[base + b] * sign + offsets[base + b];
            if (score > best[b]) best[b] = score, where[b] = base + b;
        }
    }
}

template <class T> double dot(const void* untyped, const double* shift, const double* vector, Index n) {
    const T* row = static_cast<const T*>(untyped);
    auto add = [&](Index at, Doubles sum) {
        return fused(load_doubles(row + at) - load(shift + at), load(vector + at), sum);
    };
    Doubles sums[4] = {};
    Index k = 0;
    for (; k + 4 * DOUBLES <= n; k += 4 * DOUBLES) {
        UNROLL for (int v = 0; v < 4; v++) sums[v] = add(k + v * DOUBLES, sums[v]);
    }
    for (; k + DOUBLES <= n; k += DOUBLES) sums[0] = add(k, sums[0]);
    double sum = total<double>((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; k < n; k++) sum += (row[k] - shift[k]) * vector[k];
    return sum;
}

template <class T>
void add_row(const void* untyped, const double* shift, double weight, Index n, double* vector) {
    const T* row = static_cast<const T*>(untyped);
    Index k = 0;
    for (; k + DOUBLES <= n; k += DOUBLES)
        store(vector + k, fused(load_doubles(row + k) - load(shift + k), splat(weight), load(vector + k)));
    for (; k < n; k++) vector[k] += (row[k] - shift[k]) * weight;
}

template <class T> constexpr Loops table() {
    return {sizeof(T), WIDTH<T>, WIDTH<T> * DENSE_VECTORS, WIDTH<T> * SPARSE_VECTORS, ABSENT<T>,
            INTEGER_SHARE,
            any_tile<T, false, DOT, POWER, TANH, EXP_DOT, EXP_SQUARE, EXP_ABS>,
            any_tile<T, true, DOT, POWER, TANH, EXP_DOT, EXP_OVERLAP>, integer_tile<T>,
            apply<T, POWER, TANH, EXP_DOT, EXP_SQUARE, EXP_ABS, EXP_OVERLAP>, convert<T>, transpose<T>, add_columns<T>, advance<T>, partner<T>, bucket_maxima,
            dot<T>, add_row<T>};
}

} // namespace

const Loops* LOOPS() {
    static constexpr Loops tables[] = {table<float>(), table<double>()};
    return tables;
}

} // namespace fastsvm
