"""The backend whose rows are on a cluster, so that the ordinary models can be fitted through it."""

import math
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, is_sparse, scatter, stack
from .._kernel.kernel import Kernel
from .._kernel.packing import Packed, largest_value
from .._kernel.transform import plan_transform
from .._linear.layout import design_rows
from .._qp.options import Options
from .._qp.problem import Problem
from .._qp.result import Result
from .._smo.remote import RemoteVariables
from .._smo.solver import Solver
from .._smo.variables import Variables
from .._training.backend import Backend, Method, one_by_one
from .._training.formulations import warm_started
from .._training.inputs import scale_gamma
from .._training.linear import local_backend
from .._training.monitor import Monitor
from .checkpoint import Checkpoint
from .cluster import Cluster
from .shards import Shards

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
            everywhere = np.ones(self.sample.shape[1])
            counts = [everywhere if each["counts"] is None else each["counts"] for each in found]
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


class ClusterBackend(Backend):
    """Runs the ordinary SMO solver on the client, over variables that are sharded with the rows."""

    def __init__(
        self,
        rows: ShardedRows,
        kernel: Kernel,
        options: Options,
        monitor: Monitor,
        checkpoint: Checkpoint | None,
    ) -> None:
        cluster, sample = rows.cluster, rows.sample
        super().__init__(int(cluster.bounds[-1]), kernel, options, monitor)
        self._rows, self._checkpoint, self.n_entries = rows, checkpoint, 0
        self.n_features, self.is_sparse = sample.shape[1], is_sparse(sample)
        transform = plan_transform(sample, kernel, kernel.type.is_linear, rows.shares)
        command: Any = ("pack", transform, sample[:0])
        largest_norm = max(cluster.surviving(lambda: cluster.call([command] * len(cluster))))
        cluster.setup = [command, ("prepare", largest_norm, options.cache_megabytes)]
        cluster.queue([cluster.setup[1]] * len(cluster))
        pack = partial(transform.pack, pool=self.pool, largest_norm=largest_norm)
        largest = largest_value(transform.log_magnitude(largest_norm), kernel)
        self._packed = Packed(pack(sample), largest, transform.shift)
        self._shards = Shards(cluster, sample[:0], pack, rows.take)
        self._solver = Solver(self.pool, options.max_active_set)

    def packed(self) -> Packed:
        return self._packed

    def take(self, ids: Array) -> Any:
        return self._rows.cluster.surviving(lambda: self._rows.take(ids))

    def combine(self, ids: Array, beta: Array) -> Array:
        """β must sum to zero, so that the shift does not matter."""
        used = np.flatnonzero(beta) if beta.any() else np.arange(1)
        design = design_rows(self.take(ids[used]))
        return design.combine(np.arange(len(used)), beta[used], self.pool)[:-1]

    def matvec(
        self, ids: Array, sources: Array, coefficients: Array, is_float64: bool = True
    ) -> Array:
        """This brings the rows to the client, so they should be few."""
        fetched, places = np.unique(np.append(ids, sources), return_inverse=True)
        with local_backend(
            self.take(fetched), self.kernel, self.options, Monitor(math.inf)
        ) as local:
            return local.matvec(places[: len(ids)], places[len(ids) :], coefficients, is_float64)

    def solve(self, problem: Problem) -> Result:
        return one_by_one(self._solve_one, problem)

    def _solve_one(self, problem: Problem) -> Result:
        """A checkpoint's β is set here, so that it passes the same checks as any other start."""
        checkpoint, shards = self._checkpoint, self._shards
        shards.beta = np.zeros(0)
        if not checkpoint:
            return super().solve(problem)
        key = checkpoint.key(problem)
        shards.on_move = lambda: checkpoint.note(key, shards.beta)
        if (saved := checkpoint.recall(key, len(problem.ids))) is not None:
            problem = warm_started(problem, saved)
        try:
            return super().solve(problem)
        finally:
            if len(shards.beta):
                checkpoint.note(key, shards.beta, final=True)

    def _method_for(self, problem: Problem) -> Method:
        return lambda problem: self._rows.cluster.surviving(partial(self._attempt, problem))

    def _attempt(self, problem: Problem) -> Result:
        """After a worker is lost, every gradient is rebuilt from the β that the client knows."""
        if not len(beta := self._shards.beta):
            return self._solve_by_smo(problem)
        self._shards.forget_usage()
        resumed = self.variant(self.options._replace(steps_done=self._solver.n_steps))
        return resumed._solve_by_smo(problem._replace(start=beta))

    def _smo(self, n_rows: int) -> tuple[Solver, Variables]:
        return self._solver, RemoteVariables(self._shards, self._packed.rows, self.pool)
