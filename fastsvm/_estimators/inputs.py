"""Validates an estimator's input. Plain arrays skip scikit-learn's checks, which cost as much as a
small fit; everything else goes through them, for its conventions and its messages."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._arrays import Array, Matrix, column_types, is_sparse
from .._checks import as_features, as_vector, check_no_missing_times
from .times import in_unit, time_unit

_NUMBER = (int, float, np.number, np.bool_)


def as_numeric(X: Any, estimator: BaseEstimator) -> Any:
    """Arrays and sparse matrices as they are, and data frames and lists as one of the two."""
    if (isinstance(X, np.ndarray) and X.dtype.kind != "O") or is_sparse(X):
        return X
    dtypes = column_types(X)
    if dtypes and all(hasattr(each, "fill_value") for each in dtypes):  # pandas' sparse columns
        first, *others = dtypes
        if all(isinstance(each.fill_value, _NUMBER) and each.fill_value == 0 for each in dtypes):
            # pandas may give columns of several types the dtype object, which SciPy refuses.
            if others or first.subtype.kind == "O":
                X = X.astype(type(first)(np.float64, 0))
            return X.sparse.to_coo()
        X = X.sparse.to_dense()
    types = [np.float64, np.float32]
    rows = check_array(
        X, dtype=types, order="C", ensure_all_finite=False, estimator=estimator, input_name="X"
    )
    check_no_missing_times(X, rows, "X")
    return rows


def describe_features(X: Any, numeric: Any) -> dict[str, Any]:
    """The attributes that queries are held to, to be set once the fit has succeeded."""
    found = {"n_features_in_": numeric.shape[1]}
    if unit := time_unit(X):
        found["time_unit_"] = unit
    if not (isinstance(X, np.ndarray | list) or is_sparse(X)):
        validate_data(blank := BaseEstimator(), X, skip_check_array=True)
        found |= vars(blank)
    return found


def as_queries(estimator: Any, X: Any) -> Matrix:
    """Rows to predict, checked against the training features. They may hold NaN or infinity."""
    unnamed = "feature_names_in_" not in estimator.__dict__
    if unnamed and type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and len(X):
        flags = X.flags
        if X.shape[1] == estimator.n_features_in_ and flags.c_contiguous and flags.aligned:
            return X
    may_have_names = not (isinstance(X, np.ndarray | list) or is_sparse(X))
    if may_have_names:
        validate_data(estimator, X, reset=False, skip_check_array=True)
    rows = as_features(as_numeric(X, estimator), finite=False)
    if not may_have_names and (not unnamed or rows.shape[1] != estimator.n_features_in_):
        validate_data(estimator, rows, reset=False, skip_check_array=True)
    if "time_unit_" in estimator.__dict__ and (unit := time_unit(X)):
        return in_unit(rows, unit, estimator.time_unit_)
    return rows


def as_labels(y: Any, length: int, estimator: BaseEstimator) -> Array:
    """Class labels of any kind, one for each row."""
    y = _as_column(y, length, estimator)
    if y.dtype.kind in "mM":
        check_no_missing_times(y, y.astype(np.float64), "y")
    whole = y.dtype.kind == "f" and np.isfinite(y).all() and (y == y.round()).all()
    if not (whole or y.dtype.kind in "iubU"):
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
    return y


def as_targets(y: Any, length: int, estimator: BaseEstimator) -> Array:
    """Finite regression targets, one for each row."""
    return as_vector(_as_column(y, length, estimator), "y", length)


def _as_column(y: Any, length: int, estimator: BaseEstimator) -> Array:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(
            f"This {name} estimator requires y to be passed, but the target y is None."
        )
    column: Array = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    if len(column) != length:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {length} and y has "
            f"{len(column)}."
        )
    return column
