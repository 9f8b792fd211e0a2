// Compares every loop of loops.h with plain scalar code, at each instruction set that can run here.
// It needs no Python, so it also runs under an emulator. Arrays have exactly the size that the
// interface promises, which lets AddressSanitizer see any access beyond them.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <random>
#include <vector>

#include "loops.h"

using namespace fastsvm;
using std::vector;

namespace {

std::mt19937 generator(0);
long n_checks = 0, n_failures = 0;

template <class T> constexpr double EPSILON = std::numeric_limits<T>::epsilon();
// On both sides of every vector width and unrolling.
const Index LENGTHS[] = {0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 131};

void expect(const char* what, double found, double expected, double allowance = 0) {
    n_checks++;
    if (found == expected || std::fabs(found - expected) <= allowance) return;
    if (n_failures++ < 20) std::printf("%s: %.17g, not %.17g +- %.3g\n", what, found, expected, allowance);
}

template <class T> vector<T> uniform(Index n, double low = -1, double high = 1) {
    vector<T> values(n);
    for (T& value : values) value = T(low + (high - low) * (generator() / 4294967296.0));
    return values;
}

Index round_up(Index n, Index multiple) { return (n + multiple - 1) / multiple * multiple; }

double term(Form form, double x, double z) {
    if (form == EXP_SQUARE) return (x - z) * (x - z);
    if (form == EXP_ABS) return std::fabs(x - z);
    if (form == EXP_OVERLAP) return std::fabs(x) + std::fabs(z) - std::fabs(x - z);
    return x * z;
}

double kernel(const Tile& tile, double terms, double offsets) {
    switch (tile.form) {
    case DOT: return terms + offsets;
    case POWER: return std::pow(terms + offsets, tile.degree);
    case TANH: return std::tanh(terms + offsets);
    case EXP_DOT:
    case EXP_OVERLAP: return std::exp2(terms + offsets);
    default: return std::exp2(tile.multiplier * terms);
    }
}

// Runs a tile both ways, storing and summing, against expected[row][lane].
template <class T>
void check_outputs(void (*run)(const Tile*), Tile tile, Index padded, const vector<double>& expected) {
    // The inputs keep |s| near 1. Its rounding grows as the root of the number of terms, and a
    // power multiplies that by its degree.
    const double accuracy = 4 * EPSILON<T> * (tile.degree + 1) * std::sqrt(tile.n_features + 4.0);
    vector<T> out(tile.n_rows * padded), coefficients = uniform<T>(tile.n_lanes);
    coefficients.resize(padded);
    const vector<double> before = uniform<double>(tile.n_rows);
    vector<double> sums = before;
    tile.out = out.data(), tile.out_stride = padded;
    run(&tile);
    tile.out = nullptr, tile.coefficients = coefficients.data(), tile.factor = -0.75, tile.sums = sums.data();
    run(&tile);
    for (Index row = 0; row < tile.n_rows; row++) {
        double sum = 0, size = 1;
        for (Index lane = 0; lane < tile.n_lanes; lane++) {
            const double value = expected[row * tile.n_lanes + lane];
            expect("tile value", out[row * padded + lane], value, accuracy * (1 + std::fabs(value)));
            sum += coefficients[lane] * value, size += std::fabs(coefficients[lane] * value);
        }
        expect("tile sum", sums[row], before[row] + tile.factor * sum, accuracy * size);
    }
}

struct Shape {
    Index n_rows, n_lanes, n_features, n_bands;
};

template <class T> void check_tile(const Loops& loops, bool sparse, Form form, int degree, Shape shape) {
    const auto [n_rows, n_lanes, d, n_bands] = shape;
    const Index width = sparse ? loops.sparse_width : loops.dense_width, padded = round_up(n_lanes, width);
    const double reach = form == EXP_ABS || form == EXP_OVERLAP ? 1.0 / (d + 1) : 1 / std::sqrt(d + 1.0);
    const Index n_stored = n_rows + 3;
    vector<T> rows = uniform<T>(n_stored * d, -reach, reach), panels(padded * d);
    const vector<T> lanes = uniform<T>(n_lanes * d, -reach, reach);
    const vector<T> lane_offsets = uniform<T>(padded, -0.5, 0), row_offsets = uniform<T>(n_rows, -0.5, 0);
    const vector<T> partial = uniform<T>(sparse && n_rows % 2 ? n_rows * padded : 0, -0.2, 0.2);
    for (Index lane = 0; lane < n_lanes; lane++)
        for (Index k = 0; k < d; k++) panels[(lane / width * d + k) * width + lane % width] = lanes[lane * d + k];
    vector<Index> ids(n_rows), bounds;
    for (Index& id : ids) id = generator() % n_stored;

    vector<T> nonzeros;
    vector<std::int32_t> columns;
    for (Index row = 0; sparse && row < n_stored; row++) {
        for (Index band = 0; band < n_bands; band++) {
            bounds.push_back(columns.size());
            for (Index k = band * d / n_bands; k < (band + 1) * d / n_bands; k++)
                if (generator() % 3) rows[row * d + k] = 0;
                else nonzeros.push_back(rows[row * d + k]), columns.push_back(k);
        }
        bounds.push_back(columns.size());
    }
    // The loop forms addresses to prefetch, so even a matrix of zeros needs arrays that exist.
    nonzeros.reserve(1), columns.reserve(1);

    Tile tile{};
    tile.form = form, tile.degree = degree, tile.multiplier = -1.25;
    tile.panels = panels.data(), tile.lane_offsets = lane_offsets.data();
    tile.n_lanes = n_lanes, tile.n_features = d;
    tile.ids = ids.data(), tile.n_rows = n_rows, tile.row_offsets = row_offsets.data();
    tile.values = sparse ? nonzeros.data() : rows.data(), tile.row_stride = sparse ? n_bands + 1 : d;
    tile.bounds = bounds.data(), tile.n_bands = n_bands, tile.columns = columns.data();
    tile.partial = partial.empty() ? nullptr : partial.data(), tile.partial_stride = padded;

    vector<double> expected;
    for (Index row = 0; row < n_rows; row++)
        for (Index lane = 0; lane < n_lanes; lane++) {
            double terms = partial.empty() ? 0 : partial[row * padded + lane];
            for (Index k = 0; k < d; k++) terms += term(form, rows[ids[row] * d + k], lanes[lane * d + k]);
            expected.push_back(kernel(tile, terms, double(row_offsets[row]) + lane_offsets[lane]));
        }
    check_outputs<T>(sparse ? loops.sparse_tile : loops.dense_tile, tile, padded, expected);
}

template <class T> void check_tiles(const Loops& loops) {
    const Shape shapes[] = {{1, 1, 1, 1},   {5, 7, 3, 1},    {6, 16, 4, 2},   {8, 33, 17, 3},
                            {9, 64, 2, 1},  {17, 97, 40, 4}, {13, 1100, 5, 2}, {9, 130, 900, 7},
                            {MAX_SPARSE_ROWS, 65, 9, 2}};
    for (const Shape& shape : shapes)
        for (Form form : {DOT, POWER, TANH, EXP_DOT, EXP_SQUARE, EXP_ABS, EXP_OVERLAP})
            for (int degree = 0; degree <= (form == POWER ? 5 : 0); degree++) {
                if (form != EXP_OVERLAP) check_tile<T>(loops, false, form, degree, shape);
                if (form != EXP_SQUARE && form != EXP_ABS) check_tile<T>(loops, true, form, degree, shape);
            }
}

// With no features, s is the lane's offset, which sweeps each function over its whole range.
template <class T> void check_functions(const Loops& loops) {
    const Index n = 64 * loops.dense_width, id = 0;
    const T zero = 0;
    for (Form form : {EXP_DOT, TANH})
        for (double reach : {1e-6, 1.0, 70.0}) {
            const vector<T> s = uniform<T>(n, -reach, form == TANH ? reach : 0);
            vector<T> out(n);
            Tile tile{};
            tile.form = form, tile.panels = tile.values = tile.row_offsets = &zero;
            tile.lane_offsets = s.data(), tile.n_lanes = n, tile.ids = &id, tile.n_rows = 1, tile.out = out.data();
            loops.dense_tile(&tile);
            // In float, the polynomial's degree limits the accuracy, and not the rounding.
            const double accuracy = (sizeof(T) == 4 ? 8 : 4) * EPSILON<T>;
            for (Index i = 0; i < n; i++) {
                const double expected = kernel(tile, 0, s[i]);
                expect(form == TANH ? "tanh" : "exp2", out[i], expected, accuracy * std::fabs(expected));
            }
            // Kept arguments, with the function applied later, give the very same values.
            vector<T> later(n);
            tile.keeps_arguments = true, tile.out = later.data();
            loops.dense_tile(&tile);
            for (T& each : later) each /= 2;
            loops.apply(form, 0, 2, 0, later.data(), n);
            for (Index i = 0; i < n; i++) expect("apply", later[i], out[i]);
        }
}

template <class T, class Source> void check_convert(const Loops& loops, Index n) {
    const vector<Source> row = uniform<Source>(n);
    const vector<double> shift = uniform<double>(n);
    for (bool manhattan : {false, true}) {
        vector<T> out(n);
        const auto convert = [&](T* to) {
            return loops.convert(row.data(), sizeof(Source) == 8, shift.data(), 0.3, n, manhattan, to);
        };
        const double found = convert(out.data());
        double norm = 0;
        for (Index k = 0; k < n; k++) {
            const double value = (row[k] - shift[k]) * 0.3;
            expect("convert", out[k], T(value));
            norm += manhattan ? std::fabs(value) : value * value;
        }
        expect("norm", found, norm, n * EPSILON<double> * norm);
        expect("norm without output", convert(nullptr), found);
    }
}

template <class T> void check_columns(const Loops& loops, Index n, Index n_columns) {
    const Index stride = n_columns + 2;
    const vector<T> matrix = uniform<T>(n * stride);
    const vector<double> weights = uniform<double>(n_columns);
    vector<vector<T>> columns(n_columns, vector<T>(n));
    vector<void*> pointers;
    for (vector<T>& column : columns) pointers.push_back(column.data());
    vector<double> sums = uniform<double>(n), expected = sums;
    loops.transpose(matrix.data(), stride, n, n_columns, pointers.data());
    loops.add_columns(pointers.data(), weights.data(), n_columns, n, sums.data());
    for (Index i = 0; i < n; i++) {
        for (Index c = 0; c < n_columns; c++) {
            expect("transpose", columns[c][i], matrix[i * stride + c]);
            expected[i] += matrix[i * stride + c] * weights[c];
        }
        expect("add_columns", sums[i], expected[i], 8 * n_columns * EPSILON<T>);
    }
}

template <class T> void check_pair_steps(const Loops& loops, Index n) {
    // A place takes the lowest twelve bits of the value that it belongs to.
    const double blur = 2 * 4096 * EPSILON<T>, step = 0.375, own = 1, top = 0.5, least = 0.25;
    const vector<T> first = uniform<T>(n), second = uniform<T>(n), diagonal = uniform<T>(n, 0, 1);
    vector<T> rise = uniform<T>(n), fall = uniform<T>(n);
    for (Index i = 1; i + 1 < n; i += 3) rise[i] = T(-loops.absent), fall[i + 1] = T(loops.absent);
    fall[0] = -1;
    const vector<T> old_rise = rise, old_fall = fall;
    const Extremes found = loops.advance(first.data(), second.data(), step, rise.data(), fall.data(), n);
    vector<double> gains(n);
    for (Index i = 0; i < n; i++) {
        const double change = step * (double(first[i]) - second[i]), gap = std::max(top - fall[i], 0.0);
        expect("rise", rise[i], old_rise[i] - change, 4 * EPSILON<T>);
        expect("fall", fall[i], old_fall[i] - change, 4 * EPSILON<T>);
        gains[i] = gap * gap / std::max(own + diagonal[i] - 2 * first[i], least);
    }
    const double highest = *std::max_element(rise.begin(), rise.end());
    expect("rising", rise.at(found.rising), highest, blur * std::fabs(highest));
    expect("lowest fall", found.lowest_fall, *std::min_element(fall.begin(), fall.end()));
    const Index partner = loops.partner(first.data(), diagonal.data(), fall.data(), own, top, least, n);
    const double best = *std::max_element(gains.begin(), gains.end());
    expect("partner", gains.at(partner), best, blur * best);
}

void check_buckets(const Loops& loops, Index n, Index n_buckets, double sign) {
    const double infinity = std::numeric_limits<double>::infinity();
    vector<double> values = uniform<double>(n), offsets = uniform<double>(n), best(n_buckets);
    for (Index i = 0; i < n; i += 3) offsets[i] = -infinity;
    vector<std::int64_t> where(n_buckets);
    loops.bucket_maxima(values.data(), sign, offsets.data(), n, n_buckets, best.data(), where.data());
    for (Index b = 0; b < n_buckets; b++) {
        double highest = -infinity;
        Index place = -1;
        for (Index i = b; i < n; i += n_buckets)
            if (sign * values[i] + offsets[i] > highest) highest = sign * values[i] + offsets[i], place = i;
        expect("bucket maximum", best[b], highest);
        expect("bucket place", where[b], place);
    }
}

template <class T> void check_row_products(const Loops& loops, Index n) {
    const vector<T> row = uniform<T>(n);
    const vector<double> shift = uniform<double>(n), before = uniform<double>(n);
    vector<double> after = before;
    loops.add_row(row.data(), shift.data(), 0.7, n, after.data());
    double dot = 0;
    for (Index k = 0; k < n; k++) {
        dot += (row[k] - shift[k]) * before[k];
        expect("add_row", after[k], before[k] + 0.7 * (row[k] - shift[k]), 4 * EPSILON<double>);
    }
    expect("dot", loops.dot(row.data(), shift.data(), before.data(), n), dot, 4 * n * EPSILON<double>);
}

template <class T> void check_integer_tile(const Loops& loops, Index n_pairs, Index n_rows) {
    // The extreme pair tests the widths: its product only just fits 32 bits.
    const Index width = loops.dense_width * sizeof(T) / sizeof(float), n_lanes = 2 * width - 3;
    vector<std::int16_t> rows = uniform<std::int16_t>(2 * n_pairs * n_rows, -900, 900);
    vector<std::int16_t> panels = uniform<std::int16_t>(2 * n_pairs * 2 * width, -900, 900);
    if (n_pairs) rows[0] = panels[0] = -32767, rows[1] = 30000, panels[1] = 30000;
    vector<Index> ids;
    for (Index r = n_rows; r--;) ids.push_back(r);
    vector<T> out(n_rows * 2 * width);
    Tile tile{};
    tile.panels = panels.data(), tile.values = rows.data(), tile.ids = ids.data(), tile.out = out.data();
    tile.n_lanes = n_lanes, tile.n_rows = n_rows, tile.n_features = tile.row_stride = n_pairs;
    tile.out_stride = 2 * width, tile.multiplier = 0.25;
    loops.integer_tile(&tile);
    for (Index r = 0; r < n_rows; r++)
        for (Index lane = 0; lane < n_lanes; lane++) {
            std::int64_t dot = 0;
            for (Index k = 0; k < 2 * n_pairs; k++)
                dot += rows[2 * n_pairs * ids[r] + k] *
                       panels[2 * ((lane / width * n_pairs + k / 2) * width + lane % width) + k % 2];
            expect("integer tile", out[r * 2 * width + lane], T(0.25 * dot));
        }
}

template <class T> void check_table(const Loops& loops) {
    expect("itemsize", loops.itemsize, sizeof(T));
    check_tiles<T>(loops);
    check_functions<T>(loops);
    for (Index n : LENGTHS) {
        check_convert<T, float>(loops, n);
        check_convert<T, double>(loops, n);
        check_row_products<T>(loops, n);
        for (Index n_rows : {1, 19}) check_integer_tile<T>(loops, n, n_rows);
        for (Index count : {1, 3, 4, 8, 11, 24}) {
            check_columns<T>(loops, n, count);
            check_buckets(loops, n, count, count % 2 ? 1 : -1);
        }
    }
    const Index least = 2 * loops.vector_width;
    for (Index n : {least, 3 * least, Index(512), Index(4096)})
        for (int repeat = 0; repeat < 10; repeat++) check_pair_steps<T>(loops, n);
}

} // namespace

int main() {
    const char* names[] = {"baseline", "avx2", "avx512"};
    for (int level = 0; level < 3; level++) {
        const Loops* tables = loops_at_level(level);
        if (!tables) continue;
        const long checks = n_checks, failures = n_failures;
        check_table<float>(tables[0]);
        check_table<double>(tables[1]);
        std::printf("%s, %d-byte vectors: %ld of %ld checks failed\n", names[level],
                    int(tables->vector_width * tables->itemsize), n_failures - failures, n_checks - checks);
    }
    return n_failures > 0;
}
