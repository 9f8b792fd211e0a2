"""Cross-validates one kernel after another, or several at once to keep the threads busy."""

from __future__ import annotations

import math
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any

from .._kernel.kernel import Kernel
from .._kernel.table import KernelTable
from .._problems.monitor import Monitor
from .._problems.scheduling import run_jobs
from .._problems.trainer import Trainer
from .._solvers.problem import Settings
from .task import Fold, Setting
from .trials import Trial
from .validation import Validation

Unit = tuple[Kernel, Sequence[Fold]]

_JOBS_PER_THREAD = 32
_BATCH_ENTRIES = 2**24  # of X, which each kernel in a batch packs for itself


def cross_validate(
    X: Any, units: Sequence[Unit], grid: Sequence[Setting], settings: Settings, monitor: Monitor
) -> Generator[list[dict[Setting, Trial]], None, None]:
    """The trials of each unit that is begun in time. They can be scored until the next is taken."""
    n_done, table = 0, KernelTable()
    while n_done < len(units) and monitor.seconds_left():
        with ExitStack() as trainers:
            batch: list[Validation] = []
            for kernel, folds in units[n_done:]:
                trainer = trainers.enter_context(Trainer(X, kernel, settings, monitor, table=table))
                batch.append(Validation(trainer, folds, grid))
                if not _has_room(batch, X, settings.n_threads):
                    break
                trainer.worker.release()
            answers = iter(run_jobs([job for each in batch for job in each.jobs]))
            for each in batch:
                yield each.trials(list(islice(answers, len(each.jobs))))
            n_done += len(batch)


def _has_room(batch: list[Validation], X: Any, n_threads: int) -> bool:
    """A kernel with one job runs it on all the threads, and one with many keeps them all busy."""
    counts = [len(each.jobs) for each in batch]
    is_small = len(batch) * getattr(X, "size", math.inf) < _BATCH_ENTRIES
    return is_small and min(counts) > 1 and sum(counts) < _JOBS_PER_THREAD * (n_threads - 1)
