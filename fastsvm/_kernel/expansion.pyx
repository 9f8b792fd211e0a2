"""Kernel expansions Σ coefficient · K(x, vector) over vectors that are packed once.

Each row's sum has a fixed order, so its score does not depend on the other rows of the batch.
"""

cimport cython
from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt
from libc.string cimport memset
from libcpp.vector cimport vector

import numpy as np

from .crew cimport Crew
from .loops cimport (
    DOT, EXP_ABS, EXP_DOT, EXP_OVERLAP, EXP_SQUARE, SUMMED_LANES, TANH, Index, Tile, at, count_of, loops, put, round_up
)
from .memory cimport Buffer, doubles, indices
from .rows cimport FeatureRows, Lanes, Rows
from .sweep cimport Sweep, storing_tile

# Coefficients within a class share a sign, so a long float32 sum of them would lose digits.
cdef Index RUN_LANES = 96
cdef Index STRIP_ROWS = 48


cdef struct Run:
    Index batch, first, count, group, coefficients
    bint ends_sum  # whether it is the last of its group in its batch


cdef struct Job:
    void* expansion
    void* queries
    void* lanes
    const Index* ids
    Index n_rows, task_rows, first_run, end_run
    double* out


cdef class Expansion:
    """One output. The vectors are the rows `ids` of `vectors`."""

    cdef Rows vectors
    cdef list batches
    cdef bint precise
    cdef readonly Index n_outputs

    def __init__(self, Rows vectors not None, ids, coefficients, bint precise, Crew crew not None):
        cdef Index n = len(ids), first
        cdef const Index* rows = indices(ids, n)
        cdef const double* weights = doubles(coefficients, n)
        cdef Lanes lanes
        self.vectors, self.precise, self.batches, self.n_outputs = vectors, precise, [], 1
        for first in range(0, n, vectors.lane_batch):
            lanes = Lanes()
            vectors.pack(lanes, rows + first, min(vectors.lane_batch, n - first), precise, crew)
            if weights:
                lanes.weigh(weights + first)
            self.batches.append(lanes)

    def evaluate(self, Rows queries not None, ids, Crew crew not None):
        """The sums for the rows `ids` of `queries`, or for all, with a column for each output."""
        cdef Index n = queries.n_rows if ids is None else len(ids), k
        cdef vector[Index] every
        sums = np.zeros((n, self.n_outputs))
        for k in range(n if ids is None else 0):
            every.push_back(k)
        if n:
            self.add_sums(
                queries, every.data() if ids is None else indices(ids, n), n, doubles(sums, n * self.n_outputs), crew
            )
        return sums

    cdef int add_sums(self, Rows queries, const Index* ids, Index n, double* out, Crew crew) except -1:
        cdef Sweep sweep = Sweep(queries, crew)
        cdef Lanes lanes
        for lanes in self.batches:
            with nogil:
                sweep.add_lanes(ids, n, lanes, out)
        return 0


