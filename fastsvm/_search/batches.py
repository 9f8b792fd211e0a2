"""Cross-validates one kernel after another, or several at once to keep the threads busy."""

import math
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._kernel.gram import GramMatrix
from .._kernel.kernel import Kernel
from .._qp.options import Options, Sizes
from .._training.formulations import Formulation, OneClass
from .._training.linear import local_backend
from .._training.monitor import Monitor
from .._training.scheduling import run_jobs
from .leave_one_out import LeaveOneOut, leaves_one_out
from .task import Folds, Split, Task
from .trials import Trials
from .validation import Validation

_JOBS_PER_THREAD = 32
_BATCH_ENTRIES = 2**24  # of X, which each kernel in a batch packs for itself
# Folds hold some vectors as long as the data, and a solution for each pair and point. This many of
# either are held at once.
_UNIT_ENTRIES = 2**20
_COSTLY_TERMS = 50  # in a kernel value, from which storing it pays
# Within this factor of one γ, the others' kernel values have about the same rounding errors.
_GAMMA_RANGE = 2


class Unit(NamedTuple):
    """Some splits, by their numbers, whose folds share their kernel values."""

    kernel: Kernel
    numbers: Array
    splits: Sequence[Split]
    gamma_factors: Array | None = None  # each fold's γ over the kernel's, if they differ
    is_shared: bool = False  # whether its problems take the small ones' path, whatever their size


def plan_units(
    X: Any,
    task: Task,
    splits: Sequence[Split],
    kernels: Sequence[Kernel],
    n_points: int,
    sizes: Sizes,
) -> list[Unit]:
    """Group the splits, given the kernel of each. The kernels may differ only in γ."""
    n, gammas = len(task.y), np.array([each.gamma for each in kernels])
    is_costly = not kernels[0].type.has_features or X.size / n >= _COSTLY_TERMS
    # Only small problems can read their values from one matrix whatever their γ and their labels.
    may_share = n <= (sizes.small_shared if is_costly else sizes.exact)
    middle, groups = int(gammas.argsort()[len(gammas) // 2]), defaultdict(list)
    for number, gamma in enumerate(gammas.tolist()):
        is_near = gammas[middle] / _GAMMA_RANGE <= gamma <= gammas[middle] * _GAMMA_RANGE
        groups[gammas[middle] if may_share and is_near else gamma].append(number)
    units, count = [], max(_UNIT_ENTRIES // max(n, task.n_pairs * n_points), 1)
    for gamma, members in groups.items():
        for numbers in np.array_split(np.array(members), math.ceil(len(members) / count)):
            factors = gammas[numbers] / gamma if (gammas[numbers] != gamma).any() else None
            is_shared = factors is not None or (may_share and splits[numbers[-1]].order is not None)
            kernel, own = replace(kernels[0], gamma=float(gamma)), [splits[k] for k in numbers]
            units.append(Unit(kernel, numbers, own, factors, is_shared))
    return units


def cross_validate(
    X: Any,
    task: Task,
    units: Sequence[Unit],
    grid: Sequence[Formulation],
    options: Options,
    monitor: Monitor,
) -> Generator[Trials, None, None]:
    """The trials of each unit that is begun in time. They can be scored until the next is taken."""
    n_done, gram, centre = 0, GramMatrix(), not isinstance(grid[0], OneClass)
    # ν-SVR has two variables for each row.
    small = options._replace(sizes=options.sizes._replace(small=2 * len(task.y)))
    while n_done < len(units) and monitor.seconds_left():
        with ExitStack() as backends:
            batch: list[Validation | LeaveOneOut] = []
            for unit in units[n_done:]:
                own = small if unit.is_shared else options
                backend = backends.enter_context(
                    local_backend(X, unit.kernel, own, monitor, centre=centre, gram=gram)
                ).for_models_of(task.n_pairs)
                folds = Folds(task, unit.splits, unit.gamma_factors)
                kind = LeaveOneOut if leaves_one_out(backend, folds, grid) else Validation
                batch.append(kind(backend, folds, grid))
                n_held = len(batch) * max(len(folds) * task.n_pairs * len(grid), folds.y.size)
                if (
                    backend.shared
                    or n_held > _UNIT_ENTRIES
                    or not _has_room(batch, X, options.n_threads)
                ):
                    break
                backend.release()
            answers = iter(run_jobs([job for each in batch for job in each.jobs]))
            for each in batch:
                yield each.trials(list(islice(answers, len(each.jobs))))
            n_done += len(batch)


def _has_room(batch: Sequence[Validation | LeaveOneOut], X: Any, n_threads: int) -> bool:
    """A kernel with one job runs it on all the threads, and one with many keeps them all busy."""
    counts = [len(each.jobs) for each in batch]
    is_small = len(batch) * getattr(X, "size", math.inf) < _BATCH_ENTRIES
    return is_small and min(counts) > 1 and sum(counts) < _JOBS_PER_THREAD * (n_threads - 1)
