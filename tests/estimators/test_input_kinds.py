"""Sparse data frames, dates and durations, which scikit-learn's SVMs take too."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from synthetic import ESTIMATORS, scores

import fastsvm
from fastsvm import SVC, SVCCV, SVR, SVRCV, LinearSVC, LinearSVR

COUNTS = np.random.default_rng(0).integers(4, size=(40, 3)) * [1, 1, 0] + np.eye(40, 3, dtype=int)
y = (COUNTS[:, 0] > 1).astype(int)
FRAME = pd.DataFrame(COUNTS, columns=["a", "b", "c"])
MODELS = [
    *(each() for each in ESTIMATORS),
    SVCCV([1, 2], [0.1], cv=2, scoring=lambda model, X, y: model.score(X, y)),
    SVRCV([1, 2], [0.1], [0.1], cv=2),
]
Sparse = pd.SparseDtype
SPARSE_FRAMES = {
    "float": FRAME.astype(Sparse(float, 0)),
    "integer": FRAME.astype(Sparse(int, 0)),
    "boolean": (FRAME > 1).astype(Sparse(bool, False)),
    "several types": FRAME.astype(Sparse(int, 0)).assign(c=pd.arrays.SparseArray(FRAME["c"] > 0)),
    "filled with 1": FRAME.astype(Sparse(int, 1)),
    "filled with NaN": FRAME.astype(float).astype(Sparse(float, np.nan)),
    "partly dense": FRAME.astype({"a": Sparse(float, 0)}),
}


@pytest.mark.filterwarnings("ignore:pandas.DataFrame with sparse columns")  # from scikit-learn
@pytest.mark.parametrize("case", SPARSE_FRAMES)
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_sparse_frame_is_its_values(model, case):
    frame = SPARSE_FRAMES[case]
    plain = pd.DataFrame({name: np.asarray(frame[name], float) for name in frame})
    expected = scores(dense := clone(model).fit(plain, y), plain)
    model = clone(model).fit(frame, y)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    for each, rows in (model, frame), (model, plain), (dense, frame):
        assert_allclose(scores(each, rows), expected, atol=1e-6)


def test_dummies_stay_sparse():
    colours = pd.Series(["red", "green", "blue"] * 10)
    X, labels = pd.get_dummies(colours, sparse=True, dtype=float), colours == "red"
    assert sp.issparse(SVC().fit(X, labels).support_vectors_)
    ours, theirs = (kind().fit(X, labels) for kind in (LinearSVC, sklearn.svm.LinearSVC))
    assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-3)


def test_gaps_in_a_sparse_frame_are_not_zeros():
    with pytest.raises(ValueError, match="contains NaN"):
        SVC().fit(FRAME.where(FRAME > 0).astype(Sparse(float, np.nan)), y)


def test_a_sparse_frame_is_no_precomputed_kernel():
    gram = COUNTS @ COUNTS.T
    with pytest.raises(TypeError, match="Sparse precomputed"):
        SVC(kernel="precomputed").fit(gram, y).predict(pd.DataFrame(gram).astype(Sparse(int, 0)))


def zoned(dates):
    """scikit-learn's check takes only one such column."""
    return pd.DataFrame(dates).apply(lambda column: column.dt.tz_localize("UTC"))


@pytest.mark.parametrize("dtype", ["datetime64[D]", ">M8[ns]", "timedelta64[s]"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_times_count_their_units(model, dtype):
    times = COUNTS.astype(dtype)
    expected = scores(clone(model).fit(COUNTS, y), COUNTS)
    model = clone(model).fit(times, y)
    assert_array_equal(scores(model, times), expected)
    assert_array_equal(scores(model, COUNTS), expected)


@pytest.mark.parametrize("dtype", ["datetime64[D]", "timedelta64[h]"])
@pytest.mark.parametrize("estimator", [SVR, LinearSVR])
def test_times_as_rows_targets_and_weights_are_as_in_scikit_learn(estimator, dtype):
    data = [each.astype(dtype) for each in (COUNTS, COUNTS[:, 0], 1 + COUNTS[:, 1])]
    options = {"tol": 1e-7, "max_iter": 10**6} | ({"gamma": 0.3} if estimator is SVR else {})
    theirs = getattr(sklearn.svm, estimator.__name__)(**options).fit(*data)
    assert_allclose(
        estimator(**options).fit(*data).predict(data[0]), theirs.predict(COUNTS), atol=1e-4
    )


@pytest.mark.parametrize("container", [np.asarray, list, pd.DataFrame, zoned])
@pytest.mark.parametrize(("first", "second"), [("D", "s"), ("ms", "D"), ("s", "us")])
def test_queries_in_another_unit_are_converted(first, second, container, tmp_path):
    days = (20_000 + COUNTS[:, :1]).astype("datetime64[D]")
    fitted_on = days.astype(f"M8[{first}]")
    fastsvm.save(SVR().fit(container(fitted_on), y), tmp_path / "model")
    model = fastsvm.load(tmp_path / "model")
    expected = SVR().fit(COUNTS[:, :1], y).predict(COUNTS[:, :1])
    for queries in fitted_on, container(days.astype(f"M8[{second}]")):
        assert_allclose(model.predict(queries), expected, atol=1e-6)
    assert not hasattr(model.fit(COUNTS, y), "time_unit_")


@pytest.mark.parametrize(
    ("first", "second"), [("M8[D]", "m8[D]"), ("M8[D]", "M8[M]"), ("M8[Y]", "M8[s]")]
)
def test_units_without_a_fixed_ratio_are_refused(first, second):
    with pytest.raises(ValueError, match="was fitted on datetime64"):
        SVR().fit(COUNTS.astype(first), y).predict(COUNTS.astype(second))


@pytest.mark.parametrize(
    "container",
    [
        np.asarray,
        list,
        lambda dates: np.array([list(row) for row in dates], object),
        lambda dates: dates - dates[0, 0],
        pd.DataFrame,
        zoned,
        lambda dates: pl.DataFrame({"day": dates[:, 0]}),
    ],
)
@pytest.mark.parametrize("estimator", [SVC, LinearSVR])
def test_a_missing_time_is_refused(estimator, container):
    dates = COUNTS[:, :1].astype("datetime64[ms]")
    model = estimator().fit(container(dates), y)
    dates[7, 0] = np.datetime64("NaT", "ms")
    for call in model.predict, lambda rows: model.fit(rows, y):
        with pytest.raises(ValueError, match=r"X contains Na[TN].*\(row 7, column 0\)"):
            call(container(dates))


@pytest.mark.parametrize("estimator", [SVC, SVR, LinearSVC, LinearSVR, SVRCV])
def test_a_missing_time_in_y_is_refused(estimator):
    dates = y.astype("datetime64[D]")
    dates[7] = np.datetime64("NaT", "D")
    with pytest.raises(ValueError, match=r"y contains NaT.*\(row 7\)"):
        estimator().fit(COUNTS, dates)
