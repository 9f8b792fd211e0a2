"""Packs one data set once, and solves any number of problems on it, in turn or side by side."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from .._arrays import Array, n_rows, take
from .._kernel.crew import Crew
from .._kernel.design import Design
from .._kernel.frame import design_rows
from .._kernel.kernel import Kernel
from .._kernel.table import KernelTable
from .._lazy import cached_property
from .._solvers.blas import serial_blas
from .._solvers.problem import Settings
from .._solvers.smo import largest_block
from .kernels import Packed, largest_value, pack_training_rows
from .monitor import Monitor
from .resources import default_cache_bytes
from .scheduling import Job, run_jobs
from .worker import Worker

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Trainer:
    """A context manager, whose threads end when it does.

    `centre` allows shifting the rows under the linear kernel, which is right when Σβ = 0.
    `intercept` is that of the problems, which must all have the same.
    `table` is memory for `Problem.stores_all`, which a search hands from kernel to kernel.
    """

    def __init__(
        self,
        X: Any,
        kernel: Kernel,
        settings: Settings,
        monitor: Monitor,
        *,
        centre: bool = True,
        intercept: float | None = None,
        table: KernelTable | None = None,
    ) -> None:
        self.X, self.kernel, self.settings, self.monitor = X, kernel, settings, monitor
        self.n_rows = n_rows(X)
        self._centre, self._intercept = (
            centre and kernel.name == "linear" and intercept is None,
            intercept,
        )
        self._packing = threading.RLock()
        self.worker = Worker(self, Crew(settings.n_threads, monitor.heartbeat), 1.0, table)

    def __enter__(self) -> Trainer:
        serial_blas.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.worker.release()
        serial_blas.__exit__()
        del self.worker  # it refers back, and its cache should not wait for the cycle collector

    @cached_property
    def _packed(self) -> Packed:
        return pack_training_rows(self.X, self.kernel, self.worker.crew, self._centre)

    @cached_property
    def _design(self) -> Design:
        return design_rows(self.X, self._intercept, self._centre)

    @cached_property
    def _squared_norms(self) -> Array:
        norms = self._design.squared_norms(self.worker.crew)
        largest_value(math.log10(norms.max() or 1), self.kernel)
        return norms

    def packed(self) -> Packed:
        """The rows for SMO."""
        with self._packing:
            return self._packed

    def design(self) -> Design:
        """The rows for products with an explicit w."""
        with self._packing:
            return self._design

    def squared_norms(self) -> Array:
        """Of the design's rows."""
        with self._packing:
            return self._squared_norms

    def largest_value(self) -> float:
        """A bound on the kernel's values."""
        return (
            float(self.squared_norms().max()) if self.kernel.name == "linear" else self.packed()[1]
        )

    def combine(self, ids: Array, beta: Array, crew: Crew) -> Array:
        """Σβx over the design's rows."""
        return self.design().combine(ids, beta, crew)[:-1]

    def take(self, ids: Array) -> Any:
        """A copy of some of the user's rows."""
        return take(self.X, ids)

    def cache_bytes(self) -> int:
        """The budget of all the kernel caches together."""
        rows, megabytes = self.packed()[0], self.settings.cache_megabytes
        if not rows.worth_caching and self.worker.table is None:
            return 0
        if megabytes is not None:
            total = int(min(megabytes * 2**20, 2**60))
            return max(total - 16 * largest_block(self.settings) ** 2, total // 2)
        whole = 32 * (self.n_rows + 1024) * self.n_rows * self.settings.n_threads
        return whole if whole < 2**27 else default_cache_bytes(self.settings.n_threads)

    def map(
        self, job: Callable[[Worker, Item], Answer], items: Sequence[Item], sizes: Iterable[float]
    ) -> list[Answer]:
        """Run a job for each item, where sizes are the jobs' numbers of rows."""
        sized = zip(items, sizes, strict=True)
        return run_jobs([Job(self, partial(_apply, job, item), size) for item, size in sized])

    def suits_series(self, n_problems: int, n_rows: int) -> bool:
        """Whether problems this many and small are better solved without Python between them."""
        return (
            n_problems > 2 and n_rows <= self.settings.sizes.series and self.kernel.name != "linear"
        )

    @contextmanager
    def limited_by(self, settings: Settings, monitor: Monitor) -> Iterator[None]:
        """Solve with another tolerance and other limits for a while."""
        usual = self.settings, self.monitor
        self.settings, self.monitor = settings, monitor
        try:
            yield
        finally:
            self.settings, self.monitor = usual


def _apply(job: Callable[[Worker, Item], Answer], item: Item, worker: Worker) -> Answer:
    return job(worker, item)
