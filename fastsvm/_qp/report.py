"""The one record of a fit's progress and outcome."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from operator import eq, index
from typing import Any, overload

import numpy as np

from .._arrays import Array
from .._lazy import cached_property
from .report_row import summarise
from .report_table import CODES, ROW, WORDS, pack, unpack
from .runs import select_runs


@dataclass(slots=True)
class Report:
    """How a fit ended or, in a callback, how far it has come.

    Attributes
    ----------
    status : str
        "converged" only if `violation` is at most `tol` when recomputed from α in float64.
        Otherwise "running", "max_iter", "max_time", "callback", "precision_limit", "stalled" or
        "imprecise_alpha" (the gap shows that w and b are optimal, but
        float64 cannot carry w through Σαᵢyᵢxᵢ).
    method : str
        "smo", "newton" or "coordinate".
    iterations : int
        Pair and active-set steps under "smo"; otherwise Newton steps and passes over the rows.
    violation : float
        The KKT violation, by LIBSVM's measure. It is infinite if a stopped fit did not measure it.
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
        Seconds, iterations, violation and dual objective in the course of one problem. The parts of
        a fit with over a thousand problems have none.
    parts : sequence of Report
        If the fit had several problems, such as pairs of classes, the report of each. The other
        fields are then their sums, or the worst of them. The sequence is read-only, and makes a
        new report each time that one is asked for.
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
    parts: Sequence[Report] = field(default=(), repr=False)

    @property
    def converged(self) -> bool:
        """Whether the fit keeps the promise on its violation."""
        return self.status == "converged"

    def after(self, earlier: Report) -> Report:
        """This report, plus the time, the kernel values and the history of the solver before it."""
        if (history := self.history) is not None:
            history = history + np.array([earlier.seconds, 0, 0, 0])
            history = history if earlier.history is None else np.vstack((earlier.history, history))
        return replace(
            self,
            seconds=self.seconds + earlier.seconds,
            kernel_values=self.kernel_values + earlier.kernel_values,
            cached_values=self.cached_values + earlier.cached_values,
            history=history,
        )


class Reports(Sequence[Report]):
    """Reports without parts of their own, held as arrays: a thousand classes have 499,500 pairs.

    `rows` has the dtype `ROW`, and `moments` is their histories, one after the other.
    """

    def __init__(self, rows: Array, moments: Array) -> None:
        self.rows, self.moments = rows, moments

    @classmethod
    def of(cls, reports: Sequence[Report]) -> Reports:
        """The same reports as arrays."""
        if isinstance(reports, Reports):
            return reports
        rows = (
            (
                each.iterations, each.violation, 0.0 if each.primal is None else each.primal,
                each.dual, 0.0 if each.gap is None else each.gap, each.seconds, each.kernel_values,
                each.cached_values, each.cache_bytes,
                -1 if each.history is None else len(each.history), CODES[each.status],
                CODES[each.method], each.primal is not None, each.gap is not None,
            )
            for each in reports
        )  # fmt: skip
        histories = [each.history for each in reports if each.history is not None]
        moments = np.concatenate([np.empty((0, 4)), *histories])
        return cls(np.fromiter(rows, ROW, len(reports)), moments)

    @classmethod
    def joined(cls, parts: Sequence[Reports]) -> Reports:
        """One after the other."""
        rows = np.concatenate([each.rows.view(np.uint8) for each in parts]).view(ROW)  # quicker
        return cls(rows, np.concatenate([each.moments for each in parts]))

    def take(self, numbers: Array, _axis: int = 0) -> Reports:
        """Some of the reports."""
        moments = self.moments
        if len(moments):
            moments = moments.take(select_runs(self._ends, numbers)[0], axis=0)
        return Reports(self.rows.take(numbers), moments)

    def have(self, *statuses: str) -> Array:
        """The mask of those with any of these statuses."""
        return _mask_of(statuses).take(self.rows["status"])

    def changed(self, where: Any, **fields: Any) -> Reports:
        """With new values in the reports of a mask. A field's value may be one for each report."""
        if not np.count_nonzero(where):
            return self
        rows = self.rows.copy()
        for name, value in fields.items():
            value = CODES[value] if isinstance(value, str) else value
            np.copyto(rows[name], value, "unsafe", where)
        return Reports(rows, self.moments)

    def rescaled(self, units: Array) -> Reports:
        """The reports on the same solutions after β and the residuals are divided by `units`."""
        rows, moments = self.rows.copy(), self.moments.copy()
        rows["violation"] /= units
        for name in ("primal", "dual", "gap"):
            rows[name] /= units**2
        if len(moments):
            moments[:, 2:] /= units.repeat(rows["n_moments"].clip(0))[:, None] ** (1, 2)
        return Reports(rows, moments)

    def total(self, seconds: float) -> Report:
        """One report on all the problems, which took `seconds`."""
        rows = self.rows
        if len(rows) == 1:
            return self[0]
        report = Reports(summarise(rows), self.moments)[0]
        report.seconds, report.parts = seconds, self
        return report

    @cached_property
    def _ends(self) -> Array:
        return np.maximum(self.rows["n_moments"], 0).cumsum(dtype=np.intp)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Report]:
        return map(self.__getitem__, range(len(self.rows)))

    @overload
    def __getitem__(self, place: int) -> Report: ...
    @overload
    def __getitem__(self, place: slice) -> tuple[Report, ...]: ...
    def __getitem__(self, place: int | slice) -> Report | tuple[Report, ...]:
        if isinstance(place, slice):
            return tuple(self[each] for each in range(len(self))[place])
        *numbers, n_moments, status, method, has_primal, has_gap = self.rows.item(index(place))
        report = Report(WORDS[status], WORDS[method], *numbers)
        report.primal = report.primal if has_primal else None
        report.gap = report.gap if has_gap else None
        if n_moments >= 0:
            end = self._ends[place] if place else n_moments
            report.history = self.moments[end - n_moments : end].copy()
        return report

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Reports | tuple):
            return NotImplemented
        return self is other or (len(self) == len(other) and all(map(eq, self, other)))

    def __repr__(self) -> str:
        return f"<{len(self)} reports>"

    def __getstate__(self) -> dict[str, Any]:
        return pack(self.rows, self.moments)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.rows, self.moments = unpack(state)


@cache
def _mask_of(words: tuple[str, ...]) -> Array:
    return np.isin(WORDS, words)


def to_plain(report: Report) -> dict[str, Any]:
    """The report as built-in values and arrays, which any format can hold."""
    plain = {each.name: getattr(report, each.name) for each in fields(report)}
    return plain | {"parts": Reports.of(report.parts).__getstate__() if report.parts else ()}


def from_plain(plain: dict[str, Any]) -> Report:
    """The inverse of `to_plain`. The parts may also be a tuple of reports."""
    report, parts = Report(**plain), plain.get("parts", ())
    if isinstance(parts, dict):
        report.parts = Reports(*unpack(parts))
    else:
        report.parts = Reports.of(parts) if len(parts) else ()
    return report


def iterations_by_problem(report: Report) -> Array:
    """The iterations of each part or, if there are none, of the fit's one problem."""
    return (
        Reports.of(report.parts).rows["iterations"]
        if report.parts
        else np.array([report.iterations])
    )


# Receives the progress so far, and stops the solver by returning a true value.
Observer = Callable[[Report], bool]
