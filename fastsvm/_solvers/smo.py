"""The Python face of the two-level SMO solver."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from .._arrays import Array
from .._kernel.crew import Crew
from .decomposition import Decomposition
from .problem import ROUGH_TOL, Problem, Result, Settings
from .report import Observer, Report
from .series import solve_series
from .variables import Variables


class Run(NamedTuple):
    """What a series keeps of each problem besides β. The fields are as in `Result`."""

    bias: float
    tolerance: float
    zero: float
    work: float
    report: Report


class SmoSolver:
    """Solves one problem after another on `variables`: a `Shard`, or several on other machines.

    `typical_value` is the size of K's diagonal. `polishing` asks for solutions exact to rounding.
    """

    def __init__(
        self,
        variables: Variables,
        crew: Crew,
        max_block: int,
        *,
        typical_value: float,
        semidefinite: bool,
        polishing: bool,
    ) -> None:
        self._variables, self._semidefinite, self._polishing = variables, semidefinite, polishing
        self._core = Decomposition(variables, crew, max_block)
        # Past this Σα, rounding moves a residual by about 0.1% of the margin.
        self._resolvable = 1e-4 / sys.float_info.epsilon / max(typical_value, 1e-280)

    @property
    def n_steps(self) -> int:
        """Of the last solve, even if it was interrupted."""
        return self._core.n_steps

    def solve(
        self,
        problem: Problem,
        settings: Settings,
        max_seconds: float = math.inf,
        observer: Observer | None = None,
    ) -> Result:
        """Solve to `tol` or to a limit. A hard problem may end with the status "unbounded"."""
        started, core = time.perf_counter(), self._core
        report = self._reporter(problem)
        core.objective_limit = math.inf
        if problem.hard:
            unit = float(abs(problem.target).max()) or 1.0
            box, core.objective_limit = 4 * self._resolvable * unit, self._resolvable * unit**2
            problem = replace(problem, low=problem.low.clip(-box), high=problem.high.clip(max=box))
        scale = self._variables.pose(problem)
        self._configure(problem, settings, max_seconds - (time.perf_counter() - started))
        core.observer = (
            (lambda: observer(report("running", *core.progress()))) if observer else None
        )
        try:
            status = core.solve(len(problem.ids), scale)
        finally:
            core.observer = None
        found = core.measure()
        record = report(status, found["dual"], found["dual"] + found["gap"])
        record.gap = None if record.gap is None else found["gap"]  # without the sum's rounding
        unresolved = (
            status in ("precision_limit", "stalled") and core.violation + core.noise > 0.05 * scale
        )
        if problem.hard and (unresolved or record.dual >= core.objective_limit):
            record.status = "unbounded"
        record.history = core.moments()
        beta, residual = self._variables.solution()
        if record.converged and not math.isfinite(record.dual + residual.sum()):
            record.status = "precision_limit"  # NaN passes every comparison unseen
        return Result(
            beta, residual, tuple(found["biases"]), found["squared_norm"], record, core.noise,
            found["tolerance"], found["zero"], core.work,
        )  # fmt: skip

    def solve_series(
        self,
        problem: Problem,
        ends: Array,
        settings: Settings,
        max_seconds: float,
        observer: Observer | None,
    ) -> tuple[Array, list[Run]]:
        """Solve each run of variables, up to the next of `ends`, from zero. Bounds are finite."""
        core, runs, report = self._core, [], self._reporter(problem)
        self._configure(problem, settings, max_seconds)
        core.objective_limit = math.inf
        computed_before, reused_before, _ = self._variables.usage()
        core.observer = (
            (lambda: observer(report("running", *core.progress()))) if observer else None
        )
        try:
            beta, found = solve_series(core, self._variables, problem, ends)
        finally:
            core.observer = None
        held, bounded = self._variables.usage()[2], self._semidefinite
        for status, bias, dual, gap, tolerance, zero, work, computed, reused, history in found:
            seconds, n_steps, violation, _dual = history[-1].tolist()
            runs.append(Run(bias, tolerance, zero, work, Report(
                status, "smo", int(n_steps), violation, dual + gap if bounded else None, dual,
                gap if bounded else None, seconds, computed - computed_before,
                reused - reused_before, held, history,
            )))  # fmt: skip
            computed_before, reused_before = computed, reused
        return beta, runs

    def _reporter(self, problem: Problem) -> Callable[[str, float, float], Report]:
        """Makes reports of a status and the objectives, counting time and values from now."""
        started, core, usage = time.perf_counter(), self._core, self._variables.usage()
        has_primal = self._semidefinite and not problem.hard

        def report(status: str, dual: float, primal: float) -> Report:
            computed, reused, held = self._variables.usage()
            return Report(
                status, "smo", core.n_steps, core.violation, primal if has_primal else None, dual,
                primal - dual if has_primal else None, time.perf_counter() - started,
                computed - usage[0], reused - usage[1], held,
            )  # fmt: skip

        return report

    def _configure(self, problem: Problem, settings: Settings, max_seconds: float) -> None:
        core = self._core
        core.tol = (
            max(settings.tol, ROUGH_TOL) if problem.rough else settings.tol * problem.tol_share
        )
        core.unit, core.n_deviations = problem.unit, problem.n_deviations
        core.polishes = self._polishing and not problem.rough
        core.audits = problem.audited or core.polishes
        core.first_step, core.max_steps = problem.steps_done, settings.max_iter
        core.shrinking, core.least_scouted = settings.shrinking, settings.sizes.smo_sample_start
        core.relative, core.sums_to_zero = problem.relative, problem.total == 0
        core.max_seconds = max_seconds


def largest_block(settings: Settings) -> int:
    """The exact finish holds two float64 squares of this side: half of `cache_size`, or 36 MB."""
    megabytes = math.inf if settings.cache_megabytes is None else settings.cache_megabytes
    return int(min(max(math.sqrt(megabytes * 2**20 / 32), 1536), 4096))
