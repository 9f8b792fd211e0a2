"""Sample and class weights mean repetition."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kkt_violation
from sklearn.base import clone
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
