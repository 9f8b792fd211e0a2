"""Checks that an estimator read from a file is one that a fit could have left."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from .._arrays import is_sparse
from .._estimators.base import KernelSVM
from .._estimators.linear import LinearSVM
from .._qp.report import Report
from .._training.parameters import check_parameters
from .libsvm_model import N_DENSITY_MARKS


def _require(holds: Any, name: str) -> None:
    if not holds:
        raise ValueError(f"{name} does not fit the rest of the model")


def _is_finite(value: Any, *shapes: tuple[int, ...]) -> bool:
    entries = value.data if is_sparse(value) else np.asarray(value)
    return np.shape(value) in shapes and entries.dtype.kind in "fiu" and np.isfinite(entries).all()


def check_estimator(estimator: Any) -> None:
    """Raise ValueError unless the attributes fit together."""
    # Only a fit reads the other parameters, and it checks them then.
    used = ("n_jobs", "probability", "break_ties", "decision_function_shape")
    state = vars(estimator)
    check_parameters(type(estimator).__name__, {key: state[key] for key in used if key in state})
    _check_features(estimator)
    _check_report(estimator.report_)
    _require(isinstance(state.get("target_name_", ""), str), "target_name_")
    _require(repr(state.get("first_index_", 1)) in "01", "first_index_")
    _require(np.dtype(state.get("time_unit_", "M8")).kind in "mM", "time_unit_")
    classes = getattr(estimator, "classes_", None)
    if is_classifier(estimator):
        is_vector = isinstance(classes, np.ndarray) and classes.ndim == 1
        n_distinct = len(set(estimator.classes_.tolist())) if is_vector else 0
        _require(n_distinct > 1 and n_distinct == len(estimator.classes_), "classes_")
    else:
        _require(classes is None, "classes_")

    if isinstance(estimator, KernelSVM):
        model = estimator._model()
        _require(model.coef is None or model.kernel.type.is_linear, "coef_")
        _require(not is_sparse(model.intercept), "intercept_")
        if "libsvm_calibration_" in state:
            shape = (1 if is_regressor(estimator) else N_DENSITY_MARKS,)
            fits = classes is None and _is_finite(estimator.libsvm_calibration_, shape)
            _require(fits, "libsvm_calibration_")
    elif isinstance(estimator, LinearSVM):
        n_planes = 1 if classes is None or len(classes) == 2 else len(classes)
        shape = (estimator.n_features_in_,)
        _require(
            _is_finite(estimator.coef_, shape if classes is None else (n_planes, *shape)), "coef_"
        )
        _require(_is_finite(estimator.intercept_, (), (n_planes,)), "intercept_")
        _require(np.ndim(state.get("support_", ())) == 1, "support_")
    else:
        best = estimator.best_estimator_
        _require(type(best).__name__ + "CV" == type(estimator).__name__, "best_estimator_")
        _require(best.n_features_in_ == estimator.n_features_in_, "n_features_in_")
        _require(np.array_equal(getattr(best, "classes_", None), classes), "classes_")  # type: ignore[arg-type]
        _require(isinstance(estimator.best_score_, Real), "best_score_")
        _require(isinstance(estimator.best_params_, dict), "best_params_")


def _check_features(estimator: Any) -> None:
    width = estimator.n_features_in_
    _require(type(width) is int and 0 < width < 2**31, "n_features_in_")
    if hasattr(estimator, "feature_names_in_"):
        names = estimator.feature_names_in_
        fits = names.shape == (width,) and all(isinstance(name, str) for name in names)
        _require(fits, "feature_names_in_")


def _check_report(report: Any) -> None:
    if report is None:
        return
    _require(isinstance(report, Report), "report_")
    numbers = report.iterations, report.violation, report.dual, report.seconds
    numbers += tuple(each for each in (report.primal, report.gap) if each is not None)
    _require(all(isinstance(each, Real) for each in numbers), "report_")
    _require(report.history is None or report.history.shape[1:] == (4,), "report_")


def check_scaler(scaler: Any, estimator: Any, output: Any) -> None:
    """Raise ValueError unless the scaler gives the estimator finite rows of its width."""
    _check_features(scaler)
    _require(scaler.n_features_in_ == estimator.n_features_in_, "the scaler's width")
    _require(output in (None, "default", "pandas", "polars"), "the scaler's output")
    shape = (scaler.n_features_in_,)
    _require(not scaler.with_mean or _is_finite(scaler.mean_, shape), "mean_")
    if scaler.with_std:
        _require(_is_finite(scaler.scale_, shape) and (scaler.scale_ > 0).all(), "scale_")
