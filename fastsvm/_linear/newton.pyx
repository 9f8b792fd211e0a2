"""One proximal step of the linear problem, by a semismooth Newton method on z = (w, b).

With the multipliers β̄ of the last step and a penalty σ, each row's new multiplier is a function of z:

    u = β̄ + σ·weight·(t − x·z),    β = clip(shrink(u, σ·weight·ε) / (1 + σ·weight·D), low, high).

The step ends when Rz = Σβx, which is where a convex piecewise quadratic in z is least. Only the rows
J whose β is not clipped give it curvature. u is combined along rather than recomputed, so that β keeps
its own precision however large σ is.
"""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from .._native.loops cimport count_of
from .._native.pool cimport seconds_now
from .policy cimport REACH

# An inner solution is good enough once what Newton could still gain is this share of the step's size.
cdef double LOOSE = 0.02
cdef Index MAX_STEPS = 200
cdef Index TASK_ROWS = 2048
cdef double ROW_COST = 4  # nominal nanoseconds in one pass
cdef Index SAMPLED_ROWS = 64  # enough to tell whether most are out of reach


cdef inline double _multiplier(const Row* row, double u, double epsilon, double damping) noexcept nogil:
    cdef double width = row.penalty * epsilon
    return min(max((u - min(max(u, -width), width)) * damping, row.low), row.high)


cdef inline int _piece(const Row* row, double beta, double epsilon) noexcept nogil:
    """A number for each linear piece of β as a function of u. It is odd where β is not clipped."""
    cdef int piece = 1 + (beta >= row.high) - (beta <= row.low)
    if epsilon == 0:
        return piece
    return 2 if beta == 0 else piece + 2 * (beta > 0)


cdef inline bint _is_held(const Row* row, double reach, double epsilon, double damping) noexcept nogil:
    """Whether β would stay as it is if the score moved by `reach`."""
    cdef double change = row.penalty * reach
    return (_multiplier(row, row.u - change, epsilon, damping) == row.beta) & (
        _multiplier(row, row.u + change, epsilon, damping) == row.beta
    )


