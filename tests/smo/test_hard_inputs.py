"""Inputs on which SVM solvers are known to hang or to be silently wrong.

The values come from the maths or from Clarabel, and are given to five decimals.
"""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import hinge_objective, kernel_matrix, kkt_violation
from sklearn.exceptions import ConvergenceWarning
from synthetic import ESTIMATORS, scores, two_classes

import fastsvm
from fastsvm import SVC, SVR, NotSeparableError, NuSVC, OneClassSVM

X, y = two_classes()
LINE, LINE_LABELS = np.array([[0.0], [1], [3], [4]]), np.array([-1, -1, 1, 1])
PRINTED = 1e-5
storages = pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])


@storages
def test_one_column_on_a_far_larger_scale(storage):
    rows = X * [1, 1e5]
    found = fastsvm.solve(storage(rows), y)
    objective = hinge_objective(found.weights, found.bias, rows, y)
    expected = 23.22615, 1.97836, -0.22718
    assert_allclose([objective, found.weights[0], found.bias], expected, atol=PRINTED, rtol=0)


@storages
def test_huge_C(storage):
    found = fastsvm.solve(storage(X), y, 1e10)
    objective = hinge_objective(found.weights, found.bias, X, y, 1e10) / 1e10
    expected = 20.68127, 2.50091, -0.38275, -0.35626
    assert_allclose([objective, *found.weights, found.bias], expected, atol=PRINTED, rtol=0)


@pytest.mark.parametrize("method", ["auto", "smo"])
class TestPointsOnALine:
    def test_hard_margin(self, method):
        found = fastsvm.solve(LINE, LINE_LABELS, math.inf, method=method)
        assert_allclose([*found.weights, found.bias, *found.alpha], [1, -2, 0, 0.5, 0.5, 0])

    def test_one_class_between_the_other(self, method):
        with pytest.raises(NotSeparableError):
            fastsvm.solve([[0], [1], [2]], [1, -1, 1], math.inf, method=method)

    def test_far_from_the_origin(self, method):
        found = fastsvm.solve(LINE + 1e5, LINE_LABELS, 10, method=method)
        assert_allclose([*found.weights, found.bias], [1, -100002], rtol=1e-12)


@storages
def test_a_shift_does_not_turn_the_plane(storage):
    found = fastsvm.solve(storage(X + 1e4), y)
    objective = hinge_objective(found.weights, found.bias, X + 1e4, y)
    assert_allclose(
        [objective, *found.weights], [23.29447, 2.05156, -0.33485], atol=PRINTED, rtol=0
    )


@storages
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_shift_does_not_move_the_scores(kernel, storage):
    model, far = SVC(kernel=kernel, gamma=0.5), storage(X + 1e8)
    expected = model.fit(X, y).decision_function(X)
    # Adding 1e8 rounds each feature by 1e-8.
    assert_allclose(model.fit(far, y).decision_function(far), expected, atol=1e-6)


@storages
def test_float32_gives_the_model_of_the_same_numbers_in_float64(storage):
    single = (X + 3000).astype(np.float32)
    narrow, wide = (SVC(gamma=0.5).fit(storage(rows), y) for rows in (single, single.astype(float)))
    assert_array_equal(narrow.support_, wide.support_)
    assert_allclose(narrow.decision_function(single), wide.decision_function(single), atol=1e-12)


def test_enormous_polynomial_values_name_the_scale():
    with pytest.warns(ConvergenceWarning, match="scale"):
        model = SVC(kernel="poly", degree=9, gamma=1).fit(X * 1e3, y)
    assert np.isfinite(model.decision_function(X * 1e3)).all()


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_rows_without_weight_keep_the_callers_numbering(kernel):
    K = kernel_matrix(X, X, "rbf", 0.5)
    rows = K if kernel == "precomputed" else X
    model = SVC(kernel=kernel, gamma=0.5).fit(rows, y, np.arange(60) >= 10)
    rest = SVC(gamma=0.5).fit(X[10:], y[10:])
    assert_array_equal(model.support_, rest.support_ + 10)
    assert_allclose(model.decision_function(rows), rest.decision_function(X), atol=1e-10)


