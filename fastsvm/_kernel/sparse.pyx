"""Sparse rows.

Features come in two kinds. The *common* ones are dense in the lanes, so a streamed row's term is one
vector operation for a whole panel. The *rare* ones go through an inverted index of the lanes, which
visits only the pairs that share them. Each row stores its common entries first.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memset
from libcpp.algorithm cimport lower_bound
from libcpp.vector cimport vector

import numpy as np

from .._native.loops cimport (
    EXP_DOT, EXP_OVERLAP, EXP_SQUARE, MAX_SPARSE_ROWS, Index, Tile, at, count_of, get, loops, prefetch, put, round_up
)
from .._native.memory cimport address, elements, reals
from .._native.pool cimport ThreadPool
from .rows cimport FeatureRows, Lanes, Span


ctypedef fused real:
    float
    double

# Float32 loses the exponent past the first squared norm, and float64 nine digits past the second.
cdef double FLOAT32_NORM = 1e4, CANCELLING_NORM = 1e6
cdef Index LANE_BYTES = 16 << 20, SORTED_ROWS = 256
cdef Index BAND_FEATURES = 160  # 40 KB of a panel, of which the rarer features are seldom read


@cython.final
cdef class SparseRows(FeatureRows):
    cdef object arrays  # owns the memory behind the pointers
    cdef const Index* starts
    cdef Index* bounds  # for each row, where each band of common features starts, and their end
    cdef Index n_bands, band_width
    cdef int32_t* columns
    cdef float* float32_values
    cdef double* float64_values
    cdef Index n_rare
    cdef bint merges
    cdef vector[double] unseen  # each row's share of its norm from features outside the transform
    # The input, while it is being sorted.
    cdef const char* given_values
    cdef bint given_double
    cdef const int32_t* given_columns
    cdef const int32_t* places

    def __init__(self, X, transform, ThreadPool pool not None, largest_norm=None):
        """X is canonical CSR, already shifted."""
        cdef Index n = X.shape[0], nnz = X.indptr[n]
        self.adopt(transform, n)
        self.places, self.n_features = <int32_t*>elements(transform.places, X.shape[1], "il", 4), transform.n_common
        self.n_rare = transform.n_places - transform.n_common
        # Bands pay only while each holds enough of a row's terms to outweigh changing band.
        self.n_bands = max(1, min(count_of(self.n_features, BAND_FEATURES), <Index>int(transform.common_terms / 12)))
        self.band_width = count_of(self.n_features, self.n_bands)
        self.arrays = starts, bounds, columns, float32_values, float64_values = (
            np.array(X.indptr, np.intp), np.empty((n, self.n_bands + 1), np.intp), np.empty(nnz, np.int32),
            np.empty(nnz, np.float32), np.empty(nnz),
        )
        self.starts, self.bounds = <Index*>address(starts), <Index*>address(bounds)
        self.columns = <int32_t*>address(columns)
        self.float32_values, self.float64_values = <float*>address(float32_values), <double*>address(float64_values)
        self.given_values, self.given_double = reals(X.data, nnz), X.data.itemsize == 8
        given_columns = np.ascontiguousarray(X.indices, np.int32)
        self.given_columns = <int32_t*>address(given_columns)
        self.unseen.resize(n)
        self.task_rows = MAX_SPARSE_ROWS
        self.lane_batch = max(1, min(8, LANE_BYTES // (2048 * max(self.n_features, 1)))) * 128
        with nogil:
            pool.run(_sort_some, <void*>self, count_of(n, SORTED_ROWS), 4.0 * nnz, 0)
        self.measure()
        self.choose_arithmetic(self.largest_norm if largest_norm is None else largest_norm)

    def choose_arithmetic(self, double largest_norm):
        """Settle the form and the precisions for rows that meet others of at most this norm."""
        self.has_float32 = self.transform.allows_float32(largest_norm)
        if self.transform.kernel.type.distance:
            self.has_float32 = largest_norm <= FLOAT32_NORM
            self.merges = largest_norm > CANCELLING_NORM
            self.form = EXP_SQUARE if self.merges else EXP_OVERLAP if self.manhattan else EXP_DOT
        if self.merges:
            self.cost, self.worth_caching = 6.0 * self.transform.terms + 5, True

    cdef void sort_row(self, Index row) noexcept nogil:
        """Renumber a row's features and put the common ones first; unseen ones become zeros."""
        cdef Index k, common = self.starts[row], rare = common, to
        cdef int32_t place, last = 0
        cdef double value, term, norm = 0
        if self.n_rare:
            for k in range(self.starts[row], self.starts[row + 1]):
                rare += self.places[self.given_columns[k]] < self.n_features
        else:
            rare = self.starts[row + 1]
        for k in range(self.starts[row], self.starts[row + 1]):
            place = self.places[self.given_columns[k]]
            value = get(self.given_values, k, self.given_double)
            term = self.scale * value
            term = fabs(term) if self.manhattan else term * term
            norm += term
            if place < 0:
                self.unseen[row] += term
                place, value = last, 0
            last = place if place < self.n_features else last
            to = common if place < self.n_features else rare
            common += place < self.n_features
            rare += place >= self.n_features
            self.columns[to], self.float64_values[to] = place, self.scale * value
            self.float32_values[to] = <float>self.float64_values[to]
        self.norms[row] = norm
        cdef Index* bounds = self.bounds + row * (self.n_bands + 1)
        bounds[0], bounds[self.n_bands] = self.starts[row], common
        for k in range(1, self.n_bands):
            bounds[k] = lower_bound(
                self.columns + bounds[k - 1], self.columns + common, k * self.band_width
            ) - self.columns

    cdef Index n_terms(self, Index row) noexcept nogil:
        return self.starts[row + 1] - self.starts[row]

    cdef inline Index common_start(self, Index row) noexcept nogil:
        return self.bounds[row * (self.n_bands + 1)]

    cdef inline Index common_end(self, Index row) noexcept nogil:
        return self.bounds[row * (self.n_bands + 1) + self.n_bands]

    cdef Index lane_width(self, bint is_float64) noexcept nogil:
        return loops(is_float64).sparse_width

    cdef int fill_lanes(self, Lanes lanes, ThreadPool pool) except -1 nogil:
        """The first task indexes the rare features, and each of the others fills a panel."""
        cdef Index n_panels = lanes.padded // self.lane_width(lanes.is_float64), n_entries = 0, row
        cdef Index n_bytes = lanes.padded * self.n_features * loops(lanes.is_float64).itemsize
        self.reserve_lanes(lanes)
        for row in lanes.ids:
            n_entries += self.starts[row + 1] - self.common_end(row) if self.n_rare else 0
        lanes.spans.resize(self.n_rare)
        lanes.rare_features.reserve(n_entries)
        lanes.rare_lanes.resize(n_entries)
        lanes.rare_values.reserve(8 * n_entries)
        return pool.run(_pack_part, <void*>lanes, 1 + n_panels, 0.1 * n_bytes + 100.0 * lanes.count + 3 * n_entries, 0)

    cdef void fill_panel(self, Lanes lanes, Index panel) noexcept nogil:
        cdef Index width = self.lane_width(lanes.is_float64), first = panel * width, last = lanes.count - 1, lane, k
        cdef bint is_float64 = lanes.is_float64
        cdef const void* values = <void*>self.float64_values if is_float64 else <void*>self.float32_values
        cdef char* corner = at(lanes.panels.data, first * self.n_features, is_float64)
        memset(corner, 0, width * self.n_features * loops(is_float64).itemsize)
        for lane in range(first, min(first + width, lanes.count)):
            prefetch(self.bounds + lanes.ids[min(lane + 8, last)] * (self.n_bands + 1))
            k = self.common_start(lanes.ids[min(lane + 4, last)])
            prefetch(self.columns + k)
            prefetch(at(values, k, is_float64))
            for k in range(self.common_start(lanes.ids[lane]), self.common_end(lanes.ids[lane])):
                if get(values, k, is_float64) != 0:
                    put(corner, self.columns[k] * width + lane - first, get(values, k, is_float64), is_float64)

    cdef int index_rare_features(self, Lanes lanes) except -1 nogil:
        """A counting sort that touches only the features present, since there may be millions."""
        cdef Index lane, k
        cdef int32_t feature, count, total = 0
        cdef Span* span
        for feature in lanes.rare_features:
            lanes.spans[feature] = Span(0, 0)
        lanes.rare_features.clear()
        for lane in range(lanes.count):
            for k in range(self.common_end(lanes.ids[lane]), self.starts[lanes.ids[lane] + 1]):
                feature = self.columns[k] - self.n_features
                if lanes.spans[feature].end == 0:
                    lanes.rare_features.push_back(feature)
                lanes.spans[feature].end += 1
        for feature in lanes.rare_features:
            count = lanes.spans[feature].end
            lanes.spans[feature] = Span(total, total)
            total += count
        for lane in range(lanes.count):
            for k in range(self.common_end(lanes.ids[lane]), self.starts[lanes.ids[lane] + 1]):
                span = &lanes.spans[self.columns[k] - self.n_features]
                lanes.rare_lanes[span.end] = <int32_t>lane
                put(lanes.rare_values.data, span.end, self.float64_values[k], lanes.is_float64)
                span.end += 1
        return 0

    cdef Index scratch_bytes(self, Index n_lanes, bint is_float64) noexcept nogil:
        cdef Index padded = round_up(n_lanes, self.lane_width(is_float64))
        return 8 * self.task_rows * (1 + padded if self.n_rare or self.merges else 1)

    cdef int tile(self, Lanes lanes, Tile* tile, char* scratch) except -1 nogil:
        cdef char* partial = scratch + 8 * self.task_rows
        self.describe(lanes, tile, scratch)
        tile.values = <void*>self.float64_values if lanes.is_float64 else <void*>self.float32_values
        tile.bounds, tile.n_bands, tile.row_stride = self.bounds, self.n_bands, self.n_bands + 1
        tile.columns = self.columns
        tile.partial, tile.partial_stride = NULL, lanes.padded
        if self.n_rare or self.merges:
            tile.partial = partial
            memset(partial, 0, tile.n_rows * lanes.padded * loops(lanes.is_float64).itemsize)
        if self.merges:
            self.merge_exponents(<SparseRows>lanes.source, lanes, tile, <double*>partial)
            tile.form, tile.n_features = EXP_DOT, 0
        elif self.n_rare and lanes.is_float64:
            _add_rare_terms(self, lanes, tile, self.float64_values, <double*>partial)
        elif self.n_rare:
            _add_rare_terms(self, lanes, tile, self.float32_values, <float*>partial)
        loops(lanes.is_float64).sparse_tile(tile)
        return 0

    cdef void merge_exponents(self, SparseRows other, Lanes lanes, Tile* tile, double* out) noexcept nogil:
        """Whole exponents from direct differences: slow, but free of cancellation."""
        cdef Index r, lane, a, b
        cdef double distance
        for r in range(tile.n_rows):
            a = tile.ids[r]
            for lane in range(min(tile.n_lanes, lanes.count)):
                b = lanes.ids[lane]
                distance = self.unseen[a] + self.distance(
                    self.starts[a], self.common_end(a), other, other.starts[b], other.common_end(b)
                ) + self.distance(
                    self.common_end(a), self.starts[a + 1], other, other.common_end(b), other.starts[b + 1]
                )
                out[r * lanes.padded + lane] = -distance if self.manhattan else -0.5 * distance

    cdef double distance(self, Index i, Index i_end, SparseRows other, Index j, Index j_end) noexcept nogil:
        cdef double total = 0, gap
        cdef bint mine, theirs
        while i < i_end or j < j_end:
            if i < i_end and self.float64_values[i] == 0:  # an unseen feature, which borrows another's number
                i += 1
                continue
            mine = j == j_end or i < i_end and self.columns[i] <= other.columns[j]
            theirs = i == i_end or j < j_end and other.columns[j] <= self.columns[i]
            gap = (self.float64_values[i] if mine else 0) - (other.float64_values[j] if theirs else 0)
            total += fabs(gap) if self.manhattan else gap * gap
            i += mine
            j += theirs
        return total


