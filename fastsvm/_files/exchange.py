"""What changes in a model on its way to or from LIBSVM's layout, which scikit-learn also uses."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, csr, is_sparse
from .._model.model import Model, linear_coefficients
from .libsvm_data import narrowed, renumbered

# Relative to the margin, or to the scores' range if that is larger: ten times the default `tol`.
_ALLOWED_DRIFT = 1e-2


def dense(matrix: Matrix) -> Array:
    """As a NumPy array."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def flipped(model: Model) -> Model:
    """To or from LIBSVM's sign: its two-class score is positive for the first class."""
    sign = -1.0 if model.n_classes == 2 else 1.0
    return replace(
        model, dual_coef=sign * dense(model.dual_coef), intercept=sign * model.intercept, coef=None
    )


def reordered(model: Model, order: Array) -> Model:
    """The same classifier, whose class i is the old class order[i]. It has no `coef`."""
    model, k = flipped(model), model.n_classes
    ends = np.cumsum(model.n_support)
    members = [np.arange(ends[old] - model.n_support[old], ends[old]) for old in order]
    blocks = []
    for new, old in enumerate(order):
        others = np.delete(order, new)
        # A pair's scores change sign if its classes change places.
        signs = np.where((others > old) == (np.arange(k - 1) >= new), 1.0, -1.0)
        blocks.append(
            signs[:, None] * model.dual_coef[np.ix_(others - (others > old), members[new])]
        )
    first, second = (order[each] for each in np.triu_indices(k, 1))
    low, high, signs = np.minimum(first, second), np.maximum(first, second), np.sign(second - first)
    pairs, rows = low * (2 * k - low - 3) // 2 + high - 1, np.concatenate(members)
    model.support, model.n_support = model.support[rows], model.n_support[order]
    model.dual_coef, model.intercept = np.hstack(blocks), signs * model.intercept[pairs]
    if model.kernel.type.has_features:
        model.vectors = model.vectors[rows]
    if model.sigmoids is not None:
        model.sigmoids = model.sigmoids[0][pairs], signs * model.sigmoids[1][pairs]
    return flipped(model)


def with_weight_vectors(model: Model) -> Model:
    """Under the linear kernel, the model with the `coef` that its support vectors add up to."""
    if not model.kernel.type.is_linear:
        return model
    if not is_sparse(model.vectors):
        coef = linear_coefficients(model.dual_coef, model.n_support, model.vectors)
        return replace(model, coef=coef)
    columns, (vectors,) = narrowed(model.vectors)
    coef = linear_coefficients(model.dual_coef, model.n_support, vectors).sorted_indices()
    indices = columns[coef.indices].astype(coef.indices.dtype)
    return replace(model, coef=renumbered(coef, indices, model.vectors.shape[1]))


def check_expansion(model: Model, library: str) -> None:
    """Raise ValueError unless a library that has only LIBSVM's kernels and α can score alike."""
    if model.kernel.type.libsvm_name is None:
        raise ValueError(f"A {library} model cannot hold a {model.kernel.name} kernel.")
    if not model.kernel.type.is_linear or not len(model.support):
        return
    probes = csr(model.vectors[:: 1 + len(model.support) // 64])
    both: Any = model.coef, with_weight_vectors(model).coef
    ours, theirs = (dense(probes @ each.T) for each in both)
    drift = np.abs(ours - theirs).max(axis=0)
    if not (drift <= _ALLOWED_DRIFT * np.maximum(np.ptp(ours, axis=0), 1)).all():
        raise ValueError(
            f"A {library} model cannot hold w, and rebuilding it from the support vectors would "
            f"move scores by {drift.max():.2g}. Standardise the features or lower C, and fit again."
        )
