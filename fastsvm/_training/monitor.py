"""The user's view of a running fit, and their ways to stop it."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from .._forks import import_late
from .._qp.report import Observer, Report

# The solvers' share of max_time. The rest is enough for a rough fit to a sample after a stop.
SOLVING_SHARE = 0.85
# With more problems than this, a report on each would take longer than solving them.
_MOST_REPORTS = 1000


class Abandoned(Exception):
    """Unwinds a thread whose fit has already failed or been interrupted in another."""


class Monitor:
    """One time limit, callback and progress bar for all the problems of a fit.

    The solvers get `share` of `max_time`. The rest is kept for making a model of what they found.
    """

    def __init__(
        self,
        tol: float,
        max_time: float | None = None,
        callback: Callable[[Report], Any] | None = None,
        verbose: int = False,
        share: float = 1.0,
    ) -> None:
        self.started = time.perf_counter()
        self.stopped = False  # by the callback
        self.abandoned = False
        self.max_time = math.inf if max_time is None else float(max_time)
        self._deadline = self.started + share * self.max_time
        self._tol, self._callback, self._verbose = tol, callback, verbose
        self._lock = threading.Lock()
        self._bar: Any = None
        self._n_expected, self._n_done, self._first_violation = 0, 0.0, 0.0

    def __enter__(self) -> Monitor:
        if self._verbose:
            self._bar = import_late(".progress", __package__).Bar()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    @property
    def observer(self) -> Observer | None:
        """What a solver should call with its progress, if anyone is looking."""
        return self._observe if self._callback or self._verbose else None

    @property
    def can_stop_early(self) -> bool:
        """Whether there is a time limit or a callback."""
        return self._deadline < math.inf or self._callback is not None

    @property
    def status(self) -> str:
        """The status of a fit that has no time left."""
        return "callback" if self.stopped else "max_time"

    def seconds(self) -> float:
        """The time since the fit began."""
        return time.perf_counter() - self.started

    def seconds_left(self) -> float:
        """The solvers' time left, which is zero once the callback has stopped the fit."""
        return 0.0 if self.stopped else max(self._deadline - time.perf_counter(), 0.0)

    def unobserved(self) -> Monitor:
        """A monitor with the time left, for work that is only a step of the fit."""
        return Monitor(self._tol, self.seconds_left())

    def heartbeat(self) -> None:
        """Called from inside long computations, on any thread."""
        if self.abandoned:
            raise Abandoned
        if self._bar is not None:
            with self._lock:
                self._bar.update(0)

    def expect(self, n_problems: int) -> None:
        """Announce the problems of the whole fit. The first announcement stands."""
        self._n_expected = self._n_expected or n_problems

    def skip(self, n_problems: int) -> None:
        """Count problems that were announced, but need no solving."""
        with self._lock:
            self._n_done += n_problems

    def finished(self, reports: Sequence[Report], n_problems: int | None = None) -> None:
        """Take the final reports of some problems, or reports that cover `n_problems` in all."""
        if not (self._callback or self._verbose):
            return
        n_problems = len(reports) if n_problems is None else n_problems
        if self._n_expected > _MOST_REPORTS:
            reports = [reports[len(reports) - 1]]
        for report in reports:
            with self._lock:
                self._n_done += n_problems / len(reports)
                self._first_violation = 0.0
                self._tell(report, 0.0)

    def _observe(self, report: Report) -> bool:
        with self._lock:
            # The violation falls about geometrically, once it starts to.
            self._first_violation = max(self._first_violation, report.violation, 2 * self._tol)
            left = math.log(max(report.violation / self._tol, 1))
            self._tell(report, 1 - left / math.log(self._first_violation / self._tol))
        return self.stopped

    def _tell(self, report: Report, share: float) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(
                f"violation {report.violation:.2g}, {report.iterations} iterations", refresh=False
            )
            done = min((self._n_done + share) / max(self._n_expected, 1), 1.0)
            self._bar.update(min(max(done - self._bar.n, 0), 1 - self._bar.n))
        if self._callback and not self.stopped and self._callback(report):
            self.stopped = True
