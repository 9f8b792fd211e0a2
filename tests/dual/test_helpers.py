"""`weights`, `bias`, `margin`, `slack` and `certify`."""

import math
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracles import (
    SEMIDEFINITE_KERNELS,
    alpha_violation,
    hinge_objective,
    kernel_matrix,
    optimal_classifier,
    optimal_primal,
)
from synthetic import separable, two_classes

import fastsvm

X, y = two_classes()
# Feasible, with every variable free, and far from optimal.
BALANCED = np.where(y > 0, 1 / (y > 0).sum(), 1 / (y < 0).sum())


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array, np.ndarray.tolist])
def test_the_plane_from_alpha_is_clarabels(storage):
    rows, best = storage(X), optimal_primal(X, y)
    alpha = fastsvm.solve(rows, y).alpha
    w, b = fastsvm.weights(alpha, rows, y), fastsvm.bias(alpha, rows, y)
    assert_allclose([*w, b], [*best.w, best.bias], atol=1e-6)  # Clarabel's accuracy
    assert fastsvm.margin(w) == pytest.approx(2 / np.linalg.norm(w))
    assert w @ w / 2 + fastsvm.slack(w, b, rows, y).sum() == pytest.approx(best.objective)


def test_weights_of_an_infeasible_alpha():
    alpha = np.arange(60.0)
    assert_allclose(fastsvm.weights(alpha, X + 5, y), (alpha * y) @ (X + 5), rtol=1e-12)


def test_bias_ignores_support_vectors_at_the_bound():
    alpha = fastsvm.solve(X, y).alpha
    offsets = y - X @ fastsvm.weights(alpha, X, y)
    expected = offsets[(alpha > 0) & (alpha < 1)].mean()
    assert abs(offsets[alpha > 0].mean() - expected) > 0.01
    assert fastsvm.bias(alpha, X, y) == pytest.approx(expected)


def test_bias_without_a_free_variable_is_the_midpoint():
    # Both α are at C = 0.1, so w = 0.2, and the conditions leave −1.2 ≤ b ≤ 0.4.
    rows, signs = [[1.0], [3.0]], [-1, 1]
    assert fastsvm.bias([0.1, 0.1], rows, signs, C=0.1) == pytest.approx(-0.4)
    for method in ("auto", "smo"):
        assert fastsvm.solve(rows, signs, C=0.1, method=method).bias == pytest.approx(-0.4)


def test_bias_works_under_a_debugger():
    def trace(frame, event, argument):
        return trace if frame.f_locals else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        traced = fastsvm.bias(BALANCED, X, y)
    finally:
        sys.settrace(earlier)
    assert traced == fastsvm.bias(BALANCED, X, y)


@pytest.mark.parametrize(
    ("w", "expected"),
    [([3, 4], 0.4), ([[3, 4]], 0.4), ([0, 0], math.inf), ([3e200, 4e200], 4e-201)],
)
def test_margin(w, expected):
    assert fastsvm.margin(w) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_helpers_take_an_estimators_attributes(storage):
    model = fastsvm.SVC(kernel="linear").fit(storage(X), y)
    expected = np.maximum(0, 1 - y * model.decision_function(X))
    assert_allclose(fastsvm.slack(model.coef_, model.intercept_, X, y), expected, atol=1e-12)
    assert fastsvm.margin(model.coef_) == pytest.approx(2 / np.linalg.norm(optimal_primal(X, y).w))


@pytest.mark.parametrize("kernel", SEMIDEFINITE_KERNELS)
def test_certificate_of_a_poor_alpha(kernel):
    K, beta = kernel_matrix(X, X, kernel, 0.5), BALANCED * y
    found = fastsvm.certify(BALANCED, X, y, 2.0, kernel=kernel, gamma=0.5)
    hinge = np.maximum(0, 1 - y * (K @ beta + found.bias)).sum()
    assert found.feasible
    assert found.violation == pytest.approx(alpha_violation(BALANCED, K, y, 2.0), rel=1e-12)
    assert found.dual == pytest.approx(BALANCED.sum() - beta @ K @ beta / 2, rel=1e-12)
    assert found.primal == pytest.approx(beta @ K @ beta / 2 + 2 * hinge, rel=1e-12)
    assert found.dual < optimal_classifier(K, y, 2.0).objective < found.primal
    assert found.gap == pytest.approx(found.primal - found.dual)


@pytest.mark.parametrize("kernel", [*SEMIDEFINITE_KERNELS, "precomputed", np.inner])
def test_certificate_of_the_optimum(kernel):
    rows = X @ X.T if kernel == "precomputed" else X
    options = {"kernel": kernel, "sample_weight": np.arange(60) % 3, "coef0": 1.0, "degree": 2}
    solution = fastsvm.solve(rows, y, **options)
    found = fastsvm.certify(solution.alpha, rows, y, **options)
    assert found.feasible
    assert max(found.violation, found.gap, found.infeasibility) < 1e-9  # rounding
    assert found.bias == pytest.approx(solution.bias)


def test_certificate_of_another_solvers_alpha():
    best = optimal_classifier(X @ X.T, y)
    found = fastsvm.certify(best.beta * y, X, y)
    assert found.feasible
    assert found.dual == pytest.approx(best.objective)
    # An interior point has no variable exactly at a bound, and still its gap is small.
    assert found.gap < 1e-4
    assert found.bias == pytest.approx(best.bias, abs=1e-4)


@pytest.mark.parametrize(
    ("alpha", "amount"), [([3, 3, 0], 2), ([-0.5, -0.5, 0], 0.5), ([0.25, 0.5, 0.5], 0.75)]
)
def test_certificate_of_an_infeasible_alpha(alpha, amount):
    found = fastsvm.certify(alpha, X[:3], [-1, 1, 1])
    assert not found.feasible
    assert found.infeasibility == amount


def test_certificate_of_zero():
    found = fastsvm.certify(np.zeros(60), X, y)
    assert (found.feasible, found.violation, found.dual) == (True, 2, 0)
    assert found.primal == hinge_objective(np.zeros(2), found.bias, X, y)


def test_certificate_of_a_hard_margin():
    rows, signs = separable()
    alpha = fastsvm.solve(rows, signs, math.inf).alpha
    best, halved = (fastsvm.certify(each, rows, signs, math.inf) for each in (alpha, alpha / 2))
    assert best.gap < 1e-9  # rounding
    assert halved.dual < best.dual <= halved.primal + 1e-9
    assert fastsvm.certify(BALANCED, X, y, math.inf).primal == math.inf
