"""The backend in this process. Under the linear kernel it chooses among the solvers."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, dot, is_sparse, largest, n_rows, take
from .._columns import in_columns, sparse_row, used_columns
from .._kernel.copies import first_copies
from .._kernel.expansion import Expansion
from .._kernel.gram import GramMatrix
from .._kernel.kernel import Kernel
from .._kernel.matrix import StoredMatrix, kernel_matrix
from .._kernel.packing import Packed, largest_value, pack_training_rows
from .._kernel.small import SmallMatrix
from .._kernel.transform import dense_cost
from .._lazy import cached_property
from .._linear.crammer_singer import CrammerSinger, JointSolution
from .._linear.design import Design
from .._linear.l1 import solve_l1
from .._linear.layout import compressed_if_sparse, design_rows, rows_in_span, shifted_design
from .._linear.limits import Limits
from .._linear.solver import LinearSolver
from .._native.blas import serial_blas
from .._native.pool import ThreadPool
from .._native.resources import default_cache_bytes
from .._qp.merging import merged, shared_back
from .._qp.options import Options
from .._qp.problem import Problem
from .._qp.report import Reports
from .._qp.result import STOPPED, Result, joined, replaced, taken
from .._smo.local import LocalVariables
from .._smo.solver import Solver
from .._smo.variables import Variables
from .backend import FAILURES, Backend, Method, one_by_one
from .monitor import Monitor
from .storage import suits_storing

# Past this C‖x‖², SMO is slow under the linear kernel unless the problem is small.
_SLOW_PRODUCT = 1e4
_SMO_ROWS_PER_FEATURE = 4  # with fewer in a small problem, Newton's Hessian costs more than K
_ROWS_PER_TERM = 12  # up to which storing all of K in float64 costs less than SMO's rounds
_TEXT_COLUMNS = 1000  # from which coordinate descent is the quickest for short sparse rows
_MOST_LASSO_STEPS = 200  # after which a new step of the L1 problem gains more
_REPEATED_SHARE = 0.03  # of the rows, from which merging them saves more than it costs
_HARMLESS_NOISE = 1e-4  # of the tolerance
# Below this, asking how much memory is free takes longer than it is worth.
_SMALL_CACHE_BYTES = 2**27
# Nominal nanoseconds of a small problem: its own, each variable's, and each kernel value's.
_PROBLEM_WORK, _VARIABLE_WORK, _VALUE_WORK = 1500, 250, 1.0
# And of packing its rows: its own, and each term's. A callable's own is a call.
_PACKING_WORK, _TERM_WORK, _CALL_WORK = 1000, 3, 1e5
_FLOAT64_COST = 2.3  # over float32's
_SUPPLIED_TERMS = 20  # what a supplied value costs, in features
_LINEAR_ROW_VALUES = 100  # each row of a linear problem costs about as much as this many values


class _Layouts:
    """The rows in each layout, packed when first needed and shared by all the threads."""

    def __init__(
        self, X: Any, kernel: Kernel, pool: ThreadPool, centre: bool, intercept: float | None
    ) -> None:
        self.keeps_float32 = True
        self._X, self._kernel, self._pool = X, kernel, pool
        self._centre, self._intercept, self.lock = centre, intercept, threading.RLock()
        self.shared: GramMatrix | None = None  # of the rows of small problems
        self.should_share = False  # whether that pays, whatever memory and time allow
        self.shares_all = False  # whether there are no others

    @cached_property
    def packed(self) -> Packed:
        return pack_training_rows(
            self._X, self._kernel, self._pool, self._centre, self.keeps_float32
        )

    @cached_property
    def first_copies(self) -> Array | None:
        """Each row's first copy, if enough rows are repeated for merging them to pay."""
        if not self._kernel.type.has_features:
            return None
        firsts = first_copies(self._X, self._pool)
        n_repeated = np.count_nonzero(firsts != np.arange(len(firsts)))
        return firsts if n_repeated > _REPEATED_SHARE * len(firsts) else None

    @cached_property
    def design(self) -> Design:
        return design_rows(self._X, self._intercept, self._centre)

    @cached_property
    def shift_products(self) -> Array:
        shift, everyone = self.packed.shift, np.arange(n_rows(self._X))
        if shift is None or not np.count_nonzero(shift):
            return np.zeros(len(everyone))
        return shifted_design(self._X, shift, 0.0).multiply(
            everyone, np.append(shift, 0.0), self._pool
        )

    @cached_property
    def squared_norms(self) -> Array:
        norms = self.design.squared_norms(self._pool)
        largest_value(math.log10(norms.max() or 1), self._kernel)
        return norms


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
        self._layouts = _Layouts(rows, kernel, self.pool, centre, intercept)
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

    def _squared_norms(self) -> Array:
        with self._layouts.lock:
            return self._layouts.squared_norms

    def largest_value(self) -> float:
        is_linear = self.kernel.type.is_linear
        return float(self._squared_norms().max()) if is_linear else super().largest_value()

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
        if problem.l1_start is not None:
            return partial(one_by_one, self._solve_l1)
        if problem.intercept is not None:
            return self._begin_with_weights
        is_linear = self.kernel.type.is_linear and self.options.method == "auto"
        is_linear = is_linear and problem.groups is None
        limit, sizes = self.most_small_rows, self.options.sizes
        if is_linear and (len(problem.ends) > 1 or len(problem.ids) <= limit):
            if len(problem.ends) == 1:  # many share their kernel values
                d = self._X.shape[1] if self._X.shape[1] < _TEXT_COLUMNS else 0
                limit = min(limit, max(sizes.linear_smo, _SMO_ROWS_PER_FEATURE * d, self._n_terms))
            if problem.sizes.min() <= limit and self._is_slow(problem):
                limit = min(limit, max(sizes.ill_scaled_smo, self._n_terms))
        if len(problem.ends) == 1:
            n_small = int(len(problem.ids) <= limit)
        elif 0 < (n_small := int(np.count_nonzero(problem.sizes <= limit))) < len(problem.ends):
            return partial(self._solve_apart, problem.sizes <= limit)
        if not is_linear:
            return self._solve_by_smo if n_small else self._solve_large
        is_wide = largest(problem.sizes) <= min(2 * self._n_terms, sizes.direct_linear_smo)
        return self._begin_with_smo if n_small or is_wide else self._begin_with_weights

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

    def _is_slow(self, problem: Problem) -> bool:
        """Under the linear kernel, whether the rows are narrow and C‖x‖² is too large for SMO."""
        if self._n_terms >= largest(problem.sizes):
            return False
        return bool(
            largest(problem.high - problem.low) * self.packed().largest_value >= _SLOW_PRODUCT
        )

    def _solve_apart(self, mask: Array, problem: Problem) -> Result:
        """Solve the problems of a mask and the others, each by their own method."""
        groups = mask.nonzero()[0], (~mask).nonzero()[0]
        results = [self._method_for(part)(part) for part in map(problem.take, groups)]
        return taken(joined(results), np.concatenate(groups).argsort())

    def _begin_with_smo(self, problem: Problem) -> Result:
        """Under the linear kernel, where the other solver can go on if SMO fails."""
        result = self._solve_by_smo(problem)
        has_failed = result.reports.have(*FAILURES)
        if self._is_slow(problem):  # Σβx may cancel, and the other solver's w does not rest on it
            is_noisy = result.noise > _HARMLESS_NOISE * result.tolerance
            has_failed |= is_noisy & (result.zero == 0) & ~result.reports.have(*STOPPED)
        return _mended(problem, result, has_failed, self._after_failure)

    def _begin_with_weights(self, problem: Problem) -> Result:
        """By the linear solver, which may find that a method on the Gram matrix should go on."""

        def go_on(one: Problem, first: Result) -> Result:
            # A start that is worse than zero may be so large that its rounding outweighs β.
            resumed = one._replace(start=first.beta) if first.report.dual > 0 else one
            if one.intercept is not None:
                near = self._hand_over(first, LocalBackend._solve_in_span, resumed)
                resumed = one._replace(start=near.beta)
                return self._hand_over(near, LocalBackend._solve_by_weights, resumed)
            result = self._hand_over(first, LocalBackend._solve_by_smo, resumed)
            return self._after_failure(one, result) if result.report.status in FAILURES else result

        may_yield = largest(problem.sizes) <= self.options.sizes.wide_linear_smo
        result = self._solve_by_weights(problem, may_yield=may_yield)
        return _mended(problem, result, result.reports.have("stalled"), go_on)

    def _after_failure(self, problem: Problem, result: Result) -> Result:
        """Solve one problem by its weight vector, after SMO could not."""
        again = self._hand_over(result, LocalBackend._solve_by_weights, problem)
        last = again.report
        if last.status in STOPPED and last.dual < result.report.dual:
            return result.reporting(
                status=last.status, seconds=last.seconds, iterations=last.iterations
            )
        return again

    def _hand_over(
        self, earlier: Result, method: Callable[[LocalBackend, Problem], Result], problem: Problem
    ) -> Result:
        """Another solver's result, whose report and limit on steps cover the earlier one too."""
        before = earlier.report
        result = method(self.variant(self.options._replace(steps_done=before.iterations)), problem)
        reports = Reports.of([result.report.after(before)])
        return result._replace(reports=reports, work=result.work + earlier.work)

    def _solve_by_weights(self, problem: Problem, may_yield: bool = False) -> Result:
        design, monitor, memory = self._design(), self.monitor, self._memory
        memory.linear = memory.linear or LinearSolver(
            design, self._squared_norms(), self.pool, problem.intercept is None
        )
        limits = monitor.seconds_left(), monitor.observer
        result = memory.linear.solve(problem, self.options, *limits, may_yield).without_noise(
            problem
        )
        if not design.squared_shift:
            return result
        return result.unshifted(problem, np.array([dot(design.shift, w) for w in result.weights]))

    def _solve_in_span(self, problem: Problem) -> Result:
        """One problem on few rows, in coordinates of their own. Only β carries over."""
        rows = rows_in_span(self._design(), problem.ids, self.pool)
        problem = problem._replace(ids=np.arange(len(rows)), intercept=0.0)
        return self._on_rows(rows, self.options, self.monitor)._solve_by_weights(problem)

    def _on_rows(self, rows: Matrix, options: Options, monitor: Monitor) -> LocalBackend:
        """A backend for one step of this one's work, without an intercept."""
        return LocalBackend(rows, self.kernel, options, monitor, intercept=0.0, pool=self.pool)

    def _solve_l1(self, problem: Problem) -> Result:
        assert problem.l1_start is not None
        design, monitor, (start,) = self._design(), self.monitor, problem.l1_start
        self._squared_norms()  # which refuses rows whose squares overflow
        if not len(start):
            start = np.zeros(design.n_features + 1)
        elif self._columns is not None:
            start = start[np.append(self._columns, -1)]

        def lasso(rows: Matrix, model: Problem, tol: float) -> Array:
            options = self.options._replace(
                tol=tol, max_iter=_MOST_LASSO_STEPS, keeps_history=False
            )
            return self._on_rows(rows, options, monitor.unobserved()).solve(model).beta

        limits = Limits(self.options, monitor.seconds_left(), monitor.observer)
        with serial_blas:
            return solve_l1(design, self.pool, problem, start, self.options.tol, limits, lasso)

    def solve_jointly(
        self, ids: Array, labels: Array, bounds: Array, start: Array
    ) -> JointSolution:
        """Crammer and Singer's problem on these rows. Each class's weights end with its bias."""
        design, monitor = self._design(), self.monitor
        solver = CrammerSinger(design, self._squared_norms(), self.pool, ids, labels, bounds)
        limits = Limits(self.options, monitor.seconds_left(), monitor.observer)
        with serial_blas:
            if 2 * len(ids) < self._n_terms:  # in their span, the rows are short enough to factor
                short = design_rows(rows_in_span(design, ids, self.pool), 0.0)
                rows = short, short.squared_norms(self.pool), self.pool, np.arange(len(ids))
                start = CrammerSinger(*rows, labels, bounds).solve(start, self.options, limits).beta
            found = solver.solve(start, self.options, limits)
        found.weights[:, -1] *= design.intercept
        return found


def _mended(
    problem: Problem, result: Result, mask: Array, mend: Callable[[Problem, Result], Result]
) -> Result:
    """The result with each problem of a mask solved again."""
    if not len(numbers := mask.nonzero()[0]):
        return result
    again = [mend(problem.single(*k), taken(result, k)) for k in numbers[:, None]]
    return replaced(result, numbers, joined(again))
