"""The client's end of a round: merges the shards' answers, and broadcasts what moved."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, stack
from .._kernel.rows import FeatureRows
from .._qp.problem import Problem, one_run
from .cluster import Cluster
from .store import RowStore

_START_ROWS = 4096  # of a warm start, broadcast at a time


class Shards:
    """The object behind `RemoteVariables`. It knows β, and holds the rows that have moved."""

    def __init__(
        self,
        cluster: Cluster,
        empty: Matrix,
        pack: Callable[[Matrix], FeatureRows],
        fetch: Callable[[Array], Matrix],
    ) -> None:
        self._cluster, self._empty, self._pack, self._fetch = cluster, empty, pack, fetch
        self._scans: list[dict[str, Any]] = []
        self.beta = np.zeros(0)
        self.on_move: Callable[[], None] = lambda: None

    def load(self, problem: Problem) -> None:
        """Give each shard its rows' part of the problem, and move to the start."""
        bounds, n = self._cluster.bounds, len(problem.ids)
        self._owner = bounds.searchsorted(problem.ids, "right") - 1
        self._parts = [np.flatnonzero(self._owner == shard) for shard in range(len(self._cluster))]
        self._local, self._source = np.empty(n, np.intp), np.full(n, -1)
        self._sources = RowStore(self._empty)
        self.beta = np.zeros(n) if problem.start is None else problem.start.copy()
        commands = []
        for first, part in zip(bounds, self._parts, strict=False):
            self._local[part] = np.arange(len(part))
            vectors = problem.target[part], problem.low[part], problem.high[part]
            own = Problem(problem.ids[part] - first, one_run(part), *vectors, problem.epsilon)
            commands.append(("load", own))
        self._cluster.queue(commands)
        support = np.flatnonzero(self.beta)
        for first in range(0, len(support), _START_ROWS):
            variables = support[first : first + _START_ROWS]
            self._broadcast(variables, self._fetch(problem.ids[variables]), True, 0.0)

    def scan(self, n_buckets: int) -> dict[str, Any]:
        """The extremes of all the shards, and the sums of their counts."""
        found = self._scans = self._call("scan", n_buckets)
        bottom = min(each["bottom"][0] for each in found)
        self._extremes = bottom, max(each["top"][0] for each in found)
        counts = "n_active", "n_shrunk", "n_free", "n_support", "backlog", "work"
        return {
            "bottom": [bottom, 0],
            "top": [self._extremes[1], 0],
            "size": math.hypot(*(each["size"] for each in found)),
            "unverified": max(each["unverified"] for each in found),
            **{name: sum(each[name] for each in found) for name in counts},
        }

    def select(self, n_kept: int, n_new: int, threshold: float) -> tuple[Array, Array, FeatureRows]:
        """Each shard selects its share. Returns the entries, their error bounds and their rows."""
        self._cluster.traffic.rounds += 1
        active = np.array([each["n_active"] for each in self._scans])
        free = np.array([each["n_free"] for each in self._scans]) + 1e-3 * active
        kept, new = n_kept * free / free.sum(), n_new * active / active.sum()
        least = min(16, 512 // len(active))  # even a shard with few rows selects on both sides
        if active.sum() <= n_kept + n_new:
            kept = active
        sizes = zip(map(math.ceil, kept), map(math.ceil, np.maximum(new, least)), strict=True)
        commands = [("select", *each, threshold, *self._extremes) for each in sizes]
        answers = self._cluster.call(commands)
        for (entries, _, _), part in zip(answers, self._parts, strict=True):
            entries["variable"] = part[entries["variable"]]
        entries = np.concatenate([answer[0] for answer in answers], dtype=answers[0][0].dtype)
        numbers = self._source[entries["variable"]]
        entries = entries[np.argsort(numbers >= 0, kind="stable")]  # the rows just sent come first
        self._working_rows = stack(
            [*(answer[2] for answer in answers), self._sources.take(numbers[numbers >= 0])]
        )
        error_bounds = np.average(
            [answer[1] for answer in answers], 0, [len(answer[0]) for answer in answers]
        )
        return entries, error_bounds, self._pack(self._working_rows)

    def move(self, entries: Array, is_float64: bool, distance: float) -> None:
        """Adopt a solved working set."""
        moved = np.flatnonzero(entries["beta"] != entries["start"])
        variables = entries["variable"][moved]
        self.beta[variables] = entries["beta"][moved]
        if len(moved):
            new_rows = self._working_rows[moved[self._source[variables] < 0]]
            self._broadcast(variables, new_rows, is_float64, distance)
        self.on_move()

    def _broadcast(
        self, variables: Array, new_rows: Matrix, is_float64: bool, distance: float
    ) -> None:
        newcomers = variables[self._source[variables] < 0]
        self._source[newcomers] = self._sources.count + np.arange(len(newcomers))
        self._sources.append(new_rows)
        shared = new_rows, self._source[variables], self.beta[variables], is_float64, distance
        owned = (variables[self._owner[variables] == shard] for shard in range(len(self._cluster)))
        self._cluster.queue([("move", self._local[own], self.beta[own], *shared) for own in owned])

    def queue(self, *command: Any) -> None:
        """Have each shard carry out a command before the next one that needs an answer."""
        self._cluster.queue([command] * len(self._cluster))

    def verify(self, *arguments: Any) -> dict[str, Any]:
        """The rows recomputed in all, and the worst noise."""
        found = self._call("verify", *arguments)
        return {
            "n_recomputed": sum(each["n_recomputed"] for each in found),
            "noise": max(each["noise"] for each in found),
        }

    def sums(self, *command: Any) -> dict[str, Any]:
        """The shards' answers, added field by field."""
        found = self._call(*command)
        return {name: np.sum([each[name] for each in found], axis=0).tolist() for name in found[0]}

    def forget_usage(self) -> None:
        """New hosts count from zero."""
        self._scans = []

    def usage(self) -> dict[str, float]:
        """The kernel values computed and reused, and the caches' bytes, as of the last scan."""
        names = "n_computed", "n_reused", "bytes_held"
        return {name: sum(each["usage"][name] for each in self._scans) for name in names}

    def solution(self) -> tuple[Array, Array]:
        """β and the residuals."""
        residual = np.empty(len(self.beta))
        residual[np.concatenate(self._parts)] = np.concatenate(self._call("residual"))
        return self.beta.copy(), residual

    def _call(self, *command: Any) -> list[Any]:
        return self._cluster.call([command] * len(self._cluster))
