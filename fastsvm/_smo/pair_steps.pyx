"""The pair steps of SMO, within one working set.

One step raises β_i and lowers β_j by the same amount s, which keeps their group's sum. The objective
gains s (rise_i − fall_j) − ½ s² (K_ii + K_jj − 2 K_ij). The step takes i with the largest rise, then
the j that promises most (Fan, Chen and Lin, JMLR 6, 2005), then the best s within the bounds. Any
`relaxation` below 2 times the unbounded best still gains.
"""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs

from .._native.loops cimport at, get, loops, put, round_up
from .._qp.slopes cimport fall_limit, fall_offset, middle, rise_limit, rise_offset

# Two variables that should reach their limits together miss by the rounding of earlier steps.
cdef double SNAP = 32 * DBL_EPSILON


@cython.final
cdef class PairSteps:
    def __init__(self, WorkingSet working_set not None):
        self.working_set, self.slopes = working_set, Buffer()

    cdef int take(self, double goal, double reduction, double relaxation, Index max_steps) except -1 nogil:
        """Step until the violation is at most `goal`, or `reduction` times what it was."""
        self.entries, self.is_float64 = self.working_set.entries.data(), self.working_set.is_float64
        self.n_groups, self.epsilon = self.working_set.n_groups, self.working_set.epsilon
        self.vector = loops(self.is_float64)
        cdef Entry* entries = self.entries
        cdef double rise, fall, curvature, step, up_to, down_to
        cdef Index i, j
        cdef int group
        cdef bint is_lazy = not self.working_set.is_missing.empty()
        cdef const char* is_missing = self.working_set.is_missing.data()
        self.working_set.gain, self.working_set.n_steps = 0, 0
        if not self._load_slopes(goal):
            return 0
        goal = max(goal / self.unit, reduction)
        while self.working_set.n_steps < max_steps:
            group = self._worst_group(goal)
            if group < 0:
                break
            i = self.extremes[group].rising
            rise = get(self.rises[group], i, self.is_float64)
            if is_lazy and is_missing[i]:
                self.working_set.require_row(i)
            j = self.vector.partner(
                self._row(i), self.diagonal, self.falls[group], self._value(i, i), rise, self.least_curvature,
                self.padded,
            )
            fall = get(self.falls[group], j, self.is_float64)
            if not rise > fall:
                break

            if is_lazy and is_missing[j]:
                self.working_set.require_row(j)
            curvature = self._value(i, i) + self._value(j, j) - 2 * self._value(i, j)
            up_to = rise_limit(entries[i].beta, entries[i].high, self.epsilon)
            down_to = fall_limit(entries[j].beta, entries[j].low, self.epsilon)
            step = min(up_to - entries[i].beta, entries[j].beta - down_to)
            if curvature * step > relaxation * (rise - fall) * self.unit:
                step = relaxation * (rise - fall) * self.unit / curvature

            self.working_set.gain += step * ((rise - fall) * self.unit - 0.5 * step * curvature)
            self.working_set.n_steps += 1
            self._move_pair(i, j, step, up_to, down_to, rise, fall)
        return 0

    cdef int _load_slopes(self, double goal) except -1 nogil:
        """Lay out the rises and falls for the vector loops. Returns whether the violation exceeds `goal`.

        They are centred, and measured in units of the first violation, so that float32 holds them.
        """
        cdef Index n = self.working_set.entries.size(), k
        cdef double top[MAX_GROUPS]
        cdef double bottom[MAX_GROUPS]
        cdef double typical = 0, value
        cdef bint has_all_rows = self.working_set.is_missing.empty()
        cdef Entry each
        cdef int g
        self.unit = 0
        for g in range(MAX_GROUPS):
            top[g], bottom[g] = -INFINITY, INFINITY
        for each in self.working_set.entries:
            g = each.group
            top[g] = max(top[g], each.residual + rise_offset(each.beta, each.high, self.epsilon))
            bottom[g] = min(bottom[g], each.residual + fall_offset(each.beta, each.low, self.epsilon))
            self.unit = max(self.unit, top[g] - bottom[g])
        if not self.unit > goal:
            return 0

        self.per_unit = 1 / self.unit
        self.width = self.epsilon * self.per_unit
        self.padded = round_up(n, 2 * self.vector.vector_width)
        self.diagonal = self.slopes.reserve(8 * self.padded * (1 + 2 * MAX_GROUPS))
        for k in range(self.padded):
            # This diagonal only guides the choice of partners, so a bound on it will do.
            value = 0 if k >= n else self._value(k, k) if has_all_rows else self.entries[k].magnitude ** 2
            put(self.diagonal, k, value, self.is_float64)
            typical += fabs(get(self.diagonal, k, self.is_float64))
        self.least_curvature = (DBL_EPSILON if self.is_float64 else FLT_EPSILON) * typical / n + 1e-30
        for g in range(self.n_groups):
            self.rises[g] = at(self.diagonal, (1 + 2 * g) * self.padded, self.is_float64)
            self.falls[g] = at(self.rises[g], self.padded, self.is_float64)
            for k in range(self.padded):
                put(self.rises[g], k, -self.vector.absent, self.is_float64)
                put(self.falls[g], k, self.vector.absent, self.is_float64)
        for k in range(n):
            each = self.entries[k]
            self._set(k, each.beta, (each.residual - middle(top[each.group], bottom[each.group])) * self.per_unit)
        self._advance(self.diagonal, self.diagonal, 0)
        return 1

    cdef inline int _worst_group(self, double goal) noexcept nogil:
        """The group whose violation is largest, or -1 if none exceeds `goal`."""
        cdef double violation
        cdef int g, worst = -1
        for g in range(self.n_groups):
            violation = get(self.rises[g], self.extremes[g].rising, self.is_float64) - self.extremes[g].lowest_fall
            if violation > goal:
                goal, worst = violation, g
        return worst

    cdef inline void _move_pair(
        self, Index i, Index j, double step, double up_to, double down_to, double rise, double fall
    ) noexcept nogil:
        cdef double raised = self.entries[i].beta, lowered = self.entries[j].beta, epsilon = self.width
        cdef double slack = SNAP * max(step, fabs(raised), fabs(lowered))
        rise -= rise_offset(raised, self.entries[i].high, epsilon)
        fall -= fall_offset(lowered, self.entries[j].low, epsilon)
        self._set(i, up_to if raised + step >= up_to - slack else raised + step, rise)
        self._set(j, down_to if lowered - step <= down_to + slack else lowered - step, fall)
        self._advance(self._row(i), self._row(j), step * self.per_unit)

    cdef inline void _set(self, Index k, double beta, double residual) noexcept nogil:
        cdef Entry* entry = &self.entries[k]
        cdef double absent = self.vector.absent, epsilon = self.width
        cdef int g = entry.group
        entry.beta = beta
        put(self.rises[g], k, max(residual + rise_offset(beta, entry.high, epsilon), -absent), self.is_float64)
        put(self.falls[g], k, min(residual + fall_offset(beta, entry.low, epsilon), absent), self.is_float64)

    cdef inline void _advance(self, const char* first, const char* second, double step) noexcept nogil:
        cdef int g
        for g in range(self.n_groups):
            self.extremes[g] = self.vector.advance(
                first, second, step, self.rises[g], self.falls[g], self.padded
            )

    cdef inline char* _row(self, Index i) noexcept nogil:
        return at(self.working_set.kernel, i * self.working_set.stride, self.is_float64)

    cdef inline double _value(self, Index i, Index j) noexcept nogil:
        return get(self._row(i), j, self.is_float64)
