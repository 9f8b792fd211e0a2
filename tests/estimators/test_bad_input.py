"""Bad input raises an error that names the cause."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from oracles import KERNELS
from sklearn.exceptions import NotFittedError
from synthetic import ESTIMATORS, scores, two_classes, zero_optimum

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR

X, y = two_classes()


def with_entry(value):
    rows = X.copy()
    rows[7, 1] = value
    return rows


BAD_ROWS = {
    "NaN": (with_entry(np.nan), r"NaN \(row 7, column 1\)"),
    "infinity": (with_entry(-np.inf), r"infinity \(row 7, column 1\)"),
    "sparse NaN": (sp.csc_array(with_entry(np.nan)), r"NaN \(row 7, column 1\)"),
    "float32 NaN": (with_entry(np.nan).astype(np.float32), "NaN"),
    "masked": (np.ma.masked_invalid(with_entry(np.nan)), "masked"),
    "vector": (X[:, 0], "2D"),
    "cube": (X[:, :, None], "2D"),
    "no rows": (X[:0], "0 sample"),
    "no columns": (X[:, :0], "0 feature"),
    "complex": (X + 1j, "Complex"),
    "text": (np.full(X.shape, "a"), "numbers"),
    "ragged": ([[1.0, 2.0], [1.0]], "sequence"),
}


@pytest.mark.parametrize("case", BAD_ROWS)
@pytest.mark.parametrize("fit", [fastsvm.solve, *(each().fit for each in ESTIMATORS)])
def test_bad_training_rows(fit, case):
    rows, message = BAD_ROWS[case]
    with pytest.raises(ValueError, match=message):
        fit(rows, y)


@pytest.mark.parametrize(
    "model", [LinearSVC(), SVR(epsilon=9), *(SVC(kernel=k) for k in KERNELS)], ids=repr
)
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@zero_optimum
def test_bad_queries(model, storage):
    model.fit(storage(X), y)
    for rows, message in [*BAD_ROWS.values(), (X[:, :1], "1 features.*expecting 2")]:
        with pytest.raises(ValueError, match=message):
            model.predict(rows)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("kernel", KERNELS)
def test_bad_query_in_a_column_that_training_never_used(kernel, value):
    model = SVC(kernel=kernel).fit(sp.csr_array(np.c_[X, np.zeros((60, 5))]), y)
    query = np.array([[1, 1, 0, 0, value, 0, 0]])
    for storage in (np.asarray, sp.csr_array):
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            model.predict(storage(query))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (y > 0, r"-1 or \+1"),
        (2 * y, r"-1 or \+1"),
        (y.astype(str), "numbers"),
        (np.ones(60), "1 class"),
        (y[1:], "60 rows"),
        (y[:, None], "shape"),
        (np.append(y[1:], np.nan), "NaN"),
        (None, "y"),
    ],
)
def test_bad_labels_for_solve(labels, message):
    with pytest.raises(ValueError, match=message):
        fastsvm.solve(X, labels)


@pytest.mark.parametrize("estimator", [SVC, NuSVC, LinearSVC, SVR, NuSVR, LinearSVR])
def test_bad_targets(estimator):
    cases = [(y[1:], "inconsistent"), (None, "requires y"), (np.c_[y, y], "1d array")]
    cases += [(np.append(y[1:], np.nan), "NaN"), (np.append(y[1:], np.inf), "infinity")]
    if "SVC" in estimator.__name__:
        cases += [(np.ones(60), "1 class"), (X[:, 0], "continuous")]
        cases += [(np.array(["a", "b", np.nan] * 20, object), "NaN")]
    else:
        cases += [(1e200 * y, "scale of y")]
    for targets, message in cases:
        with pytest.raises(ValueError, match=message):
            estimator().fit(X, targets)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros(60), "zero"),
        (np.ones(59), "shape"),
        (np.ones((60, 1)), "shape"),
    ],
)
@pytest.mark.parametrize("estimator", [SVC, NuSVC, LinearSVC])
def test_bad_weights(estimator, weights, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(X, y, weights)


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
def test_weights_that_leave_a_kernel_classifier_one_class(estimator):
    for class_weight, weights in (None, y > 0), ({1: 0}, None):
        with pytest.raises(ValueError, match="1 class among the samples with positive weights"):
            estimator(class_weight=class_weight).fit(X, y, weights)


def test_weights_that_leave_no_class():
    with pytest.raises(ValueError, match="class_weight is zero for every class"):
        LinearSVC(class_weight={1: 0}).fit(X, y, y > 0)


BAD_PARAMETERS = {
    "C": [0, -1, math.nan, "1", None],
    "nu": [0, 1.1, math.nan],
    "epsilon": [-1, math.inf],
    "kernel": ["RBF", None, X],
    "gamma": [-1, math.inf, math.nan, "wide"],
    "degree": [-1, 2.5, 2**40],
    "coef0": [math.nan, math.inf],
    "tol": [0, math.nan, math.inf],
    "cache_size": [0, -1],
    "max_iter": [-2, 1.5],
    "n_jobs": [0, 1.5],
    "shrinking": ["no"],
    "probability": ["yes"],
    "class_weight": ["even", [1, 2], {1: -1}, {1: math.nan}, {"1": 2}],
    "decision_function_shape": ["all"],
    "random_state": [-1, "seed"],
    "loss": ["log"],
    "intercept_scaling": [0, math.inf],
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_bad_parameters(estimator):
    for name in BAD_PARAMETERS.keys() & estimator().get_params().keys():
        for value in BAD_PARAMETERS[name]:
            with pytest.raises(ValueError, match=name):
                estimator(**{name: value}).fit(X, y)


@pytest.mark.parametrize(("name", "value"), [("C", 0), ("method", "newton"), ("gamma", -1)])
def test_bad_parameters_for_solve(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter of solve"):
        fastsvm.solve(X, y, **{name: value})


@pytest.mark.parametrize("estimator", [SVC, SVR, LinearSVC])
def test_limits_too_large_to_matter_are_accepted(estimator):
    expected = scores(estimator().fit(X, y), X)
    assert_array_equal(scores(estimator(max_iter=10**30).fit(X, y), X), expected)


@pytest.mark.parametrize(
    ("model", "scale"),
    [
        (SVC(), 1e200),
        (SVC(kernel="linear"), 1e200),
        (LinearSVC(), 1e200),
        (SVC(kernel="poly", gamma=1), 1e60),
    ],
)
def test_rows_beyond_float64(model, scale):
    with pytest.raises(ValueError, match="scale of X"):
        model.fit(X * scale, y)


def test_bad_arguments_for_the_helpers():
    for helper in (fastsvm.weights, fastsvm.bias, fastsvm.certify):
        for alpha in (np.ones(59), np.full(60, np.nan)):
            with pytest.raises(ValueError, match="alpha"):
                helper(alpha, X, y)
    with pytest.raises(ValueError, match="2 features"):
        fastsvm.slack([1, 2, 3], 0, X, y)
    with pytest.raises(ValueError, match="b must be one number"):
        fastsvm.slack([1, 2], [0, 0], X, y)
    with pytest.raises(ValueError, match="NaN"):
        fastsvm.margin([np.nan])
    with pytest.raises(ValueError, match="one plane"):
        fastsvm.margin(np.ones((3, 2)))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_failed_fit_changes_nothing(estimator):
    model = estimator()
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X, y, -y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    expected = scores(model.fit(X, y), X)
    with pytest.raises(ValueError, match="scale of X"):
        model.fit(np.c_[X, X] * 1e200, y + 1)
    assert_array_equal(scores(model, X), expected)
