"""Where problems are solved: what the backend in this process and the one on a cluster share."""

import copy
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._arrays import Array, scatter
from .._kernel.kernel import Kernel
from .._kernel.packing import Packed
from .._native.blas import serial_blas
from .._native.pool import ThreadPool
from .._qp.options import Options
from .._qp.problem import Problem
from .._qp.result import Result
from .._smo.solver import Solver
from .._smo.variables import Variables
from .hard_margin import checked_hard_problem, hard_result
from .monitor import Monitor

_GUESSING_ROWS = 128  # enough to tell the rows near the boundary from those far inside
# Past this Σα times a kernel value, rounding moves a residual by about 0.1% of the margin.
_RESOLVABLE = 1e-4 / sys.float_info.epsilon
_UNRESOLVED_SHARE = 0.05  # of the targets' range: a stall above it means that there is no margin
FAILURES = ("precision_limit", "stalled")


class Backend(ABC):
    """Holds one data set under one kernel, and solves any number of problems on its rows.

    It is a context manager, whose threads end when it does.
    """

    n_features: int | None  # None under a callable kernel
    n_entries: int  # that X stores in this process
    is_sparse: bool

    def __init__(self, n_rows: int, kernel: Kernel, options: Options, monitor: Monitor) -> None:
        self.n_rows, self.kernel, self.monitor = n_rows, kernel, monitor
        self.options = options._replace(polishes=n_rows <= options.sizes.exact)
        self.pool = ThreadPool(options.n_threads, monitor.heartbeat)

    def __enter__(self) -> Self:
        serial_blas.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        serial_blas.__exit__()

    def release(self) -> None:
        """Give up the threads and any cache, until they are needed again."""
        self.pool.stop_threads()

    def variant(self, options: Options, monitor: Monitor | None = None) -> Self:
        """The same rows, threads and cache, with another tolerance or other limits."""
        variant = copy.copy(self)
        variant.options, variant.monitor = options, monitor or self.monitor
        return variant

    @abstractmethod
    def packed(self) -> Packed:
        """The rows for SMO or, on a cluster, a sample that is packed like them."""

    @abstractmethod
    def take(self, ids: Array) -> Any:
        """A copy of some of the user's rows."""

    @abstractmethod
    def matvec(
        self, ids: Array, sources: Array, coefficients: Array, is_float64: bool = True
    ) -> Array:
        """K[ids, sources] @ coefficients. Under the linear kernel, K is of the shifted rows."""

    @abstractmethod
    def combine(self, ids: Array, beta: Array) -> Array:
        """Σβx over the shifted rows."""

    @abstractmethod
    def _smo(self, n_rows: int) -> tuple[Solver, Variables]:
        """The solver, and the variables on which it solves a problem of this size."""

    def solve(self, problem: Problem) -> Result:
        """Solve within the fit's limits. Raises NotSeparableError for an unbounded problem."""
        if problem.is_hard:
            problem = checked_hard_problem(problem, self.kernel, self._squared_norm)
        result = self._method_for(problem)(problem)
        if problem.is_hard:
            result = hard_result(problem, result, self.n_rows, self._squared_norm)
        if result.report.status == "imprecise_alpha" and not result.shows_optimum(self.options.tol):
            return result.reporting(status="precision_limit")
        return self._with_cause(result)

    def _method_for(self, problem: Problem) -> Callable[[Problem], Result]:
        return self._solve_by_smo

    def _solve_by_smo(self, problem: Problem) -> Result:
        (solver, variables), monitor = self._smo(len(problem.ids)), self.monitor
        boxed, ceiling = self._boxed(problem) if problem.is_hard else (problem, math.inf)
        has_primal = self.kernel.is_semidefinite and not problem.is_hard
        ends = np.array([len(problem.ids)], np.intp)
        limits = monitor.seconds_left(), monitor.observer
        _, (result,) = solver.solve(
            variables, boxed, self.options, ends, *limits, has_primal, ceiling
        )
        if problem.is_hard and _is_unbounded(problem, result, ceiling):
            result = result.reporting(status="unbounded")
        if self.kernel.type.is_linear:
            return self._with_weights(problem, result)
        return result.without_noise(problem)

    def _boxed(self, problem: Problem) -> tuple[Problem, float]:
        """A hard problem with bounds beyond what float64 resolves, and the objective there."""
        resolvable = _RESOLVABLE / max(self.packed().rows.typical_value(), 1e-280)
        unit = float(abs(problem.target).max()) or 1.0
        box = 4 * resolvable * unit
        boxed = problem._replace(low=problem.low.clip(-box), high=problem.high.clip(max=box))
        return boxed, resolvable * unit**2

    def _with_weights(self, problem: Problem, result: Result) -> Result:
        """SMO's result under the linear kernel, with w and for the unshifted rows."""
        (_, largest, shift), beta = self.packed(), result.beta
        assert shift is not None
        # Recomputing w with another shift adds rounding error, and an error from Σβ ≠ 0.
        radius, leftover = math.sqrt(largest), 0.0 if problem.total else abs(float(beta.sum()))
        rounding = sys.float_info.epsilon * math.sqrt((beta @ beta) * (shift @ shift))
        noise = result.noise + 2 * radius * (
            rounding + leftover * (math.sqrt(shift @ shift) + radius)
        )
        result = result._replace(weights=self.combine(problem.ids, beta), noise=noise)
        unit = (result.biases[1] - result.biases[0]) / 2 if problem.is_relative else 1.0
        is_imprecise = result.report.violation + noise > self.options.tol * unit
        if is_imprecise and result.report.converged and not self.options.is_rough:
            result = result.reporting(status="imprecise_alpha")
        return result.without_noise(problem).unshifted(shift)

    def _with_cause(self, result: Result) -> Result:
        """Report "callback" where a callback caused "max_time" by leaving no time."""
        is_cut = result.report.status == "max_time" and self.monitor.stopped
        return result.reporting(status="callback") if is_cut else result

    def largest_value(self) -> float:
        """A bound on the kernel's values."""
        return self.packed().largest_value

    def rough_scores(self, ids: Array, coefficients: Array) -> Array:
        """A cheap estimate of K @ coefficients, up to scale, by which to guess support vectors."""
        if len(ids) < self.options.sizes.guessed_support:
            return scatter(len(ids))
        sums, count = np.cumsum(np.abs(coefficients)), _GUESSING_ROWS
        drawn = sums.searchsorted((np.arange(count) + scatter(count)) * sums[-1] / count)
        return self.matvec(ids, ids[drawn], np.sign(coefficients[drawn]), is_float64=False)

    def _squared_norm(self, ids: Array, beta: Array) -> float:
        """βᵀKβ in float64, for a β that sums to zero."""
        if self.kernel.type.is_linear:
            return float(np.square(self.combine(ids, beta)).sum())
        rounding = sys.float_info.epsilon * self.packed().rows.typical_value()
        return max(float((beta * self.matvec(ids, ids, beta)).sum()), rounding * float(beta @ beta))


def _is_unbounded(problem: Problem, result: Result, objective_limit: float) -> bool:
    report = result.report
    is_far = report.violation + result.noise > _UNRESOLVED_SHARE * np.ptp(problem.target)
    return report.dual >= objective_limit or (report.status in FAILURES and bool(is_far))
