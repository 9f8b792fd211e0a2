"""The five kernel estimators against the KKT conditions, Clarabel and scikit-learn."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    KERNELS,
    SEMIDEFINITE_KERNELS,
    class_bounds,
    dense,
    expansion,
    kernel_matrix,
    kkt_violation,
    optimal_dual,
)
from sklearn.base import is_classifier
from synthetic import (
    ESTIMATORS,
    KERNEL_ESTIMATORS,
    curve,
    data_for,
    many_classes,
    scores,
    two_classes,
    zero_optimum,
)

from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

# An interior-point method gets the objective to 1e-9, and the solution to about its root.
CLARABEL = 1e-4
KERNEL = {"gamma": 0.4, "coef0": 1.0}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n", [70, 900])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("estimator", KERNEL_ESTIMATORS)
@zero_optimum
def test_promise(estimator, kernel, n, weighted):
    X, y = data_for(estimator, n, 5)
    weights = np.arange(n) % 4 * 0.6 if weighted else None
    model = estimator(kernel=kernel, gamma=0.05 if kernel == "sigmoid" else 0.2)
    model.set_params(**{"nu": 0.7} if estimator is NuSVC else {}).fit(X, y, weights)
    assert model.fit_status_ == 0 and model.report_.converged
    # Small problems are exact to rounding.
    assert kkt_violation(model, X, y, weights) <= (1e-8 if n <= 500 else model.tol)


@pytest.mark.parametrize("estimator", KERNEL_ESTIMATORS)
def test_the_oracle_notices_a_wrong_model(estimator):
    X, y = data_for(estimator)
    model = estimator().fit(X, y)
    assert kkt_violation(model, X + 0.1 * X[::-1], y) > 0.01
    model.intercept_ = model.intercept_ + 0.1
    assert kkt_violation(model, X, y) > 0.05


@pytest.mark.parametrize("kernel", SEMIDEFINITE_KERNELS)
class TestAgainstClarabel:
    @pytest.mark.parametrize("epsilon", [0.0, 0.2])
    def test_regression(self, kernel, epsilon):
        X, y = curve()
        K, bounds = kernel_matrix(X, X, kernel, **KERNEL), np.full(60, 3.0)
        best = optimal_dual(K, y, -bounds, bounds, epsilon=epsilon)
        model = SVR(kernel=kernel, C=3, epsilon=epsilon, **KERNEL).fit(X, y)
        assert_allclose(model.predict(X), K @ best.beta + best.bias, atol=CLARABEL)
        assert model.report_.primal == pytest.approx(best.objective, rel=1e-8)

    @pytest.mark.parametrize("nu", [0.13, 0.61, 1.0])
    def test_nu_regression(self, kernel, nu):
        X, y = curve()
        K, bounds = kernel_matrix(X, X, kernel, **KERNEL), np.full(60, 3.0)
        best = optimal_dual(K, y, -bounds, bounds, budget=nu * bounds.sum())
        model = NuSVR(kernel=kernel, C=3, nu=nu, **KERNEL).fit(X, y)
        assert_allclose(model.predict(X), K @ best.beta + best.bias, atol=CLARABEL)
        assert model.report_.dual == pytest.approx(best.objective, rel=1e-8)

    def test_nu_classification(self, kernel):
        X, y = two_classes()
        K = kernel_matrix(X, X, kernel, **KERNEL)
        best = optimal_dual(K, 0.0 * y, *class_bounds(y, 1.0), class_sum=0.55 * 30)
        model = NuSVC(kernel=kernel, nu=0.55, **KERNEL).fit(X, y)
        margin = 0.55 * 60 / np.abs(model.dual_coef_).sum()
        products = (model.decision_function(X) - model.intercept_) * margin
        assert_allclose(products, K @ best.beta, atol=CLARABEL)

    def test_one_class(self, kernel):
        X = curve()[0] + 2
        K, zeros = kernel_matrix(X, X, kernel, **KERNEL), np.zeros(60)
        best = optimal_dual(K, zeros, zeros, zeros + 1, total=0.23 * 60)
        model = OneClassSVM(kernel=kernel, nu=0.23, **KERNEL).fit(X)
        assert_allclose(model.score_samples(X), K @ best.beta, rtol=CLARABEL)
        assert model.offset_ == pytest.approx([-best.bias], rel=CLARABEL)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_parameters_and_defaults_are_scikit_learns(estimator):
    ours = inspect.signature(estimator).parameters
    for name, theirs in inspect.signature(
        getattr(sklearn.svm, estimator.__name__)
    ).parameters.items():
        assert ours[name].kind == theirs.kind
        assert ours[name].default == theirs.default or name in ("cache_size", "probability")


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [(SVC, 2), (SVC, 4), (NuSVC, 2), (NuSVC, 4), (SVR, 0), (NuSVR, 0), (OneClassSVM, 0)],
)
def test_fitted_attributes_are_scikit_learns(estimator, n_classes, kernel, storage):
    X, y = many_classes(80, 5, n_classes) if n_classes else curve(80, 5)
    X = storage(X + 1)
    ours = estimator(kernel=kernel).fit(X, y)
    theirs = getattr(sklearn.svm, estimator.__name__)(kernel=kernel, tol=1e-9).fit(X, y)
    exact = ["support_", "n_support_", "support_vectors_", "shape_fit_", "n_features_in_"]
    exact += ["fit_status_", "classes_", "class_weight_"] if n_classes else ["fit_status_"]
    close = ["dual_coef_", "intercept_"] + ["coef_"] * (kernel == "linear")
    for name in exact + close + ["offset_"] * (estimator is OneClassSVM):
        mine, reference = getattr(ours, name), getattr(theirs, name)
        if name == "n_support_" and not n_classes:  # which scikit-learn 1.6 miscounts if sparse
            reference = np.array([len(theirs.support_)], reference.dtype)
        assert type(mine) is type(reference), name
        assert getattr(mine, "dtype", None) == getattr(reference, "dtype", None), name
        # LIBSVM solves with kernel values rounded to float32.
        slack = 0 if name in exact else 1e-3
        assert_allclose(dense(mine), dense(reference), slack, slack, err_msg=name)
        assert np.shape(mine) == np.shape(reference), name
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert np.asarray(ours.n_iter_).dtype == np.asarray(theirs.n_iter_).dtype
    assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-3)
    assert hasattr(ours, "coef_") == (kernel == "linear")
    if is_classifier(ours):
        assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@zero_optimum
def test_named_gammas(storage):
    X, y = two_classes(50, 4)
    X = np.maximum(X, 0)
    assert SVC().fit(storage(X), y).gamma_ == pytest.approx(1 / (4 * X.var()), rel=1e-12)
    assert SVC(gamma="auto").fit(storage(X), y).gamma_ == 0.25
    for constant in (0.0, 0.1):
        assert SVC().fit(storage(np.full_like(X, constant)), y).gamma_ == 1


def test_coef_is_read_only():
    model = SVC(kernel="linear").fit(*two_classes())
    with pytest.raises(AttributeError):
        model.coef_ = np.zeros((1, 2))
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0, 0] = 0


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_hundreds_of_pairs(kernel):
    X, y = many_classes(600, 6, 25)
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    assert len(model.report_.parts) == len(model.n_iter_) == 300
    assert kkt_violation(model, X, y) <= model.tol
    assert_array_equal(y[model.support_], np.repeat(np.arange(25), model.n_support_))
    assert_allclose(model.decision_function(X), expansion(model, X, X), atol=1e-10)


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes_go_as_in_scikit_learn(break_ties):
    X, y = many_classes(100, 2, 5)
    queries = 3 * np.random.default_rng(1).normal(size=(500, 2))
    ours = SVC(kernel="linear", break_ties=break_ties).fit(X, y)
    votes = np.sort(ours.decision_function(queries).round(), axis=1)
    assert (votes[:, -1] == votes[:, -2]).any()
    theirs = sklearn.svm.SVC(kernel="linear", break_ties=break_ties, tol=1e-9).fit(X, y)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


def test_breaking_ties_needs_scores_by_class():
    X, y = many_classes()
    with pytest.raises(ValueError, match="break_ties must be False"):
        SVC(break_ties=True, decision_function_shape="ovo").fit(X, y).predict(X)


def test_one_row_in_each_class():
    X = np.eye(5)
    assert_array_equal(SVC(C=10).fit(X, list("edcba")).predict(X), list("edcba"))


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed", np.inner])
@zero_optimum
def test_a_tube_that_holds_every_target_needs_no_support(kernel, storage):
    X, y = curve()
    X = X @ X.T if kernel == "precomputed" else X if callable(kernel) else storage(X)
    model = SVR(kernel=kernel, epsilon=100).fit(X, y)
    assert len(model.support_) == 0
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


@pytest.mark.parametrize("estimator", [SVR, NuSVR, OneClassSVM])
def test_a_single_training_row(estimator):
    expected = 1 if estimator is OneClassSVM else 7.0
    assert_allclose(estimator().fit([[1.0, 2.0]], [7.0]).predict([[1.0, 2.0]]), [expected])


@pytest.mark.parametrize("n", [100, 2500])
@pytest.mark.parametrize("nu", [0.02, 0.3])
@pytest.mark.parametrize("kernel", SEMIDEFINITE_KERNELS)
def test_nu_bounds_the_outliers_and_the_support(kernel, nu, n):
    X = curve(n, 4)[0] + 3
    model = OneClassSVM(kernel=kernel, nu=nu).fit(X)
    assert (model.predict(X) == -1).sum() <= nu * n <= len(model.support_)


@pytest.mark.parametrize("n", [8, 20, 60])
@zero_optimum
def test_nu_bounds_the_outliers_when_the_optimum_is_flat(n):
    # With the origin among the rows w is 0, and every score is rounding noise.
    for seed in range(10):
        flags = OneClassSVM(kernel="linear", nu=0.1).fit_predict(curve(n, 2, seed)[0])
        assert (flags == -1).sum() <= 0.1 * n


@pytest.mark.parametrize("seed", range(3))
def test_promise_when_the_tube_closes(seed):
    X, y = curve(700, 30, seed)
    model = NuSVR(C=10).fit(X, y)
    assert np.abs(model.dual_coef_).sum() < 0.9 * model.nu * model.C * 700
    assert kkt_violation(model, X, y) <= model.tol


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_narrow_numpy_scalars_are_good_parameters(estimator):
    X, y = data_for(estimator, 61)
    narrow = {"C": np.float32(0.7), "nu": np.float32(0.3), "tol": np.float16(1e-3)}
    narrow |= {"cache_size": np.int16(200), "max_iter": np.int16(30_000), "gamma": np.float32(0.2)}
    names = narrow.keys() & estimator().get_params().keys()
    found = estimator(**{name: narrow[name] for name in names}).fit(X, y)
    expected = estimator(**{name: narrow[name].item() for name in names}).fit(X, y)
    assert_array_equal(scores(found, X), scores(expected, X))


def test_parallel_pairs_share_one_cache_budget():
    X, y = many_classes(3000, 80, 5)
    report = SVC(cache_size=4, n_jobs=2).fit(X, y).report_
    assert 0 < 2 * max(part.cache_bytes for part in report.parts) <= 4 * 2**20


def test_infeasible_nu_names_the_largest_feasible_one():
    with pytest.raises(ValueError, match=r"nu is infeasible.*at most 0\.2"):
        NuSVC(nu=0.5).fit(two_classes()[0], np.arange(60) < 6)
