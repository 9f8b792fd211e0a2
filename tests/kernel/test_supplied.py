"""Precomputed and callable kernels."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kernel_matrix, kkt_violation
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import cross_val_score
from synthetic import KERNEL_ESTIMATORS, data_for, many_classes, scores, two_classes

from fastsvm import SVC

rbf = partial(kernel_matrix, kernel="rbf", gamma=0.3)
X, y = two_classes()


def shared_letters(left, right):
    return [[len(set(a) & set(b)) for b in right] for a in left]


@pytest.mark.parametrize("estimator", KERNEL_ESTIMATORS)
def test_every_way_to_give_a_kernel_gives_one_model(estimator):
    (rows, targets), queries = data_for(estimator), data_for(estimator, 25, seed=1)[0]
    function = partial(laplacian_kernel, gamma=0.3)
    expected = scores(estimator(kernel="laplacian", gamma=0.3).fit(rows, targets), queries)
    called = estimator(kernel=function).fit(rows, targets)
    given = estimator(kernel="precomputed").fit(function(rows), targets)
    # Small problems are solved to rounding.
    assert_allclose(scores(called, queries), expected, atol=1e-9)
    assert_allclose(scores(given, function(queries, rows)), expected, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("estimator", KERNEL_ESTIMATORS)
def test_promise_on_a_large_precomputed_matrix(estimator, dtype):
    rows, targets = data_for(estimator, 1100)
    K = rbf(rows, rows).astype(dtype)
    model = estimator(kernel="precomputed").fit(K, targets)
    assert kkt_violation(model, K, targets) <= model.tol


def test_asymmetry_from_rounding_is_accepted():
    K = rbf(X, X) + 1e-7 * np.random.default_rng(0).normal(size=(60, 60))
    assert kkt_violation(SVC(kernel="precomputed").fit(K, y), K, y) <= 1e-3


@pytest.mark.parametrize("skew", [0, 1e-15, 1e-7])
def test_a_tight_tolerance_holds_for_the_matrix_as_given(skew):
    rows, labels = two_classes(1200, 5)
    K = rbf(rows, rows) + skew * np.random.default_rng(0).normal(size=(1200, 1200))
    model = SVC(kernel="precomputed", C=10, tol=1e-9).fit(K, labels)
    assert kkt_violation(model, K, labels) <= 1e-9


@pytest.mark.parametrize("place", [(0, 199), (199, 0), (95, 96), (197, 198)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_asymmetric_entry_is_found_anywhere(place, dtype):
    rows, labels = two_classes(200)
    K = rbf(rows, rows).astype(dtype)
    K[place] += 0.01
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel="precomputed").fit(K, labels)


def test_a_callable_sees_blocks_and_then_only_support_vectors():
    rows, labels = two_classes(3000, 3, noise=0.2)
    calls = []

    def kernel(left, right):
        calls.append((left, right))
        return rbf(left, right)

    model = SVC(kernel=kernel).fit(rows, labels)
    assert max(len(left) * len(right) for left, right in calls) <= 3000**2 / 4
    calls.clear()
    model.predict(rows[:50])
    assert sum(len(left) * len(right) for left, right in calls) == 50 * len(model.support_)
    assert all(np.isin(right, rows[model.support_]).all() for _, right in calls)
    assert kkt_violation(model, rows, labels) <= model.tol


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series])
def test_a_callable_takes_any_objects(container):
    words = container(["abc", "abd", "bcd", "xyz", "wxy", "wyz", "mno", "nop"])
    model = SVC(kernel=shared_letters, C=10).fit(words, [0, 0, 0, 1, 1, 1, 2, 2])
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.predict(container(["cab", "zyx", "mop"])), [0, 1, 2])


@pytest.mark.parametrize("storage", [sp.coo_array, sp.csr_matrix, pd.DataFrame, np.ndarray.tolist])
def test_a_callable_takes_any_table(storage):
    model = SVC(kernel=rbf).fit(storage(X), y)
    assert_allclose(scores(model, storage(X)), scores(SVC(gamma=0.3).fit(X, y), X), atol=1e-9)


@pytest.mark.parametrize(
    ("kernel", "error", "message"),
    [
        (lambda a, b: np.ones(len(a)), ValueError, "shape"),
        (lambda a, b: np.full((len(a), len(b)), np.nan), ValueError, "NaN"),
        (lambda a, b: a @ (b + 1).T, ValueError, "not symmetric"),
        (lambda a, b: a @ b.T if len(a) < 20 else 1 / 0, ZeroDivisionError, "zero"),
    ],
)
def test_a_faulty_callable_is_reported(kernel, error, message):
    with pytest.raises(error, match=message):
        SVC(kernel=kernel).fit(X, y)


def test_a_precomputed_matrix_of_the_wrong_form_is_refused():
    model, K = SVC(kernel="precomputed"), rbf(X, X)
    with pytest.raises(ValueError, match="square"):
        model.fit(X, y)
    with pytest.raises(TypeError, match="Sparse precomputed"):
        model.fit(sp.csr_array(K), y)
    with pytest.raises(TypeError, match="Sparse precomputed"):
        model.fit(K, y).predict(sp.csr_array(K))
    with pytest.raises(ValueError, match="expecting 60"):
        model.predict(K[:, :59])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(K * np.nan)


def test_cross_validation_cuts_a_precomputed_matrix_both_ways():
    rows, labels = many_classes()
    found = cross_val_score(SVC(kernel="precomputed"), rbf(rows, rows), labels)
    assert_array_equal(found, cross_val_score(SVC(gamma=0.3), rows, labels))


@pytest.mark.parametrize("scale_of", [np.mean, np.median, np.max])
def test_a_function_whose_values_depend_on_the_block_is_refused(scale_of):
    def kernel(A, B):
        distances = cdist(A, B)
        return np.exp(-distances / scale_of(distances))

    with pytest.raises(ValueError, match="must depend on its two samples alone"):
        SVC(kernel=kernel, C=10).fit(*two_classes(300, 4))


@pytest.mark.parametrize("C", [1, 1e7])
def test_a_function_with_noise_in_its_values_ends(C):
    rng = np.random.default_rng(0)

    def kernel(A, B):
        return np.exp(-0.01 * cdist(A, B, "sqeuclidean")) + 1e-6 * rng.normal(size=(len(A), len(B)))

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        report = SVC(kernel=kernel, C=C).fit(*two_classes(150, 2)).report_
    assert report.status in (("converged",) if C == 1 else ("stalled", "precision_limit"))
