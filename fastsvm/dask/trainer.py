"""A `Trainer` whose rows are on a cluster, so that the ordinary models can be fitted through it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, csr, is_sparse, scatter
from .._kernel.frame import design_rows, plan_frame
from .._kernel.kernel import Kernel
from .._kernel.rows import FeatureRows
from .._problems.formulations import warm_started
from .._problems.kernels import Packed, largest_value, scale_gamma
from .._problems.monitor import Monitor
from .._problems.trainer import Answer, Item, Trainer
from .._problems.worker import Worker
from .._solvers.problem import Problem, Result, Settings
from .._solvers.remote import RemoteVariables
from .checkpoint import Checkpoint
from .cluster import Cluster
from .shards import Shards
from .store import stack

_SAMPLE_ROWS = 1024


class ShardedRows:
    """What the client knows of X: a sample, and sums over all the rows."""

    def __init__(self, cluster: Cluster, weights: Array) -> None:
        self.cluster, n = cluster, len(weights)
        sampled = scatter(n) < min(_SAMPLE_ROWS / n * 1.02, 1 / 8)
        spans = [slice(*span) for span in pairwise(cluster.bounds)]
        commands = [("describe", np.flatnonzero(sampled[span]), weights[span]) for span in spans]
        found = cluster.surviving(lambda: cluster.call(commands))
        self.sample = stack([each["sample"] for each in found])
        self.shares = None
        if is_sparse(self.sample):  # a dense shard among sparse ones may use any column
            counts = [
                np.ones(self.sample.shape[1]) if each["counts"] is None else each["counts"]
                for each in found
            ]
            self.shares = np.sum(counts, axis=0) / n
        totals = [weights[span].sum() for span in spans]
        means, variances = np.transpose([each["moments"] for each in found])
        means -= means[np.argmax(totals)]
        self._variance = np.average(
            variances + (means - np.average(means, weights=totals)) ** 2, weights=totals
        )

    def scale_gamma(self) -> float:
        """What gamma="scale" means for all the rows."""
        return scale_gamma(self.sample.shape[1], float(self._variance))

    def take(self, ids: Array) -> Matrix:
        """Fetch some rows from their shards. Raises WorkerLost."""
        bounds = self.cluster.bounds
        owners = bounds.searchsorted(ids, "right") - 1
        pieces = self.cluster.call(
            [("rows", ids[owners == k] - bounds[k]) for k in range(len(self.cluster))]
        )
        return stack(pieces)[np.argsort(np.argsort(owners, kind="stable"))]


class ClusterTrainer(Trainer):
    """Its `X` has the data's shape and kind, but no values."""

    def __init__(
        self,
        rows: ShardedRows,
        kernel: Kernel,
        settings: Settings,
        monitor: Monitor,
        checkpoint: Checkpoint | None,
    ) -> None:
        cluster, sample = rows.cluster, rows.sample
        shape = int(cluster.bounds[-1]), sample.shape[1]
        hollow = csr(shape) if is_sparse(sample) else np.broadcast_to(0.0, shape)
        super().__init__(hollow, kernel, replace(settings, method="smo"), monitor)
        self.rows, self._frame = (
            rows,
            plan_frame(sample, kernel, kernel.name == "linear", rows.shares),
        )
        command: Any = ("pack", self._frame, sample[:0])
        self._largest_norm = max(cluster.surviving(lambda: cluster.call([command] * len(cluster))))
        cluster.setup = [command, ("prepare", self._largest_norm, settings.cache_megabytes)]
        cluster.queue([cluster.setup[1]] * len(cluster))
        self.worker = ClusterWorker(self, checkpoint)
        self._sample_rows = self.pack(sample)

    def pack(self, rows: Matrix) -> FeatureRows:
        """Some rows, in the shards' frame."""
        return self._frame.pack(rows, self.worker.crew, self._largest_norm)

    def packed(self) -> Packed:
        """The sample stands in for the rows."""
        largest = largest_value(self._frame.log_magnitude(self._largest_norm), self.kernel)
        return self._sample_rows, largest, self._frame.shift

    def take(self, ids: Array) -> Any:
        """A copy of some rows, from the workers."""
        return self.rows.cluster.surviving(lambda: self.rows.take(ids))

    def combine(self, ids: Array, beta: Array, crew: Any) -> Array:
        """Σβx, for a β that sums to zero."""
        used = np.flatnonzero(beta) if beta.any() else np.arange(1)
        return design_rows(self.take(ids[used])).combine(np.arange(len(used)), beta[used], crew)[
            :-1
        ]

    def suits_series(self, n_problems: int, n_rows: int) -> bool:
        """Never: a series runs on local rows."""
        return False

    def map(
        self, job: Callable[[Worker, Item], Answer], items: Sequence[Item], sizes: Iterable[float]
    ) -> list[Answer]:
        """One job after another, since each has the whole cluster."""
        return [job(self.worker, item) for item in items]


class ClusterWorker(Worker):
    """Runs the ordinary SMO solver on sharded variables."""

    trainer: ClusterTrainer

    def __init__(self, trainer: ClusterTrainer, checkpoint: Checkpoint | None) -> None:
        super().__init__(trainer, trainer.worker.crew, 1.0)
        self._checkpoint, rows = checkpoint, trainer.rows
        self._shards = Shards(rows.cluster, rows.sample[:0], trainer.pack, rows.take)

    def solve(self, problem: Problem) -> Result:
        """A checkpoint's β is set here, so that it passes the same checks as any other start."""
        checkpoint, shards = self._checkpoint, self._shards
        if not checkpoint:
            return super().solve(problem)
        key, shards.beta = checkpoint.key(problem), np.zeros(0)
        shards.on_move = lambda: checkpoint.note(key, shards.beta)
        if (saved := checkpoint.recall(key, len(problem.ids))) is not None:
            problem = warm_started(problem, saved)
        try:
            return super().solve(problem)
        finally:
            if len(shards.beta):
                checkpoint.note(key, shards.beta, final=True)

    def _run_smo(self, problem: Problem) -> Result:
        trainer, shards = self.trainer, self._shards
        like, shards.beta = trainer.packed()[0], np.zeros(0)
        solver = self._new_smo(RemoteVariables(shards, like, self.crew), like)

        def attempt() -> Result:
            # After a loss, every gradient is rebuilt from the β that the client knows.
            resumed = problem
            if len(shards.beta):
                shards.forget_usage()
                resumed = replace(problem, start=shards.beta, steps_done=solver.n_steps)
            return solver.solve(
                resumed, trainer.settings, self._seconds_left(), trainer.monitor.observer
            )

        result: Result = trainer.rows.cluster.surviving(attempt)
        return result

    def squared_norm(self, ids: Array, beta: Array) -> float:
        """βᵀKβ in float64, for a β that sums to zero."""
        trainer = self.trainer
        with Trainer(
            trainer.take(ids), trainer.kernel, trainer.settings, Monitor(math.inf)
        ) as local:
            return local.worker.squared_norm(np.arange(len(ids)), beta)
