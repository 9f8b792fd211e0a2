"""The copies of a row are solved as one variable."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kkt_violation
from sklearn.model_selection import GridSearchCV
from synthetic import KERNEL_ESTIMATORS, two_classes

from fastsvm import SVC, SVCCV
from fastsvm._kernel.copies import first_copies
from fastsvm._native.pool import ThreadPool

DISTINCT, LABELS = two_classes(700, 4)
ROWS = np.random.default_rng(0).integers(700, size=3000)
X = DISTINCT[ROWS]
y = LABELS[ROWS] * np.where(np.arange(3000) % 17 == 0, -1, 1)  # some copies disagree
storages = pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])


@storages
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_rows_first_copy(storage, dtype):
    rows = np.random.default_rng(0).integers(-1, 2, (2000, 5)).astype(dtype)
    _, firsts, kinds = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(first_copies(storage(rows), ThreadPool(2)), firsts[kinds.ravel()])


@storages
@pytest.mark.parametrize("estimator", KERNEL_ESTIMATORS)
def test_the_promise_holds_for_the_rows_as_given(estimator, storage):
    weights = np.arange(3000) % 4 / 3
    model = estimator().fit(storage(X), y, weights)
    assert model.report_.converged
    assert kkt_violation(model, X, y, weights) <= model.tol


def test_copies_cost_no_kernel_values_and_at_most_one_is_free():
    model = SVC(C=0.1).fit(X, LABELS[ROWS])
    assert model.report_.kernel_values < 3 * 700**2
    is_free = np.abs(model.dual_coef_[0]) < 0.1
    assert 0 < is_free.sum() == len(set(ROWS[model.support_[is_free]]))
    assert np.abs(model.dual_coef_).min() > 1e-12


def test_a_hard_margin_and_a_warm_start():
    labels = np.sign(X[:, 0])
    assert kkt_violation(SVC(C=math.inf).fit(X, labels), X, labels) <= 1e-3
    model = SVC(warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_.sum() == 0


def test_a_search_scores_a_held_out_copy_of_a_training_row():
    ours = SVCCV([0.3, 30], [0.5], cv=3, tol=1e-6).fit(X, y)
    theirs = GridSearchCV(SVC(gamma=0.5, tol=1e-6), {"C": [0.3, 30]}, cv=3).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_a_copy_whose_weight_is_lost_in_the_sum_still_reaches_its_bound():
    weights = np.where(np.arange(3000) % 10, 1, 1e-17)
    assert kkt_violation(SVC().fit(X, y, weights), X, y, weights) <= 1e-3
