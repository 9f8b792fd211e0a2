"""Scores, labels and probabilities of a model, in bounded memory."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, all_finite, csr, dense, is_sparse, n_rows, take
from .._checks import as_features, check_finite
from .._columns import folded, renumbered, used_columns
from .._kernel.expansion import linear_products
from .._kernel.packing import call_kernel
from .._kernel.rows import FeatureRows, Rows
from .._kernel.supplied import CallableRows, PrecomputedRows
from .._kernel.transform import pack_as_int16, plan_transform
from .._lazy import cached_property
from .._native.pool import ThreadPool
from .._native.resources import count_threads
from .expansion import expansion_of
from .labels import RoughLabeller
from .model import Model
from .pairwise import couple, tally
from .sparse_scores import sparse_products

# Nominal nanoseconds of a row and of a batch, below which a pass in float32 saves less than
# checking its errors costs.
FLOAT32_WORK = 100, 30_000
_PRODUCT_COST = 3  # of a term in a product with w, over one in a tile
_BLOCK_BYTES = 8 << 20
# Below this many multiplications, even asking how many cores there are would show in the time.
_SERIAL_WORK = 3e6


class Predictor:
    """Takes a model that has passed its check, and copies what compiled code will read."""

    def __init__(self, model: Model) -> None:
        model = model.without_noise()
        self._n_classes, self._sigmoids = model.n_classes, model.sigmoids
        self._intercept = np.array(model.intercept, np.float64)
        self._takes_numbers = not model.kernel.type.is_callable
        self._columns, self._power = None, model.kernel.type.distance
        if model.kernel.type.has_features:
            model, self._columns = _narrowed(model)
        width = model.vectors.size if model.kernel.type.has_features else 0
        self._row_work = width + 10 * len(model.support) + 20 * len(self._intercept)
        self._scorer: Callable[[Any, ThreadPool], Array]
        if model.kernel.type.is_linear and _suits_weight_vectors(model):
            self._scorer = _LinearScorer(model, self._intercept)
        elif model.kernel.type.has_features and len(model.support):
            self._scorer = _TileScorer(model, self._intercept)
        else:
            self._scorer = _SuppliedScorer(model, self._intercept)

    def scores(self, X: Any, n_jobs: int | None = None) -> Array:
        """A column for each score. X is validated, but may still hold NaN or infinity."""
        return self._by_blocks(X, n_jobs, self._scorer)

    def votes(self, X: Any, n_jobs: int | None = None) -> Array:
        """For more than two classes: each one's votes, plus a confidence that is less than ⅓."""
        return self._by_blocks(
            X, n_jobs, lambda X, pool: tally(self._scorer(X, pool), self._n_classes, True)
        )

    def winners(self, X: Any, n_jobs: int | None = None, break_ties: bool = False) -> Array:
        """Each row's class number, by votes. With one class, 1 where the score is not negative."""
        if isinstance(self._scorer, _TileScorer) and not break_ties:
            return self._by_blocks(X, n_jobs, self._scorer.winners)
        return self._by_blocks(
            X, n_jobs, lambda X, pool: winners(self._scorer(X, pool), self._n_classes, break_ties)
        )

    def probabilities(self, X: Any, n_jobs: int | None = None) -> Array:
        """Each class's probability. The model must have sigmoids."""
        assert self._sigmoids is not None
        slopes, offsets = (np.ascontiguousarray(each, np.float64) for each in self._sigmoids)
        slopes = -slopes if self._n_classes == 2 else slopes
        terms = slopes, offsets, self._n_classes
        return self._by_blocks(X, n_jobs, lambda X, pool: couple(self._scorer(X, pool), *terms))

    def _by_blocks(
        self, X: Any, n_jobs: int | None, answer: Callable[[Any, ThreadPool], Array]
    ) -> Array:
        n = n_rows(X)
        if self._columns is not None:
            check_finite(X, "X")
            X = folded(X, self._columns, self._power)
        if n * self._row_work < _SERIAL_WORK and n < 1000:
            return answer(X, ThreadPool())
        width = getattr(X, "shape", (1,))[-1] if len(getattr(X, "shape", ())) == 2 else 1
        if is_sparse(X) and getattr(self._scorer, "stays_sparse", False):
            width = 3 * X.nnz // n
        size = max(_BLOCK_BYTES // (4 * width + 8 * len(self._intercept) + 32), 192)
        with ThreadPool(count_threads(n_jobs)) as pool:
            if n <= size:
                return answer(X, pool)
            whole = None
            for first in range(0, n, size):
                try:
                    part = answer(take(X, slice(first, first + size)), pool)
                except ValueError:
                    if self._takes_numbers:  # name the row in X, not in the block
                        check_finite(X, "X")
                    raise
                whole = np.empty((n, *part.shape[1:]), part.dtype) if whole is None else whole
                whole[first : first + size] = part
        assert whole is not None
        return whole


def _narrowed(model: Model) -> tuple[Model, Array | None]:
    """If most columns are unused, the model in the others and one more, and those others."""
    parts = {"vectors": model.vectors} | ({} if model.coef is None else {"coef": model.coef})
    parts = {name: csr(each) if is_sparse(each) else each for name, each in parts.items()}
    if (columns := used_columns(*parts.values())) is None:
        return model, None
    width = len(columns) + 1
    parts = {
        name: renumbered(each, columns.searchsorted(each.indices), width)
        for name, each in parts.items()
    }
    return replace(model, n_features=width, **parts), columns


def _suits_weight_vectors(model: Model) -> bool:
    """Under the linear kernel, whether w is the cheaper way to score, or the only accurate one."""
    n, n_scores = len(model.support), len(model.intercept)
    n_terms = model.vectors.size / max(n, 1)
    expansion = n * (n_terms + model.n_classes)
    return (
        model.coef is not None or n_scores == 1 or _PRODUCT_COST * n_scores * n_terms <= expansion
    )


def winners(scores: Array, n_classes: int, break_ties: bool = False) -> Array:
    """Each row's class number. Without `break_ties`, a tie goes to the earlier class."""
    if n_classes == 1:
        return (scores[:, 0] >= 0).astype(np.intp)
    if n_classes == 2:
        return (scores[:, 0] > 0).astype(np.intp)
    return tally(scores, n_classes, break_ties).argmax(axis=1)


class _TileScorer:
    """Built-in kernels. Scores are computed in float64, since no useful bound holds in float32.

    Labels need only signs, so they come from cheaper passes wherever those cannot be wrong.
    """

    def __init__(self, model: Model, intercept: Array) -> None:
        self._rows = as_features(model.vectors.copy(), "support_vectors_")
        self._transform = plan_transform(self._rows, model.kernel)
        self._vectors, self._intercept = self._transform.pack(self._rows, ThreadPool()), intercept
        self.stays_sparse = self._transform.places is not None
        self._float64 = expansion_of(model, self._vectors, np.arange(self._vectors.n_rows), True)
        self._model = replace(model, n_support=model.n_support.copy())
        self._work = self._vectors.n_rows * self._vectors.cost

    @cached_property
    def _labellers(self) -> list[RoughLabeller]:
        """The cheapest first."""
        integers = pack_as_int16(self._rows, self._transform, ThreadPool(), may_round=True)
        usable = [each for each in (integers, self._vectors) if each and each.has_float32]
        labellers = [RoughLabeller(self._model, each, self._intercept) for each in usable]
        return [each for each in labellers if each.is_useful]

    def __call__(self, X: Matrix, pool: ThreadPool) -> Array:
        scores = self._float64.evaluate(self._pack(X, pool), None, pool)
        scores += self._intercept
        if not self._transform.kernel.type.distance:
            _refuse_overflow(scores)
        return scores

    def winners(self, X: Matrix, pool: ThreadPool, n_passes: int = 0) -> Array:
        """The float64 scores' class numbers, for rows that are in doubt after `n_passes`."""
        is_little = self._work < FLOAT32_WORK[0] or X.shape[0] * self._work < FLOAT32_WORK[1]
        if is_little or n_passes == len(self._labellers):
            return winners(self(X, pool), self._model.n_classes)
        found = self._labellers[n_passes].winners(X, pool)
        if len(unsure := (found < 0).nonzero()[0]):
            try:
                found[unsure] = self.winners(take(X, unsure), pool, n_passes + 1)
            except ValueError:
                check_finite(X, "X")  # which names the row among all of them
                raise
        return found

    def _pack(self, X: Matrix, pool: ThreadPool) -> FeatureRows:
        queries = self._transform.pack(X, pool, self._vectors.largest_norm)
        if not queries.largest_norm < math.inf:
            check_finite(X, "X")
        return queries


class _SuppliedScorer:
    """Precomputed and callable kernels, and models without support vectors."""

    def __init__(self, model: Model, intercept: Array) -> None:
        self._kernel, self._vectors, self._intercept = model.kernel, model.vectors, intercept
        self._ones = np.ones(1)
        is_callable = model.kernel.type.is_callable
        ids = np.arange(len(model.support)) if is_callable else model.support.astype(np.intp)
        self._expansion = expansion_of(
            model, PrecomputedRows(np.ones((1, 1)), self._ones), ids, True
        )

    def __call__(self, X: Any, pool: ThreadPool) -> Array:
        def evaluate(rows: Array, lanes: Array) -> Array:
            return call_kernel(self._kernel, take(X, rows), take(self._vectors, lanes))

        queries: Rows
        if self._kernel.type.is_callable:
            queries = CallableRows(evaluate, np.ones(n_rows(X)))
        else:
            check_finite(X, "X")
            if self._kernel.type.has_features:
                return np.tile(self._intercept, (X.shape[0], 1))
            queries = PrecomputedRows(X, self._ones)
        return self._expansion.evaluate(queries, None, pool) + self._intercept


def quick_sparse_scores(
    X: Matrix, coef: Matrix, intercept: Any, n_jobs: int | None
) -> Array | None:
    """X @ coef.T + intercept for unchecked sparse rows, or None if anything is unusual or wrong."""
    if not (type(coef) is np.ndarray and coef.dtype == np.float64 and coef.flags.aligned):
        return None
    is_small = X.format == "csr" and X.data.size * len(coef) < _SERIAL_WORK / 8
    with ThreadPool(1 if is_small else count_threads(n_jobs)) as pool:
        if (scores := sparse_products(X, coef, pool)) is None:
            return None
    scores += intercept
    return scores if all_finite(scores) else None


def linear_scores(X: Matrix, coef: Matrix, intercept: Any, n_jobs: int | None = None) -> Array:
    """X @ coef.T + intercept, for validated arrays. X may still hold NaN or infinity."""
    if is_sparse(X):
        if (scores := quick_sparse_scores(X, coef, intercept, n_jobs)) is not None:
            return scores
        check_finite(X, "X")
        scores = np.ascontiguousarray(dense(X @ coef.T.astype(np.float64, copy=False)))
    else:
        # BLAS would round a row differently in different batches.
        coef = np.ascontiguousarray(dense(coef), np.float64)
        with ThreadPool(
            1 if X.size * len(coef) < _SERIAL_WORK / 8 else count_threads(n_jobs)
        ) as pool:
            scores = linear_products(X, coef, pool)
    scores += intercept
    if not all_finite(scores):
        check_finite(X, "X")
        _refuse_overflow(scores)
    return scores


class _LinearScorer:
    stays_sparse = True

    def __init__(self, model: Model, intercept: Array) -> None:
        coef = as_features(model.weight_vectors().astype(np.float64), "coef_")
        is_small = math.prod(coef.shape) <= 8 * coef.size + 1e6
        self._coef = coef.toarray() if is_sparse(coef) and is_small else coef
        self._intercept = intercept

    @cached_property
    def _by_columns(self) -> Matrix:
        """The layout that a product with sparse rows reads without converting it."""
        return self._coef.tocsc() if is_sparse(self._coef) else np.asfortranarray(self._coef)

    def __call__(self, X: Matrix, pool: ThreadPool) -> Array:
        coef = self._by_columns if is_sparse(X) else self._coef
        return linear_scores(X, coef, self._intercept, pool.n_threads)


def _refuse_overflow(scores: Array) -> None:
    if not np.isfinite(scores).all():
        raise ValueError(
            "A score overflows float64: X is on a far larger scale than the training data."
        )
