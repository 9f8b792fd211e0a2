// Fused kernel tiles: the sum over features, the kernel's function and the weighted sum of the
// values all happen in registers.
#pragma once

#include "simd.hpp"

namespace fastsvm {
namespace {

// As many accumulators as the registers hold, beside the operands.
constexpr int DENSE_VECTORS = 2, SPARSE_VECTORS = VECTOR_BYTES == 64 ? 4 : 8;
#if VECTOR_BYTES == 64 || defined(__aarch64__)
constexpr int DENSE_ROWS = 8;
#else
constexpr int DENSE_ROWS = 6;
#endif
// The panels that one pass over the rows reuses should stay in the L2 cache.
constexpr Index REUSED_BYTES = 256 << 10;

constexpr bool has_offsets(Form form) { return form != EXP_SQUARE && form != EXP_ABS; }

template <class T, Form F> INLINE Vec<T> add_term(Vec<T> x, Vec<T> z, Vec<T> sum) {
    if constexpr (F == EXP_SQUARE) return fused(x - z, x - z, sum);
    if constexpr (F == EXP_ABS) return sum + magnitude<T>(x - z);
    if constexpr (F == EXP_OVERLAP)
        return sum + (magnitude<T>(x) + magnitude<T>(z) - magnitude<T>(x - z));
    return fused(x, z, sum);
}

template <class T, Form F> INLINE Vec<T> kernel_value(int degree, Vec<T> s) {
    if constexpr (F == DOT) return s;
    if constexpr (F == TANH) return tanh<T>(s);
    if constexpr (F == POWER) {
        if (degree == 2) return s * s;
        if (degree == 3) return s * s * s;
        Vec<T> power = splat<T>(1);
        for (int left = degree; left; left >>= 1, s *= s)
            if (left & 1) power *= s;
        return power;
    }
    return exp2<T>(s);
}

template <class T, Form F> INLINE void apply_form(int degree, T factor, T offset, T* values, Index n) {
    for (Index k = 0; k < n; k += WIDTH<T>)
        store(values + k, kernel_value<T, F>(degree, load(values + k) * factor + offset));
}

template <class T, Form... FORMS> void apply(Form form, int degree, double factor, double offset, void* values, Index n) {
    ((form == FORMS ? apply_form<T, FORMS>(degree, T(factor), T(offset), static_cast<T*>(values), n) : void()), ...);
}

// Turns one row's sums over a panel into kernel values, and stores them or adds them to `sum`.
template <class T, Form F, bool SUM, int VECTORS>
INLINE void deliver(const Tile& tile, const Vec<T> (&s)[VECTORS], Index row, Index lane, Vec<T>& sum) {
    UNROLL for (int v = 0; v < VECTORS; v++, lane += WIDTH<T>) {
        const Vec<T> argument = has_offsets(F) ? s[v] : s[v] * T(tile.multiplier);
        const Vec<T> value = !SUM && tile.keeps_arguments ? argument : kernel_value<T, F>(tile.degree, argument);
        if constexpr (SUM)
            sum = fused(value, load(static_cast<const T*>(tile.coefficients) + lane), sum);
        else
            store(static_cast<T*>(tile.out) + row * tile.out_stride + lane, value);
    }
}

template <class T, Form F, int VECTORS>
INLINE void begin(const Tile& tile, Vec<T> (&s)[VECTORS], Index row, Index lane) {
    const T* lane_offsets = static_cast<const T*>(tile.lane_offsets) + lane;
    const T* row_offsets = static_cast<const T*>(tile.row_offsets);
    UNROLL for (int v = 0; v < VECTORS; v++)
        s[v] = has_offsets(F) ? load(lane_offsets + v * WIDTH<T>) + row_offsets[row] : Vec<T>{};
}

template <class T, int VECTORS> INLINE void add_partial(const Tile& tile, Vec<T> (&s)[VECTORS], Index row, Index lane) {
    const T* partial = static_cast<const T*>(tile.partial) + row * tile.partial_stride + lane;
    UNROLL for (int v = 0; v < VECTORS; v++) s[v] += load(partial + v * WIDTH<T>);
}

// Long rows come from main memory. Each of a strip's first panels fetches one row of the next strip.
template <class T, int ROWS> INLINE void prefetch_ahead(const Tile& tile, Index row, Index panel) {
    if (tile.n_features < 48 || panel >= ROWS || row + 2 * ROWS > tile.n_rows) return;
    const T* next = static_cast<const T*>(tile.values) + tile.ids[row + ROWS + panel] * tile.row_stride;
    for (Index k = 0; k < tile.n_features; k += 64 / sizeof(T)) __builtin_prefetch(next + k, 0, 2);
}

// ROWS streamed rows against the lanes [first, last).
template <class T, Form F, bool SUM, int ROWS>
INLINE void dense_strip(const Tile& tile, Index row, Index first, Index last) {
    constexpr int W = WIDTH<T>, PANEL = W * DENSE_VECTORS;
    const T* rows[ROWS];
    Vec<T> sums[ROWS] = {};
    UNROLL for (int r = 0; r < ROWS; r++)
        rows[r] = static_cast<const T*>(tile.values) + tile.ids[row + r] * tile.row_stride;

    for (Index lane = first; lane < last; lane += PANEL) {
        const T* panel = static_cast<const T*>(tile.panels) + lane * tile.n_features;
        prefetch_ahead<T, ROWS>(tile, row, lane / PANEL);
        Vec<T> s[ROWS][DENSE_VECTORS];
        UNROLL for (int r = 0; r < ROWS; r++) begin<T, F>(tile, s[r], row + r, lane);
        if (F == EXP_DOT && tile.partial) {
            UNROLL for (int r = 0; r < ROWS; r++) add_partial<T>(tile, s[r], row + r, lane);
        }
        const bool is_long = tile.n_features > SUMMED_FEATURES;
        for (Index start = 0; start < tile.n_features; start += SUMMED_FEATURES) {
            T earlier[ROWS][PANEL];
            if (is_long) {
                UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < DENSE_VECTORS; v++)
                    store(earlier[r] + v * W, s[r][v]), s[r][v] = Vec<T>{};
                keep_in_memory(earlier);
            }
            const Index end = smaller(start + SUMMED_FEATURES, tile.n_features);
            _Pragma("GCC unroll 2") for (Index k = start; k < end; k++) {
                Vec<T> z[DENSE_VECTORS];
                UNROLL for (int v = 0; v < DENSE_VECTORS; v++) z[v] = load(panel + k * PANEL + v * W);
                UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < DENSE_VECTORS; v++)
                    s[r][v] = add_term<T, F>(splat(rows[r][k]), z[v], s[r][v]);
            }
            if (is_long) {
                UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < DENSE_VECTORS; v++)
                    s[r][v] += load(earlier[r] + v * W);
            }
        }
        UNROLL for (int r = 0; r < ROWS; r++) deliver<T, F, SUM>(tile, s[r], row + r, lane, sums[r]);
    }
    if constexpr (SUM) {
        UNROLL for (int r = 0; r < ROWS; r++) tile.sums[row + r] += tile.factor * total<T>(sums[r]);
    }
}

