"""The backend under the linear kernel, which chooses among the solvers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, dot, largest
from .._kernel.kernel import Kernel
from .._linear.crammer_singer import CrammerSinger, JointSolution
from .._linear.l1 import solve_l1
from .._linear.layout import design_rows, rows_in_span
from .._linear.limits import Limits
from .._linear.solver import LinearSolver
from .._native.blas import serial_blas
from .._qp.options import Options
from .._qp.problem import Problem
from .._qp.report import Reports
from .._qp.result import STOPPED, Result, joined, replaced, taken
from .backend import FAILURES, Method, one_by_one
from .local import LocalBackend
from .monitor import Monitor

# Past this C‖x‖², SMO is slow under the linear kernel unless the problem is small.
_SLOW_PRODUCT = 1e4
_SMO_ROWS_PER_FEATURE = 4  # with fewer in a small problem, Newton's Hessian costs more than K
_TEXT_COLUMNS = 1000  # from which coordinate descent is the quickest for short sparse rows
_MOST_LASSO_STEPS = 200  # after which a new step of the L1 problem gains more
_LASSO_PASSES = 2500  # what conjugate gradients cost on a lasso, whose free set keeps changing
_HARMLESS_NOISE = 1e-4  # of the tolerance


def local_backend(
    X: Any, kernel: Kernel, options: Options, monitor: Monitor, **settings: Any
) -> LocalBackend:
    """The kind of backend that suits the kernel. The settings are those of `LocalBackend`."""
    kind = LinearBackend if kernel.type.is_linear else LocalBackend
    return kind(X, kernel, options, monitor, **settings)


class LinearBackend(LocalBackend):
    """Small problems go to SMO and the others to the linear solver, and either may hand over."""

    def _squared_norms(self) -> Array:
        with self._layouts.lock:
            return self._layouts.squared_norms

    def largest_value(self) -> float:
        return float(self._squared_norms().max())

    def _method_for(self, problem: Problem) -> Method:
        if problem.l1_start is not None:
            return partial(one_by_one, self._solve_l1)
        if problem.intercept is not None:
            return self._begin_with_weights
        if self.options.method != "auto" or problem.groups is not None:
            return super()._method_for(problem)
        limit, sizes = self.most_small_rows, self.options.sizes
        if len(problem.ends) == 1:  # many would share their kernel values
            d = self._X.shape[1] if self._X.shape[1] < _TEXT_COLUMNS else 0
            limit = min(limit, max(sizes.linear_smo, _SMO_ROWS_PER_FEATURE * d, self._n_terms))
        if problem.sizes.min() <= limit and self._is_slow(problem):
            limit = min(limit, max(sizes.ill_scaled_smo, self._n_terms))
        is_wide = largest(problem.sizes) <= min(2 * self._n_terms, sizes.direct_linear_smo)
        large = self._begin_with_smo if is_wide else self._begin_with_weights
        return self._by_size(problem, limit, self._begin_with_smo, large)

    def _is_slow(self, problem: Problem) -> bool:
        """Whether the rows are narrow and C‖x‖² is too large for SMO."""
        if self._n_terms >= largest(problem.sizes):
            return False
        return bool(
            largest(problem.high - problem.low) * self.packed().largest_value >= _SLOW_PRODUCT
        )

    def _begin_with_smo(self, problem: Problem) -> Result:
        """The linear solver goes on where SMO fails."""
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
                near = self._hand_over(first, LinearBackend._solve_in_span, resumed)
                resumed = one._replace(start=near.beta)
                return self._hand_over(near, LinearBackend._solve_by_weights, resumed)
            result = self._hand_over(first, LinearBackend._solve_by_smo, resumed)
            return self._after_failure(one, result) if result.report.status in FAILURES else result

        may_yield = largest(problem.sizes) <= self.options.sizes.wide_linear_smo
        result = self._solve_by_weights(problem, may_yield=may_yield)
        return _mended(problem, result, result.reports.have("stalled"), go_on)

    def _after_failure(self, problem: Problem, result: Result) -> Result:
        """Solve one problem by its weight vector, after SMO could not."""
        again = self._hand_over(result, LinearBackend._solve_by_weights, problem)
        last = again.report
        if last.status in STOPPED and last.dual < result.report.dual:
            return result.reporting(
                status=last.status, seconds=last.seconds, iterations=last.iterations
            )
        return again

    def _hand_over(
        self, earlier: Result, method: Callable[[LinearBackend, Problem], Result], problem: Problem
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

    def _on_rows(self, rows: Matrix, options: Options, monitor: Monitor) -> LinearBackend:
        """A backend for one step of this one's work, without an intercept."""
        return LinearBackend(rows, self.kernel, options, monitor, intercept=0.0, pool=self.pool)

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
                tol=tol,
                max_iter=_MOST_LASSO_STEPS,
                descent_passes=_LASSO_PASSES,
                keeps_history=False,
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
