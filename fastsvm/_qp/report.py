"""The one record of a fit's progress and outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import eq, index
from typing import Any, overload

import numpy as np

from .._arrays import Array
from .report_table import ROW, Table, pack, unpack

# So few take some megabytes as objects, and wait to be tabulated: that adds a tenth to a small fit.
_FEW_PARTS = 10_000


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
        Seconds, iterations, violation and dual objective in the course of one problem.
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

    def rescaled(self, unit: float) -> Report:
        """The report on the same solution after β and the residuals are divided by `unit`."""
        report = replace(self, violation=self.violation / unit, dual=self.dual / unit**2)
        if self.primal is not None and self.gap is not None:
            report.primal, report.gap = self.primal / unit**2, self.gap / unit**2
        if self.history is not None:
            report.history = self.history / (1, 1, unit, unit**2)
        return report


class Parts(Sequence[Report]):
    """Reports without parts of their own, held as arrays: a thousand classes have 499,500 pairs."""

    def __init__(self, source: Sequence[Report] | Table) -> None:
        self._source = source if isinstance(source, Table) else tuple(source)
        if len(self) > _FEW_PARTS:
            self.table()

    def table(self) -> Table:
        """The arrays, which are made now if they have not been yet."""
        if not isinstance(source := self._source, Table):
            source = self._source = _tabulate(source)
        return source

    def iterations(self) -> list[int]:
        """The iterations of each report."""
        if isinstance(source := self._source, Table):
            return list(source.rows["iterations"].tolist())
        return [each.iterations for each in source]

    def __len__(self) -> int:
        source = self._source
        return len(source.rows if isinstance(source, Table) else source)

    @overload
    def __getitem__(self, place: int) -> Report: ...
    @overload
    def __getitem__(self, place: slice) -> tuple[Report, ...]: ...
    def __getitem__(self, place: int | slice) -> Report | tuple[Report, ...]:
        if isinstance(place, slice):
            return tuple(self[each] for each in range(len(self))[place])
        table, place = self.table(), index(place)
        status, method, *numbers, has_primal, has_gap, _ = table.rows[place].item()
        report = Report(table.words[status], table.words[method], *numbers)
        report.primal = report.primal if has_primal else None
        report.gap = report.gap if has_gap else None
        report.history = table.history(place)
        return report

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Parts | tuple):
            return NotImplemented
        return self is other or (len(self) == len(other) and all(map(eq, self, other)))

    def __repr__(self) -> str:
        return f"<{len(self)} reports>"

    def __getstate__(self) -> dict[str, Any]:
        return pack(self.table())

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._source = unpack(state)


def _tabulate(reports: Sequence[Report]) -> Table:
    words: dict[str, int] = {}
    number = words.setdefault
    rows = (
        (
            number(each.status, len(words)), number(each.method, len(words)), each.iterations,
            each.violation, 0.0 if each.primal is None else each.primal, each.dual,
            0.0 if each.gap is None else each.gap, each.seconds, each.kernel_values,
            each.cached_values, each.cache_bytes, each.primal is not None, each.gap is not None,
            -1 if each.history is None else len(each.history),
        )
        for each in reports
    )  # fmt: skip
    table = np.fromiter(rows, ROW, len(reports))
    histories = [each.history for each in reports if each.history is not None]
    return Table(list(words), table, np.concatenate([np.empty((0, 4)), *histories]))


def _as_parts(reports: Sequence[Report]) -> Parts:
    return reports if isinstance(reports, Parts) else Parts(reports)


def to_plain(report: Report) -> dict[str, Any]:
    """The report as built-in values and arrays, which any format can hold."""
    plain = {each.name: getattr(report, each.name) for each in fields(report)}
    return plain | {"parts": pack(_as_parts(report.parts).table()) if report.parts else ()}


def from_plain(plain: dict[str, Any]) -> Report:
    """The inverse of `to_plain`. The parts may also be a tuple of reports."""
    report, parts = Report(**plain), plain.get("parts", ())
    table = unpack(parts) if isinstance(parts, dict) else _tabulate(parts) if len(parts) else None
    report.parts = () if table is None else Parts(table)
    return report


def iterations_by_problem(report: Report) -> list[int]:
    """The iterations of each part or, if there are none, of the fit's one problem."""
    return _as_parts(report.parts).iterations() if report.parts else [report.iterations]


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
        parts=Parts(parts),
    )
