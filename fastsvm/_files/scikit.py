"""Fitted estimators to and from scikit-learn's, without fitting again."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import scipy.sparse
import sklearn.svm
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import fastsvm

from .._arrays import Matrix, csr, dense, is_sparse
from .._estimators.base import FEATURE_ATTRIBUTES
from .._estimators.classifiers import gives_probabilities
from .._kernel.kernel import Kernel
from .._model.model import Model
from .estimators import NAMES, libsvm_calibration, parameters_for, plain_class, winner
from .exchange import check_expansion, flipped

_SHARED = (*FEATURE_ATTRIBUTES, "classes_", "class_weight_", "n_iter_", "fit_status_")
_PLANES = ("coef_", "intercept_")


def to_sklearn(estimator: Any) -> Any:
    """A fitted estimator as the `sklearn.svm` class of the same name, for tools such as skl2onnx.

    A search gives its best estimator, and a pipeline a copy with its last step converted.

    Raises
    ------
    ValueError
        If scikit-learn cannot hold the model, as under a Laplacian or callable kernel.
    """
    if isinstance(estimator, Pipeline):
        return _with_last_step(estimator, to_sklearn)
    plain_class(estimator)
    check_is_fitted(estimator)
    estimator = winner(estimator)
    kind = getattr(sklearn.svm, plain_class(estimator).__name__)
    parameters = parameters_for(kind, estimator)
    if kind.__name__.startswith("Linear"):
        return _fitted(kind(**parameters), _copies(estimator, *_SHARED, *_PLANES))

    model = deepcopy(estimator._model().without_noise())
    check_expansion(model, "scikit-learn")
    if libsvm_calibration(estimator) is not None:
        raise ValueError(
            "A scikit-learn model cannot hold LIBSVM's regression or one-class probabilities. "
            "Delete the attribute libsvm_calibration_ to do without them."
        )
    if model.sigmoids is not None and "probability" not in parameters:
        raise ValueError("This version of scikit-learn cannot hold an SVM's probabilities.")
    # Its defaults stand for what it would refuse as a value, or has deprecated.
    for name in ("cache_size", "probability"):
        if not parameters.get(name, True):
            del parameters[name]
    state = _copies(estimator, *_SHARED, "shape_fit_") | _libsvm_state(model)
    return _fitted(kind(**parameters), state)


def _libsvm_state(model: Model) -> dict[str, Any]:
    """scikit-learn has no public way to set a fit, so this names its private attributes too."""
    inner, sparse = flipped(model), is_sparse(model.vectors)
    store = _fully_stored if sparse else np.ascontiguousarray
    slopes, offsets = model.sigmoids or (np.empty(0), np.empty(0))
    state = {
        "support_": model.support.astype(np.int32),
        "support_vectors_": _narrow_indices(model.vectors) if sparse else store(model.vectors),
        "dual_coef_": store(dense(model.dual_coef)),
        "intercept_": model.intercept,
        "_dual_coef_": store(inner.dual_coef),
        "_intercept_": inner.intercept,
        "_n_support": np.resize(model.n_support, max(model.n_classes, 2)).astype(np.int32),
        "_probA": slopes,
        "_probB": offsets,
        "_effective_probability": model.sigmoids is not None,
        "_gamma": model.kernel.gamma,
        "_sparse": sparse,
        # The fit's kernel, whatever the parameters have been set to since.
        "kernel": model.kernel.name,
        "degree": model.kernel.degree,
        "coef0": model.kernel.coef0,
    }
    return state | {"offset_": -model.intercept} if model.n_classes == 1 else state


def _fully_stored(values: Matrix) -> Matrix:
    """Sparse with its zeros stored, since scikit-learn reads the entries as a dense array."""
    matrix = scipy.sparse.csr_matrix(np.ones(values.shape))
    matrix.data = values.ravel()
    return matrix


def _narrow_indices(rows: Matrix) -> Matrix:
    if rows.nnz >= 2**31:
        raise ValueError("A scikit-learn model cannot hold 2**31 or more stored values.")
    rows = rows.sorted_indices()
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return rows


def from_sklearn(estimator: Any) -> Any:
    """A fitted `sklearn.svm` estimator as the fastsvm class of the same name.

    A pipeline gives a copy with its last step converted. `report_` is None.

    Raises
    ------
    ValueError
        If the kernel is a callable.
    """
    if isinstance(estimator, Pipeline):
        return _with_last_step(estimator, from_sklearn)
    name = type(estimator).__name__
    if name not in NAMES or type(estimator) is not getattr(sklearn.svm, name, None):
        raise TypeError(f"Expected an estimator of sklearn.svm, not {type(estimator)}.")
    check_is_fitted(estimator)
    kind = getattr(fastsvm, name)
    ours = kind(**parameters_for(kind, estimator))
    if name.startswith("Linear"):
        return _fitted(ours, _copies(estimator, *_SHARED, *_PLANES) | {"report_": None})
    if callable(estimator.kernel):
        raise ValueError(
            "A model with a callable kernel cannot be converted: it has no support vectors."
        )

    gamma, degree, coef0 = float(estimator._gamma), int(estimator.degree), float(estimator.coef0)
    vectors = estimator.support_vectors_.copy()
    # scikit-learn 1.6 miscounts the support vectors of a sparse model without classes.
    n_support = np.array(
        estimator.n_support_ if hasattr(estimator, "classes_") else [len(estimator.support_)],
        np.int32,
    )
    model = Model(
        Kernel(estimator.kernel, gamma, degree, coef0), estimator.n_features_in_,
        estimator.support_.copy(), csr(vectors) if is_sparse(vectors) else vectors,
        n_support, dense(estimator.dual_coef_).copy(),
        estimator.intercept_.copy(),
    )  # fmt: skip
    if model.n_classes > 1:
        ours.probability = gives_probabilities(ours)
        if len(getattr(estimator, "_probA", ())):
            model.sigmoids = estimator._probA.copy(), estimator._probB.copy()
    ours._adopt(model, None, estimator.shape_fit_)
    _fitted(ours, _copies(estimator, *_SHARED))._model()
    return ours


def _copies(estimator: Any, *names: str) -> dict[str, Any]:
    return {name: deepcopy(value) for name, value in vars(estimator).items() if name in names}


def _fitted(estimator: Any, attributes: dict[str, Any]) -> Any:
    vars(estimator).update(attributes)
    return estimator


def _with_last_step(pipeline: Any, convert: Callable[[Any], Any]) -> Any:
    *others, (name, last) = pipeline.steps
    steps = [*deepcopy(others), (name, convert(last))]
    return Pipeline(**pipeline.get_params(deep=False) | {"steps": steps})