// Calls strip(rows, row, first, last) for runs of rows against chunks of lanes whose panels hold Ts.
template <class T, class Strip> INLINE void for_each_strip(const Tile& tile, Strip strip) {
    constexpr Index PANEL = WIDTH<T> * DENSE_VECTORS;
    const Index fitting = REUSED_BYTES / ((tile.n_features + 1) * Index(sizeof(T))) / PANEL * PANEL;
    const Index chunk = smaller(larger(fitting, PANEL), SUMMED_LANES);
    for (Index first = 0; first < tile.n_lanes; first += chunk) {
        const Index last = smaller(first + chunk, tile.n_lanes);
        Index row = 0;
        for (; row + DENSE_ROWS <= tile.n_rows; row += DENSE_ROWS)
            strip(std::integral_constant<int, DENSE_ROWS>{}, row, first, last);
        for (; row < tile.n_rows; row++) strip(std::integral_constant<int, 1>{}, row, first, last);
    }
}

template <class T, Form F, bool SUM> __attribute__((noinline)) void dense_loop(const Tile tile) {
    for_each_strip<T>(tile, [&](auto rows, Index row, Index first, Index last) __attribute__((always_inline)) {
        dense_strip<T, F, SUM, decltype(rows)::value>(tile, row, first, last);
    });
}

template <class T, int ROWS> INLINE void integer_strip(const Tile& tile, Index row, Index first, Index last) {
    constexpr int W = WIDTH<float>, PANEL = W * DENSE_VECTORS;
    const auto pairs = [](const void* start) { return static_cast<const float*>(start); };
    const float* rows[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) rows[r] = pairs(tile.values) + tile.ids[row + r] * tile.row_stride;

    for (Index lane = first; lane < last; lane += PANEL) {
        const float* panel = pairs(tile.panels) + lane * tile.n_features;
        prefetch_ahead<float, ROWS>(tile, row, lane / PANEL);
        Integers s[ROWS][DENSE_VECTORS] = {};
        _Pragma("GCC unroll 2") for (Index k = 0; k < tile.n_features; k++) {
            UNROLL for (int r = 0; r < ROWS; r++) {
                std::int32_t x;
                std::memcpy(&x, rows[r] + k, sizeof x);
                UNROLL for (int v = 0; v < DENSE_VECTORS; v++) {
                    s[r][v] += pair_products(x + Integers{}, Integers(load(panel + k * PANEL + v * W)));
                    keep_in_register(s[r][v]);
                }
            }
        }
        UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < DENSE_VECTORS; v++)
            store(static_cast<T*>(tile.out) + (row + r) * tile.out_stride + lane + v * W,
                  __builtin_convertvector(s[r][v], typename VectorOf<T, W>::type) * T(tile.multiplier));
    }
}

