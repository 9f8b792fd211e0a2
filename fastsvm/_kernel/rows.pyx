"""What the solvers and the predictor need from stored rows, whatever the storage.

A tile holds the kernel values between some *streamed* rows, named by their ids, and a batch of rows
packed into *lanes*. Subsets are therefore lists of ids, and the rows are stored once.
"""

cimport cython
from libc.math cimport INFINITY, fabs, frexp, ldexp, pow, sqrt
from libc.string cimport memset

import numpy as np

from .._native.costs cimport CACHING_COST, FLOAT64_COST
from .._native.loops cimport (
    DOT, EXP_ABS, EXP_DOT, EXP_OVERLAP, EXP_SQUARE, POWER, SUMMED_LANES, TANH, loops, put, round_up
)
from .._native.memory cimport doubles
from .errors cimport ESTIMATE_OVER_TYPICAL, value_error, worst_error

cdef dict FORMS = {"dot": DOT, "power": POWER, "tanh": TANH, "exp": EXP_DOT}


@cython.final
cdef class Lanes:
    """A batch of rows in the layout that the tiles read."""

    def __cinit__(self):
        self.panels, self.offsets = Buffer(), Buffer()
        self.coefficients, self.rare_values = Buffer(), Buffer()

    cdef int weigh(self, const double* weights) except -1 nogil:
        """Give each lane a coefficient, scaled by a power of two into float32's range."""
        cdef char* coefficients = self.coefficients.reserve(8 * self.padded)
        cdef double largest = 0
        cdef int exponent
        cdef Index lane
        for lane in range(self.count):
            largest = max(largest, fabs(weights[lane]))
        frexp(largest, &exponent)
        self.factor = ldexp(1, exponent)
        for lane in range(self.padded):
            put(coefficients, lane, weights[lane] / self.factor if lane < self.count else 0, self.is_float64)
        return 0


