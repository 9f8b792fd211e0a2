"""Scores, labels and probabilities of a model, in bounded memory."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, all_finite, csr, dense, is_sparse, n_rows, scatter, take
from .._checks import as_features, check_finite
from .._columns import folded, renumbered, used_columns
from .._kernel.expansion import Expansion, GroupedExpansion, linear_products
from .._kernel.packing import call_kernel
from .._kernel.rows import FeatureRows, Rows
from .._kernel.supplied import CallableRows, PrecomputedRows
from .._kernel.transform import plan_transform
from .._lazy import cached_property
from .._native.pool import ThreadPool
from .._native.resources import count_threads
from .model import Model, linear_coefficients, pair_outputs
from .pairwise import couple, sure_winners, tally
from .sparse_scores import sparse_products

# Nominal nanoseconds of a row and of a batch, below which a pass in float32 saves less than checking
# its errors costs.
FLOAT32_WORK = 100, 30_000
# If a typical row's error may pass this share of the margin, most rows would need float64 too.
_USEFUL_ERROR = 0.4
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


def expand(
    vectors: Rows, ids: Array, dual_coef: Matrix, n_support: Array, is_float64: bool
) -> Expansion:
    """A model's scores without its intercepts, over the rows `ids` of `vectors`.

    With more than two classes, dual_coef may stack models, whose scores then go side by side.
    """
    coefficients = np.ascontiguousarray(dense(dual_coef), np.float64)
    if len(n_support) > 2:
        sizes, outputs = n_support.tolist(), pair_outputs(len(n_support))
        n_models, n_scores = len(coefficients) // outputs.shape[1], outputs.size // 2
        outputs = np.hstack([outputs + k * n_scores for k in range(n_models)])
        return GroupedExpansion(
            vectors, ids, coefficients, sizes, outputs, is_float64, ThreadPool()
        )
    # Mixing the signs keeps the running sums small, and with them their rounding errors.
    order = np.argsort(scatter(len(ids)))
    return Expansion(vectors, ids[order], coefficients[0, order], is_float64, ThreadPool())


def _expansion(model: Model, vectors: Rows, ids: Array, is_float64: bool) -> Expansion:
    return expand(vectors, ids, model.dual_coef, model.n_support, is_float64)


class _TileScorer:
    """Built-in kernels. Scores are computed in float64, since no useful bound holds in float32.

    Labels need only signs, so they come from float32 wherever its worst error cannot change them.
    """

    def __init__(self, model: Model, intercept: Array) -> None:
        vectors = as_features(model.vectors.copy(), "support_vectors_")
        self._transform, self._n_classes = plan_transform(vectors, model.kernel), model.n_classes
        self._vectors, self._intercept = self._transform.pack(vectors, ThreadPool()), intercept
        self.stays_sparse = self._transform.places is not None
        ids = np.arange(vectors.shape[0])
        self._float64 = _expansion(model, self._vectors, ids, True)
        self._float32 = None
        self._work = len(ids) * self._vectors.cost
        if self._work > FLOAT32_WORK[0] and self._vectors.has_float32:
            # Each score's Σ |coefficient| · size, which a row's error factor turns into its bound.
            terms = np.abs(dense(model.dual_coef))
            sizes = linear_coefficients(
                terms, model.n_support, self._vectors.error_sizes()[:, None]
            )
            self._sizes = np.ascontiguousarray(sizes[:, 0])
            error = float(np.median(self._vectors.error_factors())) * float(np.median(self._sizes))
            # A one-class score has no margin, and its offset sets its scale.
            if error < _USEFUL_ERROR * (1 if model.n_classes > 1 else 0.1 * abs(intercept[0])):
                self._float32 = _expansion(model, self._vectors, ids, False)

    def __call__(self, X: Matrix, pool: ThreadPool) -> Array:
        return self._scores(self._pack(X, pool), None, pool)

    def winners(self, X: Matrix, pool: ThreadPool) -> Array:
        """The class numbers that the float64 scores give."""
        queries = self._pack(X, pool)
        if self._float32 is None or queries.n_rows * self._work < FLOAT32_WORK[1]:
            return winners(self._scores(queries, None, pool), self._n_classes)
        scores = self._float32.evaluate(queries, None, pool)
        scores += self._intercept
        if self._n_classes <= 2:  # a positive score is then a vote for the second of the pair
            np.negative(scores, out=scores)
        found = sure_winners(scores, max(self._n_classes, 2), queries.error_factors(), self._sizes)
        if len(unsure := (found < 0).nonzero()[0]):
            found[unsure] = winners(self._scores(queries, unsure, pool), self._n_classes)
        return found

    def _pack(self, X: Matrix, pool: ThreadPool) -> FeatureRows:
        queries = self._transform.pack(X, pool, self._vectors.largest_norm)
        if not queries.largest_norm < math.inf:
            check_finite(X, "X")
        return queries

    def _scores(self, queries: FeatureRows, ids: Array | None, pool: ThreadPool) -> Array:
        scores = self._float64.evaluate(queries, ids, pool)
        scores += self._intercept
        if not self._transform.kernel.type.distance:
            _refuse_overflow(scores)
        return scores


class _SuppliedScorer:
    """Precomputed and callable kernels, and models without support vectors."""

    def __init__(self, model: Model, intercept: Array) -> None:
        self._kernel, self._vectors, self._intercept = model.kernel, model.vectors, intercept
        self._ones = np.ones(1)
        is_callable = model.kernel.type.is_callable
        ids = np.arange(len(model.support)) if is_callable else model.support.astype(np.intp)
        self._expansion = _expansion(model, PrecomputedRows(np.ones((1, 1)), self._ones), ids, True)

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