@cython.final
cdef class ProximalNewton:
    """Its passes over the rows run in tasks of a fixed size."""

    def __init__(self, Design design not None, ThreadPool pool not None, Hessian hessian not None):
        self.design, self.pool, self.hessian, self.memory, self.scratch = design, pool, hessian, Buffer(), Buffer()

    cdef int begin(self, Iterate state) except -1 nogil:
        """Turn to another problem."""
        self.n_steps = 0
        return self.hessian.bind(state.ids, state.weight, state.point.n)

    cdef int run(
        self, Iterate state, double sigma, double reach, double accuracy, Index max_steps, double deadline
    ) except -1 nogil:
        """Advance the iterate's z, β and Σβx by one proximal step.

        Rows whose residual is further than `reach` from moving their β sit the step out. If `accuracy` is
        finite, go on until ‖Rz − Σβx‖ is below it or at its floor.
        """
        cdef Index width = state.z.size()
        # Under a squared loss the first step is nearly the whole fit, and it leaves most rows far behind.
        cdef bint shrinks = state.softness and self.n_steps == 0 and reach == INFINITY
        self.point, self.z, self.combined = state.point, state.z.data(), state.combined.data()
        self.epsilon, self.total, self.bias_penalty = state.point.epsilon, state.total, not state.has_equality
        self.sigma, self.softness, self.reach = sigma, state.softness, reach
        self.damping = 1 / (1 + sigma * self.softness)
        self.before.resize(2 * width)
        memcpy(self.before.data(), self.z, 8 * width)
        memcpy(self.before.data() + width, self.combined, 8 * width)
        self._choose_rows(state.point.n)
        self._minimise(accuracy, min(max_steps, MAX_STEPS), deadline, shrinks)
        self._each_task(_store)
        return 0

    cdef void undo(self) noexcept nogil:
        """Take back a run with a finite reach."""
        cdef Index width = self.design.n_features + 1, k
        memcpy(self.z, self.before.data(), 8 * width)
        memcpy(self.combined, self.before.data() + width, 8 * width)
        for k in range(self.n):
            self.point.beta[self.variables[k]] = self.rows[k].centre

    cdef Part _each_task(self, Pass function) except * nogil:
        """Run a pass over the `n` rows, and return the sums of what its tasks found."""
        cdef Part whole = Part(0, [0, 0, 0]), part
        cdef int k
        self.function = function
        self.parts.resize(count_of(self.n, TASK_ROWS))
        self.pool.run(_perform, <void*>self, self.parts.size(), ROW_COST * self.n, 0)
        for part in self.parts:
            whole.count += part.count
            for k in range(3):
                whole.sums[k] += part.sums[k]
        return whole

    cdef inline Row _row_of(self, Index k) noexcept nogil:
        cdef double beta = self.point.beta[k], penalty = self.sigma * self.hessian.all_weights[k]
        # The given residual includes −Dβ, which `damping` stands for here.
        cdef double u = beta * (1 + self.sigma * self.softness) + penalty * self.point.residual[k]
        return Row(u, beta, self.point.low[k], self.point.high[k], penalty, beta)

    cdef int _choose_rows(self, Index n) except -1 nogil:
        self.n = n
        cdef Part found = self._each_task(_mark)
        cdef Index count = 0, task
        # The rows that take part must be able to meet the equality, or the bias runs away.
        cdef bint can_meet = self.bias_penalty or found.sums[1] < self.total - found.sums[0] < found.sums[2]
        if not (can_meet or self.reach == INFINITY):
            self.reach = INFINITY
            found = self._each_task(_mark)
        self.rows = <Row*>self.memory.reserve(found.count * (sizeof(Row) + 32))
        self.moves = <double*>(self.rows + found.count)
        self.ids = <Index*>(self.moves + found.count)
        self.variables, self.crossing = self.ids + found.count, self.ids + 2 * found.count
        for task in range(<Index>self.parts.size()):
            count, self.parts[task].count = count + self.parts[task].count, count
        self._each_task(_gather)
        self.n = count
        return 0

    cdef int _minimise(self, double accuracy, Index max_steps, double deadline, bint shrinks) except -1 nogil:
        cdef Index last = self.design.n_features, k, n_idle = 0
        cdef double size, least = INFINITY, decrement, bias_curvature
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
                n_idle = 0 if size < 0.5 * least else n_idle + (self.n_crossing == 0)
                least = INFINITY if self.n_crossing else min(least, size)
                if size <= accuracy or n_idle > (0 if self.hessian.is_exact else 3):
                    return 0
            if self.n_steps and shrinks and self.length == 1:
                self._shrink(REACH * self.typical_move)

            # A free bias has no curvature while J is empty. The line search corrects the long step.
            bias_curvature = self.bias_penalty if self.bias_penalty or self.n_in else 1e-6 * self.sigma
            self.hessian.solve(self.sigma * self.damping, bias_curvature, step)
            decrement = 0
            for k in range(last + 1):
                decrement += step[k] * self._descent(k)
            self.n_steps += 1
            if not decrement > 0:
                return 0
            self.design.multiply_into(self.ids, self.n, step, self.moves, self.pool)
            self._advance(self._search(decrement))
            if accuracy == INFINITY and (
                decrement <= LOOSE * self.distance or self.n_crossing == 0 and self.hessian.is_exact
            ):
                break
        return 0

    cdef inline double _descent(self, Index k) noexcept nogil:
        if k < self.design.n_features:
            return self.combined[k] - self.z[k]
        return self.combined[k] - self.bias_penalty * self.z[k] - self.total

    cdef void _shrink(self, double reach) noexcept nogil:
        """Drop the rows that are out of reach, if they are most."""
        cdef Index count = 0, k
        cdef bint is_near
        for k in range(SAMPLED_ROWS if self.n > SAMPLED_ROWS else 0):
            count += _is_held(self.rows + k * self.n // SAMPLED_ROWS, reach, self.epsilon, self.damping)
        if 2 * count <= SAMPLED_ROWS:
            return
        count = 0
        for k in range(self.n):
            self.point.beta[self.variables[k]] = self.rows[k].beta
            self.rows[count], self.ids[count], self.variables[count] = self.rows[k], self.ids[k], self.variables[k]
            is_near = not _is_held(self.rows + k, reach, self.epsilon, self.damping)
            count += is_near | self.hessian.is_in[self.variables[k]]
        self.n = count

    cdef double _search(self, double decrement) except? -1 nogil:
        """The length, up to 1, at which the slope along the step is zero.

        Rows that stay on one piece add a constant to the curvature. Only the others are revisited.
        """
        cdef Index k, last = self.design.n_features, _
        cdef Part found = self._each_task(_find_crossing)
        cdef double steady = found.sums[0] + self.bias_penalty * self.step[last] ** 2
        cdef double too_short = 0, too_long = 1, slope
        for k in range(last):
            steady += self.step[k] ** 2
        self.n_crossing, self.typical_move, self.length = found.count, sqrt(found.sums[1] / max(self.n, 1)), 1
        for _ in range(60 if self.n_crossing else 0):
            found = self._each_task(_measure_slope)
            slope = self.length * steady - decrement + found.sums[0]
            if fabs(slope) <= 0.01 * decrement or slope < 0 and self.length == 1:
                break
            if slope < 0:
                too_short = self.length
            else:
                too_long = self.length
            self.length -= slope / (steady + found.sums[1])
            if not too_short < self.length < too_long:
                self.length = 0.5 * (too_short + too_long) if too_short else 0.1 * too_long
        return self.length

    cdef int _advance(self, double length) except -1 nogil:
        """Take the step, and bring β, Σβx and J up to date."""
        cdef Index k
        for k in range(self.design.n_features + 1):
            self.z[k] += length * self.step[k]
        self.length = length
        cdef Part found = self._each_task(_move)
        self.n_in = found.count
        self.distance += found.sums[0]
        return self.design.add_rows(self.ids, self.moves, self.n, self.combined, self.pool, self.scratch)


cdef int _perform(void* newton, Index task, char* scratch) except -1 nogil:
    cdef Index start = task * TASK_ROWS
    cdef Part part = Part((<ProximalNewton>newton).parts[task].count, [0, 0, 0])
    (<ProximalNewton>newton).function(
        <ProximalNewton>newton, start, min(start + TASK_ROWS, (<ProximalNewton>newton).n), &part
    )
    (<ProximalNewton>newton).parts[task] = part
    return 0


cdef void _mark(ProximalNewton self, Index start, Index end, Part* part) noexcept nogil:
    """Mark and count the rows that take part. Sums the others' β, and their own lower and upper bounds."""
    cdef char* marks = self.hessian.is_in.data()
    cdef Index count = 0, k
    cdef Row row
    cdef double held = 0, low = 0, high = 0
    for k in range(start, end):
        row = self._row_of(k)
        if row.penalty == 0 or _is_held(&row, self.reach, self.epsilon, self.damping):
            marks[k], held = False, held + row.beta
        else:
            marks[k], count, low, high = True, count + 1, low + row.low, high + row.high
    part[0] = Part(count, [held, low, high])


cdef void _gather(ProximalNewton self, Index start, Index end, Part* part) noexcept nogil:
    """Copy the marked rows, to the places from `part.count` on."""
    cdef Index place = part.count, k
    for k in range(start, end):
        if self.hessian.is_in[k]:
            self.rows[place], self.moves[place] = self._row_of(k), 0
            self.ids[place], self.variables[place] = self.hessian.all_ids[k], k
            place += 1


cdef void _find_crossing(ProximalNewton self, Index start, Index end, Part* part) noexcept nogil:
    """List the rows that a whole step takes to another piece. Sums the others' curvature, and the squared moves."""
    cdef const Row* rows = self.rows
    cdef const double* moves = self.moves
    cdef Index* crossing = self.crossing + start
    cdef double epsilon = self.epsilon, damping = self.damping, steady = 0, squares = 0, beta
    cdef Index count = 0, k
    for k in range(start, end):
        beta = _multiplier(rows + k, rows[k].u - rows[k].penalty * moves[k], epsilon, damping)
        squares += moves[k] * moves[k]
        if _piece(rows + k, beta, epsilon) != _piece(rows + k, rows[k].beta, epsilon):
            crossing[count], count = k, count + 1
        else:
            steady += (rows[k].beta - beta) * moves[k]
    part[0] = Part(count, [steady, squares, 0])


cdef void _measure_slope(ProximalNewton self, Index start, Index end, Part* part) noexcept nogil:
    """Sums the slope and the curvature of the `part.count` crossing rows, at the present length."""
    cdef double slope = 0, curvature = 0, beta, move
    cdef const Row* row
    cdef Index k
    for k in range(start, start + part.count):
        row, move = self.rows + self.crossing[k], self.moves[self.crossing[k]]
        beta = _multiplier(row, row.u - self.length * row.penalty * move, self.epsilon, self.damping)
        slope += (row.beta - beta) * move
        curvature += (_piece(row, beta, self.epsilon) & 1) * row.penalty * self.damping * move * move
    part.sums[0], part.sums[1] = slope, curvature


cdef void _move(ProximalNewton self, Index start, Index end, Part* part) noexcept nogil:
    """Update u, β and J. Counts J, and sums the growth in β's squared distance from β̄."""
    cdef double* moves = self.moves
    cdef const Index* variables = self.variables
    cdef char* is_in = self.hessian.is_in.data()
    cdef double length = self.length, epsilon = self.epsilon, damping = self.damping, distance = 0, beta
    cdef Index count = 0, k
    cdef Row* row = self.rows + start
    cdef int is_free
    for k in range(start, end):
        row.u -= length * row.penalty * moves[k]
        beta = _multiplier(row, row.u, epsilon, damping)
        moves[k], is_free = beta - row.beta, _piece(row, beta, epsilon) & 1
        distance += (beta - row.beta) * (beta + row.beta - 2 * row.centre) / row.penalty
        row.beta, is_in[variables[k]] = beta, is_free
        count += is_free
        row += 1
    part[0] = Part(count, [distance, 0, 0])


cdef void _store(ProximalNewton self, Index start, Index end, Part* part) noexcept nogil:
    cdef Index k
    for k in range(start, end):
        self.point.beta[self.variables[k]] = self.rows[k].beta
