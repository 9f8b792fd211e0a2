"""LinearSVC and LinearSVR, whose intercept is penalised."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense, kkt_violation, linear_objective, optimal_primal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from synthetic import curve, many_classes, scores, sparse_classes, two_classes, zero_optimum

from fastsvm import SVC, LinearSVC, LinearSVR

LOSSES = [
    (LinearSVC, "hinge"),
    (LinearSVC, "squared_hinge"),
    (LinearSVR, "epsilon_insensitive"),
    (LinearSVR, "squared_epsilon_insensitive"),
]


def assert_same_plane(ours, theirs):
    for mine, reference in (ours.coef_, theirs.coef_), (ours.intercept_, theirs.intercept_):
        assert (np.shape(mine), np.result_type(mine)) == (
            np.shape(reference),
            np.result_type(reference),
        )
        assert_allclose(mine, reference, atol=1e-5)


@pytest.mark.parametrize("n", [80, 700])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("scaling", [0, 1, 5])
@pytest.mark.parametrize(("estimator", "loss"), LOSSES)
def test_objective_is_clarabels(estimator, loss, scaling, storage, n):
    X, y = two_classes(n, 4) if estimator is LinearSVC else curve(n, 4)
    X, weights = X + 1, np.arange(n) % 4 / 2
    tube = {} if estimator is LinearSVC else {"epsilon": 0.2}
    model = estimator(
        loss=loss, C=2, fit_intercept=scaling > 0, intercept_scaling=scaling or 1, **tube
    )
    model.fit(storage(X), y, weights)
    best = optimal_primal(
        X, y, 2 * weights, squared="squared" in loss, intercept_scaling=scaling, **tube
    )
    # A few free rows, each off by at most tol.
    assert linear_objective(model, X, y, weights) == pytest.approx(best.objective, rel=1e-5)
    assert model.report_.primal == pytest.approx(best.objective, rel=1e-5)
    assert kkt_violation(model, X, y, weights) <= model.tol
    carried = X @ (model.dual_coef_ @ X[model.support_])[0] + scaling**2 * model.dual_coef_.sum()
    assert_allclose(scores(model, X), carried, atol=model.tol)


@pytest.mark.parametrize(("estimator", "loss"), LOSSES)
def test_wide_sparse_rows(estimator, loss):
    X, y = sparse_classes(1500, 20_000, 0.001)
    model = estimator(loss=loss).fit(X, y)
    assert model.report_.method == "coordinate"
    assert kkt_violation(model, X, y) <= model.tol


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0, 1: 0.5}])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@zero_optimum
def test_classifier_is_scikit_learns(loss, n_classes, class_weight):
    X, y = many_classes(120, 4, n_classes)
    y[:20] = 0
    options = {"loss": loss, "class_weight": class_weight, "C": 0.3}
    ours = LinearSVC(**options).fit(X, y)
    theirs = sklearn.svm.LinearSVC(tol=1e-8, max_iter=10**6, random_state=0, **options).fit(X, y)
    # LIBLINEAR's primal method stops at about this accuracy.
    assert_same_plane(ours, theirs)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    assert kkt_violation(ours, X, y) <= ours.tol


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_regressor_is_scikit_learns(fit_intercept):
    X, y = curve()
    options = {"fit_intercept": fit_intercept, "tol": 1e-8, "max_iter": 10**6, "random_state": 0}
    ours, theirs = LinearSVR(**options).fit(X, y), sklearn.svm.LinearSVR(**options).fit(X, y)
    assert_same_plane(ours, theirs)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits, load_diabetes])
@pytest.mark.parametrize("squared", [False, True])
def test_defaults_converge_on_raw_tables_and_do_no_worse_than_scikit_learn(load, squared):
    regression = load is load_diabetes
    X, y = load(return_X_y=True, **{"scaled": False} if regression else {})
    X, y, (estimator, loss) = X[:700], y[:700], LOSSES[2 * regression + squared]
    ours = estimator(loss=loss).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        theirs = getattr(sklearn.svm, estimator.__name__)(loss=loss, random_state=0).fit(X, y)
    assert kkt_violation(ours, X, y) <= ours.tol
    assert linear_objective(ours, X, y) <= linear_objective(theirs, X, y) * (1 + ours.tol)


@pytest.mark.parametrize("estimator", [LinearSVC, LinearSVR])
def test_a_pickle_has_the_dual_only_for_a_warm_start(estimator):
    X, y = two_classes(5000, 10)
    model = estimator().fit(X, y)
    other = pickle.loads(small := pickle.dumps(model))
    assert len(small) < 2500
    assert_array_equal(scores(other, X), scores(model, X))
    assert not hasattr(other, "dual_coef_")
    assert_array_equal(copy.deepcopy(model).dual_coef_, model.dual_coef_)
    assert pickle.loads(pickle.dumps(model.set_params(warm_start=True))).fit(X, y).n_iter_ == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("model", [LinearSVC(), SVC(kernel="linear")])
def test_a_dense_array_that_is_mostly_zeros_is_solved_as_a_sparse_one(model, dtype):
    X, y = sparse_classes(1100, 333, 0.05)
    X = X.astype(dtype)
    X.eliminate_zeros()
    ours, theirs = clone(model).fit(X.toarray(), y), clone(model).fit(X, y)
    assert type(ours.coef_) is np.ndarray
    assert_array_equal(ours.dual_coef_, dense(theirs.dual_coef_))
    bad = X.toarray()
    bad[1099, 332] = np.nan
    with pytest.raises(ValueError, match=r"NaN \(row 1099, column 332"):
        clone(model).fit(bad, y)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_a_sparse_query_reads_only_its_own_weights(dtype, index_type):
    X = (3 * sparse_classes(300, 40)[0]).astype(dtype)
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    model = LinearSVC().fit(X, np.arange(300) % 3)
    expected = X.toarray() @ model.coef_.T + model.intercept_
    for rows in (X, X.tocoo(), X.tolil()):
        assert_allclose(model.decision_function(rows), expected, atol=1e-12)
    row = X[[np.diff(X.indptr).argmax()]]
    model.coef_[:, np.setdiff1d(np.arange(40), row.indices)] = np.nan
    assert np.isfinite(model.decision_function(row)).all()
    with pytest.raises(ValueError, match="coef_ is not made of finite"):
        model.predict(X)
    row.indices[0] = 40
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        model.predict(row)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_sparsify_and_densify_keep_the_scores(storage):
    X, y = many_classes()
    model = LinearSVC().fit(X, y)
    expected = model.decision_function(X)
    assert sp.issparse(model.sparsify().coef_)
    assert_allclose(model.decision_function(storage(X)), expected, atol=1e-12)
    assert_array_equal(model.densify().decision_function(X), expected)
