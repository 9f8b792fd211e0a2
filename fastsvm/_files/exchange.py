"""What changes in a model on its way to or from LIBSVM's layout, which scikit-learn also uses."""

from dataclasses import replace

import numpy as np

from .._arrays import Array, csr, dense
from .._model.model import Model
from .._model.predictor import Predictor

# Relative to the margin, or to the scores' range if that is larger: ten times the default `tol`.
_ALLOWED_DRIFT = 1e-2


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


def check_expansion(model: Model, library: str) -> None:
    """Raise ValueError unless a library that has only LIBSVM's kernels and α can score alike."""
    if model.kernel.type.libsvm_name is None:
        raise ValueError(f"A {library} model cannot hold a {model.kernel.name} kernel.")
    if model.coef is None or not len(model.support):
        return
    probes = csr(model.vectors[:: 1 + len(model.support) // 64])
    ours, theirs = (
        Predictor(replace(model, coef=coef)).scores(probes, 1)
        for coef in (model.coef, replace(model, coef=None).weight_vectors())
    )
    drift = np.abs(ours - theirs).max(axis=0)
    if not (drift <= _ALLOWED_DRIFT * np.maximum(np.ptp(ours, axis=0), 1)).all():
        raise ValueError(
            f"A {library} model cannot hold w, and rebuilding it from the support vectors would "
            f"move scores by {drift.max():.2g}. Standardise the features or lower C, and fit again."
        )
