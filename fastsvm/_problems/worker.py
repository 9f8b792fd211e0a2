"""Gives each problem to the solver that suits it."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._arrays import Array, is_sparse
from .._kernel.crew import Crew
from .._kernel.expansion import Expansion
from .._kernel.given import PrecomputedRows
from .._kernel.rows import Rows
from .._kernel.table import KernelTable
from .._solvers.linear import LinearSolver
from .._solvers.problem import STOPPED, Problem, Result, shows_optimum
from .._solvers.shard import Shard
from .._solvers.smo import Run, SmoSolver, largest_block
from .._solvers.variables import Variables
from .hard_margin import conclude_hard_problem
from .kernels import MAX_TABULATED_ROWS

if TYPE_CHECKING:
    from .trainer import Trainer

# Past this C‖x‖², SMO is slow under the linear kernel however few the rows.
_CRAWLING_PRODUCT = 1e4
_FAILURES = ("precision_limit", "stalled")


class Worker:
    """The solvers of one thread or team, which keep their memory from one problem to the next."""

    def __init__(
        self, trainer: Trainer, crew: Crew, cache_share: float, table: KernelTable | None = None
    ) -> None:
        self.trainer, self.crew, self._cache_share, self.table = trainer, crew, cache_share, table
        self._smo: SmoSolver | None = None

    def release(self) -> None:
        """Give up the kernel cache and the threads, until they are needed again."""
        self._smo = None
        self.crew.dismiss()

    def solve(self, problem: Problem) -> Result:
        """Solve within the fit's limits. Raises NotSeparableError for an unbounded problem."""
        trainer = self.trainer
        if problem.hard and not trainer.kernel.is_semidefinite:
            raise ValueError(
                f"C=inf needs a positive semidefinite kernel, and this {trainer.kernel.name} "
                "kernel is not. Use a finite C."
            )
        if problem.hard and problem.start is not None and problem.start.any():
            # No bound reins in a start that is far too large, so take its best multiple up to 1.
            start, used = problem.start, np.flatnonzero(problem.start)
            gain = float(problem.target @ start) - problem.epsilon * float(np.abs(start).sum())
            norm = self.squared_norm(problem.ids[used], start[used])
            problem = replace(
                problem, start=start * (max(gain / norm, 0) if gain < 0.9 * norm else 1)
            )
        may_choose = trainer.kernel.name == "linear" and trainer.settings.method == "auto"
        result = (
            self._solve_linear(problem)
            if may_choose and problem.groups is None
            else self._by_smo(problem)
        )
        if problem.hard:
            conclude_hard_problem(problem, result, trainer.n_rows, self.squared_norm)
        report = result.report
        if report.status == "imprecise_alpha" and not shows_optimum(report, trainer.settings.tol):
            report.status = "precision_limit"
        return result

    def _solve_linear(self, problem: Problem) -> Result:
        n, X, sizes = len(problem.ids), self.trainer.X, self.trainer.settings.sizes
        is_wide = n <= (X.nnz / X.shape[0] if is_sparse(X) else X.shape[1])
        if problem.intercept is not None:
            if is_wide and X.shape[0] <= MAX_TABULATED_ROWS and (start := self._smo_start(problem)):
                return _handed_over(
                    start, self._by_linear_solver, replace(problem, start=start.beta)
                )
            return self._by_linear_solver(problem)
        bound = (problem.high - problem.low).max()
        if (is_wide and n <= 3 * sizes.linear_smo) or (
            n <= sizes.linear_smo and bound * self.trainer.packed()[1] < _CRAWLING_PRODUCT
        ):
            result = self._by_smo(problem)
        else:
            result = self._by_linear_solver(problem, persist=n > sizes.wide_linear_smo)
            if result.report.status == "stalled":
                result = _handed_over(result, self._by_smo, replace(problem, start=result.beta))
        if result.report.method != "smo" or result.report.status not in _FAILURES:
            return result
        again = _handed_over(result, self._by_linear_solver, problem)
        if again.report.status in STOPPED and again.report.dual < result.report.dual:
            result.report.status, result.report.seconds = again.report.status, again.report.seconds
            result.report.iterations = again.report.iterations
            return result
        return again

    def _by_linear_solver(self, problem: Problem, persist: bool = True) -> Result:
        trainer, design = self.trainer, self.trainer.design()
        solver = LinearSolver(
            design, trainer.squared_norms(), self.crew, trainer.settings, self._polishing,
            self._seconds_left(), trainer.monitor.observer,
        )  # fmt: skip
        return _unshifted(_without_noise(problem, solver.solve(problem, persist)), design.shift)

    def _by_smo(self, problem: Problem) -> Result:
        trainer = self.trainer
        result, (_, largest, shift) = self._run_smo(problem), trainer.packed()
        if trainer.kernel.name != "linear":
            return _without_noise(problem, result)
        assert shift is not None
        result.weights = trainer.combine(problem.ids, result.beta, self.crew)
        # Whoever sums the rows with another shift, or none, meets rounding and what is left of Σβ.
        beta, radius = result.beta, math.sqrt(largest)
        leftover = 0.0 if problem.total else abs(float(beta.sum()))
        rounding = sys.float_info.epsilon * math.sqrt((beta @ beta) * (shift @ shift))
        result.noise += 2 * radius * (rounding + leftover * (math.sqrt(shift @ shift) + radius))
        if (
            result.report.converged
            and not (problem.rough or problem.relative)
            and result.report.violation + result.noise > trainer.settings.tol
        ):
            result.report.status = "imprecise_alpha"
        return _unshifted(_without_noise(problem, result), shift)

    def _run_smo(self, problem: Problem) -> Result:
        trainer = self.trainer
        return self.smo().solve(
            problem, trainer.settings, self._seconds_left(), trainer.monitor.observer
        )

    def solve_series(self, problem: Problem, ends: Array) -> tuple[Array, list[Run]]:
        """As `SmoSolver.solve_series`, within the fit's limits."""
        settings, monitor = self.trainer.settings, self.trainer.monitor
        return self.smo().solve_series(
            problem, ends, settings, monitor.seconds_left(), monitor.observer
        )

    def smo(self) -> SmoSolver:
        """The SMO solver on the trainer's packed rows."""
        if self._smo is None:
            rows, budget = self.trainer.packed()[0], self.trainer.cache_bytes() * self._cache_share
            self._smo = self._new_smo(Shard(rows, self.crew, int(budget), self.table), rows)
        return self._smo

    def _smo_start(self, problem: Problem) -> Result | None:
        """For a problem without the equality: SMO's solution, if the whole kernel matrix is stored.

        Two more variables with zero rows take up whatever the others sum to. One only rises and
        the other only falls, and their targets cancel what ε would charge them.
        """
        rows, n = self.trainer.packed()[0], len(problem.ids)
        if not isinstance(rows, PrecomputedRows) or problem.intercept is None:
            return None
        table = np.pad(rows.values[np.ix_(problem.ids, problem.ids)] + problem.intercept**2, (0, 2))
        table[np.diag_indices(n)] += 0.0 if problem.diagonal is None else problem.diagonal
        start = np.zeros(n) if problem.start is None else problem.start
        slack, epsilon = -start.sum(), problem.epsilon
        slackened = Problem(
            np.arange(n + 2), np.append(problem.target, (epsilon, -epsilon)),
            np.append(problem.low, (0, -math.inf)), np.append(problem.high, (math.inf, 0)), epsilon,
            np.append(start, (max(slack, 0), min(slack, 0))), unit=problem.unit,
        )  # fmt: skip
        rows = PrecomputedRows(table, np.sqrt(table.diagonal()))
        solver = self._new_smo(Shard(rows, self.crew, 0), rows)
        # These models count passes over the rows, and a pair step visits two of them.
        settings, pass_steps = self.trainer.settings, (n + 1) // 2
        settings = replace(
            settings, max_iter=min(max(settings.max_iter * pass_steps, -1), sys.maxsize // 2)
        )
        result = solver.solve(slackened, settings, self._seconds_left())
        result.beta, result.report.history = result.beta[:n].copy(), None
        result.report.iterations = math.ceil(result.report.iterations / pass_steps)
        return result

    def _new_smo(self, variables: Variables, rows: Rows) -> SmoSolver:
        trainer = self.trainer
        return SmoSolver(
            variables, self.crew, largest_block(trainer.settings),
            typical_value=rows.typical_value(), semidefinite=trainer.kernel.is_semidefinite,
            polishing=self._polishing,
        )  # fmt: skip

    @property
    def _polishing(self) -> bool:
        return self.trainer.n_rows <= self.trainer.settings.sizes.exact

    def _seconds_left(self) -> float:
        return self.trainer.monitor.seconds_left()

    def expand(
        self, ids: Array, sources: Array, coefficients: Array, precise: bool = True
    ) -> Array:
        """K[ids, sources] @ coefficients. Under the linear kernel, K is of the shifted rows."""
        rows, used = self.trainer.packed()[0], coefficients != 0
        precise = precise or not rows.has_single
        expansion = Expansion(rows, sources[used], coefficients[used], precise, self.crew)
        return expansion.evaluate(rows, ids, self.crew)[:, 0]

    def squared_norm(self, ids: Array, beta: Array) -> float:
        """βᵀKβ in float64, for a β that sums to zero."""
        if self.trainer.kernel.name == "linear":
            return float(np.square(self.trainer.combine(ids, beta, self.crew)).sum())
        rounding = sys.float_info.epsilon * self.trainer.packed()[0].typical_value()
        return max(float((beta * self.expand(ids, ids, beta)).sum()), rounding * float(beta @ beta))


def _handed_over(earlier: Result, solve: Callable[[Problem], Result], problem: Problem) -> Result:
    """Another solver's result, whose report and limit on steps cover the earlier one too."""
    result = solve(replace(problem, steps_done=earlier.report.iterations))
    before, report = earlier.report, result.report
    result.work += earlier.work
    report.seconds += before.seconds
    report.kernel_values += before.kernel_values
    report.cached_values += before.cached_values
    if report.history is not None:
        report.history[:, 0] += before.seconds
        if before.history is not None:
            report.history = np.vstack((before.history, report.history))
    return result


def _without_noise(problem: Problem, result: Result) -> Result:
    """If the optimum is w = 0, make it exactly that. β stays, since it is the certificate."""
    if result.zero:
        result.residual, result.squared_norm = problem.target.copy(), 0.0
        result.biases = exact_bias(result.biases[0], result.zero), result.biases[1]
        result.weights = None if result.weights is None else np.zeros_like(result.weights)
    return result


def exact_bias(bias: float, zero: float) -> float:
    """Zero for a bias that differs from it only by `Result.zero`, so that its sign is not noise."""
    return 0.0 if abs(bias) <= zero else bias


def _unshifted(result: Result, shift: Array) -> Result:
    """The result for the caller's rows, from the one for shifted rows."""
    assert result.weights is not None
    offset = float(shift @ result.weights)
    result.biases = (result.biases[0] - offset, result.biases[1] - offset)
    result.residual -= offset
    return result
