"""Kernel expansions Σ coefficient · K(x, vector) over vectors that are packed once.

Each row's sum has a fixed order, so its score does not depend on the other rows of the batch.
"""

cimport cython
from libc.math cimport frexp, ldexp
from libc.string cimport memset
from libcpp.vector cimport vector

import numpy as np

from .._native.loops cimport DOT, Index, Tile, at, count_of, loops, put, round_up
from .._native.memory cimport Buffer, doubles, indices, reals
from .._native.pool cimport ThreadPool
from .products cimport KernelProducts, storing_tile
from .rows cimport RUN_LANES, Lanes, Rows

cdef Index STRIP_ROWS = 48, LINEAR_ROWS = 256  # in one task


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
    cdef bint is_float64
    cdef readonly Index n_outputs

    def __init__(self, Rows vectors not None, ids, coefficients, bint is_float64, ThreadPool pool not None):
        cdef Index n = len(ids), first
        cdef const Index* rows = indices(ids, n)
        cdef const double* weights = doubles(coefficients, n)
        cdef Lanes lanes
        self.vectors, self.is_float64, self.batches, self.n_outputs = vectors, is_float64, [], 1
        for first in range(0, n, vectors.lane_batch):
            lanes = Lanes()
            vectors.pack(lanes, rows + first, min(vectors.lane_batch, n - first), is_float64, pool)
            if weights:
                lanes.weigh(weights + first)
            self.batches.append(lanes)

    def evaluate(self, Rows queries not None, ids, ThreadPool pool not None):
        """The sums for the rows `ids` of `queries`, or for all, with a column for each output."""
        cdef Index n = queries.n_rows if ids is None else len(ids), k
        cdef vector[Index] every
        sums = np.zeros((n, self.n_outputs))
        for k in range(n if ids is None else 0):
            every.push_back(k)
        if n:
            self.add_sums(
                queries, every.data() if ids is None else indices(ids, n), n, doubles(sums, n * self.n_outputs), pool
            )
        return sums

    cdef int add_sums(self, Rows queries, const Index* ids, Index n, double* out, ThreadPool pool) except -1:
        cdef KernelProducts products = KernelProducts(queries, pool)
        cdef Lanes lanes
        for lanes in self.batches:
            with nogil:
                products.add_lanes(ids, n, lanes, out)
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

    def __init__(
        self, Rows vectors not None, ids, coefficients, sizes, outputs, bint is_float64, ThreadPool pool not None
    ):
        super().__init__(vectors, ids, None, is_float64, pool)
        cdef Index n = len(ids), width = loops(is_float64).dense_width, first = 0, group, end = 0, lane, c, corner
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
        cdef char* panels = self.panels.reserve(n * self.padded * loops(is_float64).itemsize)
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
                        put(panels, corner + lane * width, weight, is_float64)
                first += run.count

    cdef int add_sums(self, Rows queries, const Index* ids, Index n, double* out, ThreadPool pool) except -1:
        cdef Index task_rows = queries.task_rows if queries.needs_gil else min(queries.task_rows, STRIP_ROWS)
        cdef Job job = Job(<void*>self, <void*>queries, NULL, ids, n, min(task_rows, n), 0, 0, out)
        cdef Index batch
        cdef Lanes lanes
        for batch, lanes in enumerate(self.batches):
            job.lanes, job.first_run = <void*>lanes, job.end_run
            while job.end_run < <Index>self.runs.size() and self.runs[job.end_run].batch == batch:
                job.end_run += 1
            with nogil:
                pool.run(
                    _evaluate_strip, &job, count_of(n, job.task_rows),
                    (queries.value_cost(self.is_float64) + 0.03 * self.padded) * n * lanes.padded,
                    8 * (job.task_rows * (lanes.padded + 16) + 2 * STRIP_ROWS * self.padded)
                    + queries.scratch_bytes(lanes.count, self.is_float64), not queries.needs_gil,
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
            DOT, run.count, at(values, run.first, self.is_float64), stride
        )
        tile.panels = at(self.panels.data, run.coefficients, self.is_float64)
        tile.lane_offsets = tile.row_offsets = self.zeros.data()
        loops(self.is_float64).dense_tile(&tile)
        loops(self.is_float64).add_columns(<const void**>&products, &self.factor, 1, n_rows * self.padded, sums)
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
                    scratch, done * stride, (<Lanes>job.lanes).is_float64
                ), stride,
                min(STRIP_ROWS, n_rows - done), products,
                job.out + (first + done) * (<GroupedExpansion>job.expansion).n_outputs,
            )
        done += STRIP_ROWS
    return 0


cdef struct Products:
    const char* rows
    bint is_double
    const double* weights
    const double* zeros
    double* out
    Index n_rows, n_features, n_scores


def linear_products(X, weights, ThreadPool pool not None):
    """X @ weights.T for contiguous arrays, with each row's result independent of the others."""
    cdef Index n = X.shape[0], d = X.shape[1], k = weights.shape[0]
    products, zeros = np.empty((n, k)), np.zeros(d)
    cdef Products job = Products(
        reals(X, n * d), X.itemsize == 8, doubles(weights, k * d), doubles(zeros, d), doubles(products, n * k), n, d, k
    )
    with nogil:
        pool.run(_multiply_by_weights, &job, count_of(n, LINEAR_ROWS), n * k * (3 + 0.3 * d), 0)
    return products


cdef int _multiply_by_weights(void* context, Index task, char* scratch) except -1 nogil:
    cdef Products job = (<Products*>context)[0]
    cdef Index row, hyperscore, d = job.n_features
    for row in range(task * LINEAR_ROWS, min((task + 1) * LINEAR_ROWS, job.n_rows)):
        for hyperscore in range(job.n_scores):
            job.out[row * job.n_scores + hyperscore] = loops(job.is_double).dot(
                at(job.rows, row * d, job.is_double), job.zeros, job.weights + hyperscore * d, d
            )
    return 0