@pytest.mark.parametrize("weight", [-1.0, np.nan, np.inf])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_meaningless_weight_is_refused(estimator, weight):
    with pytest.raises(ValueError, match=r"sample_weight.*row 59"):
        estimator().fit(X, y, np.append(np.ones(59), weight))


def test_default_gamma_counts_weights_as_repetition():
    counts = np.where(X[:, 0] > 0.5, 5, 1)
    weighted, repeated = SVC().fit(X, y, counts), SVC().fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-10)


@pytest.mark.parametrize(("rows", "labels"), [(X, X[:, 0] > 1), (LINE, LINE_LABELS)])
def test_probabilities_leave_predict_alone(rows, labels):
    plain, calibrated = (
        SVC(C=0.01, gamma=0.5, probability=on).fit(rows, labels) for on in (False, True)
    )
    assert_array_equal(calibrated.predict(rows), plain.predict(rows))
    assert_allclose(calibrated.predict_proba(rows).sum(axis=1), 1)


def test_an_indefinite_kernel_reaches_a_kkt_point_and_claims_no_gap():
    options = {"kernel": "sigmoid", "gamma": 2, "coef0": -1, "C": 10}
    model = SVC(**options).fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol
    assert model.report_.gap is model.report_.primal is None
    assert fastsvm.certify(fastsvm.solve(X, y, **options).alpha, X, y, **options).gap is None


def test_an_asymmetric_matrix_is_refused():
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel="precomputed").fit(np.random.default_rng(0).normal(size=(60, 60)), y)


def test_nu_too_small_for_the_overlap_is_refused():
    # The reduced hulls part at ν = 0.3447.
    for nu in (0.2, 0.344):
        with pytest.raises(ValueError, match="w = 0"):
            NuSVC(kernel="linear", nu=nu).fit(X, y)
    assert kkt_violation(NuSVC(kernel="linear", nu=0.346).fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_nu_of_one_puts_every_alpha_at_its_bound(kernel):
    model = NuSVC(nu=1, kernel=kernel, gamma=0.5).fit(LINE, LINE_LABELS)
    assert_allclose(model.dual_coef_[0], LINE_LABELS * model.dual_coef_.max())
    assert_array_equal(model.predict(LINE), LINE_LABELS)
    detector = OneClassSVM(nu=1, kernel=kernel, gamma=0.5).fit(X)
    assert_array_equal(detector.dual_coef_, np.ones((1, 60)))
    assert np.isfinite(detector.offset_).all()


@pytest.mark.parametrize("gamma", [0.5, "scale"])
def test_rows_on_the_boundary_are_inliers(gamma):
    assert_array_equal(OneClassSVM(nu=0.001, gamma=gamma).fit_predict(X), 1)
    for nu in (0.001, 0.5):
        assert_array_equal(OneClassSVM(nu=nu, gamma=gamma).fit_predict(np.tile(X[0], (10, 1))), 1)


def test_targets_far_from_zero():
    model = SVR(kernel="linear").fit(X, 2 * X[:, 0] + 1000)
    # The tube lets the plane flatten a little.
    assert_allclose([model.coef_[0, 0], *model.intercept_], [1.95, 1000], atol=0.02, rtol=0)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_stopping_early_is_never_silent(estimator):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = estimator(max_iter=1).fit(X, y)
    assert (model.fit_status_, model.report_.status) == (1, "max_iter")
    assert np.isfinite(scores(model, X)).all()


def far_clusters_of_nine(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(9, 2)) + 10.0 ** rng.integers(3, 7) * (rng.random((9, 1)) < 0.5)
    return X, rng.permutation(9) % 2, 10 ** rng.uniform(-2, 2, 9)


def test_steps_do_not_chase_a_margin_that_is_only_rounding():
    def watch(report):
        assert report.iterations < 100_000

    with pytest.raises(ValueError, match="w = 0"):
        NuSVC(kernel="linear", nu=0.1, callback=watch).fit(*far_clusters_of_nine(560))


@pytest.mark.parametrize("seed", [1842, 2502])
def test_a_linear_nu_fit_counts_the_rounding_of_w_in_units_of_its_margin(seed):
    with pytest.warns(ConvergenceWarning, match="float64"):
        NuSVC(kernel="linear", nu=0.1).fit(*far_clusters_of_nine(seed))
