"""Sample and class weights mean repetition."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kkt_violation, optimal_primal
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from synthetic import ESTIMATORS, KERNEL_ESTIMATORS, data_for, many_classes, scores, zero_optimum

from fastsvm import SVC, LinearSVC, NuSVC

COUNTS = np.random.default_rng(0).integers(4, size=60)
EXACT = 1e-8  # small problems are solved to rounding
MODELS = [each() for each in ESTIMATORS] + [each(kernel="linear") for each in KERNEL_ESTIMATORS]


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_weight_is_that_many_copies(model, storage):
    X, y = data_for(type(model))
    X, model = np.maximum(X + 0.5, 0), clone(model)
    model.set_params(**{"nu": 0.7} if isinstance(model, NuSVC) else {})
    expected = scores(model.fit(storage(X.repeat(COUNTS, axis=0)), y.repeat(COUNTS)), X)
    assert_allclose(scores(model.fit(storage(X), y, COUNTS), X), expected, atol=EXACT)
    assert COUNTS[model.support_].all()


@pytest.mark.parametrize("estimator", [SVC, NuSVC, LinearSVC])
def test_balanced_counts_the_copies(estimator):
    X, y = many_classes(60)
    model = estimator(class_weight="balanced")
    expected = scores(model.fit(X.repeat(COUNTS, axis=0), y.repeat(COUNTS)), X)
    assert_allclose(scores(model.fit(X, y, COUNTS), X), expected, atol=EXACT)


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
def test_a_class_weight_is_a_weight_on_its_rows(estimator):
    X, y = many_classes(60)
    model = estimator(gamma=0.3, class_weight={0: 2, 2: 1.5}).fit(X, y)
    assert_array_equal(model.class_weight_, [2, 1, 1.5])
    expected = scores(estimator(gamma=0.3).fit(X, y, model.class_weight_[y]), X)
    assert_allclose(scores(model, X), expected, atol=EXACT)
    assert kkt_violation(model, X, y) <= EXACT


def test_integer_keys_name_labels_that_are_digits():
    X, y = many_classes()
    model = SVC(class_weight={0: 2, 2: 3}).fit(X, y.astype(str))
    assert_array_equal(model.class_weight_, [2, 1, 3])


@pytest.mark.parametrize("estimator", [SVC, NuSVC, LinearSVC])
def test_a_class_without_sample_weight_is_absent(estimator):
    X, y = many_classes()
    model, rest = estimator().fit(X, y, y != 1), estimator().fit(X[y != 1], y[y != 1])
    assert_array_equal(model.classes_, [0, 2])
    assert_allclose(scores(model, X), scores(rest, X), atol=EXACT)


@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(("n_classes", "kept"), [(2, 0), (2, 1), (3, 1)])
@zero_optimum
def test_linear_svc_with_weight_on_one_class_only(n_classes, kept, loss, storage, n):
    X, y = many_classes(n, n_classes=n_classes)
    own = y == kept
    model = LinearSVC(loss=loss).fit(storage(X), y, own)
    assert_array_equal(model.classes_, range(n_classes))
    assert (model.predict(X[own]) == kept).all()
    ones = np.ones(own.sum())
    best = optimal_primal(X[own], ones, ones, squared="squared" in loss, intercept_scaling=1)
    assert model.report_.primal == pytest.approx(len(model.coef_) * best.objective, rel=1e-3)


def test_linear_svc_with_a_class_weight_on_one_class_only():
    X, y = many_classes(n_classes=2)
    expected = scores(LinearSVC().fit(X, y, y == 0), X)
    assert_allclose(scores(LinearSVC(class_weight={1: 0}).fit(X, y), X), expected, atol=EXACT)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_bootstrap_without_the_rare_class(class_weight):
    y = np.arange(60) >= 58
    X = np.random.default_rng(0).normal(size=(60, 2)) + np.outer(y, [6, 0])
    bag = BaggingClassifier(LinearSVC(class_weight=class_weight), 30, random_state=0).fit(X, y)
    assert any(not y[sample].any() for sample in bag.estimators_samples_)
    assert bag.predict([[0, 0], [7, 0]]).tolist() == [False, True]
    assert bag.decision_function(X).shape == (60,)


@pytest.mark.parametrize("zeroed", [(0,), (1,), (3,), (0, 2)])
@pytest.mark.parametrize(
    "model",
    [SVC(gamma=0.3), SVC(kernel="linear"), SVC(gamma=0.3, probability=True), NuSVC(gamma=0.3)],
    ids=repr,
)
def test_a_class_weight_of_zero_removes_the_class(model, zeroed):
    X, y = many_classes(120, n_classes=4)
    kept = ~np.isin(y, zeroed)
    expected = clone(model).fit(X[kept], y[kept]).predict(X)
    weighted = clone(model).set_params(class_weight=dict.fromkeys(zeroed, 0))
    assert_array_equal(weighted.fit(X, y).predict(X), expected)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@zero_optimum
def test_a_class_weight_of_zero_among_one_against_the_rest(loss):
    X, y = many_classes()
    model = LinearSVC(loss=loss, class_weight={1: 0}).fit(X, y)
    assert kkt_violation(model, X, y) <= EXACT


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_wild_row_without_weight_has_no_effect(estimator, storage):
    X, y = data_for(estimator)
    expected, rows = scores(estimator().fit(X[1:], y[1:]), X), X.copy()
    rows[0] = 1e30
    found = scores(estimator().fit(storage(rows), y, np.arange(60) > 0), X)
    assert_allclose(found, expected, atol=EXACT)


@pytest.mark.parametrize("factor", [1e-9, 3, 1e9])
def test_weights_trade_against_C(factor):
    X, y = many_classes()
    expected = scores(SVC().fit(X, y), X)
    assert_allclose(scores(SVC(C=1 / factor).fit(X, y, factor), X), expected, atol=EXACT)


@pytest.mark.parametrize("n", [100, 1500])
@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), LinearSVC()], ids=repr)
def test_promise_with_weights_of_many_magnitudes(model, n):
    X, y = many_classes(n, n_classes=2)
    weights = 10 ** np.random.default_rng(0).uniform(-8, 3, n)
    assert kkt_violation(model.fit(X, y, weights), X, y, weights) <= model.tol
