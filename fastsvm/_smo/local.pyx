"""Variables in this process. Requests go to its State, Selection, Shrinking and Verifier."""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcmp

from .._kernel.matrix cimport KernelMatrix, Usage
from .._native.memory cimport doubles, elements, indices
from .._qp.feasibility cimport continue_from
from .._qp.runs cimport for_each_problem, run_start
from .._qp.spread cimport Spread
from .._qp.totals cimport Totals
from .state cimport Variable
from .variables cimport Scan, Scope, Verification
from .working_set cimport Entry, WorkingSet


@cython.final
cdef class LocalVariables(Variables):
    """For any number of problems in turn. A large one with the same ids as the last resumes from its state."""

    def __init__(self, KernelMatrix matrix not None):
        self.traits, self.state = matrix.traits, State(matrix)
        self.selection, self.shrinking = Selection(self.state), Shrinking(self.state)
        self.verifier, self.has_neighbourhoods = Verifier(self.state), True

    def forget(self):
        """Have the next problem start afresh, whatever the last one was."""
        self.is_solved = False

    cdef int bind(self, problem) except -1:
        cdef Index n = len(problem.ids), count = len(problem.ends)
        self.arrays = _, growths, factors = (
            problem, for_each_problem(problem.growth, count), for_each_problem(problem.gamma_factor, count)
        )
        self.ends, self.growths = indices(problem.ends, count), doubles(growths, count)
        self.gamma_factors = doubles(factors, count)
        self.vectors = Vectors(
            indices(problem.ids, n), doubles(problem.target, n), doubles(problem.low, n), doubles(problem.high, n),
            doubles(problem.start, n), elements(problem.groups, n, "B?", 1), problem.epsilon, problem.has_duplicates,
        )
        return 0

    cdef double load(self, Index number) except -1 nogil:
        cdef Index first = run_start(self.ends, number), n = self.ends[number] - first
        cdef Vectors part = self.vectors
        part.ids, part.target = part.ids + first, part.target + first
        part.low, part.high = part.low + first, part.high + first
        part.start = part.start + first if part.start else NULL
        part.groups = part.groups + first if part.groups else NULL
        if number and self.growths[number]:
            self.start.resize(n)
            continue_from(
                self.last_beta, part.low - n, part.high - n, part.low, part.high, n, self.growths[number],
                self.start.data(),
            )
            part.start = self.start.data()
        self.state.matrix.gamma_factor = self.gamma_factors[number]
        cdef bint resumes = (
            self.is_solved and not self.traits.is_small and n == <Index>self.state.matrix.column_ids.size()
            and memcmp(part.ids, self.state.matrix.column_ids.data(), n * sizeof(Index)) == 0
        )
        self.n_groups, self.is_solved = 2 if part.groups else 1, False
        self.selection.reset(n)
        self.shrinking.reset(n)
        return self.state.load(part, n, resumes)

    cdef int store(self, double* beta, double* residual) except -1 nogil:
        cdef Variable* each
        cdef Index k
        for k in range(<Index>self.state.variables.size()):
            each = &self.state.variables[k]
            beta[k], residual[k] = each.beta, self.state.gradient.residual[each.position]
        self.is_solved, self.last_beta = True, beta
        return 0

    cdef int usage(self, Usage* out) except -1 nogil:
        out[0] = self.state.matrix.usage()
        return 0

    cdef int scan(self, Index n_buckets, Scan* out) except -1 nogil:
        out.n_active, out.n_shrunk = self.state.gradient.n_active, self.state.gradient.n - self.state.gradient.n_active
        out.n_free, out.n_support = self.state.n_free, self.state.n_support
        out.size, out.unverified = sqrt(self.state.size_squared), sqrt(self.state.unverified_squared)
        out.work, out.backlog = self.state.matrix.pool.work, self.shrinking.backlog()
        return self.selection.scan(n_buckets, out)

    cdef int select(self, WorkingSet working_set, Index n_kept, Index n_new, double threshold) except -1 nogil:
        return self.selection.select(working_set, n_kept, n_new, threshold)

    cdef int select_near(self, WorkingSet working_set, Index count) except -1 nogil:
        return self.selection.select_near(working_set, count)

    cdef int compute_block(self, WorkingSet working_set, bint is_float64) except -1 nogil:
        return working_set.compute_block(
            self.state.matrix, self.selection.positions.data(), self.selection.variables.data(), is_float64
        )

    cdef int move(self, WorkingSet working_set, bint is_float64) except -1 nogil:
        cdef Entry each
        for each in working_set.entries:
            if each.beta != each.start:
                self.state.set_beta(each.variable, each.beta)
                if not self.traits.is_small:
                    self.set_weight(each.variable, each.beta)
        if self.traits.is_small:
            return self.state.recompute()
        if not is_float64:
            self.state.unverified_squared += working_set.distance() ** 2
        return self.state.gradient.update(is_float64)

    cdef inline int set_weight(self, Index column, double weight) except -1 nogil:
        self.shrinking.record(column)
        return self.state.gradient.set_weight(column, weight)

    cdef int shrink(self, const double* below, const double* above) except -1 nogil:
        return self.shrinking.shrink(below, above)

    cdef int keep_subsample(self) except -1 nogil:
        return self.shrinking.keep_subsample()

    cdef int unshrink(self, double allowance) except -1 nogil:
        return self.shrinking.unshrink(allowance)

    cdef int verify(self, const double* bottom, const double* top, Scope scope, Verification* out) except -1 nogil:
        return self.verifier.verify(bottom, top, scope, out)

    cdef int total(self, const double* biases, Totals* out) except -1 nogil:
        self.state.total(biases, out)
        return 0

    cdef int spread(self, double centre, Spread* out) except -1 nogil:
        out[0] = self.state.spread(centre)
        return 0
