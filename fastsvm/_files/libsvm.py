"""Estimators to and from LIBSVM's model files."""

import operator
from numbers import Real
from typing import Any

import numpy as np

from .._arrays import Array
from .._estimators.classifiers import SVC, NuSVC
from .._estimators.one_class import OneClassSVM
from .._estimators.regressors import SVR, NuSVR
from .atomic import FilePath
from .estimators import libsvm_calibration, plain_class, winner
from .libsvm_data import are_labels
from .libsvm_model import (
    SVM_TYPES,
    LibsvmModel,
    from_file_columns,
    read_model,
    to_file_columns,
    write_model,
)

_CLASSES: tuple[Any, ...] = (SVC, NuSVC, OneClassSVM, SVR, NuSVR)  # as in SVM_TYPES


def save_libsvm(estimator: Any, path: FilePath, *, zero_based: bool = False) -> None:
    """Write a fitted estimator as a model for `svm-predict`, whole or not at all.

    Column j becomes the feature with index j + 1 or, if `zero_based`, with index j.

    Raises
    ------
    ValueError
        If the format cannot hold the model: labels that are not integers, a Laplacian or callable
        kernel, `break_ties=True`, a pipeline, `LinearSVC` or `LinearSVR`.
    """
    if hasattr(estimator, "steps"):
        raise ValueError("A LIBSVM model cannot hold a pipeline's other steps. Use fastsvm.save.")
    estimator = winner(estimator)
    if (kind := plain_class(estimator)) not in _CLASSES:
        raise ValueError(
            f"A LIBSVM model cannot hold this {kind.__name__}. It takes a fitted SVC, NuSVC, SVR, "
            "NuSVR or OneClassSVM, or a fitted search."
        )
    model = to_file_columns(estimator._model().without_noise(), 0 if zero_based else 1)
    labels = None
    if model.n_classes > 1:
        labels = _integer_labels(estimator.classes_)
        if estimator.break_ties and model.n_classes > 2:
            raise ValueError("A LIBSVM model cannot hold break_ties=True.")
    svm_type = SVM_TYPES[_CLASSES.index(kind)]
    write_model(LibsvmModel(svm_type, model, labels, libsvm_calibration(estimator)), path)


def _integer_labels(classes: Array) -> Array:
    for label in classes.tolist():
        if not (isinstance(label, Real) and are_labels(np.array(float(label)))):
            raise ValueError(
                f"A LIBSVM model cannot hold the label {label!r}: its labels are 32-bit integers."
            )
    return classes.astype(np.int64)


def load_libsvm(path: FilePath, *, n_features: int | None = None, zero_based: bool = False) -> Any:
    """Read a model that `svm-train` wrote, as a fitted estimator with sorted `classes_`.

    Parameters
    ----------
    n_features : int, optional
        The data's number of columns, which the file does not record. By default, up to the largest
        index in it. Under a precomputed kernel, the number of training rows.
    zero_based : bool
        Whether column j is the feature with index j, rather than j + 1.

    Raises
    ------
    ValueError
        If the file is cut short, damaged or inconsistent.
    """
    saved = read_model(path)
    if saved.is_constant:
        raise ValueError(f"{path} has only one class, and an estimator needs two.")
    attributes: dict[str, Any] = {}
    if saved.labels is not None:
        attributes["classes_"] = np.sort(saved.labels)
        saved = saved.in_order(np.argsort(saved.labels))
    if saved.calibration is not None:
        attributes["libsvm_calibration_"] = saved.calibration
    width = None if n_features is None else operator.index(n_features)
    model = from_file_columns(saved.model, 0 if zero_based else 1, width)
    model.check()
    kernel = model.kernel
    estimator = _CLASSES[SVM_TYPES.index(saved.svm_type)](
        kernel=kernel.name, gamma=kernel.gamma, degree=kernel.degree, coef0=kernel.coef0
    )
    if model.sigmoids is not None:
        estimator.probability = True
    shape = len(model.support) if kernel.type.has_features else model.n_features, model.n_features
    estimator._adopt(model, None, shape, n_features_in_=model.n_features, **attributes)
    return estimator
