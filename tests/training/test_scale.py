"""Problems whose whole scale is near `tol` or below it, down to an optimum of w = 0."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense, hinge_objective, kernel_matrix, kkt_violation, optimal_classifier
from sklearn.model_selection import GridSearchCV
from synthetic import curve, scores, sparse_classes, two_classes

import fastsvm
from fastsvm import SVC, SVCCV, SVR, LinearSVC, LinearSVR, NuSVR, OneClassSVM

storages = pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])


def rare_class(n, n_positive, d=6):
    rng = np.random.default_rng(1)
    return rng.normal(size=(n, d)), np.where(rng.permutation(n) < n_positive, 1, -1)


@pytest.mark.parametrize("nu", [1e-4, 1e-2])
def test_a_point_far_from_all_the_rows_is_an_outlier(nu):
    """K = I, so every α is ν, and so is the offset."""
    model = OneClassSVM(gamma=1, nu=nu).fit(100.0 * np.arange(700)[:, None])
    assert model.predict([[-1e6]]) == -1
    assert model.offset_ == pytest.approx(nu, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-3, 1e-12])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_unit_of_one_class_weights(kernel, unit):
    X = curve(1500, 8)[0] + 2
    right = OneClassSVM(kernel=kernel, nu=0.02, tol=1e-9).fit(X).decision_function(1.2 * X)
    model = OneClassSVM(kernel=kernel, nu=0.02).fit(X, sample_weight=np.full(1500, unit))
    assert_allclose(model.decision_function(1.2 * X) / unit, right, atol=0.01 * right.std())


@storages
@pytest.mark.parametrize("unit", [1e-4, 1e-15])
@pytest.mark.parametrize(
    "model",
    [
        SVR(),
        SVR(kernel="linear"),
        NuSVR(),
        LinearSVR(),
        LinearSVR(loss="squared_epsilon_insensitive"),
    ],
    ids=repr,
)
def test_the_unit_of_the_targets(model, unit, storage):
    X, y = curve(1200, 3)
    usual = model.get_params()
    right = type(model)(**usual | {"tol": 1e-8}).fit(X, y).predict(X)
    scaled = {name: unit * usual[name] for name in ("C", "epsilon") if name in usual}
    if "squared" in usual.get("loss", ""):
        del scaled["C"]
    found = type(model)(**usual | scaled).fit(storage(X), unit * y).predict(X)
    assert_allclose(found / unit, right, atol=0.01)  # 10 tol


@pytest.mark.parametrize(
    "options",
    [{"C": 1e-6}, {"gamma": 1e-6}, {"kernel": "linear", "C": 1e-7}, {"kernel": "poly", "C": 1e-6}],
    ids=str,
)
def test_tiny_scores_are_those_of_the_optimum(options):
    X, y = two_classes(1500, 4)
    y = np.where(X[:, 1] > 0.6, y, -1)
    found, right = (SVC(tol=tol, **options).fit(X, y).decision_function(X) for tol in (1e-3, 1e-11))
    assert right.std() < 1e-3
    assert_allclose(found, right, atol=0.05 * right.std())


def test_coordinate_descent_reaches_the_scale_of_tiny_scores():
    X, y = sparse_classes(1500, 20_000, 0.001)
    y[::2] = -1
    found, right = (SVC(kernel="linear", C=1e-6, tol=tol).fit(X, y) for tol in (1e-3, 1e-11))
    assert found.report_.method == "coordinate"
    assert_allclose(scores(found, X), scores(right, X), atol=0.05 * scores(right, X).std())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_search_ranks_weak_candidates_by_their_optima(n_classes):
    X, y = two_classes(900, 4)
    y = (y > 0) * (X[:, 1] > 1) + 2 * (n_classes > 2) * (X[:, 1] < -1)

    def spread(model, X, y):
        return np.log(model.decision_function(X).std(axis=0)).mean()

    options = {"decision_function_shape": "ovo"}
    grid = {"C": [1e-4, 1e-2], "gamma": [1e-4, 1e-2]}
    right = GridSearchCV(SVC(tol=1e-12, **options), grid, scoring=spread).fit(X, y)
    search = SVCCV(grid["C"], grid["gamma"], scoring=spread, **options).fit(X, y)
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (search, right)), atol=0.03)


@storages
@pytest.mark.parametrize("n", [300, 3000, 60_000])
@pytest.mark.parametrize("model", [SVC(kernel="linear"), LinearSVC(loss="hinge")], ids=repr)
def test_a_rare_class_that_no_plane_finds(model, n, storage):
    """w = 0 and b = −1 cost 2 for each positive row."""
    X, y = rare_class(n, 12, 3)
    with pytest.warns(UserWarning, match="w = 0.*class_weight"):
        model.fit(storage(X), y)
    assert model.report_.converged
    assert not dense(model.coef_).any()
    assert hinge_objective(np.zeros(3), model.intercept_[0], X, y) == pytest.approx(24)
    assert model.report_.gap < 1e-6


def test_a_rare_class_among_many_rows_and_features():
    X, y = rare_class(100_000, 30, 20)
    with pytest.warns(UserWarning, match="w = 0"):
        found = fastsvm.solve(X, y)
    assert found.report.converged
    assert fastsvm.certify(found.alpha, X, y).dual == pytest.approx(60)
    assert hinge_objective(found.weights, found.bias, X, y) == pytest.approx(60)


def symmetric(n):
    """Rows x and −x with the same label, so that no odd function helps."""
    half, labels = two_classes(n // 2, 3)
    return np.vstack([half, -half]), np.tile(np.arange(len(labels)) % 2, 2)


ZERO_MODELS = [
    SVC(kernel="linear"),
    SVC(kernel="poly", probability=True),
    SVR(kernel="linear"),
    SVR(kernel="poly"),
    NuSVR(kernel="poly"),
    OneClassSVM(kernel="linear", nu=0.1),
    OneClassSVM(kernel="poly", nu=0.1),
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVR(),
]


@storages
@pytest.mark.parametrize("n", [60, 1200])
@pytest.mark.parametrize("model", ZERO_MODELS, ids=repr)
def test_rounding_decides_nothing_where_the_optimum_is_zero(model, n, storage, tmp_path):
    X, y = symmetric(n)
    with pytest.warns(UserWarning, match="The optimum is w = 0"):
        model.fit(storage(X), y)
    assert kkt_violation(model, X, y) <= model.tol
    fastsvm.save(model, tmp_path / "model.fsvm")
    copies = (
        pickle.loads(pickle.dumps(model)),
        fastsvm.load(tmp_path / "model.fsvm"),
        fastsvm.to_sklearn(model),
    )
    for each in (model, *copies):
        assert_array_equal(scores(each, storage(1e6 * X)), scores(model, X[:1])[0])
    if isinstance(model, OneClassSVM):
        assert_array_equal(model.predict(1e6 * X), 1)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_one_pair_of_identical_classes_among_several(kernel):
    X, y = two_classes(60, 3)
    X, y = np.vstack([X, X, X + 3, X - 3]), np.repeat(np.arange(4), 60)
    X = kernel_matrix(X, X) if kernel == "precomputed" else X
    with pytest.warns(UserWarning, match="w = 0 in 1 of 6"):
        model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    found = model.decision_function(X)
    assert_array_equal(found[:, 0], 0)
    assert found[:, 1:].std(axis=0).min() > 0.1


def test_a_new_dual_coef_counts_after_a_zero_optimum():
    X, y = symmetric(60)
    with pytest.warns(UserWarning, match="w = 0"):
        model = SVC(kernel="poly").fit(X, y)
    model.dual_coef_ = model.dual_coef_ * np.linspace(0, 1, len(model.support_))
    assert model.decision_function(X).std() > 0.1


def test_a_small_plane_is_not_taken_for_zero():
    X, y = two_classes(80, 3)
    model = SVC(kernel="linear", C=1e-10).fit(X, y)
    best = optimal_classifier(1e-6 * X @ X.T, y).beta @ X
    assert_allclose(model.coef_[0] / 1e-10, best, rtol=0.01)


def test_a_constant_column_may_stand_in_for_the_intercept():
    X, y = rare_class(600, 5, 2)
    model = LinearSVC(loss="hinge", fit_intercept=False).fit(np.c_[X, np.ones(600)], y)
    assert_allclose(model.coef_, [[0, 0, -1]], atol=1e-9)
