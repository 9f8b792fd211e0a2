"""What goes into a solver, and what comes out."""

from __future__ import annotations

from dataclasses import dataclass

from .._arrays import Array
from .report import Report

ROUGH_TOL = 0.15


@dataclass(slots=True)
class Problem:
    """The problem over the rows `ids`. Vectors are contiguous float64, with low ≤ 0 ≤ high."""

    ids: Array
    target: Array
    low: Array
    high: Array
    epsilon: float = 0.0
    start: Array | None = None  # feasible; zero if absent
    steps_done: int = (
        0  # by an interrupted solve that this one resumes; they count towards max_iter
    )
    total: float = 0.0  # what the start sums to
    groups: Array | None = None  # a mask of the second group; one group if absent
    relative: bool = False  # whether `tol` is in units of half the distance between the two biases
    hard: bool = False  # whether infinite bounds may leave the objective unbounded
    tol_share: float = 1.0  # of `tol`, for each group
    audited: bool = (
        True  # whether float64 has to confirm the violation, as it must for a final model
    )
    rough: bool = False  # whether scores good to about `ROUGH_TOL` will do
    # Whether so many problems share these ids that every kernel column is worth keeping, whole.
    stores_all: bool = False
    tabulates: bool = False  # and whether there is time to compute them all before the first step
    # For the linear solver only:
    diagonal: Array | None = None  # added to K's diagonal
    intercept: float | None = None  # if set, a constant feature of this value replaces the equality


@dataclass(frozen=True, slots=True)
class Settings:
    """How far to solve, and with what."""

    tol: float = 1e-3
    max_iter: int = -1
    shrinking: bool = True
    cache_megabytes: float | None = None
    n_threads: int = 1
    method: str = "auto"


@dataclass(slots=True)
class Result:
    """A solver's answer. A row's score is its target - residual + bias."""

    beta: Array
    residual: Array
    biases: tuple[float, float]  # of each group
    squared_norm: float  # βᵀKβ
    report: Report
    noise: float  # what float64's rounding could add to the violation
    weights: Array | None = None  # w, under the linear kernel
