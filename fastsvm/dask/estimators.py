"""SVC and SVR for Dask collections. Dask is imported only when one is met."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array
from .._checks import as_weights
from .._estimators import classifiers, regressors
from .._estimators.base import KernelSVM
from .._estimators.inputs import describe_features
from .._kernel.kernel import BUILT_IN_KERNELS, Kernel, kernel_type
from .._qp.report import Report
from .._training.backend import Backend
from .._training.inputs import resolve_kernel
from .._training.parameters import NONE, RULES, either, options


def _is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__")


def _check_two_dimensions(X: Any) -> None:
    if X.ndim != 2:
        raise ValueError(f"Expected X to be a 2D array, got {X.ndim}D with shape {X.shape}.")


class _OnCluster(KernelSVM):
    """Replaces how the plain estimator meets its rows, and nothing else."""

    _plain: ClassVar[type[KernelSVM]]
    _rules: ClassVar = RULES | {
        "kernel": options(*BUILT_IN_KERNELS),
        "checkpoint": either(NONE, (lambda v: isinstance(v, str | os.PathLike), "a path")),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the current `distributed.Client`. y and the weights are gathered; X never is."""
        self._check_parameters()
        try:
            from distributed import get_client
        except ImportError as error:
            raise ImportError(
                'fastsvm.dask needs Dask: install fastsvm with the extra "dask".'
            ) from error
        from .alignment import evaluate
        from .backend import ShardedRows
        from .blocks import as_dask_array
        from .cluster import Cluster, await_workers

        try:
            client = get_client()
        except ValueError:
            raise ValueError(
                "There is no Dask client. Create a distributed.Client before fitting."
            ) from None
        rows = X if _is_lazy(X) else as_dask_array(X)
        _check_two_dimensions(rows)
        await_workers(client)
        examples = evaluate(X, y, sample_weight)
        blocks = examples if rows is X else evaluate(rows)
        with Cluster(client, blocks, self.n_jobs) as cluster:
            weights = as_weights(examples.sample_weight, cluster.shape[0])
            header = getattr(X, "_meta", X) if hasattr(X, "columns") else []
            features = describe_features(header, cluster)
            data = _ShardedData(lambda used: ShardedRows(cluster, used), cluster.shape, features)
            self._plain.fit(self, data, examples.y, weights)
        self.traffic_ = cluster.traffic
        return self

    def _check_training_data(self, X: Any, sample_weight: Any) -> tuple[Any, Array, dict[str, Any]]:
        return X, sample_weight, X.features

    def _resolve_kernel(self, X: Any, weights: Array) -> Kernel:
        X.rows = X.describe(weights)
        is_scaled = self.gamma == "scale" and "gamma" in kernel_type(self.kernel).parameters
        gamma = X.rows.scale_gamma() if is_scaled else self.gamma
        return resolve_kernel(X, weights, self.kernel, gamma, self.degree, self.coef0)

    @contextmanager
    def _training(self, X: Any, kernel: Kernel, **options: Any) -> Iterator[Backend]:
        from .backend import ClusterBackend
        from .checkpoint import Checkpoint

        checkpoint = None if self.checkpoint is None else Checkpoint(self.checkpoint, kernel)
        try:
            with (
                self._monitor() as monitor,
                ClusterBackend(X.rows, kernel, self._options(), monitor, checkpoint) as backend,
            ):
                yield backend
        finally:
            if checkpoint:
                checkpoint.write()

    def to_local(self) -> Any:
        """The same fitted model as the plain estimator."""
        check_is_fitted(self, "dual_coef_")
        plain = self._plain()
        own = ("checkpoint", "traffic_")
        plain.__dict__ |= {name: value for name, value in vars(self).items() if name not in own}
        return plain

    def _by_blocks(self, method: str, X: Any) -> Any:
        """The method's answer: a Dask array if X is a Dask collection, computed when asked for."""
        if not _is_lazy(X):
            return getattr(self._plain, method)(self, X)
        import dask
        import dask.array as da

        from .alignment import blocks_in_fixed_order

        plain, empty = self._for_blocks(method, X)
        blocks, model = blocks_in_fixed_order(X), dask.delayed(plain, traverse=False)
        lengths = [np.nan] * len(blocks) if hasattr(X, "columns") else X.chunks[0]
        answers = [dask.delayed(_answer)(model, method, block, empty) for block in blocks]
        pieces = [
            da.from_delayed(answer, (length, *empty.shape[1:]), meta=empty)
            for answer, length in zip(answers, lengths, strict=True)
        ]
        return da.concatenate(pieces)

    def _for_blocks(self, method: str, X: Any) -> tuple[Any, Array]:
        """The model to send to the workers, and its answer for an empty block of X."""
        plain = self.to_local().set_params(callback=None, n_jobs=self.n_jobs or 1)
        _check_two_dimensions(X)
        if hasattr(X, "columns"):
            probe = X._meta_nonempty
            probe = type(probe)(np.zeros(probe.shape), columns=probe.columns)
        else:
            probe = np.zeros((1, X.shape[1]))
        # One row now gives the answer's shape, and any complaint about the features at once.
        return plain, getattr(plain, method)(probe)[:0]

    def predict(self, X: Any) -> Any:
        """As the plain estimator's, and lazy if X is a Dask collection."""
        return self._by_blocks("predict", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As the plain estimator's. Only the predictions are gathered."""
        if not any(map(_is_lazy, (X, y, sample_weight))):
            return float(self._plain.score(self, X, y, sample_weight))
        import dask

        from .alignment import evaluate

        if _is_lazy(X):
            plain, empty = self._for_blocks("predict", X)
            model = dask.delayed(plain, traverse=False)
            answer = dask.delayed(_answer, pure=False)
            found = evaluate(
                X, y, sample_weight, lambda block: answer(model, "predict", block, empty)
            )
            predictions = np.concatenate(found.predictions)
        else:
            found, predictions = evaluate(X, y, sample_weight), self.predict(X)
        return float(self._plain.score(_Answers(predictions), None, found.y, found.sample_weight))


class _ShardedData:
    """Stands for X in the plain estimator's `fit`."""

    def __init__(
        self, describe: Callable[[Array], Any], shape: tuple[int, int], features: dict[str, Any]
    ) -> None:
        self.describe, self.shape, self.features = describe, shape, features
        self.rows: Any = None

    def __getitem__(self, rows: slice) -> Any:
        """The sample, whatever is asked for: a warning needs some rows to name a column by."""
        return self.rows.sample


class _Answers(BaseEstimator):
    def __init__(self, predictions: Array) -> None:
        self.predictions = predictions

    def predict(self, _: None) -> Array:
        return self.predictions


def _answer(model: Any, method: str, block: Any, empty: Array) -> Any:
    return getattr(model, method)(block) if block.shape[0] else empty


class SVC(_OnCluster, classifiers.SVC):
    """`fastsvm.SVC`, fitted on a Dask cluster and predicting lazily.

    Parameters
    ----------
    checkpoint : path or None
        A file in which the client keeps the solution so far. A later fit of the same problem
        resumes from it.

    The others are those of `fastsvm.SVC`, with built-in kernels only. `cache_size` and `n_jobs` are
    for each worker, and None takes the worker's own threads.

    Attributes
    ----------
    traffic_ : Traffic
        The rounds, the bytes and the workers' share of the time.
    """

    _plain = classifiers.SVC

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        callback: Callable[[Report], Any] | None = None,
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self._keep(locals())

    def decision_function(self, X: Any) -> Any:
        """As the plain estimator's, and lazy if X is a Dask collection."""
        return self._by_blocks("decision_function", X)

    @available_if(classifiers.check_probability)
    def predict_proba(self, X: Any) -> Any:
        """As the plain estimator's, and lazy if X is a Dask collection."""
        return self._by_blocks("predict_proba", X)


class SVR(_OnCluster, regressors.SVR):
    """`fastsvm.SVR`, fitted on a Dask cluster and predicting lazily. See `fastsvm.dask.SVC`."""

    _plain = regressors.SVR

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
        callback: Callable[[Report], Any] | None = None,
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self._keep(locals())
