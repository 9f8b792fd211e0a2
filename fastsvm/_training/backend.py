"""Where problems are solved: what the backend in this process and the one on a cluster share."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._arrays import Array, Matrix, dot, largest, scatter
from .._columns import sparse_row
from .._kernel.kernel import Kernel
from .._kernel.packing import Packed
from .._native.blas import BlasLimit
from .._native.pool import ThreadPool
from .._qp.feasibility import continued
from .._qp.options import Options
from .._qp.problem import Problem, scattered_runs
from .._qp.result import Result, joined
from .._qp.runs import run_lengths
from .._smo.solver import Solver
from .._smo.variables import Variables
from .hard_margin import checked_hard_problem, hard_result
from .monitor import Monitor

_GUESSING_ROWS = 128  # enough to tell the rows near the boundary from those far inside
# Past this Σα times a kernel value, rounding moves a residual by about 0.1% of the margin.
_RESOLVABLE = 1e-4 / sys.float_info.epsilon
_UNRESOLVED_SHARE = 0.05  # of the targets' range: a stall above it means that there is no margin
# A model may leave w to its support vectors if that moves a score by under this share of `tol`.
_IMPLICIT_ERROR = 1e-6
# No one plots more lines than this, and their histories would outweigh the model.
_MOST_HISTORIES = 1000
FAILURES = ("precision_limit", "stalled")

Method = Callable[[Problem], Result]


class Backend(ABC):
    """Holds one data set under one kernel, and solves any number of problems on its rows.

    It is a context manager, whose threads end when it does.
    """

    n_features: int | None  # None under a callable kernel
    n_entries: int  # that X stores in this process
    is_sparse: bool

    def __init__(self, n_rows: int, kernel: Kernel, options: Options, monitor: Monitor) -> None:
        self.n_rows, self.kernel, self.monitor = n_rows, kernel, monitor
        is_few = n_rows <= options.sizes.exact
        self.options = options._replace(polishes=is_few)
        self.pool = ThreadPool(options.n_threads, monitor.heartbeat)
        # NumPy's products go to BLAS too, but those of so few rows are too short for its threads.
        self.blas_limit = BlasLimit(self.pool, is_few and not kernel.type.is_callable)

    def __enter__(self) -> Self:
        self.blas_limit.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        self.blas_limit.__exit__()

    def release(self) -> None:
        """Give up the threads and any cache, until they are needed again."""
        self.pool.stop_threads()

    def for_models_of(self, n_problems: int) -> Self:
        """The backend for models with so many problems each."""
        options = self.options
        if n_problems <= options.sizes.exact_problems:
            return self
        return self.variant(
            options._replace(polishes=False, keeps_history=n_problems <= _MOST_HISTORIES)
        )

    def variant(self, options: Options, monitor: Monitor | None = None) -> Self:
        """The same rows, threads and cache, with another tolerance or other limits."""
        variant = object.__new__(type(self))
        vars(variant).update(vars(self), options=options, monitor=monitor or self.monitor)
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

    def share_matrix(self, ids: Array, sizes: Array, n_uses: int = 1) -> int:
        """Announce problems of these sizes, among rows that come in the order of `ids`.

        Returns the number of kernel values that were computed for them to share.
        """
        return 0

    def expected_work(self, sizes: Array) -> Array:
        """Rough nominal nanoseconds for problems of these sizes, by which to schedule them."""
        return np.full(len(sizes), math.inf)

    def as_row(self, w: Array, may_be_dense: bool = False) -> Matrix:
        """What `combine` gave, as a row like the user's."""
        return (
            sparse_row(w, np.arange(len(w)), len(w))
            if self.is_sparse and not may_be_dense
            else w[None]
        )

    def solve(self, problem: Problem) -> Result:
        """Solve within the fit's limits. Raises NotSeparableError for an unbounded problem."""
        if problem.is_hard:
            problem = checked_hard_problem(problem, self.kernel, self._squared_norm)
        result = self._method_for(problem)(problem)
        if problem.is_hard:
            result = hard_result(problem, result, self.n_rows, self._squared_norm)
        if self.kernel.type.is_linear and (are := result.reports.have("imprecise_alpha")).any():
            is_unproved = are & ~result.shows_optimum(self.options.tol)
            result = result.reporting(is_unproved, status="precision_limit")
        if self.monitor.stopped:  # a callback causes "max_time" by leaving no time
            return result.reporting(result.reports.have("max_time"), status="callback")
        return result

    @abstractmethod
    def _method_for(self, problem: Problem) -> Method:
        """What solves these problems."""

    def _solve_by_smo(self, problem: Problem) -> Result:
        (solver, variables), monitor = self._smo(largest(problem.sizes)), self.monitor
        boxed, ceiling = self._boxed(problem) if problem.is_hard else (problem, math.inf)
        has_primal = self.kernel.is_semidefinite and not problem.is_hard
        limits = monitor.seconds_left(), monitor.observer
        result = solver.solve(variables, boxed, self.options, *limits, has_primal, ceiling)
        if problem.is_hard:
            result = result.reporting(_are_unbounded(problem, result, ceiling), status="unbounded")
        if self.kernel.type.is_linear:
            return self._unshifted(problem, result)
        return result.without_noise(problem)

    def _boxed(self, problem: Problem) -> tuple[Problem, float]:
        """A hard problem with bounds beyond what float64 resolves, and the objective there."""
        resolvable = _RESOLVABLE / max(self.packed().rows.typical_value(), 1e-280)
        unit = float(abs(problem.target).max()) or 1.0
        box = 4 * resolvable * unit
        boxed = problem._replace(low=problem.low.clip(-box), high=problem.high.clip(max=box))
        return boxed, resolvable * unit**2

    def _unshifted(self, problem: Problem, result: Result) -> Result:
        """SMO's result under the linear kernel, for the user's rows, with w where needed."""
        (_, largest, shift), beta, epsilon = self.packed(), result.beta, sys.float_info.epsilon
        assert shift is not None
        # Recomputing w with another shift adds rounding error, and an error from Σβ ≠ 0.
        radius, distance, squares = (
            math.sqrt(largest),
            math.sqrt(dot(shift, shift)),
            problem.sums(beta**2),
        )
        leftover = np.abs(problem.sums(beta)) * (problem.total == 0)
        rounding = epsilon * distance * np.sqrt(squares)
        noise = result.noise + 2 * radius * (rounding + leftover * (distance + radius))
        unit = (result.biases[:, 1] - result.biases[:, 0]) / 2 if problem.is_relative else 1.0
        is_imprecise = result.reports.rows["violation"] + noise > self.options.tol * unit
        if not self.options.is_rough and is_imprecise.any():
            is_imprecise &= result.reports.have("converged")
            result = result.reporting(is_imprecise, status="imprecise_alpha")

        shift_products, weights = self.shift_products(), result.weights.copy()
        offsets, error = np.zeros(len(noise)), math.inf
        if shift_products is not None:
            offsets = problem.sums(beta * shift_products.take(problem.ids))
            error = (epsilon * np.sqrt(squares * problem.sizes) + leftover) * (
                distance + radius
            ) ** 2
        for k in ((error > _IMPLICIT_ERROR * result.tolerance) & (result.zero == 0)).nonzero()[0]:
            run = slice(problem.ends[k - 1] if k else 0, problem.ends[k])
            weights[k] = self.combine(problem.ids[run], beta[run])
            offsets[k] = dot(shift, weights[k])
        result = result._replace(weights=weights, noise=noise).without_noise(problem)
        return result.unshifted(problem, offsets * (result.zero == 0))

    def shift_products(self) -> Array | None:
        """Under the linear kernel: each shifted row's product with the shift, if it is known."""
        return None

    def largest_value(self) -> float:
        """A bound on the kernel's values."""
        return self.packed().largest_value

    def rough_scores(self, ids: Array, ends: Array, coefficients: Array) -> Array:
        """A cheap estimate of K @ coefficients in each run, by which to guess support vectors."""
        scores, count = scattered_runs(ends), _GUESSING_ROWS
        for k in (run_lengths(ends) >= self.options.sizes.guessed_support).nonzero()[0]:
            run = slice(ends[k - 1] if k else 0, ends[k])
            own, signed = ids[run], coefficients[run]
            sums = np.cumsum(np.abs(signed))
            drawn = sums.searchsorted((np.arange(count) + scatter(count)) * sums[-1] / count)
            scores[run] = self.matvec(own, own[drawn], np.sign(signed[drawn]), is_float64=False)
        return scores

    def _squared_norm(self, ids: Array, beta: Array) -> float:
        """βᵀKβ in float64, for a β that sums to zero."""
        if self.kernel.type.is_linear:
            return float(np.square(self.combine(ids, beta)).sum())
        rounding = sys.float_info.epsilon * self.packed().rows.typical_value()
        return max(float((beta * self.matvec(ids, ids, beta)).sum()), rounding * float(beta @ beta))


def one_by_one(method: Method, problem: Problem) -> Result:
    """Solve many problems by a method that takes one."""
    results: list[Result] = []
    last = problem
    for number in range(len(problem.ends)):
        one = problem.single(number)
        if number and one.growth:
            one = one._replace(start=continued(last, results[-1].beta, one, one.growth))
        results.append(method(last := one._replace(growth=0.0)))
    return joined(results)


def _are_unbounded(problem: Problem, result: Result, objective_limit: float) -> Array:
    rows, has_failed = result.reports.rows, result.reports.have(*FAILURES)
    is_far = rows["violation"] + result.noise > _UNRESOLVED_SHARE * np.ptp(problem.target)
    return (rows["dual"] >= objective_limit) | (has_failed & is_far)
