"""Reads from a task graph which steps decide the order of a collection's rows."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dask.delayed import Delayed
from dask.optimization import cull
from distributed import Future, wait

# The data frame steps whose order of rows depends on timing, or on a partitioning that Dask chooses
# anew for each selection of columns. An array's shuffle follows given indices, and is not here.
_SHUFFLE = re.compile(
    r"((p2p|task|simple|disk)shuffle|hashjoinp2p|broadcastjoin|blockwisemerge)-\w+"
)


@dataclass(frozen=True)
class Lineage:
    """The tasks that some blocks are computed from, by key."""

    tasks: Mapping[Any, Any]

    @classmethod
    def of(cls, blocks: Sequence[Delayed]) -> Lineage:
        """The blocks of one collection, which all carry its whole graph."""
        return cls(cull(dict(blocks[0].dask), [block.key for block in blocks])[0])

    def steps(self, without: Container[Any] = ()) -> set[Any]:
        """The keys of all the steps still to be computed, but for those in the tasks `without`."""
        keys = (key for key in self.tasks if key not in without)
        return {step for key in keys for step in _steps(key, self.tasks[key])}

    def shuffles(self) -> frozenset[str]:
        """The names of the shuffles and merges that each evaluation runs again."""
        names = {str(key[0] if isinstance(key, tuple) else key) for key in self.steps()}
        return frozenset(filter(_SHUFFLE.fullmatch, names))

    def persisted_shuffles(self) -> frozenset[str]:
        """Those behind the persisted blocks, whose graph only the scheduler still has."""
        futures = [task for task in self.tasks.values() if isinstance(task, Future)]
        if not futures:
            return frozenset()
        wait(futures)  # or the scheduler may not have received their graph yet
        keys = [future.key for future in futures]
        return frozenset(futures[0].client.run_on_scheduler(_shuffles_behind, keys))


def _shuffles_behind(keys: list[Any], dask_scheduler: Any) -> list[str]:
    pending = [dask_scheduler.tasks[key] for key in keys if key in dask_scheduler.tasks]
    tasks = {}
    while pending:
        if (state := pending.pop()).key not in tasks:
            tasks[state.key] = state.run_spec
            pending += state.dependencies
    return list(Lineage(tasks).shuffles())


def _steps(key: Any, task: Any) -> Iterator[Any]:
    """A task's own key, and those of the steps fused into it, which it holds as a graph."""
    if not (isinstance(task, tuple) or hasattr(task, "func")):
        return  # data or an alias, which may be named after the shuffle that it once came from
    yield key
    for argument in task if isinstance(task, tuple) else getattr(task, "args", ()):
        if isinstance(argument, dict):
            for step, inner in argument.items():
                if isinstance(step, tuple):  # as a block's key is, and an option's name is not
                    yield from _steps(step, inner)
