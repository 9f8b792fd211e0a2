"""One proximal step of the linear problem, by a semismooth Newton method on z = (w, b).

With the multipliers β̄ of the last step and a penalty σ, each row's new multiplier is a function of z:

    u = β̄ + σ·weight·(t − x·z),    β = clip(shrink(u, σ·weight·ε) / (1 + σ·weight·D), low, high).

The step ends when Rz = Σβx, which is where a convex piecewise quadratic in z is least. Only the rows
J whose β is not clipped give it curvature. u is combined along rather than recomputed, so that β keeps
its own precision however large σ is.
"""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libcpp.vector cimport vector

from .._native.loops cimport Index
from .._native.memory cimport Buffer, doubles, indices
from .._native.pool cimport ThreadPool, seconds_now
from .design cimport Design
from .hessian cimport Hessian

# An inner solution is good enough once what Newton could still gain is this share of the step's size.
cdef double LOOSE = 0.02
cdef Index MAX_STEPS = 200


cdef struct Row:
    double u, beta, low, high
    double penalty  # σ·weight
    double centre  # β̄


cdef inline double _multiplier(const Row* row, double u, double epsilon, double damping) noexcept nogil:
    cdef double width = row.penalty * epsilon
    return min(max((u - min(max(u, -width), width)) * damping, row.low), row.high)


cdef inline int _piece(const Row* row, double beta, double epsilon) noexcept nogil:
    """A number for each linear piece of β as a function of u. It is odd where β is not clipped."""
    cdef int piece = 1 + (beta >= row.high) - (beta <= row.low)
    if epsilon == 0:
        return piece
    return 2 if beta == 0 else piece + 2 * (beta > 0)


