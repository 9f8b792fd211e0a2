"""LinearSVC's two other formulations, against Clarabel and LIBLINEAR."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kkt_violation, linear_objective, optimal_crammer_singer, optimal_l1
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic import many_classes, sparse_classes, two_classes

import fastsvm
from fastsvm import LinearSVC, l1_min_c

L1, JOINT = {"penalty": "l1"}, {"multi_class": "crammer_singer"}
forms = pytest.mark.parametrize("form", [L1, JOINT], ids=["l1", "joint"])
storages = pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
scalings = pytest.mark.parametrize("scaling", [0, 1, 5])


def fit(form, scaling, *data, C=0.5):
    return LinearSVC(C=C, fit_intercept=scaling > 0, intercept_scaling=scaling or 1, **form).fit(
        *data
    )


def assert_optimal(model, best, *data):
    report = model.report_
    assert linear_objective(model, *data) == pytest.approx(report.primal, rel=1e-9)
    assert report.primal == pytest.approx(best.objective, rel=1e-4)
    assert report.dual - 1e-7 <= best.objective <= report.primal + 1e-7
    assert report.gap <= 1e-3 * best.objective
    assert kkt_violation(model, *data) <= min(model.tol, report.violation + 1e-9)


@storages
@scalings
@pytest.mark.parametrize(("n", "d"), [(300, 12), (40, 150)])
def test_l1_is_clarabels_with_exact_zeros(n, d, scaling, storage):
    (X, y), weights = two_classes(n, d), np.arange(n) % 4 / 2
    model = fit(L1, scaling, storage(X + 0.5), y, weights, C=0.05)
    best = optimal_l1(X + 0.5, y, 0.05 * weights, scaling)
    assert_optimal(model, best, X + 0.5, y, weights)
    assert_array_equal(model.coef_[0] == 0, np.abs(best.w) < 1e-7)
    assert 0 < np.count_nonzero(model.coef_) < d


@storages
@scalings
@pytest.mark.parametrize(("n", "d", "method"), [(300, 3, "newton"), (40, 150, "coordinate")])
def test_crammer_singer_is_clarabels(n, d, method, scaling, storage):
    (X, y), weights = many_classes(n, d, 4), np.arange(n) % 4 / 2
    model = fit(JOINT, scaling, storage(X), y, weights)
    assert model.report_.method == method
    assert_optimal(model, optimal_crammer_singer(X, y, 0.5 * weights, scaling), X, y, weights)
    assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_, atol=1e-4)


def test_crammer_singer_by_conjugate_gradients():
    X, y = many_classes(300, 70, 40)
    model = LinearSVC(C=100, **JOINT).fit(0.1 * X + 2, y)
    assert model.report_.method == "newton"
    assert kkt_violation(model, 0.1 * X + 2, y) <= model.tol


@forms
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0, 1: 0.5}])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_model_is_scikit_learns(form, n_classes, class_weight):
    X, y = many_classes(120, 4, n_classes)
    y[:20] = 0
    options = {"class_weight": class_weight, "C": 0.3, "tol": 1e-8} | form
    ours = LinearSVC(**options).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        theirs = sklearn.svm.LinearSVC(max_iter=10**5, random_state=0, **options).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4, strict=True)
    assert kkt_violation(ours, X, y) <= ours.tol


@forms
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_defaults_converge_on_raw_tables(form, load):
    X, y = (each[:500] for each in load(return_X_y=True))
    model = LinearSVC(**form).fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol


@forms
def test_wide_sparse_rows_on_any_number_of_threads(form):
    X, y = sparse_classes(1500, 200_000, 1e-4)
    y = (y > 0) + np.arange(1500) % 2
    one, three = (LinearSVC(n_jobs=count, warm_start=True, **form).fit(X, y) for count in (1, 3))
    assert kkt_violation(one, X, y) <= one.tol
    assert_array_equal(one.coef_, three.coef_)
    assert one.fit(X, y).n_iter_ < three.n_iter_ / 3


@forms
@pytest.mark.parametrize("n_classes", [2, 3])
def test_warm_starts_files_and_conversions(form, n_classes, tmp_path):
    X, y = many_classes(200, 8, n_classes)
    model = LinearSVC(warm_start=True, intercept_scaling=3, **form).fit(X[:150], y[:150])
    assert kkt_violation(model.set_params(C=0.2).fit(X, y), X, y) <= model.tol
    assert model.fit(X, y).n_iter_ == 0
    fastsvm.save(model, tmp_path / "model.fsvm")
    theirs = fastsvm.to_sklearn(model)
    for other in (fastsvm.load(tmp_path / "model.fsvm"), theirs, fastsvm.from_sklearn(theirs)):
        assert_allclose(other.decision_function(X), model.decision_function(X), atol=1e-12)
        assert form.items() <= other.get_params().items()


@forms
@pytest.mark.parametrize(
    "limit", [{"max_iter": 1}, {"max_time": 1e-9}, {"callback": bool}], ids=str
)
def test_a_stopped_fit_says_so(form, limit):
    with pytest.warns(ConvergenceWarning):
        model = LinearSVC(**form, **limit).fit(*many_classes(300, 5))
    assert model.report_.status == next(iter(limit))
    assert model.n_iter_ <= limit.get("max_iter", 1000)


def test_select_from_model_keeps_the_features_that_matter():
    X, y = two_classes(400, 30, noise=0.1)
    selector = SelectFromModel(LinearSVC(C=0.005, **L1)).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [0]


@storages
@scalings
@pytest.mark.parametrize("n_classes", [2, 3])
def test_l1_min_c_is_where_the_first_weight_appears(n_classes, scaling, storage):
    X, y = many_classes(50, 4, n_classes)
    options = {"fit_intercept": scaling > 0, "intercept_scaling": scaling or 1}
    for loss in ("log", "squared_hinge"):
        least = l1_min_c(storage(X), y, loss=loss, **options)
        assert least == pytest.approx(sklearn.svm.l1_min_c(X, y, loss=loss, **options))
    for factor in (1, 1.01):
        model = fit(L1, scaling, X, y, C=factor * least)
        assert (model.coef_.any() or np.any(model.intercept_)) == (factor > 1)


def test_what_has_no_answer_is_refused():
    with pytest.raises(ValueError, match="Ill-posed"):
        l1_min_c([[0, 0], [0, 0]], [0, 1])
    for options in ({"loss": "hinge"}, {"dual": True}):
        with pytest.raises(ValueError, match="Unsupported set of arguments"):
            LinearSVC(**L1, **options).fit(*two_classes())


@pytest.mark.filterwarnings("ignore:The optimum is w = 0")
@parametrize_with_checks([LinearSVC(**L1), LinearSVC(**JOINT)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_crammer_singer_on_few_long_rows_far_from_the_origin():
    X, y = 100 + np.random.default_rng(0).normal(size=(200, 1500)), np.arange(200) % 3
    model = LinearSVC(**JOINT).fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol
