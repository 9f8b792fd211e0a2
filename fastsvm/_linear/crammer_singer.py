"""Crammer and Singer's problem: minimise ½ Σ‖w_k‖² + Σ bound · max_k ([k ≠ y] + w_kᵀx − w_yᵀx).

In the dual, w_k = Σ β_k x, and each row's β lies on a simplex (simplex.pyx). With the losses
G_k = [k ≠ y] + w_kᵀx, a row's violation is its largest G less the smallest of a class that is below
its limit. Coordinate descent goes first. If it is slow, proximal steps follow as in newton.pyx,
with the projection on the simplex in place of the clipping.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._native.pool import ThreadPool
from .._qp.options import Options
from .._qp.report import Report
from .contrasts import ContrastDesign
from .design import Design
from .hessian import newton_step
from .limits import Limits
from .simplex import descend_jointly, project
from .solver import growth

_MAX_FACTORED = 2500  # weights in all; the Hessian then takes 50 MB
# Coordinate descent may cost what Newton's method would: so many passes, with and without a
# factored Hessian, and so many nominal nanoseconds for each cubed weight.
_FACTORED_PASSES, _ITERATED_PASSES, _FACTORING_COST = 8, 150, 0.5
_ROUND_REDUCTION = 0.1  # of the violation, after which the classes that dropped out come back
_FIRST_PENALTY = 100  # over a typical squared norm
_MAX_NEWTON_STEPS, _MAX_IDLE_STEPS = 50, 8  # in one proximal step, and of those without progress
_LOOSE = 0.02  # of a proximal step's size: what Newton's method may leave ungained
_LEAST_VIOLATION = 1e-12  # that the projections reach reliably
# Scores count as zero within so many roundings, and this share of their largest term, as long as
# the roundings are this far below the margin.
_ZERO_ROUNDINGS, _CANCELLED, _CLEAR_ZERO = 256, 1e-9, 1e-6


class JointSolution(NamedTuple):
    """The weights by class, with the constant feature's last, and β by row and class."""

    weights: Array
    beta: Array
    report: Report
    is_zero: bool


