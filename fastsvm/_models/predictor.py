"""Scores, labels and probabilities of a model, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, is_sparse, n_rows, scatter, take
from .._kernel.crew import Crew
from .._kernel.design import dense_products
from .._kernel.expansion import Expansion, GroupedExpansion, doubtful_rows, exposures
from .._kernel.frame import plan_frame
from .._kernel.given import CallableRows, PrecomputedRows
from .._kernel.rows import Rows
from .._lazy import cached_property
from .._problems.checks import as_features, check_finite
from .._problems.kernels import call_kernel
from .._problems.resources import count_threads
from .model import Model, pair_outputs
from .pairwise import couple, tally

ACCURACY = 1e-4
EXACT_SUPPORT = 1000
_BLOCK_BYTES = 8 << 20
_PROBE_ROWS = 48
# A row's float32 error is taken to be at most this many times the root mean square seen on probes.
_DEVIATIONS = 7
# Below this many multiplications, even asking how many cores there are would show in the time.
_SERIAL_WORK = 3e6


class Predictor:
    """Takes a model that has passed its check, and copies what compiled code will read."""

    def __init__(self, model: Model) -> None:
        self._n_classes, self._sigmoids = model.n_classes, model.sigmoids
        self._intercept = np.array(model.intercept, np.float64)
        self._takes_numbers = model.kernel.name != "callable"
        self._row_work = len(model.support) * ((model.n_features or 1) + 10)
        self._scorer: Callable[[Any, Crew, float], Array]
        if model.kernel.name == "linear":
            self._scorer = _LinearScorer(model, self._intercept)
        elif model.kernel.has_features and len(model.support):
            self._scorer = _TileScorer(model, self._intercept)
        else:
            self._scorer = _GivenScorer(model, self._intercept)

    def scores(self, X: Any, n_jobs: int | None = None) -> Array:
        """A column for each score. X is validated, but may still hold NaN or infinity."""
        return self._by_blocks(X, n_jobs, lambda scores: scores)

    def votes(self, X: Any, n_jobs: int | None = None) -> Array:
        """For more than two classes: each one's votes, plus a confidence that is less than ⅓."""
        return self._by_blocks(X, n_jobs, lambda scores: tally(scores, self._n_classes, True))

    def winners(self, X: Any, n_jobs: int | None = None, break_ties: bool = False) -> Array:
        """Each row's class number, by votes."""
        return self._by_blocks(
            X,
            n_jobs,
            lambda scores: winners(scores, self._n_classes, break_ties),
            ACCURACY if break_ties else math.inf,
        )

    def probabilities(self, X: Any, n_jobs: int | None = None) -> Array:
        """Each class's probability. The model must have sigmoids."""
        assert self._sigmoids is not None
        slopes, offsets = (np.ascontiguousarray(each, np.float64) for each in self._sigmoids)
        slopes = -slopes if self._n_classes == 2 else slopes
        return self._by_blocks(
            X, n_jobs, lambda scores: couple(scores, slopes, offsets, self._n_classes)
        )

    def _by_blocks(
        self,
        X: Any,
        n_jobs: int | None,
        reduce: Callable[[Array], Array],
        accuracy: float = ACCURACY,
    ) -> Array:
        n = n_rows(X)
        if n * self._row_work < _SERIAL_WORK and n < 1000:
            return reduce(self._scorer(X, Crew(), accuracy))
        width = getattr(X, "shape", (1,))[-1] if len(getattr(X, "shape", ())) == 2 else 1
        if is_sparse(X) and getattr(self._scorer, "stays_sparse", False):
            width = 3 * X.nnz // n
        size = max(_BLOCK_BYTES // (4 * width + 8 * len(self._intercept) + 32), 192)
        with Crew(count_threads(n_jobs)) as crew:
            if n <= size:
                return reduce(self._scorer(X, crew, accuracy))
            whole = None
            for first in range(0, n, size):
                try:
                    part = reduce(self._scorer(take(X, slice(first, first + size)), crew, accuracy))
                except ValueError:
                    if self._takes_numbers:  # name the row in X, not in the block
                        check_finite(X, "X")
                    raise
                whole = np.empty((n, *part.shape[1:]), part.dtype) if whole is None else whole
                whole[first : first + size] = part
        assert whole is not None
        return whole


def winners(scores: Array, n_classes: int, break_ties: bool = False) -> Array:
    """Each row's class number. Without `break_ties`, a tie goes to the earlier class."""
    if n_classes == 2:
        return (scores[:, 0] > 0).astype(np.intp)
    return tally(scores, n_classes, break_ties).argmax(axis=1)


def expand(
    vectors: Rows, ids: Array, dual_coef: Matrix, n_support: Array, precise: bool
) -> Expansion:
    """A model's scores without its intercepts, over the rows `ids` of `vectors`.

    With more than two classes, dual_coef may stack models, whose scores then go side by side.
    """
    coefficients = dual_coef.toarray() if is_sparse(dual_coef) else dual_coef
    coefficients = np.ascontiguousarray(coefficients, np.float64)
    if len(n_support) > 2:
        sizes, outputs = n_support.tolist(), pair_outputs(len(n_support))
        n_models, n_scores = len(coefficients) // outputs.shape[1], outputs.size // 2
        outputs = np.hstack([outputs + k * n_scores for k in range(n_models)])
        return GroupedExpansion(vectors, ids, coefficients, sizes, outputs, precise, Crew())
    # Mixing the signs keeps the running sums small, and with them their rounding errors.
    order = np.argsort(scatter(len(ids)))
    return Expansion(vectors, ids[order], coefficients[0, order], precise, Crew())


def _expansion(model: Model, vectors: Rows, ids: Array, precise: bool) -> Expansion:
    return expand(vectors, ids, model.dual_coef, model.n_support, precise)


class _TileScorer:
    """Built-in kernels: float32 for the rows where that is accurate enough, otherwise float64."""

    def __init__(self, model: Model, intercept: Array) -> None:
        vectors = as_features(model.vectors.copy(), "support_vectors_")
        self._frame = plan_frame(vectors, model.kernel)
        self._vectors, self._intercept = self._frame.pack(vectors, Crew()), intercept
        self.stays_sparse = self._frame.places is not None
        ids = np.arange(vectors.shape[0])
        self._precise = _expansion(model, self._vectors, ids, True)
        self._rough = None
        if len(ids) > EXACT_SUPPORT and self._vectors.has_single:
            self._rough = _expansion(model, self._vectors, ids, False)
            self._floor, self._unit = self._measure_error(self._rough, model)

    def _measure_error(self, rough: Expansion, model: Model) -> tuple[float, float]:
        """A row's float32 error is at most the first number, or the second times its exposure.

        Both come from support vectors as probes: some evenly spread, and some of the most exposed.
        """
        exposure = exposures(self._vectors)
        ranks = (
            np.linspace(0, len(exposure) - 1, _PROBE_ROWS),
            np.geomspace(1, len(exposure) / 8, 16) - 1,
        )
        probes = np.argsort(-exposure)[np.concatenate(ranks).astype(np.intp)]
        errors = rough.evaluate(self._vectors, probes, Crew())
        errors -= self._precise.evaluate(self._vectors, probes, Crew())
        if not model.kernel.is_stationary:
            errors /= np.maximum(exposure[probes, None], 1e-300)
        typical = np.sqrt(np.mean(np.square(errors[:_PROBE_ROWS]), axis=0)).max()
        bound = float(max(_DEVIATIONS * typical, 2 * np.abs(errors).max()))
        if not model.kernel.is_stationary:
            return 0.0, bound
        # A far-off vector's error shows only in the rows beside it, which no probe may be.
        return bound, float(abs(model.dual_coef).max())

    def __call__(self, X: Matrix, crew: Crew, accuracy: float) -> Array:
        queries = self._frame.pack(X, crew, self._vectors.largest_norm)
        if not queries.largest_norm < math.inf:
            check_finite(X, "X")
        scores = (self._rough or self._precise).evaluate(queries, None, crew)
        scores += self._intercept
        if self._rough:
            doubtful = doubtful_rows(queries, scores, self._floor, self._unit, accuracy)
            if doubtful is not None:
                scores[doubtful] = self._precise.evaluate(queries, doubtful, crew) + self._intercept
        if not self._frame.kernel.is_stationary:
            _refuse_overflow(scores)
        return scores


class _GivenScorer:
    """Precomputed and callable kernels, and models without support vectors."""

    def __init__(self, model: Model, intercept: Array) -> None:
        self._kernel, self._vectors, self._intercept = model.kernel, model.vectors, intercept
        self._ones = np.ones(1)
        is_callable = model.kernel.name == "callable"
        ids = np.arange(len(model.support)) if is_callable else model.support.astype(np.intp)
        self._expansion = _expansion(model, PrecomputedRows(np.ones((1, 1)), self._ones), ids, True)

    def __call__(self, X: Any, crew: Crew, accuracy: float) -> Array:
        def evaluate(rows: Array, lanes: Array) -> Array:
            return call_kernel(self._kernel, take(X, rows), take(self._vectors, lanes))

        queries: Rows
        if self._kernel.name == "callable":
            queries = CallableRows(evaluate, np.ones(n_rows(X)))
        else:
            check_finite(X, "X")
            if self._kernel.has_features:
                return np.tile(self._intercept, (X.shape[0], 1))
            queries = PrecomputedRows(X, self._ones)
        return self._expansion.evaluate(queries, None, crew) + self._intercept


def linear_scores(X: Matrix, coef: Matrix, intercept: Any, n_jobs: int | None = None) -> Array:
    """X @ coef.T + intercept, for validated arrays. X may still hold NaN or infinity."""
    if is_sparse(X):
        check_finite(X, "X")
        scores = X @ coef.T.astype(np.float64, copy=False)
        scores = np.ascontiguousarray(scores.toarray() if is_sparse(scores) else scores)
    else:
        # BLAS would round a row differently in different batches.
        coef = np.asarray(coef.toarray() if is_sparse(coef) else coef, np.float64)
        with Crew(1 if X.size * len(coef) < _SERIAL_WORK / 8 else count_threads(n_jobs)) as crew:
            scores = dense_products(X, coef, crew)
    scores += intercept
    if not np.isfinite(scores).all():
        check_finite(X, "X")
        _refuse_overflow(scores)
    return scores


class _LinearScorer:
    stays_sparse = True

    def __init__(self, model: Model, intercept: Array) -> None:
        assert model.coef is not None
        coef = as_features(model.coef.astype(np.float64), "coef_")
        is_small = math.prod(coef.shape) <= 8 * coef.size + 1e6
        self._coef, self._intercept = (
            coef.toarray() if is_sparse(coef) and is_small else coef,
            intercept,
        )

    @cached_property
    def _by_columns(self) -> Matrix:
        """The layout that a product with sparse rows reads without converting it."""
        return self._coef.tocsc() if is_sparse(self._coef) else np.asfortranarray(self._coef)

    def __call__(self, X: Matrix, crew: Crew, accuracy: float) -> Array:
        coef = self._by_columns if is_sparse(X) else self._coef
        return linear_scores(X, coef, self._intercept, crew.n_threads)


def _refuse_overflow(scores: Array) -> None:
    if not np.isfinite(scores).all():
        raise ValueError(
            "A score overflows float64: X is on a far larger scale than the training data."
        )