cdef void _add_rare_terms(SparseRows rows, Lanes lanes, Tile* tile, const real* values, real* out) noexcept nogil:
    cdef const real* lane_values = <const real*>lanes.rare_values.data
    cdef const int32_t* holders = lanes.rare_lanes.data()
    cdef const Span* spans = lanes.spans.data() - rows.n_features
    cdef Span found[64]
    cdef real factors[64]
    cdef Index r, k, first, end, count, entry
    cdef bint manhattan = rows.manhattan
    cdef real x, z
    for r in range(tile.n_rows):
        first, end = rows.common_end(tile.ids[r]), rows.starts[tile.ids[r] + 1]
        while first < end:
            # Most features are in no lane. Sifting them out without a branch lets the loads overlap.
            count = 0
            for k in range(first, min(first + 64, end)):
                found[count], factors[count] = spans[rows.columns[k]], values[k]
                count += found[count].end != 0
            for k in range(count):
                x = factors[k]
                for entry in range(found[k].start, found[k].end):
                    z = lane_values[entry]
                    out[holders[entry]] += <real>(fabs(x) + fabs(z) - fabs(x - z)) if manhattan else x * z
            first += 64
        out += lanes.padded


cdef int _pack_part(void* lanes, Index task, char* scratch) except -1 nogil:
    if task:
        (<SparseRows>(<Lanes>lanes).source).fill_panel(<Lanes>lanes, task - 1)
    elif (<SparseRows>(<Lanes>lanes).source).n_rare:
        (<SparseRows>(<Lanes>lanes).source).index_rare_features(<Lanes>lanes)  # which has its room already
    return 0


cdef int _sort_some(void* rows, Index task, char* scratch) except -1 nogil:
    cdef Index row
    for row in range(task * SORTED_ROWS, min((task + 1) * SORTED_ROWS, (<SparseRows>rows).n_rows)):
        (<SparseRows>rows).sort_row(row)
    return 0
