"""The backend in this process, which solves by SMO. linear.py adds the other solvers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, is_sparse, largest, n_rows, take
from .._columns import in_columns, sparse_row, used_columns
from .._kernel.expansion import Expansion
from .._kernel.gram import GramMatrix
from .._kernel.kernel import Kernel
from .._kernel.matrix import StoredMatrix, kernel_matrix
from .._kernel.packing import Packed
from .._kernel.small import SmallMatrix
from .._kernel.transform import dense_cost
from .._linear.design import Design
from .._linear.layout import compressed_if_sparse
from .._linear.solver import LinearSolver
from .._native.pool import ThreadPool
from .._native.resources import default_cache_bytes
from .._qp.merging import merged, shared_back
from .._qp.options import Options
from .._qp.problem import Problem
from .._qp.result import Result, joined, taken
from .._smo.local import LocalVariables
from .._smo.solver import Solver
from .._smo.variables import Variables
from .backend import Backend, Method
from .layouts import Layouts
from .monitor import Monitor
from .storage import suits_storing

_ROWS_PER_TERM = 12  # up to which storing all of K in float64 costs less than SMO's rounds
# Below this, asking how much memory is free takes longer than it is worth.
_SMALL_CACHE_BYTES = 2**27
# Nominal nanoseconds of a small problem: its own, each variable's, and each kernel value's.
_PROBLEM_WORK, _VARIABLE_WORK, _VALUE_WORK = 1500, 250, 1.0
# And of packing its rows: its own, and each term's. A callable's own is a call.
_PACKING_WORK, _TERM_WORK, _CALL_WORK = 1000, 3, 1e5
_FLOAT64_COST = 2.3  # over float32's
_SUPPLIED_TERMS = 20  # what a supplied value costs, in features
_LINEAR_ROW_VALUES = 100  # each row of a linear problem costs about as much as this many values


@dataclass(slots=True)
class _Memory:
    """What one thread keeps from one problem to the next."""

    share: float  # of the cache's budget
    gram: GramMatrix | None
    solver: Solver | None = None
    linear: LinearSolver | None = None
    small: LocalVariables | None = None
    large: LocalVariables | None = None
    stored: StoredMatrix | None = None  # the large variables' matrix, if it is of that kind


class LocalBackend(Backend):
    """`centre` allows shifting the rows under the linear kernel, which is right when Σβ = 0.

    `intercept` is that of the problems, which must all have the same. `gram` is the memory for
    `Options.stores_matrix`, which a search hands from kernel to kernel. `pool` is that of a fit in
    progress, of which this backend solves one step.
    """

    def __init__(
        self,
        X: Any,
        kernel: Kernel,
        options: Options,
        monitor: Monitor,
        *,
        centre: bool = True,
        intercept: float | None = None,
        gram: GramMatrix | None = None,
        pool: ThreadPool | None = None,
    ) -> None:
        super().__init__(n_rows(X), kernel, options, monitor)
        self.pool = pool or self.pool
        self._X, self.is_sparse = X, is_sparse(X)
        self.n_features = None if kernel.type.is_callable else X.shape[1]
        centre, rows = centre and kernel.type.is_linear and intercept is None, X
        if kernel.type.is_linear:
            rows = compressed_if_sparse(X, self.pool)
        self.n_entries = getattr(rows, "size", 0)
        self._columns = used_columns(rows) if kernel.type.has_features else None
        rows = rows if self._columns is None else in_columns(rows, self._columns)
        self._layouts = Layouts(rows, kernel, self.pool, centre, intercept)
        self._n_terms = self.n_entries / self.n_rows if kernel.type.has_features else 0
        self._layouts.keeps_float32 = self.n_rows > self.most_small_rows
        self._memory = _Memory(1.0, gram)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        # A search's jobs refer to each other, and would keep these for long.
        self._memory.gram = self._layouts.shared = None

    def release(self) -> None:
        memory = self._memory
        memory.solver = memory.linear = memory.small = memory.large = memory.stored = None
        super().release()

    def forget_last_problem(self) -> None:
        """Keep the next problem from resuming the last, which may differ from run to run."""
        if self._memory.large is not None:
            self._memory.large.forget()

    def hand_over_to_threads(self) -> None:
        """Pack the rows on all the threads, and leave the whole budget to `for_thread`."""
        if not self.kernel.type.is_linear:
            self.packed()
        self.release()
        if self._memory.gram is not None:
            self._memory.gram.release()

    def for_thread(self, pool: ThreadPool, share: float, gram: GramMatrix) -> LocalBackend:
        """The same rows, with a pool and a share of the cache's budget of its own."""
        variant = self.variant(self.options)
        variant.pool, variant._memory = pool, _Memory(share, gram)
        return variant

    def packed(self) -> Packed:
        with self._layouts.lock:
            return self._layouts.packed

    def _design(self) -> Design:
        with self._layouts.lock:
            return self._layouts.design

    def shift_products(self) -> Array:
        with self._layouts.lock:
            return self._layouts.shift_products

    @property
    def shared(self) -> GramMatrix | None:
        """The Gram matrix that small problems share, if there is one."""
        return self._layouts.shared

    @property
    def calls_python(self) -> bool:
        """Whether solving needs a callable kernel, which may not be safe on several threads."""
        return self.kernel.type.is_callable and not self._layouts.shares_all

    @property
    def most_small_rows(self) -> float:
        """The largest problem that is solved as one working set."""
        sizes, per_term = self.options.sizes, 1 if self.kernel.type.is_linear else _ROWS_PER_TERM
        return max(sizes.small, min(per_term * self._n_terms, sizes.small_wide))

    def share_matrix(
        self,
        ids: Array,
        sizes: Array,
        n_uses: int = 1,
        gives_scores: bool = False,
        serves_any_gamma: bool = False,
    ) -> int:
        """Without the matrix, solving gives the same bits.

        Scoring does not. So if it `gives_scores`, neither the budget nor the clock has a say.
        """
        n, count, sizes = len(ids), len(sizes), sizes[sizes <= self.most_small_rows]
        if not (serves_any_gamma or n_uses * len(sizes) > 1) or self.kernel.type.is_precomputed:
            return 0
        rows, n_values = self.packed().rows, n_uses * float(sizes.dot(sizes))
        value_work = 0.5 * _FLOAT64_COST * rows.cost  # symmetry halves it
        own_work = _CALL_WORK if self.kernel.type.is_callable else _PACKING_WORK
        n_loads = n_uses * len(sizes)
        packing = own_work * n_loads + _TERM_WORK * self._n_terms * math.sqrt(n_loads * n_values)
        work = n * n * (value_work + _VALUE_WORK)
        if (
            not serves_any_gamma
            and work + 0.5 * _VALUE_WORK * n_values > packing + value_work * n_values
        ):
            return 0
        self._layouts.should_share = True
        if not gives_scores and (
            8 * n * n > self._cache_bytes(8 * n * n)
            or 1e-9 * work / self.pool.n_threads > 0.5 * self.monitor.seconds_left()
        ):
            return 0
        try:
            n_computed = (gram := GramMatrix()).share(rows, ids, self.pool, serves_any_gamma)
        except MemoryError:
            if gives_scores:
                raise
            return 0
        self._layouts.shared, self._memory.small = gram, None
        self._layouts.shares_all = len(sizes) == count
        return int(n_computed)

    def expected_work(self, sizes: Array) -> Array:
        terms = self._n_terms if self.kernel.type.has_features else _SUPPLIED_TERMS
        n, small_work = (
            sizes.astype(np.float64),
            _VALUE_WORK + dense_cost(terms) * (not self._layouts.should_share),
        )
        if largest(sizes) <= self.most_small_rows:
            return _PROBLEM_WORK + n * (_VARIABLE_WORK + n * small_work)
        depth = np.minimum(n, _LINEAR_ROW_VALUES) if self.kernel.type.is_linear else n
        row_work = np.where(n <= self.most_small_rows, n * small_work, depth * dense_cost(terms))
        return _PROBLEM_WORK + n * (_VARIABLE_WORK + row_work)

    def as_row(self, w: Array, may_be_dense: bool = False) -> Matrix:
        if self._columns is None:
            return super().as_row(w, may_be_dense)
        row = sparse_row(w, self._columns, self._X.shape[1])
        return row if self.is_sparse else row.toarray()

    def take(self, ids: Array) -> Any:
        return take(self._X, ids)

    def combine(self, ids: Array, beta: Array) -> Array:
        return self._design().combine(ids, beta, self.pool)[:-1]

    def matvec(
        self, ids: Array, sources: Array, coefficients: Array, is_float64: bool = True
    ) -> Array:
        rows, used = self.packed().rows, coefficients != 0
        is_float64 = is_float64 or not rows.has_float32
        expansion = Expansion(rows, sources[used], coefficients[used], is_float64, self.pool)
        return expansion.evaluate(rows, ids, self.pool)[:, 0]

    def _smo(self, n_rows: int) -> tuple[Solver, Variables]:
        memory, rows, stores = self._memory, self.packed().rows, self.options.stores_matrix
        memory.solver = memory.solver or Solver(self.pool, self.options.max_active_set)
        if n_rows <= self.most_small_rows:
            memory.small = memory.small or LocalVariables(SmallMatrix(rows, self.pool, self.shared))
            return memory.solver, memory.small
        if memory.large is None or stores != (memory.stored is not None):
            memory.large = memory.stored = None
            budget = 0
            if stores or rows.worth_caching:
                whole = 32 * (self.n_rows + 1024) * self.n_rows * self.options.n_threads
                held = self.shared.bytes_held if self.shared else 0
                budget = int(max(self._cache_bytes(whole + held) - held, 0) * memory.share)
            if stores:
                memory.stored = StoredMatrix(rows, self.pool, budget, memory.gram or GramMatrix())
            elif memory.gram is not None:
                budget = max(budget - memory.gram.bytes_held, 0)
            memory.large = LocalVariables(memory.stored or kernel_matrix(rows, self.pool, budget))
        if memory.stored is not None:
            # Computing all the values first gives the same bits, but finishes nothing for a while.
            seconds = 0.5e-9 * n_rows**2 * rows.cost / self.pool.n_threads
            memory.stored.precomputes = seconds < 0.5 * self.monitor.seconds_left()
        return memory.solver, memory.large

    def _cache_bytes(self, wanted: int) -> int:
        """The budget of all the threads' caches together, which need not pass `wanted`."""
        options = self.options
        if options.cache_megabytes is not None:
            total = int(min(options.cache_megabytes * 2**20, 2**60))
            return max(total - 16 * options.max_active_set**2, total // 2)
        return wanted if wanted < _SMALL_CACHE_BYTES else default_cache_bytes(options.n_threads)

    def _method_for(self, problem: Problem) -> Method:
        return self._by_size(problem, self.most_small_rows, self._solve_by_smo, self._solve_large)

    def _by_size(self, problem: Problem, limit: float, small: Method, large: Method) -> Method:
        """One method for the problems of up to `limit` rows, and another for the rest."""
        if len(problem.ends) == 1:
            return small if len(problem.ids) <= limit else large
        if 0 < (n_small := np.count_nonzero(problem.sizes <= limit)) < len(problem.ends):
            return partial(self._solve_apart, problem.sizes <= limit)
        return small if n_small else large

    def _solve_large(self, problem: Problem) -> Result:
        """By SMO, with the copies of a row as one variable."""
        with self._layouts.lock:
            copies = self._layouts.first_copies
        if copies is None:
            return self._solve_distinct(problem)
        fewer, places = merged(problem, copies)
        return shared_back(problem, fewer, self._solve_distinct(fewer), places)

    def _solve_distinct(self, problem: Problem) -> Result:
        """On the whole kernel matrix, if it is costly and most of it will be needed."""
        n, options = len(problem.ids), self.options
        is_cold = len(problem.ends) == 1 and problem.start is None and options.verifies
        may_store = is_cold and self.most_small_rows < n <= options.sizes.stored_alone
        if may_store and self.packed().rows.worth_caching:
            options = options._replace(stores_matrix=suits_storing(self, lambda: problem, n, 1))
        return self.variant(options)._solve_by_smo(problem)

    def _solve_apart(self, mask: Array, problem: Problem) -> Result:
        """Solve the problems of a mask and the others, each by their own method."""
        groups = mask.nonzero()[0], (~mask).nonzero()[0]
        results = [self._method_for(part)(part) for part in map(problem.take, groups)]
        return taken(joined(results), np.concatenate(groups).argsort())
