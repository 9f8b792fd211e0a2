"""The L1 penalty: minimise ‖w‖₁ + Σ ½ c · max(0, 1 − y wᵀx)², by proximal Newton steps.

On the rows J that have a loss, and over a working set of features, the objective is a lasso. That
is the package's own problem, with w as its β, ε = 1, and the columns of X_J as its rows. So the
usual solvers take each step, and their zeros are exact.

The violation is the largest entry of the least subgradient: with g = Σ βx for β = y · c · loss, it
is |g − sign w| where w is not zero, and |g| − 1 where it is.
"""

import math
import sys
from collections.abc import Callable

import numpy as np

from .._arrays import Array, Matrix
from .._native.pool import ThreadPool
from .._qp.problem import Problem, one_run
from .._qp.report import Reports
from .._qp.result import Result
from .design import Design
from .hessian import gram_root
from .limits import Limits

# The working set has the features in use, and as many violators again, or at least this many.
_LEAST_NEW = 100
# Each lasso is only a model of the objective, so it aims for a share of the violation. Under a
# large C one row can make that huge while the penalty is unresolved, so it aims lower each time
# too, down to a share of `tol`.
_STEP_REDUCTION, _TIGHTENING, _LAST_AIM = 0.1, 0.5, 0.2
_LASSO_PASSES = 40  # over its rows, that a typical one takes with their transposition
_MAX_IDLE_STEPS = 6  # without progress, after which rounding is the cause
_LEAST_GAIN = 1e-7  # of the objective, which counts as progress
_USUAL_STEPS = 20  # before which it is not worth measuring the rounding
_FLAT_SLOPE = 0.1  # of the first, at which a line search ends
_SUFFICIENT_GAIN = 0.01  # of what the lasso promises, for its whole step to be taken

# From rows, a problem on them and a tolerance, the solution.
Lasso = Callable[[Matrix, Problem, float], Array]


def solve_l1(
    design: Design,
    pool: ThreadPool,
    problem: Problem,
    start: Array,
    tol: float,
    limits: Limits,
    lasso: Lasso,
) -> Result:
    """`problem` is the dual of the squared hinge under L2, which has the same rows and losses."""
    assert problem.diagonal is not None
    used, first_work = (problem.low < problem.high).nonzero()[0], pool.work
    ids, y, costs, w = problem.ids[used], problem.target[used], 1 / problem.diagonal[used], start
    n_idle, least, lowest, aim = 0, math.inf, math.inf, math.inf
    while True:
        slacks = 1 - y * design.multiply(ids, w, pool) if w.any() else np.ones(len(ids))
        losses = np.maximum(slacks, 0)
        alpha = costs * losses
        pull = design.combine(ids, y * alpha, pool)
        support, excess = w.nonzero()[0], np.abs(pull) - 1
        excess[support] = np.abs(pull[support] - np.sign(w[support]))
        violation, loss = max(float(excess.max()), 0.0), 0.5 * float(alpha @ losses)
        primal = float(np.abs(w[support]).sum()) + loss
        share = 1 / max(float(np.abs(pull).max()), 1)  # of α, which is then feasible in the dual
        dual = min(share * float(alpha.sum()) - share**2 * loss, primal)
        report = limits.record("newton", violation, dual, primal - dual)
        n_idle = 0 if violation < 0.7 * least or primal < (1 - _LEAST_GAIN) * lowest else n_idle + 1
        least, lowest = min(least, violation), min(lowest, primal)
        rows, status = (slacks > 0).nonzero()[0], None
        if violation <= tol or n_idle or limits.n_steps > _USUAL_STEPS:
            floor = _rounding(design, ids[rows], costs[rows], w)
            # Whoever recomputes the violation has errors of their own, which partly cancel.
            if violation + 4 * floor / math.sqrt(len(rows) + 1) <= tol:
                status = "converged"
            elif n_idle > _MAX_IDLE_STEPS or (n_idle and violation < floor):
                status = "precision_limit"
        if status := status or limits.stop(report):
            break

        excess[support] = 0
        violators, count = (excess > 0).nonzero()[0], max(len(support), _LEAST_NEW)
        if len(violators) > count:
            violators = violators[np.argsort(-excess[violators], kind="stable")[:count]]
        columns = np.sort(np.append(support, violators))
        step, limits.n_steps = np.zeros(len(w)), limits.n_steps + 1
        step[columns] = -w[columns]
        if len(rows):
            compact = _lasso_rows(design, pool, ids[rows], costs[rows], columns)
            numbers, now = np.arange(len(columns)), w[columns]
            target = pull[columns] + compact @ (now @ compact)
            box = np.full(len(columns), 2 * primal)  # no optimum's ‖w‖₁ is above the objective
            model = Problem(numbers, one_run(numbers), target, -box, box, 1.0, now, intercept=0.0)
            aim = max(min(_STEP_REDUCTION * violation, _TIGHTENING * aim), _LAST_AIM * tol)
            step[columns] += lasso(compact, model, aim)
        moves = y * design.multiply(ids, step, pool)
        w = w + _step_length(w[columns], step[columns], slacks, moves, costs) * step

    beta, residual = np.zeros(len(problem.ids)), problem.target.copy()
    beta[used], residual[used], bias = y * alpha, y * slacks, float(w[-1]) * design.intercept
    squared_norm, noise, tolerance, zero = np.array([[w @ w], [0], [tol], [0]])
    return Result(
        beta, residual + bias, problem.ends, Reports.of([limits.ended(report, status)]),
        np.array([[bias, 0.0]]), squared_norm, noise, tolerance, zero,
        np.array([pool.work - first_work]), np.fromiter([w[:-1]], object, 1),
    )  # fmt: skip


