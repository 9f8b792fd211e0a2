"""C = ∞: the widest plane, or a proof that there is none."""

import math
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    SEMIDEFINITE_KERNELS,
    alpha_violation,
    kernel_matrix,
    kkt_violation,
    optimal_classifier,
)
from sklearn.datasets import load_iris
from synthetic import curve, separable, two_classes

import fastsvm
from fastsvm import SVC, SVR, NotSeparableError

KERNEL = {"gamma": 0.5, "coef0": 1.0}
ROUTES = [(kernel, "auto") for kernel in SEMIDEFINITE_KERNELS] + [("linear", "smo")]


def assert_proof(error, K, y):
    """The weights name a point in each class's hull, and those are δ apart, which is tiny."""
    assert error.weights.min() >= 0
    assert_allclose([error.weights[y == label].sum() for label in (-1, 1)], 1)
    assert set(error.rows) == set(np.flatnonzero(error.weights))
    beta, scale = error.weights * y, K.diagonal().max()
    assert beta @ K @ beta == pytest.approx(error.delta**2, abs=1e-14 * scale)  # rounding of K
    assert error.delta <= 1e-5 * math.sqrt(scale)


@pytest.mark.parametrize(("kernel", "method"), ROUTES)
def test_widest_margin_is_clarabels(kernel, method):
    X, y = separable(80, 3)
    K = kernel_matrix(X, X, kernel, **KERNEL)
    best = optimal_classifier(K, y, math.inf)
    solution = fastsvm.solve(X, y, math.inf, kernel=kernel, method=method, **KERNEL)
    # An interior-point method gets the objective to 1e-9, and the solution to about its root.
    assert solution.alpha.sum() / 2 == pytest.approx(best.objective, rel=1e-8)
    assert_allclose(K @ (solution.alpha * y) + solution.bias, K @ best.beta + best.bias, atol=1e-4)


@pytest.mark.parametrize(("kernel", "method"), ROUTES)
def test_thousands_of_rows_and_a_narrow_gap(kernel, method):
    X, y = separable(2000, 4, gap=0.01)
    solution = fastsvm.solve(X, y, math.inf, kernel=kernel, method=method, **KERNEL)
    K = kernel_matrix(X, X, kernel, **KERNEL)
    assert alpha_violation(solution.alpha, K, y, math.inf) <= 1e-3
    assert solution.report.gap <= 4e-3 * solution.report.dual  # margins may be short by tol


@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e8])
@pytest.mark.parametrize("method", ["auto", "smo"])
def test_margin_scales_with_the_data(method, scale):
    X, y = separable()
    expected = fastsvm.solve(X, y, math.inf).weights
    assert_allclose(fastsvm.solve(X * scale, y, math.inf, method=method).weights * scale, expected)


@pytest.mark.parametrize("n", [60, 2000])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("kernel", "method"), [("linear", "auto"), ("linear", "smo"), ("poly", "auto")]
)
def test_overlapping_classes_are_refused_with_a_proof(kernel, method, storage, n):
    X, y = two_classes(n, noise=1.5)
    with pytest.raises(NotSeparableError, match="finite C") as caught:
        fastsvm.solve(storage(X), y, math.inf, kernel=kernel, method=method, **KERNEL)
    assert_proof(caught.value, kernel_matrix(X, X, kernel, **KERNEL), y)


def test_a_margin_too_small_to_resolve_is_refused():
    X, y = two_classes(2000)
    with pytest.raises(NotSeparableError) as caught:
        fastsvm.solve(X, y, math.inf, kernel="rbf", gamma=0.5)
    assert_proof(caught.value, kernel_matrix(X, X, "rbf", 0.5), y)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "precomputed"])
def test_one_row_with_both_labels_is_named(kernel):
    X, y = separable(40, 5)
    X[31], y[31] = X[7], -y[7]
    K = kernel_matrix(X, X, "laplacian" if kernel == "laplacian" else "rbf", 0.5)
    with pytest.raises(NotSeparableError, match=r"7, 31|31, 7") as caught:
        SVC(C=math.inf, kernel=kernel, gamma=0.5).fit(K if kernel == "precomputed" else X, y)
    assert_proof(caught.value, K, y)


def test_a_row_without_weight_cannot_spoil_the_margin():
    X, y = separable()
    expected = fastsvm.solve(X[1:], y[1:], math.inf).weights
    y[0] *= -1
    assert_allclose(fastsvm.solve(X, y, math.inf, sample_weight=np.arange(60)).weights, expected)


def test_proof_among_many_classes_uses_the_callers_rows():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(NotSeparableError) as caught:
        SVC(C=math.inf, kernel="linear").fit(X, y)
    assert_proof(caught.value, X @ X.T, np.array([0, 1, -1])[y])
    assert kkt_violation(SVC(C=math.inf).fit(X, y), X, y) <= 1e-3


def test_the_error_survives_pickling():
    with pytest.raises(ValueError, match="not separable") as caught:
        fastsvm.solve(*two_classes(), math.inf)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.delta) == (str(caught.value), caught.value.delta)
    assert_array_equal(copy.weights, caught.value.weights)


def test_an_indefinite_kernel_is_refused():
    with pytest.raises(ValueError, match="positive semidefinite"):
        SVC(C=math.inf, kernel="sigmoid").fit(*separable())


@pytest.mark.parametrize("kernel", ["linear", "laplacian"])
def test_regression_keeps_every_target_in_the_tube(kernel):
    X, y = curve()
    model = SVR(C=math.inf, kernel=kernel, epsilon=1.5).fit(X, y)
    assert np.abs(model.predict(X) - y).max() == pytest.approx(1.5)
    assert kkt_violation(model, X, y) < 1e-9  # rounding


def test_a_tube_that_cannot_hold_the_targets_is_refused():
    with pytest.raises(ValueError, match="finite C or a larger epsilon"):
        SVR(C=math.inf, kernel="linear").fit(*curve())
