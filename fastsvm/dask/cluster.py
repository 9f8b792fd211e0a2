"""Places the shards on workers, sends them commands, and replaces those whose worker is lost."""

from __future__ import annotations

import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from itertools import pairwise
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from distributed import Client, KilledWorker, futures_of

from .alignment import Evaluation
from .host import Command, create_host, serve
from .traffic import Traffic

_POLL_SECONDS = 0.1
_MAX_SHARDS = 256  # so that every shard has a place in each working set
# How long to wait for a restarted worker: before doubling up on another, and if there is no other.
_RESTART_SECONDS, _ABSENCE_SECONDS = 5, 120
_MAX_LOSSES = 3  # for each shard, in case the shard itself is what kills its workers


class WorkerLost(Exception):
    """A worker went away, and its shards' state with it."""


class Cluster:
    """Equal runs of X's rows, one for each worker. Leaving its `with` block frees them."""

    def __init__(self, client: Client, X: Evaluation, n_jobs: int | None) -> None:
        self._client, self._X, self._n_jobs = client, X, n_jobs
        self._edges = list(pairwise(np.cumsum([0, *(each.shape[0] for each in X.summaries)])))
        n = int(self._edges[-1][1])
        self.shape = n, max(each.shape[-1] for each in X.summaries)
        if 0 in self.shape:
            raise ValueError(f"X is empty: its shape is {self.shape}.")
        self._workers = await_workers(client)[: min(n, _MAX_SHARDS)]
        self.bounds = np.linspace(0, n, len(self._workers) + 1).round().astype(np.intp)
        self.traffic = Traffic(shard_rows=tuple(np.diff(self.bounds).tolist()))
        self._names = [f"fastsvm-shard-{uuid.uuid4().hex}" for _ in self._workers]
        self._hosts: dict[int, Any] = {}
        self._queues: list[list[Command]] = [[] for _ in self._workers]
        self.setup: list[Command] = []  # what a new host must do to be like the others

    def __len__(self) -> int:
        return len(self._names)

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        self._hosts.clear()

    def queue(self, commands: Sequence[Command]) -> None:
        """Give each shard a command, which travels with the next call."""
        for queue, command in zip(self._queues, commands, strict=True):
            queue.append(command)

    def call(self, commands: Sequence[Command]) -> list[Any]:
        """Give each shard a command, and return their answers. Raises WorkerLost."""
        self.queue(commands)
        self._load()
        orders: dict[str, dict[str, list[Command]]] = {worker: {} for worker in self._workers}
        for name, worker, queue in zip(self._names, self._workers, self._queues, strict=True):
            orders[worker][name] = queue
        self._queues = [[] for _ in self._names]
        # Each worker gets only its own orders, so every one needs a call of its own.
        calls = [
            _in_background(self._client.run, serve, {worker: order}, workers=[worker])
            for worker, order in orders.items()
        ]
        while wait(calls, _POLL_SECONDS).not_done:
            self._check_workers()
        try:
            replies = [answers for call in calls for answers in call.result().values()]
            found = {name: each for answers in replies for name, each in answers.items()}
        except OSError:
            raise WorkerLost from None
        answers, seconds = zip(*(found[name] for name in self._names), strict=True)
        self.traffic.bytes_sent += sizeof(orders)
        self.traffic.bytes_received += sizeof(answers)
        self.traffic.worker_seconds += max(seconds)
        return list(answers)

    def surviving(self, work: Callable[[], Any]) -> Any:
        """Do `work`, and do it again with the shards placed anew whenever it loses a worker."""
        while True:
            try:
                return work()
            except WorkerLost:
                self._replace_lost_workers()

    def _load(self) -> None:
        """Create the hosts that are missing, each from the blocks that overlap its rows."""
        missing = [shard for shard in range(len(self)) if shard not in self._hosts]
        if not missing:
            return
        # The shards copy the blocks, so those are held only until the first shards exist.
        held, self._X.held = self._X.held or self._client.persist(self._X.tasks), []
        blocks, edges = [futures_of(each)[0] for each in held], self._edges
        for shard in missing:
            (start, end), worker = self.bounds[shard : shard + 2], self._workers[shard]
            used = [
                k for k, (first, last) in enumerate(edges) if max(first, start) < min(last, end)
            ]
            spans = [slice(max(start - edges[k][0], 0), end - edges[k][0]) for k in used]
            self._names[shard] = name = f"fastsvm-shard-{uuid.uuid4().hex}"
            pieces = [blocks[k] for k in used], [self._X.summaries[k].checksum for k in used]
            self._hosts[shard] = self._client.submit(
                create_host,
                name,
                *pieces,
                spans,
                int(start),
                self._n_jobs,
                key=name,
                workers=[worker],
            )
            self._queues[shard][:0] = self.setup
        del held, blocks
        for host in [self._hosts[shard] for shard in missing]:
            checked = time.monotonic()
            while not host.done():
                time.sleep(0.01)
                if time.monotonic() > checked + _POLL_SECONDS:
                    self._check_workers()
                    checked = time.monotonic()
            if host.status == "error" and isinstance(host.exception(), KilledWorker):
                raise WorkerLost
            if host.status != "finished":
                host.result()  # raises the task's own error

    def _check_workers(self) -> None:
        if not set(self._workers) <= set(self._client.nthreads()):
            raise WorkerLost

    def _replace_lost_workers(self) -> None:
        self.traffic.workers_lost += 1
        if self.traffic.workers_lost > _MAX_LOSSES * len(self):
            raise RuntimeError(
                f"The fit lost a worker {self.traffic.workers_lost} times. The workers may be "
                "running out of memory: lower cache_size, or add workers."
            )
        old = set(self._workers)
        await_workers(self._client, lambda found: not old <= set(found), _RESTART_SECONDS)
        alive = await_workers(self._client, lambda found: len(found) >= len(old), _RESTART_SECONDS)
        # A survivor may still be at work on the last call, so no host is used again.
        self._hosts.clear()
        self._queues = [[] for _ in self._names]
        load = Counter(self._workers)
        for shard, worker in enumerate(self._workers):
            if worker not in alive:
                self._workers[shard] = min(alive, key=load.__getitem__)
                load[self._workers[shard]] += 1


def await_workers(
    client: Client, suffice: Callable[[list[str]], bool] = bool, seconds: float = 0
) -> list[str]:
    """The workers, once they suffice or the time is up. There is always at least one."""
    started = time.monotonic()
    while True:
        found, waited = sorted(client.nthreads()), time.monotonic() - started
        if found and (suffice(found) or waited > seconds):
            return found
        if waited > _ABSENCE_SECONDS:
            raise RuntimeError(
                f"The Dask cluster has had no workers for {_ABSENCE_SECONDS} seconds."
            )
        time.sleep(_POLL_SECONDS)


def _in_background(function: Callable[..., Any], *arguments: Any, **options: Any) -> Future[Any]:
    """A call to a dead worker blocks until Dask's timeout, which the fit must not wait for."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