cdef class Rows:
    """The defaults suit kernel values that are given rather than computed."""

    def typical_value(self):
        """The size of a middling row's K(x, x), which outliers do not sway."""
        cdef Index row
        sizes = sorted([self.magnitude(row) for row in range(0, self.n_rows, 1 + self.n_rows // 31)])
        return (sizes[len(sizes) // 2] or sizes[len(sizes) - 1] or 1.0) ** 2

    def typical_error(self):
        """The error that a kernel value of magnitude 1 usually has in float32."""
        cdef double total = 0
        cdef Index row
        for row in range(self.n_rows):
            total += self.error_bound(row, False)
        return total / self.n_rows / ESTIMATE_OVER_TYPICAL

    cdef int pack(self, Lanes lanes, const Index* ids, Index count, bint is_float64, ThreadPool pool) except -1 nogil:
        lanes.ids.assign(ids, ids + count)
        lanes.count, lanes.padded = count, round_up(count, self.lane_width(is_float64))
        lanes.is_float64, lanes.source = is_float64, <void*>self
        return self.fill_lanes(lanes, pool)

    cdef Index lane_width(self, bint is_float64) noexcept nogil:
        return 1

    cdef int fill_lanes(self, Lanes lanes, ThreadPool pool) except -1 nogil:
        return 0

    cdef Index scratch_bytes(self, Index n_lanes, bint is_float64) noexcept nogil:
        return 0

    cdef int tile(self, Lanes lanes, Tile* tile, char* scratch) except -1 nogil:
        """Evaluate a tile whose ids, sizes and destination are set."""
        return 0

    cdef void apply(self, double gamma_factor, double* arguments, Index n) noexcept nogil:
        """Turn what a tile that `keeps_arguments` gave into the values for a multiple of γ."""

    cdef double value_cost(self, bint is_float64) noexcept nogil:
        return FLOAT64_COST * self.cost if is_float64 and self.has_float32 else self.cost

    cdef double error_bound(self, Index row, bint is_float64) noexcept nogil:
        """The estimate of `value_error` in errors.pxd."""
        return 0

    cdef double largest_error_bound(self, bint is_float64) noexcept nogil:
        return INFINITY

    cdef double magnitude(self, Index row) noexcept nogil:
        """An upper bound on the square root of |K(row, row)|."""
        return 1


cdef class FeatureRows(Rows):
    """Rows of features under a built-in kernel. `norms` are those of the shifted, scaled rows."""

    cdef int adopt(self, transform, Index n_rows) except -1:
        kernel = transform.kernel
        self.transform, self.n_rows, self.scale = transform, n_rows, transform.scale
        self.form, self.manhattan = FORMS[kernel.type.tile], kernel.type.distance == 1
        self.degree = kernel.degree if "degree" in kernel.type.parameters else 1
        self.coef0 = kernel.coef0 if "coef0" in kernel.type.parameters else 0
        self.norms.resize(n_rows)
        self.cost, self.worth_caching = transform.cost, transform.cost >= CACHING_COST
        self.typical_terms = transform.terms
        return 0

    cdef void measure(self) noexcept:
        cdef Index row
        for row in range(self.n_rows):
            if not self.norms[row] <= self.largest_norm:
                self.farthest_row = row
                self.largest_norm = self.norms[row] if self.norms[row] == self.norms[row] else INFINITY

    cdef double largest_error_bound(self, bint is_float64) noexcept nogil:
        return self.error_bound(self.farthest_row, is_float64)

    cdef void write_offsets(self, const Index* ids, Index n, bint is_float64, char* out) noexcept nogil:
        cdef double slope = -0.5 if self.form == EXP_DOT else -1 if self.form == EXP_OVERLAP else 0
        cdef Index k
        for k in range(n):
            put(out, k, slope * self.norms[ids[k]] if slope else 0.5 * self.coef0, is_float64)

    cdef int reserve_lanes(self, Lanes lanes) except -1 nogil:
        cdef char* offsets = lanes.offsets.reserve(8 * lanes.padded)
        memset(offsets, 0, 8 * lanes.padded)
        self.write_offsets(lanes.ids.data(), lanes.count, lanes.is_float64, offsets)
        lanes.panels.reserve(lanes.padded * self.n_features * (8 if lanes.is_float64 else 4))
        return 0

    cdef Index n_terms(self, Index row) noexcept nogil:
        """The most additions that a term goes through in the sum behind one of this row's kernel values."""

    cdef void describe(self, Lanes lanes, Tile* tile, char* row_offsets) noexcept nogil:
        self.write_offsets(tile.ids, tile.n_rows, lanes.is_float64, row_offsets)
        tile.form, tile.degree, tile.n_features = self.form, self.degree, self.n_features
        tile.panels, tile.lane_offsets = lanes.panels.data, lanes.offsets.data
        tile.row_offsets = row_offsets

    cdef void apply(self, double gamma_factor, double* arguments, Index n) noexcept nogil:
        loops(True).apply(self.form, self.degree, gamma_factor, (1 - gamma_factor) * self.coef0, arguments, n)

    cdef double error_bound(self, Index row, bint is_float64) noexcept nogil:
        cdef bint is_exponential = self.form != DOT and self.form != POWER and self.form != TANH
        cdef double size = 0 if is_exponential else max(self.degree, 1) * self.magnitude(row)
        # Sparse rows under the Laplacian kernel use EXP_SQUARE's tile for the differences of EXP_ABS.
        cdef Form form = EXP_ABS if self.form == EXP_SQUARE and self.manhattan else self.form
        return value_error(form, self.norms[row], self.typical_terms, size, is_float64)

    def error_sizes(self):
        """Each row's size in the bound of `worst_error`."""
        sizes = np.empty(self.n_rows)
        cdef double* out = doubles(sizes, self.n_rows)
        cdef Index row
        for row in range(self.n_rows):
            # The sigmoid's argument does not saturate, and the least size covers products that underflow.
            out[row] = sqrt(self.norms[row] + fabs(self.coef0)) if self.form == TANH else self.magnitude(row)
            out[row] = max(out[row], 1e-12)
        return sizes

    def error_factors(self):
        """For each row x, the g for which float32 moves Σ c·K(x, z) by at most g · Σ |c| · size(z)."""
        factors = self.error_sizes()
        cdef double* out = doubles(factors, self.n_rows)
        cdef Index n_summed = max(RUN_LANES, SUMMED_LANES // loops(False).vector_width), row
        for row in range(self.n_rows):
            out[row] *= worst_error(self.form, self.norms[row], self.n_terms(row), self.degree, n_summed)
        return factors

    cdef double magnitude(self, Index row) noexcept nogil:
        cdef double square = self.norms[row] + fabs(self.coef0)
        if self.form == TANH:  # further out the values saturate, and rounding leaves them alone
            return min(sqrt(square), 32)
        if self.degree == 1 and (self.form == DOT or self.form == POWER):
            return sqrt(square)
        if self.form != POWER:
            return 1
        return square * sqrt(square) if self.degree == 3 else pow(square, 0.5 * self.degree)
