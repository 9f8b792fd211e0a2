"""The linear kernel with a free bias, by each of its methods."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracles import (
    alpha_violation,
    dense,
    hinge_objective,
    kkt_violation,
    linear_objective,
    optimal_primal,
)
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning
from synthetic import curve, sparse_classes, two_classes, zero_optimum

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, OneClassSVM
from fastsvm._training.linear import LinearBackend

SHAPES = {
    "tall": (lambda: two_classes(2000, 8), "newton"),
    "tall and sparse": (lambda: sparse_classes(2000, 20, 0.3), "newton"),
    "wide and sparse": (lambda: sparse_classes(1500, 20_000, 0.001), "coordinate"),
    "wide": (lambda: two_classes(100, 400), "smo"),
    "small": (lambda: two_classes(200, 5), "smo"),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_method_gives_alpha_and_a_true_report(shape, dtype):
    make, method = SHAPES[shape]
    X, y = make()
    solution, X = fastsvm.solve(X.astype(dtype), y), X.astype(dtype).astype(np.float64)
    report, w = solution.report, X.T @ (solution.alpha * y)
    assert (report.method, report.status) == (method, "converged")
    assert alpha_violation(solution.alpha, dense(X @ X.T), y) <= 1e-3
    assert np.abs(X @ (solution.weights - w)).max() <= 1e-3  # tol, in the units of a score
    # SMO's report may rest on float32 kernel values.
    assert report.dual == pytest.approx(solution.alpha.sum() - w @ w / 2, rel=1e-5)
    primal = hinge_objective(solution.weights, solution.bias, X, y)
    assert report.primal == pytest.approx(primal, rel=1e-5)
    certificate = fastsvm.certify(solution.alpha, X, y)
    assert certificate.feasible and certificate.violation <= 1e-3


@pytest.mark.parametrize("shape", SHAPES)
def test_every_method_agrees_with_smo(shape):
    X, y = SHAPES[shape][0]()
    chosen, smo = (fastsvm.solve(X, y, tol=1e-8, method=method) for method in ("auto", "smo"))
    assert smo.report.method == "smo"
    assert_allclose([*chosen.weights, chosen.bias], [*smo.weights, smo.bias], atol=1e-6)  # 100 tol


@pytest.mark.parametrize("estimator", [SVC, SVR, OneClassSVM])
@pytest.mark.parametrize("shape", SHAPES)
@zero_optimum
def test_every_method_serves_every_model_with_weights(shape, estimator):
    X, y = SHAPES[shape][0]()
    weights = np.arange(len(y)) % 5 / 2
    model = estimator(kernel="linear").fit(X, y, weights)
    # The oracle is dense, so it gets the model as a precomputed one.
    model.kernel = "precomputed"
    assert kkt_violation(model, dense(X @ X.T), y, weights) <= model.tol


@pytest.mark.parametrize("C", [1e-6, 1.0, 1e4, 1e8])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_any_C_reaches_clarabels_objective(storage, C):
    X, y = two_classes(1200, 5)
    solution = fastsvm.solve(storage(X), y, C)
    # Dividing the objective by C keeps Clarabel accurate, and amounts to scaling X.
    best = optimal_primal(X * np.sqrt(C), y).objective
    found = hinge_objective(solution.weights, solution.bias, X, y, C) / C
    assert found == pytest.approx(best, rel=1e-5)  # a few free rows, each off by at most tol


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("C", [1.0, 100.0])
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_raw_tables(load, C, storage):
    X, label = load(return_X_y=True)
    y = np.where(label == 1, 1, -1)
    model, best = SVC(kernel="linear", C=C).fit(storage(X), y), optimal_primal(X, y, C)
    found = hinge_objective(dense(model.coef_)[0], model.intercept_[0], X, y, C)
    # Each of at most d + 1 free rows may miss its margin by tol.
    assert found == pytest.approx(best.objective, abs=C * 1e-3 * (X.shape[1] + 1))
    assert kkt_violation(model, X, y) <= model.tol


def test_raw_regression_table():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model, best = SVR(kernel="linear").fit(X, y), optimal_primal(X, y, epsilon=0.1)
    assert_allclose(model.predict(X), X @ best.w + best.bias, rtol=1e-6)  # Clarabel's accuracy


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("estimator", "make"), [(SVC, two_classes), (SVR, curve)])
def test_rows_far_from_the_origin(estimator, make, storage):
    X, y = make(1500, 4)
    near = estimator(kernel="linear", tol=1e-7).fit(X, y)
    far = estimator(kernel="linear").fit(storage(X + 1e6), y)
    assert_allclose(far.coef_ @ X.T, near.coef_ @ X.T, atol=1e-2)  # 10 tol
    # At this distance Σβx cannot be summed to 1e-7, which does not stop w from being right.
    with pytest.warns(ConvergenceWarning, match="rounding could put"):
        far.set_params(tol=1e-7).fit(storage(X + 1e6), y)
    assert_allclose(dense(far.coef_), near.coef_, atol=1e-6)  # 10 tol


@pytest.mark.parametrize("n", [200, 1500])
def test_the_plane_is_optimal_where_alpha_cannot_carry_it(n):
    X, y = two_classes(n, 3)
    best = optimal_primal(X * [1, 1e4, 1], y)  # by this scale the column is all but unpenalised
    X[:, 1] *= 1e9
    with pytest.warns(ConvergenceWarning, match="cannot carry.*column 1"):
        model = SVC(kernel="linear").fit(X, y)
    assert model.report_.status == "imprecise_alpha"
    assert model.report_.violation > model.tol
    found = hinge_objective(model.coef_[0], model.intercept_[0], X, y)
    assert found == pytest.approx(best.objective, rel=1e-5)  # a few free rows, each off by tol
    assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_empty_constant_and_repeated_columns(storage):
    X, y = two_classes(1200, 2)
    X = np.c_[X, np.zeros(1200), np.full(1200, 7.0), X[:, 0]]
    w = fastsvm.solve(storage(X), y, tol=1e-8).weights
    assert_allclose(w, optimal_primal(X, y).w, atol=1e-5)  # Clarabel's accuracy


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_few_long_rows_that_defeat_coordinate_descent_go_on_in_their_span(storage, loss):
    rng = np.random.default_rng(0)
    spectra, y = rng.normal(size=(60, 900)).cumsum(axis=1).cumsum(axis=1), np.arange(60) % 2
    usual = LinearBackend._solve_in_span
    with patch.object(LinearBackend, "_solve_in_span", autospec=True, side_effect=usual) as spy:
        model = LinearSVC(loss=loss).fit(storage(spectra / 100), y)
    assert spy.call_count == 1
    assert kkt_violation(model, spectra / 100, y) <= model.tol


def test_a_separable_hinge_goes_on_until_its_objective_is_within_tol():
    X, y = sparse_classes(1500, 20_000, 0.002)
    model = LinearSVC(loss="hinge", C=100).fit(10 * X, y)
    assert linear_objective(model, 10 * X, y) <= (1 + model.tol) * model.report_.dual


def test_near_copies_of_rows_do_not_slow_coordinate_descent():
    X, y = sparse_classes(2000, 20_000, 0.002)
    copies = X[:20].multiply(1 + 0.05 * np.cos(np.arange(20_000))[None])
    model = LinearSVC(loss="hinge").fit(sp.vstack([X, copies]).tocsr(), np.append(y, y[:20]))
    assert (model.report_.method, model.report_.status) == ("coordinate", "converged")
    assert model.n_iter_ < 60
