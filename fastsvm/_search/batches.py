"""Cross-validates one kernel after another, or several at once to keep the threads busy."""

import math
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any

from .._kernel.gram import GramMatrix
from .._kernel.kernel import Kernel
from .._qp.options import Options
from .._training.formulations import Formulation
from .._training.local import LocalBackend
from .._training.monitor import Monitor
from .._training.scheduling import run_jobs
from .task import Fold
from .trials import Trial
from .validation import Validation

Unit = tuple[Kernel, Sequence[Fold]]

_JOBS_PER_THREAD = 32
_BATCH_ENTRIES = 2**24  # of X, which each kernel in a batch packs for itself


def cross_validate(
    X: Any, units: Sequence[Unit], grid: Sequence[Formulation], options: Options, monitor: Monitor
) -> Generator[list[dict[Formulation, Trial]], None, None]:
    """The trials of each unit that is begun in time. They can be scored until the next is taken."""
    n_done, gram = 0, GramMatrix()
    while n_done < len(units) and monitor.seconds_left():
        with ExitStack() as backends:
            batch: list[Validation] = []
            for kernel, folds in units[n_done:]:
                backend = backends.enter_context(
                    LocalBackend(X, kernel, options, monitor, gram=gram)
                )
                batch.append(Validation(backend, folds, grid))
                if not _has_room(batch, X, options.n_threads):
                    break
                backend.release()
            answers = iter(run_jobs([job for each in batch for job in each.jobs]))
            for each in batch:
                yield each.trials(list(islice(answers, len(each.jobs))))
            n_done += len(batch)


def _has_room(batch: list[Validation], X: Any, n_threads: int) -> bool:
    """A kernel with one job runs it on all the threads, and one with many keeps them all busy."""
    counts = [len(each.jobs) for each in batch]
    is_small = len(batch) * getattr(X, "size", math.inf) < _BATCH_ENTRIES
    return is_small and min(counts) > 1 and sum(counts) < _JOBS_PER_THREAD * (n_threads - 1)
