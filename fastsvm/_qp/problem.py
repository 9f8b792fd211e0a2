"""The quadratic program that every model comes down to."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, scatter
from .runs import run_lengths, run_sums, select_runs

_BY_VARIABLE = ("ids", "target", "low", "high", "start", "groups", "diagonal")
_BY_PROBLEM = ("total", "level", "unit", "growth", "gamma_factor")


class Problem(NamedTuple):
    """One problem over the rows `ids`, or many in a row, each up to the next of `ends`.

    Vectors are contiguous float64, with low ≤ 0 ≤ high. A field of type Any is one number for all
    the problems, or an array with one for each.
    """

    ids: Array
    ends: Array
    target: Array
    low: Array
    high: Array
    epsilon: float = 0.0
    start: Array | None = None  # a feasible β, whose sums the solution keeps; zero if absent
    total: Any = 0.0  # what it sums to
    groups: Array | None = None  # a mask of the second group; one group if absent
    has_duplicates: bool = False  # whether the second half of a problem's ids repeats the first
    is_hard: bool = False  # whether infinite bounds may leave the objective unbounded
    level: Any = 0.0  # what was subtracted from the targets, and belongs to the bias
    # If positive, the problem is the one before it with bounds this many times as large, and starts
    # from that one's solution.
    growth: Any = 0.0
    gamma_factor: Any = 1.0  # on the kernel's γ; other than 1 only with a Gram matrix of arguments
    # What a violation is measured in.
    is_relative: bool = False  # whether in half the distance between the two groups' biases
    tol_share: float = 1.0  # of `tol`, for each group
    unit: Any = 1.0  # of the targets or the weights, where that is below 1; `tol` shrinks with it
    # For the linear estimators only.
    diagonal: Array | None = None  # added to K's diagonal
    intercept: float | None = None  # if set, a constant feature of this value replaces the equality
    # If set, the penalty is ‖w‖₁, and this has a row for each problem with the w to start from.
    l1_start: Array | None = None

    @property
    def sizes(self) -> Array:
        """Each problem's number of variables."""
        return run_lengths(self.ends)

    def sums(self, values: Array) -> Array:
        """From a value for each variable, the sum for each problem."""
        return run_sums(values, self.ends)

    def each(self, values: Any) -> Any:
        """From a value for each problem, something that broadcasts to the variables."""
        return values if np.size(values) == 1 else values.repeat(self.sizes)

    def take(self, numbers: Array) -> Problem:
        """Some of the problems, in any order and any number of times."""
        places, ends = select_runs(self.ends, numbers)
        fields = {"ends": ends}
        for names, chosen in ((_BY_VARIABLE, places), (_BY_PROBLEM, numbers)):
            for name in names:
                if isinstance(values := getattr(self, name), np.ndarray):
                    fields[name] = values.take(chosen)
        if self.l1_start is not None:
            fields["l1_start"] = self.l1_start[numbers]
        if "growth" in fields:
            fields["growth"] *= np.diff(numbers, prepend=numbers[0]) == 1
        return self._replace(**fields)  # type: ignore[arg-type]

    def single(self, number: int) -> Problem:
        """One of the problems, with plain numbers in place of arrays."""
        one = self if len(self.ends) == 1 else self.take(np.array([number], np.intp))
        return one._replace(**{name: np.ravel(getattr(one, name)).item() for name in _BY_PROBLEM})


def one_run(ids: Array) -> Array:
    """`Problem.ends` for a single problem."""
    return np.array([len(ids)], np.intp)


def scattered_runs(ends: Array) -> Array:
    """`scatter` for each run."""
    lengths = run_lengths(ends)
    return scatter(lengths.max()).take(np.arange(ends[-1]) - (ends - lengths).repeat(lengths))
