"""The two ends of a solver whose variables are in other processes.

`RemoteVariables` turns the solver's requests into calls on a Python object, and a `Shard` carries them out
on its share of the variables. Structs travel as dictionaries, and a working set as a record array.
"""

cimport cython
from libc.string cimport memcpy
from libcpp.vector cimport vector

import numpy as np

from .._kernel.matrix cimport KernelMatrix, Usage
from .._kernel.rows cimport Rows
from .._native.loops cimport Index
from .._native.memory cimport address, doubles, indices
from .._native.pool cimport ThreadPool
from .._qp.slopes cimport MAX_GROUPS
from .._qp.spread cimport Spread
from .._qp.totals cimport Totals
from .local cimport LocalVariables
from .state cimport State
from .variables cimport Scan, Scope, Variables, Verification
from .working_set cimport Entry, WorkingSet

from .._kernel.matrix import kernel_matrix

ENTRY = np.dtype(
    [("variable", np.intp)]
    + [(name, float) for name in ("beta", "start", "low", "high", "residual", "magnitude")]
    + [("group", np.intc)],
    align=True,
)
assert ENTRY.itemsize == sizeof(Entry)


cdef _entries_of(WorkingSet working_set):
    entries = np.empty(working_set.entries.size(), ENTRY)
    if working_set.entries.size():
        memcpy(address(entries), working_set.entries.data(), entries.nbytes)
    return entries


@cython.final
cdef class RemoteVariables(Variables):
    """One problem, with one group of variables. Only the working sets' blocks are computed here."""

    cdef object shards, problem
    cdef ThreadPool pool
    cdef KernelMatrix matrix  # of the working set's rows
    cdef vector[Index] numbers

    def __init__(self, shards, Rows like not None, ThreadPool pool not None):
        """`like` is any rows with the shards' transform."""
        self.shards, self.pool, self.n_groups = shards, pool, 1
        self.traits = (<KernelMatrix>kernel_matrix(like, pool, 0)).traits

    cdef int bind(self, problem) except -1:
        assert len(problem.ends) == 1
        self.problem = problem
        return 0

    cdef double load(self, Index number) except -1 nogil:
        with gil:
            self.shards.load(self.problem)
            return np.ptp(self.problem.target)

    cdef int store(self, double* beta, double* residual) except -1 nogil:
        with gil:
            betas, residuals = self.shards.solution()
            memcpy(beta, address(betas), betas.nbytes)
            memcpy(residual, address(residuals), residuals.nbytes)
        return 0

    cdef int usage(self, Usage* out) except -1 nogil:
        with gil:
            out[0] = self.shards.usage()
        return 0

    cdef int scan(self, Index n_buckets, Scan* out) except -1 nogil:
        with gil:
            out[0] = self.shards.scan(n_buckets)
        return 0

    cdef int select(self, WorkingSet working_set, Index n_kept, Index n_new, double threshold) except -1 nogil:
        with gil:
            entries, error_bounds, rows = self.shards.select(n_kept, n_new, threshold)
            working_set.error_bound[0], working_set.error_bound[1] = error_bounds
            working_set.n_groups, working_set.epsilon = 1, self.problem.epsilon
            working_set.entries.resize(len(entries))
            memcpy(working_set.entries.data(), address(entries), entries.nbytes)
            self.matrix, self.numbers = KernelMatrix(rows, self.pool), list(range(len(entries)))
        return self.matrix.load(self.numbers.data(), self.numbers.size(), False)

    cdef int compute_block(self, WorkingSet working_set, bint is_float64) except -1 nogil:
        working_set.may_wait = False
        return working_set.compute_block(self.matrix, self.numbers.data(), self.numbers.data(), is_float64)

    cdef int move(self, WorkingSet working_set, bint is_float64) except -1 nogil:
        with gil:
            self.shards.move(_entries_of(working_set), is_float64, 0.0 if is_float64 else working_set.distance())
        return 0

    cdef int shrink(self, const double* below, const double* above) except -1 nogil:
        with gil:
            self.shards.queue("shrink", below[0], above[0])
        return 0

    cdef int unshrink(self, double allowance) except -1 nogil:
        with gil:
            self.shards.queue("unshrink", allowance)
        return 0

    cdef int verify(self, const double* bottom, const double* top, Scope scope, Verification* out) except -1 nogil:
        with gil:
            out[0] = self.shards.verify(bottom[0], top[0], <int>scope)
        return 0

    cdef int total(self, const double* biases, Totals* out) except -1 nogil:
        with gil:
            out[0] = self.shards.sums("total", biases[0])
        return 0

    cdef int spread(self, double centre, Spread* out) except -1 nogil:
        with gil:
            out[0] = self.shards.sums("spread", centre)
        return 0


