"""Runs a search's folds as tasks of joblib's Dask backend."""

import copy
import math
import time
from collections.abc import Sequence

import joblib

from .._arrays import Array
from .._native.resources import count_threads
from .._qp.options import Options
from .._qp.report import Report
from .._search.batches import Unit
from .._training.formulations import Formulation
from .._training.monitor import Monitor
from .scoring import FoldScorer, unfinished


def run_on_cluster(
    scorer: FoldScorer,
    units: Sequence[Unit],
    grid: Sequence[Formulation],
    options: Options,
    monitor: Monitor,
) -> list[tuple[Array, Report | None]]:
    """Like `FoldScorer.run`, with a task for each unit. The callback sees each one that is back."""
    scorer, answers = copy.copy(scorer), []
    scorer.template = type(scorer.template)(**scorer.template.get_params() | {"callback": None})
    run, deadline = joblib.delayed(_run_remotely), time.time() + monitor.seconds_left()
    tasks = (run(scorer, unit, grid, options, deadline) for unit in units if not monitor.stopped)
    for outcomes, report in joblib.Parallel(n_jobs=-1, batch_size=1, return_as="generator")(tasks):
        answers.append((outcomes, report))
        if report:
            monitor.finished([report], int(outcomes["is_done"].sum()) * scorer.task.n_pairs)
    return answers


def _run_remotely(
    scorer: FoldScorer, unit: Unit, grid: Sequence[Formulation], options: Options, deadline: float
) -> tuple[Array, Report | None]:
    left = deadline - time.time()
    monitor = Monitor(options.tol, None if left == math.inf else left)
    options = options._replace(n_threads=count_threads(scorer.template.n_jobs))
    found = scorer.run([unit], grid, options, monitor)
    return found[0] if found else (unfinished(len(grid), len(unit.splits)), None)
