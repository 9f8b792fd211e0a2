"""A working set, and the SMO steps that optimise it.

One step raises β_i and lowers β_j by the same amount δ, which keeps their group's sum. The objective
gains δ (rise_i − fall_j) − ½ δ² (K_ii + K_jj − 2 K_ij). The step takes i with the largest rise, then
the j that promises most (Fan, Chen and Lin, JMLR 6, 2005), then the best δ within the bounds.
"""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, sqrt

from .._kernel.loops cimport Extremes, Loops, at, get, loops, put, round_up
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
        self.precise, self.stride = precise, sweep.square_stride(n, precise)
        return self.kernel.reserve(n * self.stride * loops(precise).itemsize)

    cdef int take_pair_steps(self, double goal, double reduction, Index max_steps) except -1 nogil:
        """Step until the violation is at most `goal`, or `reduction` times what it was."""
        cdef bint precise = self.precise
        cdef const Loops* vector = loops(precise)
        cdef Index n = self.members.size(), padded = round_up(n, 2 * vector.vector_width), i, j
        cdef Member* members = self.members.data()
        cdef double top[MAX_GROUPS]
        cdef double bottom[MAX_GROUPS]
        cdef char* rises[MAX_GROUPS]
        cdef char* falls[MAX_GROUPS]
        cdef Extremes extremes[MAX_GROUPS]
        cdef char* diagonal = self.slopes.reserve(8 * padded * (1 + 2 * MAX_GROUPS))
        cdef double unit = 0, typical = 0, violation, rise, fall, curvature, step, slack, up_to, down_to
        cdef double rounding = DBL_EPSILON if precise else FLT_EPSILON
        cdef int g, worst
        cdef char* row_i
        cdef char* row_j
        self.gain, self.n_steps = 0, 0

        for g in range(self.n_groups):
            top[g], bottom[g] = -INFINITY, INFINITY
        for i in range(n):
            g = members[i].group
            top[g] = max(top[g], members[i].residual + rise_offset(members[i].beta, members[i].high, self.epsilon))
            bottom[g] = min(bottom[g], members[i].residual + fall_offset(members[i].beta, members[i].low, self.epsilon))
        for g in range(self.n_groups):
            unit = max(unit, top[g] - bottom[g])
        if not unit > goal:
            return 0

        # Slopes are centred and measured in units of the first violation, so float32 holds them.
        for g in range(self.n_groups):
            rises[g], falls[g] = (
                at(diagonal, (1 + 2 * g) * padded, precise), at(diagonal, (2 + 2 * g) * padded, precise)
            )
            for i in range(padded):
                put(rises[g], i, -vector.absent, precise)
                put(falls[g], i, vector.absent, precise)
        for i in range(padded):
            put(diagonal, i, get(self.kernel.data, i * (self.stride + 1), precise) if i < n else 0, precise)
            typical += fabs(get(diagonal, i, precise)) / n
        for i in range(n):
            g = members[i].group
            self._move(
                i, members[i].beta, (members[i].residual - middle(top[g], bottom[g])) / unit, rises[g], falls[g], unit
            )
        for g in range(self.n_groups):
            extremes[g] = vector.advance(diagonal, diagonal, 0, rises[g], falls[g], padded)
        goal = max(goal / unit, reduction)

        while self.n_steps < max_steps:
            violation, worst = goal, -1
            for g in range(self.n_groups):
                rise = get(rises[g], extremes[g].rising, precise)
                if rise - extremes[g].lowest_fall > violation:
                    violation, worst = rise - extremes[g].lowest_fall, g
            if worst < 0:
                break
            i = extremes[worst].rising
            rise, row_i = get(rises[worst], i, precise), at(self.kernel.data, i * self.stride, precise)
            j = vector.partner(
                row_i, diagonal, falls[worst], get(diagonal, i, precise), rise, rounding * typical + 1e-30, padded
            )
            fall, row_j = get(falls[worst], j, precise), at(self.kernel.data, j * self.stride, precise)
            if not rise > fall:
                break

            curvature = get(diagonal, i, precise) + get(diagonal, j, precise) - 2 * get(row_i, j, precise)
            up_to = rise_limit(members[i].beta, members[i].high, self.epsilon)
            down_to = fall_limit(members[j].beta, members[j].low, self.epsilon)
            step = min(up_to - members[i].beta, members[j].beta - down_to)
            if curvature * step > (rise - fall) * unit:
                step = (rise - fall) * unit / curvature
            self.gain += step * ((rise - fall) * unit - 0.5 * step * curvature)
            self.n_steps += 1

            slack = SNAP * max(step, fabs(members[i].beta), fabs(members[j].beta))
            self._move(
                i, up_to if members[i].beta + step >= up_to - slack else members[i].beta + step,
                rise - rise_offset(members[i].beta, members[i].high, self.epsilon) / unit,
                rises[worst], falls[worst], unit,
            )
            self._move(
                j, down_to if members[j].beta - step <= down_to + slack else members[j].beta - step,
                fall - fall_offset(members[j].beta, members[j].low, self.epsilon) / unit,
                rises[worst], falls[worst], unit,
            )
            for g in range(self.n_groups):
                extremes[g] = vector.advance(row_i, row_j, step / unit, rises[g], falls[g], padded)
        return 0

    cdef inline void _move(
        self, Index k, double beta, double residual, char* rise, char* fall, double unit
    ) noexcept nogil:
        cdef Member* member = &self.members[k]
        cdef double absent = loops(self.precise).absent, epsilon = self.epsilon / unit
        member.beta = beta
        put(rise, k, max(residual + rise_offset(beta, member.high, epsilon), -absent), self.precise)
        put(fall, k, min(residual + fall_offset(beta, member.low, epsilon), absent), self.precise)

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
