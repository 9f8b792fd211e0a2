"""The Python face of the two-level SMO solver."""

from __future__ import annotations

import math
import sys
import time
from dataclasses import replace

from .._kernel.crew import Crew
from .decomposition import Decomposition
from .problem import ROUGH_TOL, Problem, Result, Settings
from .report import Observer, Report
from .variables import Variables


class SmoSolver:
    """Solves one problem after another on `variables`: a `Shard`, or several on other machines.

    `typical_value` is the size of K's diagonal. `polishing` asks for solutions exact to rounding.
    """

    def __init__(
        self,
        variables: Variables,
        crew: Crew,
        settings: Settings,
        *,
        typical_value: float,
        semidefinite: bool,
        polishing: bool,
    ) -> None:
        self._variables, self._semidefinite = variables, semidefinite
        self._core = core = Decomposition(variables, crew, largest_block(settings))
        core.max_steps, core.shrinking = settings.max_iter, settings.shrinking
        self._tol, self._polishing = settings.tol, polishing
        # Past this Σα, rounding moves a residual by about 0.1% of the margin.
        self._resolvable = 1e-4 / sys.float_info.epsilon / max(typical_value, 1e-280)

    def solve(
        self, problem: Problem, max_seconds: float = math.inf, observer: Observer | None = None
    ) -> Result:
        """Solve to `tol` or to a limit. A hard problem may end with the status "unbounded"."""
        started, core = time.perf_counter(), self._core
        usage = self._variables.usage()

        def report(status: str) -> tuple[tuple[float, float], float, Report]:
            biases, squared_norm, dual, gap = core.measure()
            computed, reused, held = self._variables.usage()
            record = Report(
                status, "smo", core.n_steps, core.violation, None, dual, None,
                time.perf_counter() - started, computed - usage[0], reused - usage[1], held,
            )  # fmt: skip
            if self._semidefinite and not problem.hard:
                record.primal, record.gap = dual + max(gap, 0.0), max(gap, 0.0)
            return biases, squared_norm, record

        core.objective_limit = math.inf
        if problem.hard:
            unit = float(abs(problem.target).max()) or 1.0
            box, core.objective_limit = 4 * self._resolvable * unit, self._resolvable * unit**2
            problem = replace(problem, low=problem.low.clip(-box), high=problem.high.clip(max=box))
        scale = self._variables.pose(problem)
        core.tol = max(self._tol, ROUGH_TOL) if problem.rough else self._tol * problem.tol_share
        core.audits, core.polishes = problem.audited, self._polishing and not problem.rough
        core.audits |= core.polishes
        core.relative = problem.relative
        core.max_seconds = max_seconds - (time.perf_counter() - started)
        core.observer = (lambda: observer(report("running")[2])) if observer else None
        try:
            status = core.solve(len(problem.ids), scale)
        finally:
            core.observer = None
        biases, squared_norm, record = report(status)
        unresolved = (
            status in ("precision_limit", "stalled") and core.violation + core.noise > 0.05 * scale
        )
        if problem.hard and (unresolved or record.dual >= core.objective_limit):
            record.status = "unbounded"
        record.history = core.moments()
        beta, residual = self._variables.solution()
        return Result(beta, residual, biases, squared_norm, record, core.noise)


def largest_block(settings: Settings) -> int:
    """The exact finish holds two float64 squares of this side, in half of `cache_size`."""
    megabytes = math.inf if settings.cache_megabytes is None else settings.cache_megabytes
    return int(min(max(math.sqrt(megabytes * 2**20 / 32), 1536), 4096))
