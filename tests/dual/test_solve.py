"""`solve` against Clarabel and against the KKT conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    KERNELS,
    SEMIDEFINITE_KERNELS,
    alpha_violation,
    kernel_matrix,
    optimal_classifier,
)
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from synthetic import two_classes, zero_optimum

import fastsvm

DTYPES = [np.float32, np.float64]


def solve_and_check(X, y, C=1.0, *, kernel, gamma, degree=3, coef0=0.0, tol=1e-3, **options):
    """Solve by SMO, and assert the promise: a violation within `tol`, recomputed in float64."""
    parameters = {"kernel": kernel, "gamma": gamma, "degree": degree, "coef0": coef0}
    solution = fastsvm.solve(X, y, C, tol=tol, method="smo", **parameters, **options)
    K = kernel_matrix(X, X, **parameters)
    assert solution.report.converged
    assert alpha_violation(solution.alpha, K, y, C, options.get("sample_weight")) <= tol
    return solution, K


@pytest.mark.parametrize("C", [0.05, 1.0, 100.0])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kernel", SEMIDEFINITE_KERNELS)
def test_small_problems_reach_clarabels_optimum(kernel, dtype, C):
    X, y = two_classes(80, 5)
    solution, K = solve_and_check(X.astype(dtype), y, C, kernel=kernel, gamma=0.3, coef0=1.0)
    best, report = optimal_classifier(K, y, C), solution.report
    # An interior-point method gets the objective to 1e-9, and the solution to about its root.
    assert [report.primal, report.dual] == pytest.approx([best.objective] * 2, rel=1e-8)
    assert_allclose(K @ (solution.alpha * y), K @ best.beta, atol=1e-4)
    if ((solution.alpha > 0) & (solution.alpha < C)).any():  # otherwise b is not unique
        assert solution.bias == pytest.approx(best.bias, abs=1e-4)
    assert_array_equal(solution.support, np.flatnonzero(solution.alpha))
    assert (solution.weights is None) == (kernel != "linear")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kernel", KERNELS)
@zero_optimum
def test_sizes_around_the_vector_widths(kernel, dtype):
    for n, d in zip(
        [2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 47, 48, 49, 63, 64, 65, 97, 129],
        [1, 65, 2, 33, 3, 32, 4, 31, 5, 17, 7, 16, 8, 15, 9, 1, 64, 63],
        strict=True,
    ):
        X, y = two_classes(n, d, seed=n)
        y[:2] = -1, 1
        # Small problems are exact to rounding, whatever `tol` is.
        solution, K = solve_and_check(X.astype(dtype), y, kernel=kernel, gamma=0.5 / d)
        assert alpha_violation(solution.alpha, K, y) < 1e-9, (n, d)


@pytest.mark.parametrize("n", [499, 500, 501, 1300])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_promise_on_both_sides_of_the_exact_size(kernel, dtype, n):
    X, y = two_classes(n, 6)
    solution, K = solve_and_check(X.astype(dtype), y, kernel=kernel, gamma=0.15)
    if n <= 500:
        assert alpha_violation(solution.alpha, K, y) < 1e-9  # rounding, in sums of 500 terms


@pytest.mark.parametrize("shrinking", [True, False])
def test_more_rows_than_a_working_set(shrinking):
    X, y = two_classes(3000, 4, noise=0.3)
    solution, K = solve_and_check(X, y, 10.0, kernel="rbf", gamma=0.5, shrinking=shrinking)
    beta, report = solution.alpha * y, solution.report
    products = K @ beta
    hinge = np.maximum(0, 1 - y * (products + solution.bias)).sum()
    # The report rests on residuals from float32 tiles.
    assert report.dual == pytest.approx(solution.alpha.sum() - beta @ products / 2, rel=1e-5)
    assert report.primal == pytest.approx(beta @ products / 2 + 10 * hinge, rel=1e-5)
    assert report.violation == pytest.approx(alpha_violation(solution.alpha, K, y, 10), abs=3e-4)
    assert report.gap == pytest.approx(report.primal - report.dual)
    assert report.method == "smo"
    assert min(report.iterations, report.kernel_values, report.seconds) > 0


@pytest.mark.parametrize("degree", [0, 1, 2, 5])
@zero_optimum
def test_polynomial_degrees(degree):
    X, y = two_classes(100, 3)
    solution, K = solve_and_check(X, y, kernel="poly", gamma=0.3, degree=degree, coef0=0.5)
    assert solution.report.dual == pytest.approx(optimal_classifier(K, y).objective, rel=1e-8)


@pytest.mark.parametrize("n", [50, 700])
@pytest.mark.parametrize("gamma", [0.0, 1e-8, 1e3, 1e12])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@zero_optimum
def test_promise_at_extreme_gamma(kernel, gamma, n):
    solve_and_check(*two_classes(n, 3), kernel=kernel, gamma=gamma)


@pytest.mark.parametrize("n", [40, 800])
@pytest.mark.parametrize("kernel", KERNELS)
@zero_optimum
def test_promise_on_repeated_rows_with_both_labels(kernel, n):
    X, y = two_classes(n, 2)
    solve_and_check(X.round(), y, 10.0, kernel=kernel, gamma=0.5)
    solve_and_check(np.zeros_like(X), y, kernel=kernel, gamma=0.5)


@pytest.mark.parametrize("distance", [1e2, 1e4, 1e7])
def test_promise_on_clusters_too_far_apart_to_centre(distance):
    X, y = two_classes(900, 3)
    X[::2] += distance
    solve_and_check(X, y, 10.0, kernel="rbf", gamma=0.5)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
def test_promise_on_real_data(kernel):
    X, digit = load_digits(return_X_y=True)
    solve_and_check(X[:900], 2 * (digit[:900] % 2) - 1, 10.0, kernel=kernel, gamma=1e-3)
    X, label = load_breast_cancer(return_X_y=True)
    solve_and_check(X, 2 * label - 1, 10.0, kernel=kernel, gamma=1e-6)


@pytest.mark.parametrize("kernel", SEMIDEFINITE_KERNELS)
def test_weights_scale_the_bounds(kernel):
    X, y = two_classes(90, 3)
    weights = np.arange(90) % 4 * 0.7
    solution, K = solve_and_check(X, y, 2.0, kernel=kernel, gamma=0.4, sample_weight=weights)
    best = optimal_classifier(K, y, 2.0, weights)
    assert solution.report.dual == pytest.approx(best.objective, rel=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
def test_promise_on_dense_rows_that_are_mostly_zeros(kernel):
    X, y = two_classes(1100, 120)
    X[:, 1:] *= np.random.default_rng(1).random((1100, 119)) < 0.03
    solve_and_check(X, y, kernel=kernel, gamma=0.05)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_cache_size_changes_no_bit(kernel):
    X, y = two_classes(2200, 70)
    roomy, _ = solve_and_check(X, y, 5.0, kernel=kernel, gamma=0.01)
    assert roomy.report.cached_values > 0
    for megabytes in (1e-3, 1, 4):
        tight = fastsvm.solve(X, y, 5.0, kernel=kernel, gamma=0.01, cache_size=megabytes)
        assert tight.report.cache_bytes <= megabytes * 2**20
        assert_array_equal(tight.alpha, roomy.alpha)
        assert tight.bias == roomy.bias


def test_unreachable_tol_is_reported():
    X, y = two_classes(200, 3)
    with pytest.warns(ConvergenceWarning, match="KKT violation") as caught:
        solution = fastsvm.solve(X, y, kernel="rbf", gamma=0.5, tol=1e-30)
    assert caught[0].filename == __file__
    assert solution.report.status == "precision_limit"
    assert alpha_violation(solution.alpha, kernel_matrix(X, X, "rbf", 0.5), y) < 1e-9
