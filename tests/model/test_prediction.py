"""Scores against the float64 expansion, and their independence of the batch."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import KERNELS, dense, expansion
from synthetic import curve, many_classes, scores

from fastsvm import SVC, SVR, LinearSVC, OneClassSVM
from fastsvm._kernel.expansion import Expansion
from fastsvm._kernel.int16 import INTEGER_SHARE, STEEPEST_SLOPE, Int16Rows
from fastsvm._kernel.kernel import Kernel
from fastsvm._kernel.transform import FeatureTransform, plan_transform
from fastsvm._model.labels import RoughLabeller
from fastsvm._model.predictor import winners
from fastsvm._native.pool import ThreadPool

KINDS = ("two classes", "four classes", "regression", "sparse")


@cache
def fitted(kind, kernel, n):
    """A model on noisy data, so that most of its rows are support vectors."""
    if kind == "regression":
        X, y = curve(n, 7)
        return SVR(kernel=kernel, C=30 if kernel == "rbf" else 1, epsilon=0.01).fit(X, 10 * y), X
    X, y = many_classes(n, 7, 4 if kind == "four classes" else 2)
    y[: 7 * n // 8] = np.roll(y[: 7 * n // 8], 1)
    X = sp.csr_array(np.where(X > 1, X, 0)) if kind == "sparse" else X
    return SVC(kernel=kernel, C=5, gamma=0.1, decision_function_shape="ovo").fit(X, y), X


def queries_near_and_far():
    rows = np.random.default_rng(5).normal(size=(301, 7))
    return rows * np.resize([1, 1, 1, 0, 3, 30, 1e4, 1e10], (301, 1))


@pytest.mark.parametrize("n", [200, 2400])
@pytest.mark.parametrize("kernel", KERNELS[1:])
@pytest.mark.parametrize("kind", KINDS)
def test_scores_are_those_of_the_float64_expansion(kind, kernel, n):
    (model, X), queries = fitted(kind, kernel, n), queries_near_and_far()
    assert (len(model.support_) > 1000) == (n > 1000)
    for rows in (queries, queries.astype(np.float32), sp.csr_array(queries), X[:200]):
        expected = expansion(model, rows, X)
        errors = np.abs(scores(model, rows).reshape(expected.shape) - expected)
        assert (
            errors / np.maximum(np.abs(expected), 1)
        ).max() <= 1e-8  # the cubes of far rows cancel


@pytest.mark.parametrize("kind", KINDS)
def test_linear_scores_come_from_the_plane(kind):
    (model, X), queries = fitted(kind, "linear", 200), queries_near_and_far()
    expected = expansion(model, queries, X)
    # Rounding, on the scale of each query.
    slack = 1e-10 * (1 + np.abs(queries).max(axis=1, keepdims=True))
    assert (np.abs(scores(model, queries).reshape(expected.shape) - expected) <= slack).all()


@pytest.mark.parametrize("n", [200, 2400])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_score_does_not_depend_on_its_batch(kind, kernel, n):
    model, queries = fitted(kind, kernel, n)[0], queries_near_and_far()
    queries = sp.csr_array(queries) if kind == "sparse" else queries
    whole = scores(model, queries)
    for rows in [*([i] for i in range(17)), np.arange(0, 301, 8), np.arange(300, 250, -1)]:
        assert_array_equal(scores(model, queries[rows]), whole[rows])


@pytest.mark.parametrize(
    "model", [SVC(), SVC(kernel="linear"), SVC(probability=True), LinearSVC()], ids=repr
)
def test_more_queries_than_one_block(model):
    X, y = many_classes(60)
    queries = np.tile(X, (2500, 1))
    model.fit(X, y)
    assert_array_equal(model.predict(queries), np.tile(model.predict(X), 2500))
    assert_array_equal(scores(model, queries), np.tile(scores(model, X), (2500, 1)))
    queries[-1, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN \(row 149999, column 2\)"):
        model.predict(queries)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("n", [200, 2400])
def test_the_farthest_rows_score_the_intercept(kernel, n):
    model = fitted("two classes", kernel, n)[0]
    queries = np.outer([1e20, -1e100, 1e200, 1.7e308], np.ones(7))
    assert_allclose(scores(model, queries), np.repeat(model.intercept_, 4))


def test_a_score_beyond_float64_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        fitted("two classes", "poly", 200)[0].predict(np.full((1, 7), 1e150))


def test_scores_beside_many_near_copies_of_one_row():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 8)), rng.integers(2, size=3000)
    X[:400] = 2 + 0.01 * rng.normal(size=(400, 8))
    model = SVC(C=5, gamma=2).fit(X, y)
    assert_allclose(scores(model, X[:400]), expansion(model, X[:400], X)[:, 0], atol=1e-9)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("spread", [0.01, 1, 6, 40])
@pytest.mark.parametrize("kernel", KERNELS[1:])
@pytest.mark.parametrize("d", [30, 500])
def test_float32_stays_within_its_bound_when_errors_line_up(d, kernel, spread, storage):
    """Copies of a few rows, with coefficients of one sign, repeat their rounding errors."""
    rng = np.random.default_rng(0)
    distinct = spread * rng.normal(size=(9, d)) * (rng.random((9, d)) < 0.3) * (30 / d) ** 0.5
    distinct += (d > 30) * spread * rng.normal(size=d) / d  # so that long dense rows stay dense
    X = storage(distinct[np.arange(3000) % 9])
    transform = plan_transform(
        X, Kernel(kernel, 0.01 if kernel in ("poly", "sigmoid") else 0.1, 3, 0.5)
    )
    vectors = transform.pack(X, ThreadPool())
    queries = transform.pack(
        storage(distinct * rng.normal(1, 0.01, distinct.shape)), ThreadPool(), vectors.largest_norm
    )
    if not vectors.has_float32:
        pytest.skip("float32 is not used at this scale")
    ids, coefficients = np.arange(3000), np.full(3000, 0.7)
    rough, exact = (
        Expansion(vectors, ids, coefficients, is_float64, ThreadPool()).evaluate(
            queries, None, ThreadPool()
        )[:, 0]
        for is_float64 in (False, True)
    )
    errors = np.abs(rough - exact)
    assert errors.max() > 0
    assert (errors <= queries.error_factors() * (coefficients @ vectors.error_sizes())).all()


@pytest.mark.parametrize("kernel", KERNELS[1:])
@pytest.mark.parametrize("kind", ["two classes", "four classes", "sparse", "one class"])
def test_labels_are_those_of_the_float64_scores_on_the_boundary(kind, kernel):
    if kind == "one class":
        X = curve(2400, 7)[0] + 1
        model = OneClassSVM(kernel=kernel, gamma=0.05).fit(X)
    else:
        model, X = fitted(kind, kernel, 2400)

    def labels(rows):
        found = scores(model, rows)
        if found.ndim == 1:
            return np.where(found >= 0, 1, -1) if kind == "one class" else 1 * (found > 0)
        first, second = np.triu_indices(4, 1)
        return np.array([np.bincount(row).argmax() for row in np.where(found > 0, first, second)])

    # Bisecting between rows of different labels ends far nearer the boundary than float32 resolves.
    inside, outside = dense(X[:150]), 2 * dense(X[150:300])
    for _ in range(34):
        middle = (inside + outside) / 2
        same = (labels(middle) == labels(inside))[:, None]
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
    assert (labels(inside) != labels(outside)).any()
    for rows in (inside, outside, dense(X[:300])):
        assert_array_equal(model.predict(rows), labels(rows))


@pytest.mark.skipif(INTEGER_SHARE > 1, reason="integers are no quicker on this processor")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("decimals", [1, 12])
def test_labels_from_rounded_rows_are_those_of_the_float64_scores(decimals, n_classes):
    X, y = many_classes(1500, 401, n_classes)
    X, y[::8] = X.round(decimals), y[1::8]  # wrong labels make many support vectors
    model = SVC(C=0.3, decision_function_shape="ovo").fit(X, y)

    def labels(rows):
        return winners(model.decision_function(rows).reshape(len(rows), -1), n_classes)

    inside, outside = X[y == 0][:100], X[y == 1][:100]
    queries = [X, 1.2 * X[:50], 3 * X[:50], 1e30 * X[:5]]
    for _ in range(30):  # ever nearer the boundary, past what each pass resolves
        middle = (inside + outside) / 2
        same = (labels(middle) == labels(inside))[:, None]
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
        queries.append(middle)
    queries = np.vstack(queries)
    passes, usual = [], RoughLabeller.winners

    def recorded(labeller, rows, pool):
        passes.append((type(labeller._vectors), len(rows)))
        return usual(labeller, rows, pool)

    with patch.object(RoughLabeller, "winners", recorded):
        assert_array_equal(model.predict(queries), labels(queries))
    assert passes[0] == (Int16Rows, len(queries))
    assert passes[1][1] < len(queries) - len(X) / 2
    queries[3000, 7] = np.nan
    with pytest.raises(ValueError, match="row 3000"):
        model.predict(queries)


def test_the_bound_covers_rows_that_are_all_rounded_the_worst_way():
    """The vectors and the query are rounded away from each other, where K is steepest."""
    d, step = 256, 1e-4
    transform = FeatureTransform(Kernel("rbf", np.log(2) / 2), np.zeros(d), 1.0, 1.0, d)
    given = np.full((500, d), 750.51 * step), np.full((1, d), 0.49 * step)
    vectors, query = (Int16Rows(rows, transform, ThreadPool(), step, True) for rows in given)
    expansion = Expansion(vectors, np.arange(500), np.ones(500), False, ThreadPool())
    exact = 500 * 2 ** (-np.square(given[0][0] - given[1][0]).sum() / 2)
    error = abs(expansion.evaluate(query, None, ThreadPool())[0, 0] - exact)
    moved = STEEPEST_SLOPE * (query.distances[0] + vectors.distances.max())
    assert 0.9 * 500 * moved < error <= 500 * (moved + query.error_factors()[0])
