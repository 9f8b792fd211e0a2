"""The residuals t − Kβ of some rows, kept up to date as the weights β of the *sources* change.

Active rows come first and follow every change. Frozen rows lie behind them in levels, and catch up
from the net change since their level froze. Each row carries its *doubt*: the summed squares of the
changes that it took in float32, from which its rounding error is estimated.
"""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport fabs, sqrt

# A warm start keeps the cache, so the swaps pile up. Past this many for each row, replaying them
# costs more than computing the columns again.
cdef Index SWAPS_PER_ROW = 8


@cython.final
cdef class Gradient:
    def __init__(self, Sweep sweep not None, Index cache_bytes, KernelTable table=None):
        self.sweep, self.sources = sweep, sweep.rows
        self.table = KernelTable() if table is None else table
        self.cache = ColumnCache(sweep, max(cache_bytes - self.table.bytes_held, 0))

    cdef int load(self, const Index* ids, Index n) except -1 nogil:
        """Start from zero residuals and weights. The rows are their own sources.

        `ids` are distinct, or a list of distinct ids twice over.
        """
        self.n = self.n_active = n
        self.ids.assign(ids, ids + n)
        self.residual.clear()
        self.residual.resize(n, 0)
        self.doubt.clear()
        self.doubt.resize(n, 0)
        self.source_ids.assign(ids, ids + n)
        self.weights.clear()
        self.weights.resize(n, 0)
        self.recorded.clear()
        self.recorded.resize(n, 0)
        self.recent_doubt, self.caution, self.has_twins = 0, 1, n > 1 and ids[0] == ids[n // 2]
        self.is_own_source = not self.has_twins
        self.levels.clear()
        self.journal.clear()
        self.cache.clear()
        self.table.n, self.caches = 0, self.sweep.rows.worth_caching
        self._clear_queue()
        return 0

    cdef int tabulate(self) except -1 nogil:
        """Compute all of K now, if the cache's budget allows. The rows must then keep their order."""
        with gil:
            self.table.sweep = self.sweep
        cdef Index growth = max(self.table.bytes_for(self.n) - self.table.bytes_held, 0)
        if self.cache.bytes_held + growth <= self.cache.budget:
            self.table.fill(self.ids.data(), self.n)
            self.cache.budget -= growth
        return 0

    cdef int use_sources(self, Rows sources, const Index* ids, Index n) except -1:
        """Take the sources from other rows of the same frame. Their numbers keep their weights."""
        self.sources, self.is_own_source = sources, False
        self.source_ids.assign(ids, ids + n)
        self.weights.resize(n)
        self.recorded.resize(n)
        return 0

    cdef int set_weight(self, Index source, double weight) except -1 nogil:
        """Queue a change, for `commit` to apply."""
        if self.recorded[source] < <Index>self.levels.size():
            self.recorded[source] = self.levels.size()
            self.journal.push_back(Record(source, self.weights[source]))
        self._queue(source, weight - self.weights[source])
        self.weights[source] = weight
        return 0

    cdef int commit(self, bint precise) except -1 nogil:
        self.recent_doubt += self._apply(0, self.n_active, precise)
        return 0

    cdef int commit_within(self, double allowance) except -1 nogil:
        return self.commit(self._needs_double(0, self.n_active, allowance))

    cdef void scale(self, double factor) noexcept nogil:
        """Multiply every weight and residual. No row may be frozen."""
        cdef Index k
        self.settle_doubt()
        for k in range(<Index>self.weights.size()):
            self.weights[k] *= factor
        for k in range(self.n):
            self.residual[k] *= factor
            self.doubt[k] *= factor * factor

    cdef int swap(self, Index front, Index back) except -1 nogil:
        self.ids[front], self.ids[back] = self.ids[back], self.ids[front]
        self.residual[front], self.residual[back] = self.residual[back], self.residual[front]
        self.doubt[front], self.doubt[back] = self.doubt[back], self.doubt[front]
        return self.cache.swap(front, back) if self.caches else 0

    cdef int freeze(self, Index n_active) except -1 nogil:
        self.settle_doubt()
        self.levels.push_back(Level(self.n_active, self.journal.size()))
        self.n_active = n_active
        return 0

    cdef int thaw(self, double allowance) except -1 nogil:
        """Make every row active, in float32 where the error stays within `allowance`."""
        cdef vector[Index] changed
        cdef Level level
        cdef Record record
        cdef Index source, position
        cdef double doubt
        self.settle_doubt()
        self.earlier.resize(self.weights.size())
        while not self.levels.empty():
            level = self.levels.back()
            while <Index>self.journal.size() > level.first_record:
                record = self.journal.back()
                self.journal.pop_back()
                self.earlier[record.source] = record.weight
                if self.recorded[record.source]:
                    self.recorded[record.source] = 0
                    changed.push_back(record.source)
            for source in changed:
                self._queue(source, self.weights[source] - self.earlier[source])
            doubt = self._apply(self.n_active, level.end, self._needs_double(self.n_active, level.end, allowance))
            for position in range(self.n_active, level.end):
                self.doubt[position] += doubt
            self.n_active = level.end
            self.levels.pop_back()
        if <Index>self.cache.swaps.size() > SWAPS_PER_ROW * self.n:
            self.cache.clear()
        return 0

    cdef double backlog(self) noexcept nogil:
        """A bound on the work of `thaw`."""
        cdef Index n_changed = min(self.journal.size(), self.weights.size())
        return self.sweep.rows.cost * (self.n - self.n_active) * n_changed

    cdef void settle_doubt(self) noexcept nogil:
        cdef Index position
        if self.recent_doubt:
            for position in range(self.n_active):
                self.doubt[position] += self.recent_doubt
        self.recent_doubt = 0

    cdef double uncertainty(self, Index position) noexcept nogil:
        """A generous estimate of a residual's error, once the doubt is settled."""
        cdef double exposure = self.sweep.rows.exposure(self.ids[position], not self.sweep.rows.has_single)
        return self.caution * exposure * sqrt(self.doubt[position])

    cdef double largest_exposure(self, bint precise) noexcept nogil:
        return self.sweep.rows.largest_exposure(precise)

    cdef double largest_uncertainty(self) noexcept nogil:
        cdef double most = 0, doubt
        for doubt in self.doubt:
            most = max(most, doubt)
        return self.caution * self.largest_exposure(not self.sweep.rows.has_single) * sqrt(most)

    cdef int recompute(
        self, const Index* positions, const double* targets, Index count, const Index* sources, Index n_shared
    ) except -1 nogil:
        """Replace some residuals by their values in float64, computed from nothing.

        The first n_shared of their rows are also the given sources.
        """
        cdef Index k
        cdef double error, expected, surprise = 0
        self.chosen_ids.resize(count)
        self.sums.assign(targets, targets + count)
        for k in range(count):
            self.chosen_ids[k] = self.ids[positions[k]]
        for k in range(<Index>self.weights.size()):
            self._queue(k, self.weights[k])
        self._merge_twins()
        cdef double size = sqrt(self._energy())
        if n_shared:
            self.own_weights.resize(n_shared)
            for k in range(n_shared):
                self.own_weights[k] = -self.weights[sources[k]]
            self.sweep.add_symmetric(self.chosen_ids.data(), self.own_weights.data(), n_shared, self.sums.data())
            self.sweep.add(
                self.chosen_ids.data() + n_shared, count - n_shared, self.sources, self.chosen_ids.data(),
                self.own_weights.data(), n_shared, True, self.sums.data() + n_shared,
            )
            self._queue_others(sources, n_shared)
        self.sweep.add(
            self.chosen_ids.data(), count, self.sources, self.key_ids.data(), self.changes.data(),
            self.keys.size(), True, self.sums.data(),
        )
        for k in range(count):
            error = fabs(self.sums[k] - self.residual[positions[k]])
            # The second term keeps float64's own rounding from looking like a surprise.
            expected = self.uncertainty(positions[k]) + 64 * (
                size * self.sweep.rows.exposure(self.chosen_ids[k], True) + DBL_EPSILON * fabs(targets[k])
            )
            if error > surprise * expected:
                surprise = error / expected
            self.residual[positions[k]], self.doubt[positions[k]] = self.sums[k], 0
        # Repeated rows repeat their errors, which then grow faster than the estimate assumes.
        self.caution *= max(1, 4 * min(surprise, 1e6))
        self._clear_queue()
        return 0

    cdef int _queue_others(self, const Index* sources, Index count) except -1 nogil:
        """Queue every weight but those of these sources."""
        cdef vector[char] left_out
        cdef Index k
        left_out.resize(self.weights.size())
        for k in range(count):
            left_out[sources[k]] = True
        self._clear_queue()
        for k in range(<Index>self.weights.size()):
            self._queue(k, 0 if left_out[k] else self.weights[k])
        return 0

    cdef bint _needs_double(self, Index start, Index end, double allowance) noexcept nogil:
        cdef Index step = 1 + (end - start) // 16, count = 0
        cdef double squares = 0
        while start < end:
            squares += self.sweep.rows.exposure(self.ids[start], False) ** 2
            count += 1
            start += step
        return squares * self._energy() > count * allowance * allowance

    cdef double _energy(self) noexcept nogil:
        cdef double total = 0
        cdef Index k
        for k in range(<Index>self.keys.size()):
            total += (self.changes[k] * self.sources.magnitude(self.key_ids[k])) ** 2
        return total

    cdef double _apply(self, Index start, Index end, bint precise) except -1 nogil:
        """Apply the queue to a range of positions, and return the doubt that this adds."""
        self._merge_twins()
        cdef bint coarsest = not (precise and self.sweep.rows.has_single)
        cdef double doubt = self._energy() * (1 if coarsest else (DBL_EPSILON / FLT_EPSILON) ** 2)
        if coarsest and self.table.n:
            self.table.add(self.keys.data(), self.changes.data(), self.keys.size(), self.residual.data())
        elif coarsest and self.caches:
            self.cache.add(
                self.ids.data(), start, end, self.sources, self.keys.data(), self.key_ids.data(),
                self.changes.data(), self.keys.size(), self.residual.data(),
            )
        else:
            self.sweep.add(
                self.ids.data() + start, end - start, self.sources, self.key_ids.data(), self.changes.data(),
                self.keys.size(), precise or not self.sweep.rows.has_single, self.residual.data() + start,
            )
        self._clear_queue()
        return doubt

    cdef inline int _queue(self, Index source, double change) except -1 nogil:
        if change != 0:
            self.keys.push_back(source)
            self.key_ids.push_back(self.source_ids[source])
            self.changes.push_back(-change)
        return 0

    cdef int _merge_twins(self) except -1 nogil:
        """Where two sources are the same row, queue the sum of their changes instead, if it is not 0."""
        cdef Index n = self.keys.size(), k, kept = 0
        if not self.has_twins:
            return 0
        self.first_entries.resize(self.sources.n_rows)
        for k in range(n - 1, -1, -1):
            self.first_entries[self.key_ids[k]] = k
        for k in range(n):
            if self.first_entries[self.key_ids[k]] < k:
                self.changes[self.first_entries[self.key_ids[k]]] += self.changes[k]
                self.changes[k] = 0
        for k in range(n):
            self.keys[kept], self.key_ids[kept], self.changes[kept] = self.keys[k], self.key_ids[k], self.changes[k]
            kept += self.changes[k] != 0
        self.keys.resize(kept)
        self.key_ids.resize(kept)
        self.changes.resize(kept)
        return 0

    cdef void _clear_queue(self) noexcept nogil:
        self.keys.clear()
        self.key_ids.clear()
        self.changes.clear()
