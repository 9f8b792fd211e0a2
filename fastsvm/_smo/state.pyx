"""The variables in this process: their values, their bounds and their positions among the rows."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memset

from .._qp.slopes cimport fall_offset, is_free, rise_offset
from .._qp.spread cimport add_score
from .._qp.totals cimport add_variable
from .policy cimport FLOAT32_ALLOWANCE, UNSCALED_ALLOWANCE


@cython.final
cdef class State:
    def __init__(self, KernelMatrix matrix not None):
        self.matrix, self.gradient = matrix, Gradient(matrix)

    cdef double load(self, Vectors problem, Index n, bint resumes) except -1 nogil:
        """Take up a problem, and return its targets' range.

        If it `resumes`, its rows are the last problem's, so the kernel matrix and the gradient carry over.
        """
        cdef Variable* variable
        cdef double lowest = INFINITY, highest = -INFINITY
        cdef Index k
        self.epsilon, self.n_groups = problem.epsilon, 2 if problem.groups else 1
        if not resumes:
            self.matrix.load(problem.ids, n, problem.has_duplicates)
            self.gradient.reset(n, problem.has_duplicates)
            self.variables.clear()
            self.variables.resize(n, Variable(0, 0, 0, 0, 0, 0))
            self.order.resize(n)
            for k in range(n):
                self.order[k] = self.variables[k].position = k
        cdef double* residual = self.gradient.residual.data()
        for k in range(n):
            variable = &self.variables[k]
            residual[variable.position] -= variable.target
            variable.low, variable.high, variable.target = problem.low[k], problem.high[k], problem.target[k]
            variable.group = problem.groups[k] if problem.groups else 0
            lowest, highest = min(lowest, variable.target), max(highest, variable.target)
        self._move_to(problem.start, highest - lowest)
        return max(highest - lowest, 0)

    cdef int _move_to(self, const double* start, double scale) except -1 nogil:
        """Move to the start, from a multiple of the present β if that leaves less to compute."""
        cdef Index n = self.variables.size(), k, largest = 0, n_unlike = 0, n_nonzero = 0
        cdef double* residual = self.gradient.residual.data()
        cdef double factor = 0, beta = 0
        cdef int g
        for k in range(n if start else 0):
            if fabs(self.variables[k].beta) > beta:
                largest, beta = k, fabs(self.variables[k].beta)
        if start and self.variables[largest].beta != 0:
            factor = start[largest] / self.variables[largest].beta
            for k in range(n):
                n_nonzero += start[k] != 0
                n_unlike += fabs(start[k] - factor * self.variables[k].beta) > 4 * DBL_EPSILON * fabs(start[k])
        self.gradient.scale(factor if n_unlike < n_nonzero else 0)

        self.offsets.clear()
        self.offsets.resize(2 * self.n_groups * n, -INFINITY)
        for g in range(self.n_groups):
            self.rise_offsets[g] = self.offsets.data() + 2 * g * n
            self.fall_offsets[g] = self.rise_offsets[g] + n
        self.n_free, self.n_support, self.size_squared = 0, 0, 0
        for k in range(n):
            beta = self.variables[k].beta = start[k] if start else 0
            residual[self.variables[k].position] += self.variables[k].target
            self.n_free += is_free(beta, self.variables[k].low, self.variables[k].high, self.epsilon)
            self._set_offsets(&self.variables[k])
            if not self.matrix.traits.is_small and fabs(beta - self.gradient.weights[k]) > 4 * DBL_EPSILON * fabs(beta):
                self.gradient.set_weight(k, beta)
            self.gradient.weights[k] = beta
            if beta != 0:
                self.n_support += 1
                self.size_squared += (beta * self.matrix.magnitude(self.variables[k].position)) ** 2
        self.unverified_squared = self.size_squared
        if self.matrix.traits.is_small:
            return self.gradient.subtract_all()
        cdef double allowance = FLOAT32_ALLOWANCE * scale if scale > 0 else UNSCALED_ALLOWANCE * sqrt(self.size_squared)
        return self.gradient.update(self.gradient.needs_float64(0, n, allowance))

    cdef int recompute(self) except -1 nogil:
        """For a small problem, this costs little more than an update, and leaves nothing to verify."""
        cdef Variable* each = self.variables.data()
        cdef Index k
        for k in range(self.gradient.n):
            self.gradient.residual[k], self.gradient.weights[k] = each[k].target, each[k].beta
        return self.gradient.subtract_all()

    cdef inline void _set_offsets(self, Variable* variable) noexcept nogil:
        self.rise_offsets[variable.group][variable.position] = rise_offset(variable.beta, variable.high, self.epsilon)
        self.fall_offsets[variable.group][variable.position] = -fall_offset(variable.beta, variable.low, self.epsilon)

    cdef void set_beta(self, Index k, double beta) noexcept nogil:
        cdef Variable* variable = &self.variables[k]
        cdef double squared = self.matrix.magnitude(variable.position) ** 2
        self.n_free += is_free(beta, variable.low, variable.high, self.epsilon)
        self.n_free -= is_free(variable.beta, variable.low, variable.high, self.epsilon)
        self.n_support += (beta != 0) - (variable.beta != 0)
        self.size_squared = max(0, self.size_squared + (beta * beta - variable.beta ** 2) * squared)
        variable.beta = beta
        self._set_offsets(variable)

    cdef int swap(self, Index a, Index b) except -1 nogil:
        cdef int g
        self.order[a], self.order[b] = self.order[b], self.order[a]
        self.variables[self.order[a]].position, self.variables[self.order[b]].position = a, b
        for g in range(self.n_groups):
            self.rise_offsets[g][a], self.rise_offsets[g][b] = self.rise_offsets[g][b], self.rise_offsets[g][a]
            self.fall_offsets[g][a], self.fall_offsets[g][b] = self.fall_offsets[g][b], self.fall_offsets[g][a]
        return self.gradient.swap(a, b)

    cdef void total(self, const double* biases, Totals* out) noexcept nogil:
        cdef const Variable* each = self.variables.data()
        cdef const double* residual = self.gradient.residual.data()
        cdef Index n = self.variables.size(), k
        cdef double largest = 0, epsilon = self.epsilon
        cdef Totals sums
        memset(&sums, 0, sizeof(Totals))
        for k in range(n):
            largest = max(largest, fabs(each[k].beta))
        for k in range(n):
            add_variable(
                &sums, each[k].group, each[k].beta, each[k].low, each[k].high, each[k].target,
                residual[each[k].position], epsilon, biases[each[k].group], largest,
            )
        out[0] = sums

    cdef Spread spread(self, double centre) noexcept nogil:
        cdef Spread sums = Spread(0, 0, 0, 0, 0, 0)
        cdef Variable* each
        cdef Index k
        for k in range(<Index>self.variables.size()):
            each = &self.variables[k]
            if each.low < each.high:
                add_score(
                    &sums, each.target - self.gradient.residual[each.position], centre, each.beta,
                    self.matrix.magnitude(each.position) ** 2 if each.beta else 0,
                )
        return sums