@cython.final
cdef class Shard:
    """Some of the variables. Its matrix has a column for each row that has moved in any shard."""

    cdef LocalVariables variables
    cdef State state
    cdef WorkingSet working_set

    def __init__(self, KernelMatrix matrix not None):
        self.variables, self.working_set = LocalVariables(matrix), WorkingSet()
        self.state = self.variables.state

    def load(self, problem):
        """Take up this shard's part of a problem, from β = 0."""
        self.variables.bind(problem)
        self.variables.forget()
        self.variables.load(0)

    def use_columns(self, Rows rows not None, ids):
        """Column k is of the row ids[k] of `rows`. Only those that the next call needs must be right."""
        self.state.matrix.use_columns(rows, indices(ids, len(ids)), len(ids))
        self.state.gradient.weights.resize(len(ids))
        self.variables.shrinking.recorded.resize(len(ids))

    def scan(self, Index n_buckets):
        cdef Scan scan
        scan.top[1] = scan.bottom[1] = 0
        with nogil:
            self.variables.scan(n_buckets, &scan)
        return dict(scan, usage=self.state.matrix.usage())

    def select(self, Index n_kept, Index n_new, double threshold, double bottom, double top):
        """The entries and their error bounds. The extremes are those of all the shards."""
        self.variables.selection.extremes[0], self.variables.selection.extremes[1] = top, -bottom
        with nogil:
            self.variables.select(self.working_set, n_kept, n_new, threshold)
        return _entries_of(self.working_set), self.working_set.error_bound

    def move(self, variables, betas, columns, weights, bint is_float64, double distance):
        """Set some of this shard's β, and the weights of some columns."""
        cdef Index n_own = len(variables), n = len(columns), k
        cdef const Index* own = indices(variables, n_own)
        cdef const double* own_values = doubles(betas, n_own)
        cdef const Index* moved = indices(columns, n)
        cdef const double* values = doubles(weights, n)
        self.state.unverified_squared += distance * distance
        with nogil:
            for k in range(n_own):
                self.state.set_beta(own[k], own_values[k])
            for k in range(n):
                self.variables.set_weight(moved[k], values[k])
            self.state.gradient.update(is_float64)

    def shrink(self, double below, double above):
        cdef bint has_shrunk
        with nogil:
            has_shrunk = self.variables.shrink(&below, &above)
        return has_shrunk

    def unshrink(self, double allowance):
        with nogil:
            self.variables.unshrink(allowance)

    def verify(self, double bottom, double top, int scope):
        cdef Verification found
        with nogil:
            self.variables.verify(&bottom, &top, <Scope>scope, &found)
        return found

    def total(self, double bias):
        cdef Totals totals
        cdef double[MAX_GROUPS] biases = [bias, 0]
        self.state.total(biases, &totals)
        return totals

    def spread(self, double centre):
        return self.state.spread(centre)

    def residual(self):
        """The residuals, in the order of the problem."""
        cdef Index n = self.state.variables.size()
        beta, residual = np.empty(n), np.empty(n)
        self.variables.store(doubles(beta, n), doubles(residual, n))
        return residual
