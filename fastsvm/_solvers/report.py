"""The one record of a fit's progress and outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .._arrays import Array


@dataclass(slots=True)
class Report:
    """How a fit ended or, in a callback, how far it has come.

    Attributes
    ----------
    status : str
        "converged" only if `violation` is at most `tol` when recomputed from α in float64.
        Otherwise "running", "max_iter", "max_time", "callback", "precision_limit", "stalled" or
        "imprecise_alpha" (w and b are optimal, but float64 cannot carry w through Σαᵢyᵢxᵢ).
    method : str
        "smo", "newton" or "coordinate".
    iterations : int
        Pair and active-set steps under "smo"; otherwise Newton steps and passes over the rows.
    violation : float
        The KKT violation, by LIBSVM's measure.
    primal, dual, gap : float
        The two objectives and their difference. `primal` and `gap` are None where there is no
        bound to claim, as under an indefinite kernel.
    seconds : float
        The time that solving took.
    kernel_values, cached_values : int
        How many kernel values were computed, and how many were read from the cache.
    cache_bytes : int
        The memory that the cache took.
    history : ndarray of shape (n_moments, 4) or None
        Seconds, iterations, violation and dual objective in the course of one problem.
    parts : tuple of Report
        If the fit had several problems, such as pairs of classes, the report of each. The other
        fields are then their sums, or the worst of them.
    """

    status: str
    method: str
    iterations: int
    violation: float
    primal: float | None
    dual: float
    gap: float | None
    seconds: float
    kernel_values: int = 0
    cached_values: int = 0
    cache_bytes: int = 0
    history: Array | None = field(default=None, repr=False, compare=False)
    parts: tuple[Report, ...] = field(default=(), repr=False)

    @property
    def converged(self) -> bool:
        """Whether the fit keeps the promise on its violation."""
        return self.status == "converged"

    def rescale(self, unit: float) -> None:
        """Describe the same solution after β and the residuals are divided by `unit`."""
        self.violation /= unit
        self.dual /= unit**2
        if self.primal is not None and self.gap is not None:
            self.primal, self.gap = self.primal / unit**2, self.gap / unit**2
        if self.history is not None:
            self.history = self.history / (1, 1, unit, unit**2)


# Receives the progress so far, and stops the solver by returning a true value.
Observer = Callable[[Report], bool]


def combine_reports(parts: Sequence[Report], seconds: float) -> Report:
    """One report for several problems that took `seconds` in all."""
    if len(parts) == 1:
        return parts[0]
    worst = max(parts, key=lambda part: (not part.converged, part.violation))
    gaps = [part.gap for part in parts if part.gap is not None]
    gap = sum(gaps) if len(gaps) == len(parts) else None
    dual = sum(part.dual for part in parts)
    return Report(
        status=worst.status,
        method=worst.method,
        iterations=sum(part.iterations for part in parts),
        violation=max(part.violation for part in parts),
        primal=None if gap is None else dual + gap,
        dual=dual,
        gap=gap,
        seconds=seconds,
        kernel_values=sum(part.kernel_values for part in parts),
        cached_values=sum(part.cached_values for part in parts),
        cache_bytes=max(part.cache_bytes for part in parts),
        parts=tuple(parts),
    )