@cython.final
cdef class ProximalNewton:
    cdef Design design
    cdef ThreadPool pool
    cdef Hessian hessian
    cdef Buffer scratch
    cdef vector[Row] rows
    cdef vector[Index] ids, variables, crossing, changed_ids
    cdef vector[double] moves, changes, step
    cdef double* z
    cdef double* combined
    cdef double epsilon, damping, sigma, bias_penalty, total, distance
    cdef readonly Index n_steps

    def __init__(self, Design design not None, ThreadPool pool not None, Hessian hessian not None):
        self.design, self.pool, self.hessian, self.scratch = design, pool, hessian, Buffer()

    def run(self, state, double sigma, double reach, double accuracy, Index max_steps, double max_seconds):
        """Advance state.z, state.beta and state.combined (Σβx) by one proximal step.

        Rows whose residual is further than `reach` from moving their β sit the step out. If `accuracy`
        is finite, go on until ‖Rz − Σβx‖ is below it or at its floor.
        """
        problem = state.problem
        cdef Index n = len(problem.ids), width = self.design.n_features + 1, k
        cdef const Index* ids = indices(problem.ids, n)
        cdef const double* low = doubles(problem.low, n)
        cdef const double* high = doubles(problem.high, n)
        cdef const double* weight = doubles(state.weight, n)
        cdef const double* residual = doubles(state.residual, n)
        cdef double* beta = doubles(state.beta, n)
        cdef double softness = state.softness, deadline = seconds_now() + max_seconds
        cdef Row row
        cdef bint sits_out
        cdef double needed, least, most
        self.z, self.combined = doubles(state.z, width), doubles(state.combined, width)
        self.epsilon, self.total, self.bias_penalty = problem.epsilon, state.total, problem.intercept is not None
        self.sigma, self.damping = sigma, 1 / (1 + sigma * softness)
        self.rows.reserve(n if reach == INFINITY else 0)
        with nogil:
            while True:
                self.rows.clear()
                self.ids.clear()
                self.variables.clear()
                needed, least, most = self.total, 0, 0
                for k in range(n):
                    row = Row(0, beta[k], low[k], high[k], sigma * weight[k], beta[k])
                    # The given residual includes −Dβ, which `damping` stands for here.
                    row.u = beta[k] * (1 + sigma * softness) + row.penalty * residual[k]
                    sits_out = weight[k] == 0 or (
                        _multiplier(&row, row.u - row.penalty * reach, self.epsilon, self.damping) == beta[k]
                        == _multiplier(&row, row.u + row.penalty * reach, self.epsilon, self.damping)
                    )
                    if sits_out:
                        needed -= beta[k]
                    else:
                        least, most = least + low[k], most + high[k]
                        self.rows.push_back(row)
                        self.ids.push_back(ids[k])
                        self.variables.push_back(k)
                # The rows that take part must be able to meet the equality, or the bias runs away.
                if self.bias_penalty or reach == INFINITY or least < needed < most:
                    break
                reach = INFINITY
            self._minimise(accuracy, min(max_steps, MAX_STEPS), deadline)
            for k in range(<Index>self.rows.size()):
                beta[self.variables[k]] = self.rows[k].beta

    cdef int _minimise(self, double accuracy, Index max_steps, double deadline) except -1 nogil:
        cdef Index n = self.rows.size(), last = self.design.n_features, k, n_idle = 0
        cdef double size, least = INFINITY, decrement, length, bias_curvature
        self.moves.clear()
        self.moves.resize(n, 0)
        self.step.clear()
        self.step.resize(last + 1, 0)
        self.distance = 0
        self._advance(0)
        self.n_steps = 0
        cdef double* step = self.step.data()
        while self.n_steps < max_steps and seconds_now() < deadline:
            size = 0
            for k in range(last + 1):
                step[k] = self._descent(k)
                size += step[k] * step[k]
            size = sqrt(size)
            if self.n_steps and accuracy < INFINITY:
                # On one piece a Newton step is exact, so what is left after it is rounding.
                n_idle = 0 if size < 0.5 * least else n_idle + self.crossing.empty()
                least = min(least, size) if self.crossing.empty() else INFINITY
                if size <= accuracy or n_idle > (0 if self.hessian.is_exact else 3):
                    return 0

            # A free bias has no curvature while J is empty. The line search corrects the long step.
            bias_curvature = self.bias_penalty if self.bias_penalty or self.hessian.ids.size() else 1e-6 * self.sigma
            self.hessian.solve(self.sigma * self.damping, bias_curvature, step)
            decrement = 0
            for k in range(last + 1):
                decrement += step[k] * self._descent(k)
            self.n_steps += 1
            if not decrement > 0:
                return 0
            self.design.multiply_into(self.ids.data(), n, step, self.moves.data(), self.pool)
            length = self._search(decrement)
            self._advance(length)
            if accuracy == INFINITY and (
                decrement <= LOOSE * self.distance or self.crossing.empty() and self.hessian.is_exact
            ):
                break
        return 0

    cdef inline double _descent(self, Index k) noexcept nogil:
        if k < self.design.n_features:
            return self.combined[k] - self.z[k]
        return self.combined[k] - self.bias_penalty * self.z[k] - self.total

    cdef double _search(self, double decrement) except? -1 nogil:
        """The length, up to 1, at which the slope along the step is zero.

        Rows that stay on one piece add a constant to the curvature. Only the others are revisited.
        """
        cdef Index k, last = self.design.n_features, _
        cdef double steady = self.bias_penalty * self.step[last] ** 2, beta, move, epsilon = self.epsilon
        cdef double length = 1, too_short = 0, too_long = 1, slope, curvature
        cdef Row* row
        for k in range(last):
            steady += self.step[k] ** 2
        self.crossing.clear()
        for k in range(<Index>self.rows.size()):
            row, move = &self.rows[k], self.moves[k]
            beta = _multiplier(row, row.u - row.penalty * move, epsilon, self.damping)
            if _piece(row, beta, epsilon) != _piece(row, row.beta, epsilon):
                self.crossing.push_back(k)
            else:
                steady += (row.beta - beta) * move
        for _ in range(0 if self.crossing.empty() else 60):
            slope, curvature = length * steady - decrement, steady
            for k in self.crossing:
                row, move = &self.rows[k], self.moves[k]
                beta = _multiplier(row, row.u - length * row.penalty * move, epsilon, self.damping)
                slope += (row.beta - beta) * move
                curvature += (_piece(row, beta, epsilon) & 1) * row.penalty * self.damping * move * move
            self.pool.count_work(4.0 * self.crossing.size())
            if fabs(slope) <= 0.01 * decrement or slope < 0 and length == 1:
                break
            if slope < 0:
                too_short = length
            else:
                too_long = length
            length -= slope / curvature
            if not too_short < length < too_long:
                length = 0.5 * (too_short + too_long) if too_short else 0.1 * too_long
        return length

    cdef int _advance(self, double length) except -1 nogil:
        """Take the step, and bring β, Σβx and J up to date."""
        cdef Index k, n = self.rows.size(), n_changed = 0
        cdef double beta, distance = 0, epsilon = self.epsilon, damping = self.damping, per_sigma = 1 / self.sigma
        cdef Row* row
        for k in range(self.design.n_features + 1):
            self.z[k] += length * self.step[k]
        self.changed_ids.resize(n)
        self.changes.resize(n)
        self.hessian.ids.clear()
        self.hessian.weights.clear()
        for k in range(n):
            row = &self.rows[k]
            row.u -= length * row.penalty * self.moves[k]
            beta = _multiplier(row, row.u, epsilon, damping)
            if beta != row.beta:
                self.changed_ids[n_changed], self.changes[n_changed] = self.ids[k], beta - row.beta
                n_changed += 1
                distance += ((beta - row.centre) ** 2 - (row.beta - row.centre) ** 2) / row.penalty
                row.beta = beta
            if _piece(row, beta, epsilon) & 1:
                self.hessian.ids.push_back(self.ids[k])
                self.hessian.weights.push_back(row.penalty * per_sigma)
        self.distance += distance
        self.pool.count_work(8.0 * n)
        return self.design.add_rows(
            self.changed_ids.data(), self.changes.data(), n_changed, self.combined, self.pool, self.scratch
        )