template <class T> void integer_tile(const Tile* given) {
    const Tile tile = *given;
    for_each_strip<float>(tile, [&](auto rows, Index row, Index first, Index last) __attribute__((always_inline)) {
        integer_strip<T, decltype(rows)::value>(tile, row, first, last);
    });
}

// The first VECTORS of one panel against every row. Each term loads its own line of the panel, so
// the rows take it a band of features at a time, while that band is in the L1 cache.
template <class T, Form F, bool SUM, int VECTORS>
INLINE void sparse_panel(const Tile& tile, Index lane, Vec<T>* sums) {
    constexpr int W = WIDTH<T>, PANEL = W * SPARSE_VECTORS, AHEAD = 5;
    const T* values = static_cast<const T*>(tile.values);
    const T* panel = static_cast<const T*>(tile.panels) + lane * tile.n_features;
    Vec<T> parked[MAX_SPARSE_ROWS][VECTORS];
    Index starts[MAX_SPARSE_ROWS + AHEAD] = {}, ends[MAX_SPARSE_ROWS];

    for (Index band = 0; band < tile.n_bands; band++) {
        for (Index row = 0; row < tile.n_rows; row++) {
            const Index* bounds = tile.bounds + tile.ids[row] * tile.row_stride + band;
            starts[row] = bounds[0], ends[row] = tile.n_features ? bounds[1] : 0;
        }
        for (Index row = 0; row < tile.n_rows; row++) {
            UNROLL for (int line = 0; line < 3; line++) {
                __builtin_prefetch(tile.columns + starts[row + AHEAD] + 16 * line);
                __builtin_prefetch(values + starts[row + AHEAD] + 64 / sizeof(T) * line);
            }
            Vec<T> s[VECTORS];
            if (band) {
                UNROLL for (int v = 0; v < VECTORS; v++) s[v] = parked[row][v];
            } else {
                begin<T, F>(tile, s, row, lane);
            }
            if (tile.partial && !band) add_partial<T>(tile, s, row, lane);
            for (Index k = starts[row]; k < ends[row]; k++) {
                const T* z = panel + Index(tile.columns[k]) * PANEL;
                // Hiding the address's parts from the compiler spares each load an indexed form.
                __asm__("" : "+r"(z));
                const Vec<T> x = splat(values[k]);
                UNROLL for (int v = 0; v < VECTORS; v++) s[v] = add_term<T, F>(x, load(z + v * W), s[v]);
            }
            if (band + 1 < tile.n_bands) {
                UNROLL for (int v = 0; v < VECTORS; v++) parked[row][v] = s[v];
            } else {
                deliver<T, F, SUM>(tile, s, row, lane, sums[row]);
            }
        }
    }
}

template <class T, Form F, bool SUM> __attribute__((noinline)) void sparse_loop(const Tile tile) {
    constexpr int PANEL = WIDTH<T> * SPARSE_VECTORS;
    Vec<T> sums[MAX_SPARSE_ROWS];
    for (Index first = 0; first < tile.n_lanes; first += SUMMED_LANES) {
        for (Index row = 0; row < tile.n_rows; row++) sums[row] = Vec<T>{};
        for (Index lane = first; lane < smaller(first + SUMMED_LANES, tile.n_lanes); lane += PANEL)
            if (tile.n_lanes - lane > PANEL / 2)
                sparse_panel<T, F, SUM, SPARSE_VECTORS>(tile, lane, sums);
            else
                sparse_panel<T, F, SUM, SPARSE_VECTORS / 2>(tile, lane, sums);
        for (Index row = 0; SUM && row < tile.n_rows; row++)
            tile.sums[row] += tile.factor * total<T>(sums[row]);
    }
}

template <class T, bool SPARSE, Form F, bool SUM> INLINE void loop(const Tile& tile) {
    if constexpr (SPARSE)
        sparse_loop<T, F, SUM>(tile);
    else
        dense_loop<T, F, SUM>(tile);
}

template <class T, bool SPARSE, Form... FORMS> void any_tile(const Tile* tile) {
    ((tile->form != FORMS  ? void()
      : tile->coefficients ? loop<T, SPARSE, FORMS, true>(*tile)
                           : loop<T, SPARSE, FORMS, false>(*tile)),
     ...);
}

} // namespace
} // namespace fastsvm