@cython.final
cdef class GroupedExpansion(Expansion):
    """Many outputs, from one evaluation of each vector.

    The vectors come in groups of the given sizes. Row c of `coefficients` weighs a vector of group g
    into the output outputs[g, c].
    """

    cdef vector[Run] runs
    cdef vector[Index] outputs, consecutive
    cdef vector[double] zeros
    cdef Buffer panels
    cdef Index depth, padded
    cdef double factor

    def __init__(self, Rows vectors not None, ids, coefficients, sizes, outputs, bint precise, Crew crew not None):
        super().__init__(vectors, ids, None, precise, crew)
        cdef Index n = len(ids), width = loops(precise).dense_width, first = 0, group, end = 0, lane, c, corner
        cdef int exponent
        cdef double weight
        cdef Run run
        self.depth, self.n_outputs = len(coefficients), outputs.max() + 1
        self.padded, self.outputs = round_up(self.depth, width), outputs.ravel().tolist()
        self.zeros.resize(max(self.padded, STRIP_ROWS))
        self.consecutive = list(range(STRIP_ROWS))
        frexp(np.abs(coefficients).max(initial=0), &exponent)
        self.factor, self.panels = ldexp(1, exponent), Buffer()
        cdef const double* weights = doubles(coefficients, self.depth * n)
        cdef char* panels = self.panels.reserve(n * self.padded * loops(precise).itemsize)
        for group in range(len(sizes)):
            end += sizes[group]
            while first < end:
                run = Run(first // vectors.lane_batch, first % vectors.lane_batch, 0, group, first * self.padded, False)
                run.count = min(RUN_LANES, end - first, vectors.lane_batch - run.first)
                run.ends_sum = first + run.count == end or run.first + run.count == vectors.lane_batch
                self.runs.push_back(run)
                for c in range(self.padded):
                    corner = run.coefficients + c // width * width * run.count + c % width
                    for lane in range(run.count):
                        weight = weights[c * n + first + lane] / self.factor if c < self.depth else 0
                        put(panels, corner + lane * width, weight, precise)
                first += run.count

    cdef int add_sums(self, Rows queries, const Index* ids, Index n, double* out, Crew crew) except -1:
        cdef Index task_rows = queries.task_rows if queries.needs_gil else min(queries.task_rows, STRIP_ROWS)
        cdef Job job = Job(<void*>self, <void*>queries, NULL, ids, n, min(task_rows, n), 0, 0, out)
        cdef Index batch
        cdef Lanes lanes
        for batch, lanes in enumerate(self.batches):
            job.lanes, job.first_run = <void*>lanes, job.end_run
            while job.end_run < <Index>self.runs.size() and self.runs[job.end_run].batch == batch:
                job.end_run += 1
            with nogil:
                crew.run(
                    _evaluate_strip, &job, count_of(n, job.task_rows),
                    (queries.value_cost(self.precise) + 0.03 * self.padded) * n * lanes.padded,
                    8 * (job.task_rows * (lanes.padded + 16) + 2 * STRIP_ROWS * self.padded)
                    + queries.scratch_bytes(lanes.count, self.precise), not queries.needs_gil,
                )
        return 0

    cdef void _weigh(
        self, Run run, const char* values, Index stride, Index n_rows, char* products, double* out
    ) noexcept nogil:
        """A product of matrices is a linear tile, with the vectors as features and outputs as lanes."""
        cdef Tile tile = storing_tile(self.consecutive.data(), n_rows, self.depth, products, self.padded)
        cdef const Index* outputs = self.outputs.data() + run.group * self.depth
        cdef double* sums = <double*>products + STRIP_ROWS * self.padded
        cdef Index r, c
        tile.form, tile.n_features, tile.values, tile.row_stride = (
            DOT, run.count, at(values, run.first, self.precise), stride
        )
        tile.panels = at(self.panels.data, run.coefficients, self.precise)
        tile.lane_offsets = tile.row_offsets = self.zeros.data()
        loops(self.precise).dense_tile(&tile)
        loops(self.precise).add_columns(<const void**>&products, &self.factor, 1, n_rows * self.padded, sums)
        if run.ends_sum:
            for r in range(n_rows):
                for c in range(self.depth):
                    out[r * self.n_outputs + outputs[c]] += sums[r * self.padded + c]
            memset(sums, 0, 8 * n_rows * self.padded)


cdef int _evaluate_strip(void* context, Index task, char* scratch) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Index first = task * job.task_rows, stride = (<Lanes>job.lanes).padded + 16, done = 0, k
    cdef Tile tile = storing_tile(
        job.ids + first, min(job.task_rows, job.n_rows - first), (<Lanes>job.lanes).count, scratch, stride
    )
    cdef Index n_rows = tile.n_rows
    cdef char* products = scratch + 8 * job.task_rows * stride
    cdef Index padded = (<GroupedExpansion>job.expansion).padded
    memset(products + 8 * STRIP_ROWS * padded, 0, 8 * min(STRIP_ROWS, n_rows) * padded)
    (<Rows>job.queries).tile(<Lanes>job.lanes, &tile, products + 16 * STRIP_ROWS * padded)
    while done < n_rows:
        for k in range(job.first_run, job.end_run):
            (<GroupedExpansion>job.expansion)._weigh(
                (<GroupedExpansion>job.expansion).runs[k], at(
                    scratch, done * stride, (<Lanes>job.lanes).precise
                ), stride,
                min(STRIP_ROWS, n_rows - done), products,
                job.out + (first + done) * (<GroupedExpansion>job.expansion).n_outputs,
            )
        done += STRIP_ROWS
    return 0


def exposures(Rows rows not None):
    """Each row's share in the float32 error of its kernel values."""
    cdef Index row
    shares = np.empty(rows.n_rows)
    cdef double* out = doubles(shares, rows.n_rows)
    for row in range(rows.n_rows):
        out[row] = rows.exposure(row, False)
    return shares


def error_factors(FeatureRows queries not None):
    """For each row x, a g such that float32 moves Σ c·K(x, z) by at most g · Σ |c| · error_size(z).

    This is a worst case, so it holds however the roundings line up. docs/maths.md derives it.
    """
    factors = np.empty(queries.n_rows)
    cdef double* out = doubles(factors, queries.n_rows)
    # Those of a coefficient and of the longest run of additions in float32, then of the kernel's function.
    cdef double summing = max(RUN_LANES, SUMMED_LANES // loops(False).vector_width) + 8 + 8
    cdef double norm, n_roundings, in_value, size
    cdef Index row
    for row in range(queries.n_rows):
        norm, n_roundings, size = queries.norms[row], queries.n_terms(row) + 6, 1
        # A far vector's exponent has a large error, but its value falls faster than that grows.
        if queries.form == EXP_DOT:
            in_value = 0.35 * n_roundings * (2 * sqrt(norm) + 1.1) ** 2
        elif queries.form == EXP_SQUARE:
            in_value = 1.1 * sqrt(norm) + 0.4 * n_roundings
        elif queries.form == EXP_ABS:
            in_value = 1.4 * norm + 0.4 * n_roundings
        elif queries.form == EXP_OVERLAP:
            in_value = 2.1 * n_roundings * (2 * norm + 0.6)
        else:
            in_value, size = max(queries.degree, 1) * n_roundings, _error_size(queries, row)
        # The bound is of the first order. Past a hundredth, the higher orders would count.
        out[row] = 0.51 * FLT_EPSILON * (in_value + summing) * size if FLT_EPSILON * in_value < 0.02 else INFINITY
    return factors


def error_sizes(FeatureRows vectors not None):
    """Each vector's factor in the bound of `error_factors`."""
    sizes = np.empty(vectors.n_rows)
    cdef double* out = doubles(sizes, vectors.n_rows)
    cdef Index row
    for row in range(vectors.n_rows):
        out[row] = _error_size(vectors, row)
    return sizes


cdef double _error_size(FeatureRows rows, Index row) noexcept nogil:
    # The least size covers products that underflow, and the sigmoid's argument does not saturate.
    return max(sqrt(rows.norms[row] + fabs(rows.coef0)) if rows.form == TANH else rows.magnitude(row), 1e-12)