class CrammerSinger:
    """Solves one problem on the rows `ids`, whose bounds are positive."""

    def __init__(
        self,
        design: Design,
        squared_norms: Array,
        pool: ThreadPool,
        ids: Array,
        labels: Array,
        bounds: Array,
    ) -> None:
        self._design, self._pool, self._ids, self._labels = design, pool, ids, labels
        self._bounds, self._norms = bounds, squared_norms[ids]
        self._own = np.arange(len(ids)), labels

    def solve(self, start: Array, options: Options, limits: Limits) -> JointSolution:
        """From any β, with a column for each class, to `tol` or to a limit."""
        beta, tol = project(start, self._labels, self._bounds), options.tol
        weights, n_idle, least, best_dual = self._combine(beta), 0, math.inf, -math.inf
        passes, method = self._affordable_passes(weights.size), "coordinate"
        penalty = _FIRST_PENALTY / (float(np.median(self._norms)) + self._design.intercept**2 or 1)
        while True:
            combined = self._combine(beta)
            weights = combined if method == "coordinate" else weights
            scores = self._scores(weights)
            violation, gap = self._measure(beta, scores)
            dual = float(beta[self._own].sum()) - 0.5 * float(np.square(combined).sum())
            gap += 0.5 * float(np.square(weights - combined).sum())
            noise, scale = self._noise(beta), np.abs(scores - scores.mean(axis=0)).mean()
            goal = 0 if options.polishes else tol * options.n_deviations * scale
            goal = min(tol, max(goal, 16 * noise + _LEAST_VIOLATION))
            has_gained = violation < 0.7 * least or dual > best_dual + 1e-9 * abs(dual)
            n_idle = 0 if has_gained or method == "coordinate" else n_idle + 1
            least, best_dual = min(least, violation), max(best_dual, dual)
            carried = violation  # as anyone would recompute it, from β alone
            if weights is not combined and (violation <= goal or n_idle):
                carried = max(violation, self._measure(beta, self._scores(combined))[0])
            report = limits.record(method, carried, dual, gap)
            is_last = n_idle > _MAX_IDLE_STEPS or not math.isfinite(violation)
            if carried + noise <= (tol if is_last else goal):
                is_zero = self._is_zero(beta, scores, noise)
                return JointSolution(
                    weights * (not is_zero), beta, limits.ended(report, "converged"), is_zero
                )
            is_optimal = violation <= tol and gap <= min(tol, 1e-3) * abs(dual)
            failure = "imprecise_alpha" if is_optimal else "precision_limit"
            if status := failure if is_last else limits.stop(report):
                return JointSolution(weights, beta, limits.ended(report, status), False)

            if passes > 0:
                done = descend_jointly(
                    self._design, self._pool, self._ids, self._labels, self._bounds, self._norms,
                    beta, weights, max(_ROUND_REDUCTION * violation, 0.5 * goal),
                    min(passes, limits.steps_left), limits.seconds_left, limits.n_steps,
                )  # fmt: skip
                limits.n_steps += min(math.ceil(done), limits.steps_left)
                passes -= done + 1
            else:
                method, first = "newton", limits.n_steps
                accuracy = 0.02 * goal if violation < 10 * goal or n_idle else math.inf
                beta, weights = self._proximal_step(
                    beta, weights, scores, penalty, accuracy, limits
                )
                penalty *= growth(limits.n_steps - first) if n_idle < 2 else 1

    def _is_zero(self, beta: Array, scores: Array, noise: float) -> bool:
        """Whether the scores are only the rounding of terms that cancel."""
        size, term = np.abs(scores).max(), np.abs(beta).max() * self._norms.max()
        rounding = _ZERO_ROUNDINGS * noise + _LEAST_VIOLATION
        return bool(term and size <= min(rounding, _CANCELLED * term) and rounding < _CLEAR_ZERO)

    def _affordable_passes(self, n_weights: int) -> float:
        if n_weights > _MAX_FACTORED:
            return _ITERATED_PASSES
        n_classes = n_weights / (self._design.n_features + 1)
        one_pass = len(self._ids) * n_classes * self._design.row_cost
        return min(_FACTORED_PASSES + _FACTORING_COST * n_weights**3 / one_pass, _ITERATED_PASSES)

    def _scores(self, weights: Array) -> Array:
        return np.column_stack([self._design.multiply(self._ids, w, self._pool) for w in weights])

    def _combine(self, beta: Array) -> Array:
        columns = np.ascontiguousarray(beta.T)
        return np.array([self._design.combine(self._ids, each, self._pool) for each in columns])

    def _losses(self, scores: Array) -> Array:
        """G, less the own class's, which no row's β can tell from G itself."""
        losses = scores + (1 - scores[self._own])[:, None]
        losses[self._own] = 0
        return losses

    def _are_free(self, beta: Array) -> Array:
        are_free = beta < 0
        are_free[self._own] = beta[self._own] < self._bounds
        return are_free

    def _measure(self, beta: Array, scores: Array) -> tuple[float, float]:
        """The violation and the duality gap."""
        losses = self._losses(scores)
        top = np.ascontiguousarray(losses.T).max(axis=0)
        violation = float(((top[:, None] - losses) * self._are_free(beta)).max())
        return violation, max(float(self._bounds @ top + np.vdot(beta, losses)), 0.0)

    def _noise(self, beta: Array) -> float:
        """What rounding in someone else's Σβx could add to the violation."""
        norms = self._norms + self._design.intercept**2
        return (
            4
            * sys.float_info.epsilon
            * math.sqrt((np.square(beta[self._own]) @ norms) * norms.max())
        )

    def _proximal_step(
        self,
        centre: Array,
        weights: Array,
        scores: Array,
        penalty: float,
        accuracy: float,
        limits: Limits,
    ) -> tuple[Array, Array]:
        """Newton steps on the weights. `accuracy` is in the units of a score."""
        penalties = penalty * self._bounds / self._bounds.max()
        # Each row's largest loss is its zero, or a large penalty would cost its β their digits.
        losses = self._losses(scores)
        tops = self._own[0], losses.argmax(axis=1)
        values = centre - penalties[:, None] * (losses - losses[tops][:, None])
        beta, radius = project(values, self._labels, self._bounds), math.sqrt(self._norms.max() + 1)
        last_size, is_settled = math.inf, False
        for _ in range(min(_MAX_NEWTON_STEPS, limits.steps_left)):
            descent = self._combine(beta) - weights
            size = radius * math.sqrt(np.vdot(descent, descent))
            # On one piece a Newton step is nearly exact, so what is left after it is rounding.
            is_done = accuracy < math.inf and (
                size <= accuracy or (is_settled and size > 0.5 * last_size)
            )
            if (is_done and last_size < math.inf) or limits.seconds_left <= 0:
                break
            are_free = self._are_free(beta)
            contrasts = ContrastDesign(self._design, self._ids, are_free, penalties)
            is_factored = weights.size <= _MAX_FACTORED
            step = newton_step(
                contrasts, self._pool, contrasts.weights, descent.ravel(), is_factored
            )
            step, limits.n_steps = step.reshape(weights.shape), limits.n_steps + 1
            if not (decrement := float(np.vdot(step, descent))) > 0:
                break
            moves = self._scores(step)
            moves -= moves[tops][:, None]
            line = _Line(
                values, penalties[:, None] * moves, moves, beta, float(np.vdot(step, step))
            )
            length, values, beta = line.search(decrement, self._labels, self._bounds)
            weights, last_size = weights + length * step, size
            is_settled = np.array_equal(are_free, self._are_free(beta))
            distance = float(np.square(beta - centre).sum(axis=1) @ (1 / penalties))
            if accuracy == math.inf and (is_settled or decrement <= _LOOSE * distance):
                break
        return beta, weights


class _Line(NamedTuple):
    """A Newton step, along which the values before projection fall by `changes`."""

    values: Array
    changes: Array
    moves: Array  # of the scores
    beta: Array
    squared_norm: float

    def search(self, decrement: float, labels: Array, bounds: Array) -> tuple[float, Array, Array]:
        """The length, up to 1, at which the slope is near zero, and the values and β there."""
        length, short, long = 1.0, (0.0, -decrement), (1.0, 0.0)
        for attempt in range(40):
            values = self.values - length * self.changes
            beta = project(values, labels, bounds)
            slope = (
                length * self.squared_norm
                - decrement
                - float(np.vdot(beta - self.beta, self.moves))
            )
            if abs(slope) <= 0.1 * decrement or (slope < 0 and length == 1) or attempt == 39:
                break
            short, long = ((length, slope), long) if slope < 0 else (short, (length, slope))
            share = short[1] / (short[1] - long[1])  # the secant's, kept off the ends
            length = short[0] + min(max(share, 0.2), 0.8) * (long[0] - short[0])
        return length, values, beta
