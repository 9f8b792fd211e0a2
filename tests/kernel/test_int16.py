"""Rows of whole multiples of one step take integer arithmetic, and keep the promise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kkt_violation
from synthetic import KERNEL_ESTIMATORS, pixels, zero_optimum

from fastsvm import SVC, SVCCV
from fastsvm._kernel.int16 import INTEGER_SHARE
from fastsvm._kernel.kernel import Kernel
from fastsvm._kernel.transform import pack_as_int16, plan_transform
from fastsvm._native.pool import ThreadPool

X, y = pixels()


def changed(rows, value):
    """In a row that the sample for the step leaves out."""
    rows = rows.copy()
    rows[1, 7] = value
    return rows


ON = {
    "integers": X,
    "fractions": X / 255,
    "float32": (X / 255).astype(np.float32),
    "decimals": (X * 0.01 - 3).round(2),
    "even width": X[:, 1:].copy(),
    "huge": X * 1e100,
    "tiny": X * 1e-100,
    "nearly": changed(X, 100 + 1e-6),
}
OFF = {
    "one stray value": changed(X, 100.5),
    "past 16 bits": changed(X, 70_000),
    "past 32 bits in a product": X * 80 + (X % 3 == 0),
    "continuous": X + np.random.default_rng(0).random(X.shape),
}


def is_on_lattice(rows):
    kernel = Kernel("rbf", 1 / (rows.shape[1] * float(rows.var())))
    return pack_as_int16(rows, plan_transform(rows, kernel), ThreadPool()) is not None


@pytest.mark.skipif(INTEGER_SHARE > 1, reason="integers are no quicker on this processor")
def test_which_rows_take_integers():
    assert [name for name, rows in (ON | OFF).items() if is_on_lattice(rows)] == list(ON)


@pytest.mark.parametrize("tol", [1e-3, 1e-10])
@pytest.mark.parametrize("name", ON | OFF)
def test_the_promise(name, tol):
    rows = (ON | OFF)[name]
    model = SVC(C=10, tol=tol).fit(rows, y)
    assert model.report_.converged
    assert kkt_violation(model, rows, y) <= tol


@pytest.mark.parametrize("estimator", KERNEL_ESTIMATORS)
def test_every_estimator(estimator):
    model = estimator().fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol


@pytest.mark.parametrize("gamma", [0, 1e-40, 1e-9, 1e-3, 10])
@zero_optimum
def test_any_gamma(gamma):
    assert kkt_violation(SVC(gamma=gamma).fit(X, y), X, y) <= 1e-3


def test_more_features_than_rows():
    rows, labels = pixels(130, 3001)
    assert kkt_violation(SVC().fit(rows, labels), rows, labels) <= 1e-12


def test_the_cache_changes_no_bit():
    assert_array_equal(SVC(cache_size=1).fit(X, y).dual_coef_, SVC().fit(X, y).dual_coef_)


def test_a_search_scores_as_it_does_off_the_lattice():
    labels = (y > 0) + (X[:, 5] > 140).astype(int)
    moved = X + np.random.default_rng(0).normal(scale=1e-2, size=X.shape)
    on, off = (SVCCV([0.3, 3], [3e-6], cv=3).fit(rows, labels) for rows in (X, moved))
    assert_allclose(
        on.cv_results_["mean_test_score"], off.cv_results_["mean_test_score"], atol=3e-3
    )
