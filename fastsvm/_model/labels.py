"""Labels from cheap scores, for the rows where those scores' worst error cannot change them."""

import numpy as np

from .._arrays import Array, Matrix, dense
from .._kernel.expansion import Expansion
from .._kernel.int16 import STEEPEST_SLOPE, Int16Rows
from .._kernel.rows import FeatureRows
from .._lazy import cached_property
from .._native.pool import ThreadPool
from .expansion import expansion_of
from .model import Model, linear_coefficients
from .pairwise import sure_winners

# If a typical row's error may pass this share of the margin, most rows would need a finer pass too.
_USEFUL_ERROR = 0.5


class RoughLabeller:
    """Scores in float32, from rows that are in float32 or rounded to 16-bit integers."""

    def __init__(self, model: Model, vectors: FeatureRows, intercept: Array) -> None:
        self._model, self._vectors, self._intercept = model, vectors, intercept
        self._distance = vectors.distances.max() if isinstance(vectors, Int16Rows) else 0.0
        # Each score's Σ |coefficient| · size, which a row's error factor turns into its bound.
        terms, sizes = np.abs(dense(model.dual_coef)), vectors.error_sizes()[:, None]
        self._sizes = np.ascontiguousarray(linear_coefficients(terms, model.n_support, sizes)[:, 0])
        error = float(np.median(self._factors(vectors))) * float(np.median(self._sizes))
        # A one-class score has no margin, and its offset sets its scale.
        self.is_useful = error < _USEFUL_ERROR * (
            1 if model.n_classes > 1 else 0.1 * abs(intercept[0])
        )

    @cached_property
    def _expansion(self) -> Expansion:
        return expansion_of(self._model, self._vectors, np.arange(self._vectors.n_rows), False)

    def winners(self, X: Matrix, pool: ThreadPool) -> Array:
        """Each row's class number, or −1 if it is in doubt."""
        vectors, n_classes = self._vectors, self._model.n_classes
        queries: FeatureRows
        if isinstance(vectors, Int16Rows):
            queries = Int16Rows(
                np.ascontiguousarray(dense(X)), vectors.transform, pool, vectors.step, True
            )
        else:
            queries = vectors.transform.pack(X, pool, vectors.largest_norm)
        if not queries.largest_norm < np.inf:
            return np.full(queries.n_rows, -1, np.intp)
        scores = self._expansion.evaluate(queries, None, pool)
        scores += self._intercept
        if n_classes <= 2:  # a positive score is then a vote for the second of the pair
            np.negative(scores, out=scores)
        return sure_winners(scores, max(n_classes, 2), self._factors(queries), self._sizes)

    def _factors(self, rows: FeatureRows) -> Array:
        factors = rows.error_factors()
        if isinstance(rows, Int16Rows):
            factors += STEEPEST_SLOPE * (rows.distances + self._distance)
        return factors