def _lasso_rows(
    design: Design, pool: ThreadPool, ids: Array, costs: Array, columns: Array
) -> Matrix:
    """The weighted columns as rows or, if that is cheaper, shorter rows with the same products."""
    width = design.n_features + 1
    transposed = _LASSO_PASSES * len(ids) * design.row_cost * len(columns) / width
    if len(ids) * design.outer_cost + width**2 + _LASSO_PASSES * len(columns) ** 2 < transposed:
        return gram_root(design, pool, ids, costs, columns)
    return design.transposed(ids, np.sqrt(costs), columns)


def _step_length(w: Array, step: Array, slacks: Array, moves: Array, costs: Array) -> float:
    """1 if that gains enough, which keeps the lasso's zeros. Otherwise the best length."""
    losses, after = np.maximum(slacks, 0), np.maximum(slacks - moves, 0)
    if not np.count_nonzero(after[losses == 0]):  # the lasso is then no less than the objective
        return 1.0
    penalty = float((np.abs(w + step) - np.abs(w)).sum())
    promised = penalty - float((costs * losses) @ moves)
    if (
        penalty + 0.5 * float((costs * (after - losses)) @ (after + losses))
        <= _SUFFICIENT_GAIN * promised
    ):
        return 1.0
    # The other rows keep their losses all the way, and add a constant to the curvature.
    stays, crosses = (losses > 0) & (after > 0), (losses > 0) != (after > 0)
    forces, short, long = costs * moves, 0.0, 1.0
    first, curvature = float(forces[stays] @ slacks[stays]), float(forces[stays] @ moves[stays])
    slacks, moves, forces = slacks[crosses], moves[crosses], forces[crosses]
    while True:
        length = 0.5 * (short + long)
        slope = np.sign(w + length * step) @ step + length * curvature - first
        slope -= forces @ np.maximum(slacks - length * moves, 0)
        # Just past the minimum, the row that ends the step has joined J.
        if 0 <= slope <= -_FLAT_SLOPE * promised or not short < length < long or long < 1e-18:
            return length
        short, long = (length, long) if slope < 0 else (short, length)


def _rounding(design: Design, ids: Array, costs: Array, w: Array) -> float:
    """How far the rounding of w, or of the scores, can move the gradient on these rows."""
    sizes = np.sqrt(design.column_squares(ids, costs))
    return sys.float_info.epsilon * float(
        sizes.max() * (sizes @ np.abs(w) + math.sqrt(costs.sum()))
    )
