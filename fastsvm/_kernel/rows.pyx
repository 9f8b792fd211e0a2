"""What the solvers and the predictor need from stored rows, whatever the storage.

A tile holds the kernel values between some *streamed* rows, named by their ids, and a batch of rows
packed into *lanes*. Subsets are therefore lists of ids, and the rows are stored once.

Rounding model: a computed K(i, j) is off by about exposure(i) * magnitude(j) at most.
"""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, frexp, ldexp, pow, sqrt
from libc.string cimport memset

from .loops cimport (
    DOT, DOUBLE_COST, EXP_ABS, EXP_DOT, EXP_OVERLAP, EXP_SQUARE, POWER, TANH, put, round_up
)

# A cached value costs about 0.8 ns to store and 0.2 ns for each use.
cdef double CACHED_COST = 1.5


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
            put(coefficients, lane, weights[lane] / self.factor if lane < self.count else 0, self.precise)
        return 0


cdef class Rows:
    """The defaults suit kernel values that are given rather than computed."""

    def typical_value(self):
        """The size of a middling row's K(x, x), which outliers do not sway."""
        cdef Index row
        sizes = sorted([self.magnitude(row) for row in range(0, self.n_rows, 1 + self.n_rows // 31)])
        return (sizes[len(sizes) // 2] or sizes[len(sizes) - 1] or 1.0) ** 2

    cdef int pack(self, Lanes lanes, const Index* ids, Index count, bint precise, Crew crew) except -1 nogil:
        lanes.ids.assign(ids, ids + count)
        lanes.count, lanes.padded = count, round_up(count, self.lane_width(precise))
        lanes.precise, lanes.source = precise, <void*>self
        return self.fill_lanes(lanes, crew)

    cdef Index lane_width(self, bint precise) noexcept nogil:
        return 1

    cdef int fill_lanes(self, Lanes lanes, Crew crew) except -1 nogil:
        return 0

    cdef Index scratch_bytes(self, Index n_lanes, bint precise) noexcept nogil:
        return 0

    cdef int tile(self, Lanes lanes, Tile* tile, char* scratch) except -1 nogil:
        """Evaluate a tile whose ids, sizes and destination are set."""
        return 0

    cdef double value_cost(self, bint precise) noexcept nogil:
        return DOUBLE_COST * self.cost if precise and self.has_single else self.cost

    cdef double exposure(self, Index row, bint precise) noexcept nogil:
        return 0

    cdef double largest_exposure(self, bint precise) noexcept nogil:
        return INFINITY

    cdef double magnitude(self, Index row) noexcept nogil:
        """At least the square root of |K(row, row)|."""
        return 1


cdef class FeatureRows(Rows):
    """Rows of features under a built-in kernel. `norms` are those of the shifted, scaled rows."""

    cdef int adopt(self, frame, Index n_rows) except -1:
        kernel = frame.kernel
        self.frame, self.n_rows, self.scale = frame, n_rows, frame.scale
        self.form = {"linear": DOT, "poly": POWER, "sigmoid": TANH}.get(kernel.name, EXP_DOT)
        self.manhattan = kernel.name == "laplacian"
        self.degree = kernel.degree if self.form == POWER else 1
        self.coef0 = kernel.coef0 if self.form in (POWER, TANH) else 0
        self.norms.resize(n_rows)
        self.cost, self.worth_caching = frame.cost, frame.cost >= CACHED_COST
        # The errors of a long sum partly cancel; the constant covers the kernel's function.
        self.roundings = 4 + sqrt(frame.terms)
        return 0

    cdef void measure(self) noexcept:
        cdef Index row
        for row in range(self.n_rows):
            if not self.norms[row] <= self.largest_norm:
                self.farthest_row = row
                self.largest_norm = self.norms[row] if self.norms[row] == self.norms[row] else INFINITY

    cdef double largest_exposure(self, bint precise) noexcept nogil:
        return self.exposure(self.farthest_row, precise)

    cdef void write_offsets(self, const Index* ids, Index n, bint precise, char* out) noexcept nogil:
        cdef double slope = -0.5 if self.form == EXP_DOT else -1 if self.form == EXP_OVERLAP else 0
        cdef Index k
        for k in range(n):
            put(out, k, slope * self.norms[ids[k]] if slope else 0.5 * self.coef0, precise)

    cdef int reserve_lanes(self, Lanes lanes) except -1 nogil:
        cdef char* offsets = lanes.offsets.reserve(8 * lanes.padded)
        memset(offsets, 0, 8 * lanes.padded)
        self.write_offsets(lanes.ids.data(), lanes.count, lanes.precise, offsets)
        lanes.panels.reserve(lanes.padded * self.n_features * (8 if lanes.precise else 4))
        return 0

    cdef Index n_terms(self, Index row) noexcept nogil:
        """The most terms in the sum behind one of this row's kernel values."""
        return self.n_features

    cdef void describe(self, Lanes lanes, Tile* tile, char* row_offsets) noexcept nogil:
        self.write_offsets(tile.ids, tile.n_rows, lanes.precise, row_offsets)
        tile.form, tile.degree, tile.n_features = self.form, self.degree, self.n_features
        tile.panels, tile.lane_offsets = lanes.panels.data, lanes.offsets.data
        tile.row_offsets = row_offsets

    cdef double exposure(self, Index row, bint precise) noexcept nogil:
        cdef double unit = self.roundings * (DBL_EPSILON if precise else FLT_EPSILON)
        cdef double norm = self.norms[row]
        # Under an exponential only near rows count, and their norms are close to this row's.
        if self.form == EXP_SQUARE or self.form == EXP_ABS:
            return unit if precise else unit * (1 + (norm if self.manhattan else sqrt(norm)) / 4)
        if self.form == EXP_DOT or self.form == EXP_OVERLAP:
            return unit * (1 + norm / 3)
        return unit * max(self.degree, 1) * self.magnitude(row)

    cdef double magnitude(self, Index row) noexcept nogil:
        cdef double square = self.norms[row] + fabs(self.coef0)
        if self.form == TANH:  # further out the values saturate, and rounding leaves them alone
            return min(sqrt(square), 32)
        if self.degree == 1 and (self.form == DOT or self.form == POWER):
            return sqrt(square)
        if self.form != POWER:
            return 1
        return square * sqrt(square) if self.degree == 3 else pow(square, 0.5 * self.degree)
