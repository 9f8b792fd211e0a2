"""The backend in this process. Under the linear kernel it chooses among the solvers."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, is_sparse, n_rows, take
from .._kernel.expansion import Expansion
from .._kernel.gram import GramMatrix
from .._kernel.kernel import Kernel
from .._kernel.matrix import StoredMatrix, kernel_matrix
from .._kernel.packing import MAX_GRAM_ROWS, Packed, largest_value, pack_training_rows
from .._kernel.supplied import PrecomputedRows
from .._lazy import cached_property
from .._linear.design import Design
from .._linear.layout import design_rows
from .._linear.solver import LinearSolver
from .._native.pool import ThreadPool
from .._native.resources import default_cache_bytes
from .._qp.options import Options
from .._qp.problem import Problem
from .._qp.result import STOPPED, Result
from .._smo.local import LocalVariables
from .._smo.solver import Solver
from .._smo.variables import Variables
from .backend import FAILURES, Backend
from .monitor import Monitor

# Past this C‖x‖², SMO is slow under the linear kernel however few the rows.
_SLOW_PRODUCT = 1e4
_SMALL_CACHE_BYTES = (
    2**27
)  # below this, asking how much memory is free takes longer than it is worth


class _Layouts:
    """The rows in each layout, packed when first needed and shared by all the threads."""

    def __init__(
        self, X: Any, kernel: Kernel, pool: ThreadPool, centre: bool, intercept: float | None
    ) -> None:
        self._X, self._kernel, self._pool = X, kernel, pool
        self._centre, self._intercept, self.lock = centre, intercept, threading.RLock()

    @cached_property
    def packed(self) -> Packed:
        return pack_training_rows(self._X, self._kernel, self._pool, self._centre)

    @cached_property
    def design(self) -> Design:
        return design_rows(self._X, self._intercept, self._centre)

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
    smo: tuple[Solver, Variables] | None = None
    stored: StoredMatrix | None = None  # the variables' matrix, if it is of that kind


class LocalBackend(Backend):
    """`centre` allows shifting the rows under the linear kernel, which is right when Σβ = 0.

    `intercept` is that of the problems, which must all have the same. `gram` is the memory for
    `Options.stores_matrix`, which a search hands from kernel to kernel.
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
    ) -> None:
        super().__init__(n_rows(X), kernel, options, monitor)
        self._X, self.is_sparse, self.n_entries = X, is_sparse(X), getattr(X, "size", 0)
        self.n_features = None if kernel.type.is_callable else X.shape[1]
        centre = centre and kernel.type.is_linear and intercept is None
        self._layouts = _Layouts(X, kernel, self.pool, centre, intercept)
        self._memory = _Memory(1.0, gram)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._memory.gram = None  # a search's jobs refer to each other, and would keep it for long

    def release(self) -> None:
        self._memory.smo = self._memory.stored = None
        super().release()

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

    def solve_many(self, problem: Problem, ends: Array) -> tuple[Array, list[Result]]:
        """Solve each run of variables, up to the next of `ends`, by SMO. Bounds are finite.

        Returns all of β, and each run's result.
        """
        (solver, variables), monitor = self._smo(int(ends[0])), self.monitor
        has_primal = self.kernel.is_semidefinite
        limits = monitor.seconds_left(), monitor.observer
        beta, results = solver.solve(variables, problem, self.options, ends, *limits, has_primal)
        return beta, list(map(self._with_cause, results)) if monitor.stopped else results

    def _smo(self, n_rows: int) -> tuple[Solver, Variables]:
        memory, rows, stores = self._memory, self.packed().rows, self.options.stores_matrix
        if memory.smo is None or stores != (memory.stored is not None):
            memory.smo = memory.stored = None
            budget = int(self._cache_bytes() * memory.share) if stores or rows.worth_caching else 0
            if stores:
                memory.stored = StoredMatrix(rows, self.pool, budget, memory.gram or GramMatrix())
            elif memory.gram is not None:
                budget = max(budget - memory.gram.bytes_held, 0)
            matrix = memory.stored or kernel_matrix(rows, self.pool, budget)
            memory.smo = Solver(self.pool, self.options.max_active_set), LocalVariables(matrix)
        if memory.stored is not None:
            # Computing all the values first gives the same bits, but finishes nothing for a while.
            seconds = 0.5e-9 * n_rows**2 * rows.cost / self.pool.n_threads
            memory.stored.precomputes = seconds < 0.5 * self.monitor.seconds_left()
        return memory.smo

    def _cache_bytes(self) -> int:
        """The budget of all the threads' caches together."""
        options = self.options
        if options.cache_megabytes is not None:
            total = int(min(options.cache_megabytes * 2**20, 2**60))
            return max(total - 16 * options.max_active_set**2, total // 2)
        whole = 32 * (self.n_rows + 1024) * self.n_rows * options.n_threads
        return whole if whole < _SMALL_CACHE_BYTES else default_cache_bytes(options.n_threads)

    def _method_for(self, problem: Problem) -> Callable[[Problem], Result]:
        may_choose = self.kernel.type.is_linear and self.options.method == "auto"
        return self._solve_linear if may_choose and problem.groups is None else self._solve_by_smo

    def _solve_linear(self, problem: Problem) -> Result:
        """Begin with the solver that suits the shape, and go on with the other if it fails."""
        n, sizes = len(problem.ids), self.options.sizes
        by_smo, by_weights = LocalBackend._solve_by_smo, LocalBackend._solve_by_weights
        is_wide = n <= self.n_entries / self.n_rows
        if problem.intercept is not None:
            if is_wide and self.n_rows <= MAX_GRAM_ROWS and (first := self._smo_start(problem)):
                return self._hand_over(first, by_weights, problem._replace(start=first.beta))
            return self._solve_by_weights(problem)
        bound = (problem.high - problem.low).max()
        if (is_wide and n <= 3 * sizes.linear_smo) or (
            n <= sizes.linear_smo and bound * self.packed().largest_value < _SLOW_PRODUCT
        ):
            result = self._solve_by_smo(problem)
        else:
            result = self._solve_by_weights(problem, persist=n > sizes.wide_linear_smo)
            if result.report.status == "stalled":
                result = self._hand_over(result, by_smo, problem._replace(start=result.beta))
        if result.report.method != "smo" or result.report.status not in FAILURES:
            return result
        again = self._hand_over(result, by_weights, problem)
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
        options = self.options._replace(steps_done=earlier.report.iterations)
        return method(self.variant(options), problem).after(earlier)

    def _solve_by_weights(self, problem: Problem, persist: bool = True) -> Result:
        design, monitor = self._design(), self.monitor
        limits = monitor.seconds_left(), monitor.observer
        solver = LinearSolver(design, self._squared_norms(), self.pool, self.options, *limits)
        return solver.solve(problem, persist).without_noise(problem).unshifted(design.shift)

    def _smo_start(self, problem: Problem) -> Result | None:
        """For a problem without the equality: SMO's solution, if the Gram matrix is at hand."""
        rows, n = self.packed().rows, len(problem.ids)
        if not isinstance(rows, PrecomputedRows):
            return None
        gram, slackened = _with_equality(rows.values[np.ix_(problem.ids, problem.ids)], problem)
        matrix = kernel_matrix(PrecomputedRows(gram, np.sqrt(gram.diagonal())), self.pool, 0)
        # These models count passes over the rows, and a pair step visits two of them.
        pass_steps, ends = (n + 1) // 2, np.array([n + 2], np.intp)
        max_iter = min(max(self.options.max_iter * pass_steps, -1), sys.maxsize // 2)
        _, (result,) = Solver(self.pool, self.options.max_active_set).solve(
            LocalVariables(matrix), slackened, self.options._replace(max_iter=max_iter), ends,
            self.monitor.seconds_left(), None, True,
        )  # fmt: skip
        n_passes = math.ceil(result.report.iterations / pass_steps)
        return result._replace(beta=result.beta[:n].copy()).reporting(
            iterations=n_passes, history=None
        )


def _with_equality(gram: Array, problem: Problem) -> tuple[Array, Problem]:
    """The matrix and the problem that SMO can take in place of one with a penalised intercept.

    Two more variables with zero rows take up whatever the others sum to. One only rises and the
    other only falls, and their targets cancel what ε would charge them.
    """
    assert problem.intercept is not None
    n, gram = len(gram), np.pad(gram + problem.intercept**2, (0, 2))
    gram[np.diag_indices(n)] += 0.0 if problem.diagonal is None else problem.diagonal
    start = np.zeros(n) if problem.start is None else problem.start
    slack, epsilon = -start.sum(), problem.epsilon
    return gram, Problem(
        np.arange(n + 2), np.append(problem.target, (epsilon, -epsilon)),
        np.append(problem.low, (0, -math.inf)), np.append(problem.high, (math.inf, 0)), epsilon,
        np.append(start, (max(slack, 0), min(slack, 0))), unit=problem.unit,
    )  # fmt: skip
