"""A linear problem's solution in progress, and how good it is.

z = (w, b) is the model and β its multipliers. At the optimum, `combined` = Σβx equals z. Keeping z apart from
β keeps the model optimal when Σβx loses its digits to cancellation.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport nth_element

from .._native.loops cimport loops
from .._native.memory cimport doubles
from .._qp.feasibility cimport restore_sum
from .._qp.optimality cimport best_beta, measure_point
from .._qp.spread cimport Spread, add_score, scaled_tolerance, score_scale, score_size, zero_size
from .._qp.subsample cimport SUBSAMPLE_ONE_IN, subsample_row

cdef double FLOOR = 2e3 * DBL_EPSILON  # of the targets' scale
cdef double NOISE = 4 * DBL_EPSILON  # of the size of a sum's terms


cdef enum:
    SAMPLED_ROWS = 64  # enough for a median


@cython.final
cdef class Iterate:
    """The caller keeps `squared_norms` alive, and sets `total`, `unit` and `is_hard` before it loads a problem."""

    def __init__(self, Design design not None, squared_norms, ThreadPool pool not None, bint has_equality):
        self.design, self.pool, self.squared_norms = design, pool, doubles(squared_norms, design.n_rows)
        self.memory, self.sample_memory, self.scratch = Buffer(), Buffer(), Buffer()
        self.has_equality, self.width = has_equality, design.n_features + (not has_equality)
        self.z.resize(design.n_features + 1)
        self.combined.resize(design.n_features + 1)
        self.zeros.resize(design.n_features + 1)

    cdef int load(self, const Index* ids, Point problem, const double* start) except -1 nogil:
        cdef Index n = problem.n, count = 0, k
        cdef double[SAMPLED_ROWS] sample
        cdef double norm, norms = 0, largest = 0, least = INFINITY, widest = 0, lowest = INFINITY, highest = -INFINITY
        problem.beta = <double*>self.memory.reserve(32 * n)
        problem.residual, self.spare, self.weight = problem.beta + n, problem.beta + 2 * n, problem.beta + 3 * n
        self.ids, self.point = ids, problem
        for k in range(n):
            norm = self.squared_norms[ids[k]]
            norms, largest = norms + norm, max(largest, norm)
            lowest, highest = min(lowest, problem.target[k]), max(highest, problem.target[k])
            widest = max(widest, problem.high[k] - problem.low[k])
            least = min(least, problem.diagonal[k] if problem.diagonal else 0)
        self.softness, self.bound = least, 1 / least if least else widest
        for k in range(n):
            if problem.diagonal:
                self.weight[k] = least / problem.diagonal[k]
            elif widest < INFINITY:
                self.weight[k] = (problem.high[k] - problem.low[k]) / (widest or 1)
            else:
                self.weight[k] = problem.high[k] > problem.low[k]

        for k in range(min(n, SAMPLED_ROWS)):
            sample[k], count = self.squared_norms[ids[k * n // min(n, SAMPLED_ROWS)]], count + 1
        nth_element(&sample[0], &sample[count // 2], &sample[0] + count)
        self.typical_norm = sample[count // 2] or norms / n or 1
        self.largest_norm, self.scale = max(largest, self.typical_norm), highest - lowest
        self.start_at(start)
        for k in range(0 if highest > lowest else n):
            self.scale = max(self.scale, fabs(self.point.residual[k]))
        self.scale = self.scale or 1
        self.floor = FLOOR * self.scale
        return 0

    cdef int load_subsample(self, Iterate whole) except -1 nogil:
        """An eighth of the rows, with C raised to match. Returns whether β can have both signs there."""
        cdef Point problem = whole.point
        cdef Index n = problem.n // SUBSAMPLE_ONE_IN, k, row
        cdef Index* ids = <Index*>self.sample_memory.reserve(40 * n)
        cdef double* target = <double*>(ids + n)
        cdef double* low = target + n
        cdef double* high = low + n
        cdef double* diagonal = high + n if problem.diagonal else NULL
        cdef bint can_fall = False, can_rise = False
        for k in range(n):
            row = subsample_row(k)
            ids[k], target[k] = whole.ids[row], problem.target[row]
            low[k], high[k] = SUBSAMPLE_ONE_IN * problem.low[row], SUBSAMPLE_ONE_IN * problem.high[row]
            can_fall, can_rise = can_fall | (low[k] < 0), can_rise | (high[k] > 0)
            if diagonal:
                diagonal[k] = problem.diagonal[row] / SUBSAMPLE_ONE_IN
        self.total, self.unit, self.is_hard = 0, whole.unit, False
        self.load(ids, Point(n, target, low, high, diagonal, problem.epsilon, NULL, NULL), NULL)
        return can_fall and can_rise

    cdef int start_at(self, const double* beta) except -1 nogil:
        """Move to a feasible β, or to zero if it is null, and to its hyperplane."""
        cdef Index n = self.point.n
        memset(self.z.data(), 0, 8 * self.z.size())
        memcpy(self.point.residual, self.point.target, 8 * n)
        self.is_measured = False
        if beta:
            memcpy(self.point.beta, beta, 8 * n)
            self.recombine()
            self._adopt_combined()
        else:
            memset(self.point.beta, 0, 8 * n)
            memset(self.combined.data(), 0, 8 * self.z.size())
        return self._choose_bias()

    cdef int guess_from(self, const double* z) except -1 nogil:
        """From β = 0, move to another solution's z and the β that is best for it. Σβ may then be off."""
        memcpy(self.z.data(), z, 8 * self.z.size())
        self.refresh()
        cdef Point point = self.point
        cdef double diagonal
        cdef Index k
        for k in range(point.n):
            diagonal = point.diagonal[k] if point.diagonal else 0
            point.beta[k] = best_beta(point.residual[k], point.low[k], point.high[k], point.epsilon, diagonal)
            point.residual[k] -= diagonal * point.beta[k]
        return self.recombine()

    cdef int recombine(self) except -1 nogil:
        """Compute Σβx afresh, without the rounding of earlier updates."""
        memset(self.combined.data(), 0, 8 * self.combined.size())
        return self.design.add_rows(
            self.ids, self.point.beta, self.point.n, self.combined.data(), self.pool, self.scratch
        )

    cdef int _adopt_combined(self) except -1 nogil:
        """Let β alone decide w."""
        memcpy(self.z.data(), self.combined.data(), 8 * self.width)
        self.refresh()
        return 0

    cdef int _subtract_scores(self, const double* z, double* out) except -1 nogil:
        cdef Point point = self.point
        cdef Index k
        self.design.multiply_into(self.ids, point.n, z, out, self.pool)
        for k in range(point.n):
            out[k] = _softened_target(&point, k) - out[k]
        return 0

    cdef double refresh(self) except? -1 nogil:
        """Recompute the residuals after a change to z or β. Returns the root mean square of their changes."""
        cdef double squares = 0
        cdef Index k
        self._subtract_scores(self.z.data(), self.spare)
        for k in range(self.point.n):
            squares += (self.spare[k] - self.point.residual[k]) ** 2
        self.restore_residuals()
        return sqrt(squares / self.point.n)

    cdef void restore_residuals(self) noexcept nogil:
        self.point.residual, self.spare, self.is_measured = self.spare, self.point.residual, False

    cdef int _choose_bias(self) except -1 nogil:
        cdef Index k
        if self.has_equality:
            measure_point(&self.point, NAN, self.pool, &self.measures)
            self.z[self.width] += self.measures.bias
            for k in range(self.point.n):
                self.point.residual[k] -= self.measures.bias
            self.is_measured = True
        return 0

    cdef double beta_size(self) noexcept nogil:
        cdef double total = 0
        cdef Index k
        for k in range(self.point.n):
            total += fabs(self.point.beta[k])
        return total

    cdef double squared_norm(self) noexcept nogil:
        """Of Σβx."""
        return _squared_distance(self.combined.data(), self.zeros.data(), self.width)

    cdef int progress(self, Progress* out) except -1 nogil:
        """As the residuals of z show it. They become those of β as the two agree."""
        cdef double apart = _squared_distance(self.z.data(), self.combined.data(), self.width)
        if not self.is_measured:
            measure_point(&self.point, 0, self.pool, &self.measures)
        self.is_measured, out.violation, out.gap = True, self.measures.violation, self.measures.gap + 0.5 * apart
        out.dual = self.measures.linear - 0.5 * (self.squared_norm() + self.measures.soft)
        return 0

    cdef int verify(self, bint keeps_primal, double tol, double n_deviations, Verdict* out) except -1 nogil:
        """Make β feasible, and judge it as anyone would: from Σβx, computed afresh."""
        cdef Point carried
        cdef Measures found
        if self.has_equality:
            restore_sum(self.point.beta, self.point.low, self.point.high, self.point.n, self.total)
        self.recombine()
        if not keeps_primal:
            self._adopt_combined()
        self._choose_bias()
        self.progress(&out.progress)
        cdef double violation = out.progress.violation
        if keeps_primal:
            self.w.resize(self.z.size())
            self.w[self.design.n_features], carried = self.z.back(), self.point
            memcpy(self.w.data(), self.combined.data(), 8 * self.width)
            carried.residual = self.spare
            self._subtract_scores(self.w.data(), self.spare)
            measure_point(&carried, 0, self.pool, &found)
            out.progress.violation, violation = found.violation, max(found.violation, violation)
        out.noise, out.tolerance, out.zero = self._noise(2 * tol), tol * self.unit, 0
        out.is_converged = violation + out.noise <= tol
        if out.is_converged:
            self._own_scale(violation, tol, n_deviations, out)
        return 0

    cdef double _noise(self, double band) noexcept nogil:
        """For unshifted rows. Only those within `band` of the margin could change the violation."""
        cdef Point point = self.point
        cdef double constant = 0 if self.has_equality else self.design.intercept ** 2
        cdef double added = self.design.squared_shift + constant, size = 0, reach = 0, norm
        cdef Index k
        for k in range(point.n):
            norm = self.squared_norms[self.ids[k]]
            size += point.beta[k] ** 2 * (norm + added)
            reach = max(reach, norm * (fabs(fabs(point.residual[k]) - point.epsilon) <= band))
        size = sqrt(size) + sqrt(_squared_distance(self.z.data(), self.zeros.data(), self.design.n_features))
        return NOISE * size * sqrt(reach + constant)

    cdef void _own_scale(self, double violation, double tol, double n_deviations, Verdict* out) noexcept nogil:
        """Set the tolerance in the scale of the scores, and their rounding error if they show that w = 0."""
        cdef Point point = self.point
        cdef double bias = self.z.back() * self.design.intercept, centre = 0, score
        cdef bint sums_to_zero = self.total == 0
        cdef Spread sums
        cdef Index k, _
        for _ in range(2):
            sums = Spread(0, 0, 0, 0, 0, 0)
            for k in range(point.n):
                score = _softened_target(&point, k) - point.residual[k]
                if point.low[k] < point.high[k]:
                    add_score(&sums, score - bias, centre, point.beta[k], self.squared_norms[self.ids[k]])
            centre = sums.scores / max(sums.count, 1)
        cdef double zero = zero_size(&sums, max(0.5 * out.noise, self.floor / 4), self.scale)
        cdef double scale = score_scale(&sums, sums_to_zero, n_deviations)
        # LIBLINEAR's models are judged by their objective. Where no row has a loss, C times a violation can be
        # much of that.
        if not self.has_equality and out.progress.gap > tol * out.progress.dual:
            scale = min(scale, 0.5 * violation * out.progress.dual / out.progress.gap)
        out.tolerance = scaled_tolerance(tol, self.unit, scale, violation, zero)
        # Without the equality, constant scores may come from a constant column.
        if score_size(&sums, sums_to_zero) <= zero and (self.has_equality or fabs(centre) <= zero):
            out.zero = zero


cdef inline double _softened_target(const Point* point, Index k) noexcept nogil:
    """t − Dβ"""
    return point.target[k] - (point.diagonal[k] * point.beta[k] if point.diagonal else 0)


cdef double _squared_distance(const double* a, const double* b, Index n) noexcept nogil:
    return loops(True).convert(a, True, b, 1, n, False, NULL)
