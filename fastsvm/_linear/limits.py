"""The steps, the time and the observer of one linear problem."""

import time
from dataclasses import replace

import numpy as np

from .._qp.options import Options
from .._qp.report import Observer, Report


class Limits:
    """Counts a solver's steps, keeps its history, and says when the user wants it to stop."""

    def __init__(self, options: Options, max_seconds: float, observer: Observer | None) -> None:
        self._max_iter, self._observer = options.max_iter, observer
        self._started, self._keeps_history = time.perf_counter(), options.keeps_history
        self.n_steps, self._deadline = options.steps_done, self._started + max_seconds
        self._history: list[tuple[float, int, float, float]] = []

    @property
    def steps_left(self) -> int:
        """Of `max_iter`."""
        return self._max_iter - self.n_steps if self._max_iter >= 0 else 1 << 30

    @property
    def seconds_left(self) -> float:
        """Of the time limit."""
        return self._deadline - time.perf_counter()

    def record(self, method: str, violation: float, dual: float, gap: float) -> Report:
        """The report on the present solution, which also joins the history."""
        seconds = time.perf_counter() - self._started
        self._history.append((seconds, self.n_steps, violation, dual))
        return Report("running", method, self.n_steps, violation, dual + gap, dual, gap, seconds)

    def stop(self, report: Report) -> str | None:
        """The status with which to stop, if there is a reason to."""
        if self.steps_left <= 0:
            return "max_iter"
        if self.seconds_left <= 0:
            return "max_time"
        return "callback" if self._observer and self._observer(replace(report)) else None

    def ended(self, report: Report, status: str) -> Report:
        """The final report."""
        history = np.array(self._history) if self._keeps_history else None
        return replace(report, status=status, history=history)
