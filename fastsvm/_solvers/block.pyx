"""A working set, and the SMO steps that optimise it.

One step raises β_i and lowers β_j by the same amount s, which keeps their group's sum. The objective
gains s (rise_i − fall_j) − ½ s² (K_ii + K_jj − 2 K_ij). The step takes i with the largest rise, then
the j that promises most (Fan, Chen and Lin, JMLR 6, 2005), then the best s within the bounds. Any
`relaxation` below 2 times the unbounded best still gains.
"""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, sqrt

from .._kernel.loops cimport Loops, at, get, loops, put, round_up
from .slopes cimport MAX_GROUPS, fall_limit, fall_offset, middle, rise_limit, rise_offset

# Two variables that should reach their limits together miss by the rounding of earlier steps.
cdef double SNAP = 32 * DBL_EPSILON


@cython.final
cdef class Block:
    def __cinit__(self):
        self.kernel, self.slopes = Buffer(), Buffer()

    cdef char* reserve(self, Sweep sweep, bint precise) except NULL nogil:
        """Room for the members' square of the kernel matrix, as `sweep` lays it out."""
        cdef Index n = self.members.size()
        self.precise, self.stride, self.sweep = precise, sweep.square_stride(n, precise), <void*>sweep
        self.is_missing.clear()
        return self.kernel.reserve(n * self.stride * loops(precise).itemsize)

    cdef int defer(self) except -1 nogil:
        """Leave each row of the square to the sweep, for when a step first needs it."""
        self.is_missing.resize(self.members.size(), True)
        return 0

    cdef inline int _require_row(self, Index i) except -1 nogil:
        if not self.is_missing.empty() and self.is_missing[i]:
            self.is_missing[i] = False
            (<Sweep>self.sweep).square_row(i)
        return 0

    cdef int take_pair_steps(self, double goal, double reduction, Index max_steps) except -1 nogil:
        """Step until the violation is at most `goal`, or `reduction` times what it was."""
        cdef const Loops* vector = loops(self.precise)
        cdef Member* members = self.members.data()
        cdef double rise, fall, curvature, step, up_to, down_to
        cdef Index i, j
        cdef int group
        self.gain, self.n_steps = 0, 0
        if not self._load_slopes(goal):
            return 0
        goal = max(goal / self.unit, reduction)
        while self.n_steps < max_steps:
            group = self._worst_group(goal)
            if group < 0:
                break
            i = self.extremes[group].rising
            rise = get(self.rises[group], i, self.precise)
            self._require_row(i)
            j = vector.partner(
                self._row(i), self.diagonal, self.falls[group], self._entry(i, i), rise, self.least_curvature,
                self.padded,
            )
            fall = get(self.falls[group], j, self.precise)
            if not rise > fall:
                break

            self._require_row(j)
            curvature = self._entry(i, i) + self._entry(j, j) - 2 * self._entry(i, j)
            up_to = rise_limit(members[i].beta, members[i].high, self.epsilon)
            down_to = fall_limit(members[j].beta, members[j].low, self.epsilon)
            step = min(up_to - members[i].beta, members[j].beta - down_to)
            if curvature * step > self.relaxation * (rise - fall) * self.unit:
                step = self.relaxation * (rise - fall) * self.unit / curvature

            self.gain += step * ((rise - fall) * self.unit - 0.5 * step * curvature)
            self.n_steps += 1
            self._move_pair(i, j, step, up_to, down_to, rise, fall)
        return 0

    cdef int _load_slopes(self, double goal) except -1 nogil:
        """Lay out the rises and falls for the vector loops. Returns whether the violation exceeds `goal`.

        They are centred, and measured in units of the first violation, so that float32 holds them.
        """
        cdef const Loops* vector = loops(self.precise)
        cdef Index n = self.members.size(), k
        cdef double top[MAX_GROUPS]
        cdef double bottom[MAX_GROUPS]
        cdef double typical = 0, entry
        cdef Member each
        cdef int g
        self.unit = 0
        for g in range(MAX_GROUPS):
            top[g], bottom[g] = -INFINITY, INFINITY
        for each in self.members:
            g = each.group
            top[g] = max(top[g], each.residual + rise_offset(each.beta, each.high, self.epsilon))
            bottom[g] = min(bottom[g], each.residual + fall_offset(each.beta, each.low, self.epsilon))
            self.unit = max(self.unit, top[g] - bottom[g])
        if not self.unit > goal:
            return 0

        self.padded = round_up(n, 2 * vector.vector_width)
        self.diagonal = self.slopes.reserve(8 * self.padded * (1 + 2 * MAX_GROUPS))
        for k in range(self.padded):
            # This diagonal only guides the choice of partners, so a bound on it will do.
            entry = 0 if k >= n else self._entry(k, k) if self.is_missing.empty() else self.members[k].magnitude ** 2
            put(self.diagonal, k, entry, self.precise)
            typical += fabs(get(self.diagonal, k, self.precise))
        self.least_curvature = (DBL_EPSILON if self.precise else FLT_EPSILON) * typical / n + 1e-30
        for g in range(self.n_groups):
            self.rises[g] = at(self.diagonal, (1 + 2 * g) * self.padded, self.precise)
            self.falls[g] = at(self.rises[g], self.padded, self.precise)
            for k in range(self.padded):
                put(self.rises[g], k, -vector.absent, self.precise)
                put(self.falls[g], k, vector.absent, self.precise)
        for k in range(n):
            each = self.members[k]
            self._set(k, each.beta, (each.residual - middle(top[each.group], bottom[each.group])) / self.unit)
        self._advance(self.diagonal, self.diagonal, 0)
        return 1

    cdef inline int _worst_group(self, double goal) noexcept nogil:
        """The group whose violation is largest, or -1 if none exceeds `goal`."""
        cdef double violation
        cdef int g, worst = -1
        for g in range(self.n_groups):
            violation = get(self.rises[g], self.extremes[g].rising, self.precise) - self.extremes[g].lowest_fall
            if violation > goal:
                goal, worst = violation, g
        return worst

    cdef inline void _move_pair(
        self, Index i, Index j, double step, double up_to, double down_to, double rise, double fall
    ) noexcept nogil:
        cdef double raised = self.members[i].beta, lowered = self.members[j].beta, epsilon = self.epsilon / self.unit
        cdef double slack = SNAP * max(step, fabs(raised), fabs(lowered))
        rise -= rise_offset(raised, self.members[i].high, epsilon)
        fall -= fall_offset(lowered, self.members[j].low, epsilon)
        self._set(i, up_to if raised + step >= up_to - slack else raised + step, rise)
        self._set(j, down_to if lowered - step <= down_to + slack else lowered - step, fall)
        self._advance(self._row(i), self._row(j), step / self.unit)

    cdef inline void _set(self, Index k, double beta, double residual) noexcept nogil:
        cdef Member* member = &self.members[k]
        cdef double absent = loops(self.precise).absent, epsilon = self.epsilon / self.unit
        cdef int g = member.group
        member.beta = beta
        put(self.rises[g], k, max(residual + rise_offset(beta, member.high, epsilon), -absent), self.precise)
        put(self.falls[g], k, min(residual + fall_offset(beta, member.low, epsilon), absent), self.precise)

    cdef inline void _advance(self, const char* first, const char* second, double step) noexcept nogil:
        cdef int g
        for g in range(self.n_groups):
            self.extremes[g] = loops(self.precise).advance(
                first, second, step, self.rises[g], self.falls[g], self.padded
            )

    cdef inline char* _row(self, Index i) noexcept nogil:
        return at(self.kernel.data, i * self.stride, self.precise)

    cdef inline double _entry(self, Index i, Index j) noexcept nogil:
        return get(self._row(i), j, self.precise)

    cdef double step_work(self) noexcept nogil:
        """Nominal nanoseconds of the last pair steps."""
        return self.n_steps * (60 + 0.3 * self.members.size())

    cdef void undo(self) noexcept nogil:
        cdef Index k
        for k in range(<Index>self.members.size()):
            self.members[k].beta = self.members[k].start
        self.gain, self.n_steps = 0, 0

    cdef double distance(self) noexcept nogil:
        """How far β has moved, in the norm that rounding errors grow with."""
        cdef double total = 0
        cdef Member member
        for member in self.members:
            total += ((member.beta - member.start) * member.magnitude) ** 2
        return sqrt(total)
