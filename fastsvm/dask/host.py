"""What runs on a worker: one shard's rows, gradient and cache."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, csr, is_sparse, stack
from .._checks import as_features, check_finite
from .._kernel.matrix import kernel_matrix
from .._kernel.rows import FeatureRows
from .._kernel.transform import FeatureTransform, column_counts
from .._native.pool import ThreadPool
from .._native.resources import default_cache_bytes
from .._qp.problem import Problem
from .._smo.remote import Shard
from .._training.inputs import moments
from .._training.monitor import Abandoned
from .blocks import checksum
from .store import RowStore

Command = tuple[Any, ...]  # a method's name, then its arguments

# Outside Dask's own store, which would try to move or spill them.
HOSTS: dict[str, Host] = {}


def create_host(
    name: str,
    blocks: list[Any],
    checksums: list[int],
    spans: list[slice],
    first_row: int,
    n_jobs: int | None,
) -> None:
    """The task that turns some of X's blocks into a shard. Its key is `name`."""
    from distributed import get_worker

    if list(map(checksum, blocks)) != checksums:
        raise RuntimeError(
            "A worker was lost, and computing X again gave other rows or another order, which no "
            "longer match y. Fit again. To survive a loss, write the data to storage, such as "
            "Parquet, and read it back: persist() alone keeps a single copy of each block."
        )
    pieces = [
        (block.tocsr() if is_sparse(block) else np.asanyarray(block))[span]
        for block, span in zip(blocks, spans, strict=True)
    ]
    rows = as_features(stack(pieces), finite=False)
    check_finite(rows, "X", first_row)
    worker = get_worker()
    n_threads = n_jobs if n_jobs and n_jobs > 0 else worker.state.nthreads
    HOSTS[name] = Host(rows, n_threads, worker.memory_manager.memory_limit)

    def outlive_the_task() -> None:
        # The scheduler forgets the task if its client dies without freeing the host.
        while name in HOSTS and name in worker.state.tasks:
            time.sleep(0.5)
        abandon([name])

    threading.Thread(target=outlive_the_task, daemon=True).start()


async def serve(
    orders: dict[str, dict[str, Sequence[Command]]], dask_worker: Any
) -> dict[str, Any]:
    """Carry out this worker's commands, off its event loop. Returns each host's last answer."""
    return await asyncio.to_thread(_carry_out, orders[dask_worker.address])


def _carry_out(orders: dict[str, Sequence[Command]]) -> dict[str, Any]:
    answers = {}
    for name, commands in orders.items():
        if (host := HOSTS.get(name)) is None:
            raise ConnectionError(f"This worker no longer holds {name}.")
        started = time.perf_counter()
        with host.pool:
            answer = [getattr(host, method)(*arguments) for method, *arguments in commands][-1]
        answers[name] = answer, time.perf_counter() - started
    return answers


def abandon(names: Sequence[str]) -> None:
    """Free these hosts, and end whatever they are still computing."""
    for name in names:
        if host := HOSTS.pop(name, None):
            host.pool.heartbeat = _raise_abandoned


def _raise_abandoned() -> None:
    raise Abandoned


class Host:
    """The methods are the commands that the client can send."""

    def __init__(self, X: Matrix, n_threads: int, memory_limit: int | None) -> None:
        self._X, self.pool, self._memory_limit = X, ThreadPool(n_threads), memory_limit

    def describe(self, sample: Array, weights: Array | None) -> dict[str, Any]:
        """What the client needs to choose one transform and one γ for all the shards."""
        X = self._X
        return {
            "sample": X[sample],
            "counts": column_counts(X) if is_sparse(X) else None,
            "moments": moments(X, weights) if weights is not None and weights.any() else (0.0, 0.0),
        }

    def pack(self, transform: FeatureTransform, empty: Matrix) -> float:
        """Store the rows in the common transform, and return their largest norm."""
        self._X = (csr(self._X) if is_sparse(empty) else self._X).astype(empty.dtype, copy=False)
        self._transform, self._empty = transform, empty
        self._rows = transform.pack(self._X, self.pool)
        return self._rows.largest_norm

    def prepare(self, largest_norm: float, cache_megabytes: float | None) -> None:
        """Agree on the arithmetic, given the largest norm of all the shards."""
        self._largest_norm = largest_norm
        self._rows.choose_arithmetic(largest_norm)
        budget = default_cache_bytes(self.pool.n_threads)
        if cache_megabytes is not None:
            budget = int(min(cache_megabytes * 2**20, 2**60))
        elif self._memory_limit:  # Dask pauses a worker well before its limit
            budget = min(budget, int(0.35 * self._memory_limit))
        self._shard = Shard(kernel_matrix(self._rows, self.pool, budget))

    def rows(self, ids: Array) -> Matrix:
        """A copy of some rows."""
        return self._X[ids]

    def load(self, problem: Problem) -> None:
        """Take up this shard's part of a problem, from β = 0."""
        self._shard.load(problem)
        self._ids, self._sources = problem.ids, RowStore(self._empty)
        self._all_sources: FeatureRows | None = None
        self._has_moved = np.zeros(len(problem.ids), bool)

    def scan(self, n_buckets: int) -> dict[str, Any]:
        """The extremes and counts of the active variables, and the use of the cache."""
        self._n_buckets = n_buckets
        return self._shard.scan(n_buckets)

    def shrink(self, below: float, above: float) -> None:
        """Shrink the idle variables, if there are enough."""
        if self._shard.shrink(below, above):
            self._shard.scan(self._n_buckets)

    def select(self, *arguments: Any) -> tuple[Array, list[float], Matrix]:
        """The selected entries, their error bounds, and the rows that the client lacks."""
        entries, error_bounds = self._shard.select(*arguments)
        unknown = entries["variable"][~self._has_moved[entries["variable"]]]
        return entries, error_bounds, self._X[self._ids[unknown]]

    def move(
        self,
        variables: Array,
        betas: Array,
        new_rows: Matrix,
        sources: Array,
        weights: Array,
        *rounding: Any,
    ) -> None:
        """Adopt new values of β. `new_rows` are the sources that have moved for the first time."""
        self._has_moved[variables] = True
        if new_rows.shape[0]:
            self._sources.append(new_rows)
            self._all_sources = None
        ids = np.zeros(self._sources.count, np.intp)
        ids[sources] = np.arange(len(sources))
        self._shard.use_columns(self._pack(self._sources.take(sources)), ids)
        self._shard.move(variables, betas, sources, weights, *rounding)

    def unshrink(self, allowance: float) -> None:
        """Make every variable active."""
        self._use_all_sources()
        self._shard.unshrink(allowance)

    def verify(self, *arguments: Any) -> dict[str, Any]:
        """Recompute the deciding residuals in float64."""
        self._use_all_sources()
        return self._shard.verify(*arguments)

    def __getattr__(self, name: str) -> Any:
        """The commands that need no rows go straight to the shard."""
        if name not in ("total", "spread", "residual"):
            raise AttributeError(name)
        return getattr(self._shard, name)

    def _use_all_sources(self) -> None:
        if self._sources.count:
            self._all_sources = self._all_sources or self._pack(self._sources.take())
            self._shard.use_columns(self._all_sources, np.arange(self._sources.count))

    def _pack(self, rows: Matrix) -> FeatureRows:
        return self._transform.pack(rows, self.pool, self._largest_norm)
