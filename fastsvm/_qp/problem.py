"""The quadratic program that every model comes down to."""

from typing import NamedTuple

from .._arrays import Array


class Problem(NamedTuple):
    """The problem over the rows `ids`. Vectors are contiguous float64, with low ≤ 0 ≤ high."""

    ids: Array
    target: Array
    low: Array
    high: Array
    epsilon: float = 0.0
    start: Array | None = None  # a feasible β, whose sums the solution keeps; zero if absent
    total: float = 0.0  # what it sums to
    groups: Array | None = None  # a mask of the second group; one group if absent
    has_duplicates: bool = False  # whether the second half of `ids` repeats the first
    is_hard: bool = False  # whether infinite bounds may leave the objective unbounded
    level: float = 0.0  # what was subtracted from the targets, and belongs to the bias
    # What a violation is measured in.
    is_relative: bool = False  # whether in half the distance between the two groups' biases
    tol_share: float = 1.0  # of `tol`, for each group
    unit: float = 1.0  # of the targets or the weights, where that is below 1; `tol` shrinks with it
    # For the linear solvers only.
    diagonal: Array | None = None  # added to K's diagonal
    intercept: float | None = None  # if set, a constant feature of this value replaces the equality
