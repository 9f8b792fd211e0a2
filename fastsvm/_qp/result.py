"""What a solver returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._arrays import Array
from .problem import Problem
from .report import Report, Reports
from .runs import run_lengths, select_runs

STOPPED = ("max_iter", "max_time", "callback")  # the statuses of a fit that the user ended
_ZERO_LEVEL = 16  # times the scores' rounding: the most that they can average where w = 0

# A `Result` or `Fits`. Both begin with two vectors that have a run for each problem, the runs' ends
# and the reports. Every later field is an array with an entry for each problem.
Runs = TypeVar("Runs", bound=Any)


class Result(NamedTuple):
    """A solver's answers to a `Problem`. From `reports` on, there is an entry for each problem."""

    beta: Array
    residual: Array
    ends: Array
    reports: Reports
    biases: Array  # a column for each group
    squared_norm: Array  # βᵀKβ
    noise: Array  # what float64's rounding could add to the violation
    tolerance: Array  # the violation that the solver aimed for, in the problem's own scale
    zero: Array  # if the optimum is w = 0, the rounding error of a score; otherwise 0
    work: Array  # nominal nanoseconds, which are the same in every run
    # Objects. Under the linear kernel: w, or None where Σβx gives it to within rounding.
    weights: Array

    @property
    def report(self) -> Report:
        """The report on the only problem."""
        (report,) = self.reports
        return report

    def scores(self, problem: Problem) -> Array:
        """f(x) for each of the problems' rows, held out or not."""
        return problem.target - self.residual + problem.each(self.biases[:, 0])

    def reporting(self, where: Any = True, **fields: Any) -> Result:
        """The same solutions, with these fields changed in the reports of a mask."""
        return self._replace(reports=self.reports.changed(where, **fields))

    def shows_optimum(self, tol: float) -> Array:
        """Whether the duality gap is within a share `tol` of the objective, and a thousandth."""
        rows = self.reports.rows
        return rows["has_gap"] & (rows["gap"] <= min(tol, 1e-3) * np.abs(rows["dual"]))

    def without_noise(self, problem: Problem) -> Result:
        """Where the optimum is w = 0, make it exactly that. β stays, as the certificate."""
        if not np.count_nonzero(self.zero):
            return self
        # Far from the origin, a real w can give all the rows one score that is not zero.
        is_used = problem.low < problem.high
        levels = problem.sums((problem.target - self.residual) * is_used) / problem.sums(is_used)
        zero = self.zero * (
            (np.abs(levels) <= _ZERO_LEVEL * self.zero) | (problem.intercept is not None)
        )
        is_zero, biases, weights = zero > 0, self.biases.copy(), self.weights.copy()
        biases[np.abs(biases[:, 0]) <= zero, 0] = 0  # only rounding gave these a sign
        for k in is_zero.nonzero()[0]:
            weights[k] = None if weights[k] is None else np.zeros_like(weights[k])
        return self._replace(
            residual=np.where(problem.each(is_zero), problem.target, self.residual),
            biases=biases,
            squared_norm=np.where(is_zero, 0.0, self.squared_norm),
            zero=zero,
            weights=weights,
        )

    def unshifted(self, problem: Problem, offsets: Array) -> Result:
        """Under the linear kernel, from shifted rows to the user's. An offset is wᵀshift."""
        residual = self.residual - problem.each(offsets)
        return self._replace(residual=residual, biases=self.biases - offsets[:, None])


def explicit(weights: Array) -> list[int]:
    """The problems that have a w in `Result.weights`."""
    return [k for k, w in enumerate(weights.tolist()) if w is not None]


def taken(record: Runs, numbers: Array) -> Runs:
    """Some of a record's problems."""
    first, second, ends, *others = record
    places, ends = select_runs(ends, numbers)
    chosen = (each.take(numbers, 0) for each in others)
    return type(record)(first.take(places), second.take(places), ends, *chosen)


def joined(records: Sequence[Runs]) -> Runs:
    """The problems of some records, one record after the other."""
    if len(records) == 1:
        return records[0]
    first, second, ends, reports, *others = zip(*records, strict=True)
    new_ends = np.concatenate([run_lengths(each) for each in ends]).cumsum()
    vectors = np.concatenate(first), np.concatenate(second), new_ends
    return type(records[0])(*vectors, Reports.joined(reports), *map(np.concatenate, others))


def replaced(record: Runs, numbers: Array, others: Runs) -> Runs:
    """The record with those of `others` in place of these problems."""
    order = np.arange(len(record.ends))
    order[numbers] = len(order) + np.arange(len(numbers))
    return taken(joined([record, others]), order)
