"""A model's scores as kernel expansions."""

import numpy as np

from .._arrays import Array, Matrix, dense, scatter
from .._kernel.expansion import Expansion, GroupedExpansion
from .._kernel.rows import Rows
from .._native.pool import ThreadPool
from .model import Model, pair_outputs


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


def expansion_of(model: Model, vectors: Rows, ids: Array, is_float64: bool) -> Expansion:
    """`expand` for one model."""
    return expand(vectors, ids, model.dual_coef, model.n_support, is_float64)
