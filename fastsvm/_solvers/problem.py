"""What goes into a solver, and what comes out."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._arrays import Array
from .report import Report

STOPPED = ("max_iter", "max_time", "callback")  # the statuses of a fit that the user ended
ROUGH_TOL = 0.15
# The scores' scale, in mean absolute deviations. At the default `tol`, ten of them hold the
# violation to 1% of a typical difference between scores, and leave the stop alone on ordinary
# problems.
_DEVIATIONS, _ROUGH_DEVIATIONS = 10.0, 1.5


@dataclass(slots=True)
class Problem:
    """The problem over the rows `ids`. Vectors are contiguous float64, with low ≤ 0 ≤ high."""

    ids: Array
    target: Array
    low: Array
    high: Array
    epsilon: float = 0.0
    start: Array | None = None  # feasible; zero if absent
    steps_done: int = 0  # by an earlier solve that this one continues; they count towards max_iter
    total: float = 0.0  # what the start sums to
    groups: Array | None = None  # a mask of the second group; one group if absent
    relative: bool = False  # whether `tol` is in units of half the distance between the two biases
    hard: bool = False  # whether infinite bounds may leave the objective unbounded
    tol_share: float = 1.0  # of `tol`, for each group
    unit: float = 1.0  # of the targets or the weights, where that is below 1; `tol` shrinks with it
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

    @property
    def n_deviations(self) -> float:
        """`tol` also shrinks with this many mean absolute deviations of the scores."""
        return _ROUGH_DEVIATIONS if self.rough else _DEVIATIONS


@dataclass(frozen=True, slots=True)
class Sizes:
    """The numbers of rows at which a fit changes method. Tests lower them to reach every path."""

    # Up to here, going on from `tol` to the rounding floor takes about a millisecond.
    exact: int = 500
    # From here, SMO solves a sample first, and so does Newton's method if its sample is this large.
    smo_sample_start: int = 4000
    newton_sample: int = 500
    rows_per_feature: float = 15  # that Newton's sample needs too, for its plane to help
    # From here, the ν models guess their support vectors from rough scores.
    guessed_support: int = 512
    # Under the linear kernel, SMO is the quickest method up to the first, unless C‖x‖² is huge. Up
    # to the second, it is the quickest for wide problems on which coordinate descent is slow.
    linear_smo: int = 1000
    wide_linear_smo: int = 50_000
    # Up to here, pairs of classes are solved without returning to Python in between.
    series: int = 600
    # From here, a search may store the whole kernel matrix.
    stored_matrix: int = 400


@dataclass(frozen=True, slots=True)
class Settings:
    """How far to solve, and with what."""

    tol: float = 1e-3
    max_iter: int = -1
    shrinking: bool = True
    cache_megabytes: float | None = None
    n_threads: int = 1
    method: str = "auto"
    sizes: Sizes = field(default_factory=Sizes)


@dataclass(slots=True)
class Result:
    """A solver's answer. A row's score is its target - residual + bias."""

    beta: Array
    residual: Array
    biases: tuple[float, float]  # of each group
    squared_norm: float  # βᵀKβ
    report: Report
    noise: float  # what float64's rounding could add to the violation
    tolerance: float  # the violation that the solver aimed for, in the problem's own scale
    zero: float  # if the optimum is w = 0, the rounding error of a score; otherwise 0
    work: float  # nominal nanoseconds, which are the same in every run
    weights: Array | None = None  # w, under the linear kernel


def shows_optimum(report: Report, tol: float) -> bool:
    """Whether the duality gap is within a share `tol` of the objective, and a thousandth."""
    return report.gap is not None and report.gap <= min(tol, 1e-3) * abs(report.dual)
