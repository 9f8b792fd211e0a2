"""Problems on which pair steps crawl: tight `tol`, large C and singular blocks."""

import numpy as np
import pytest
from oracles import KERNELS, kkt_violation
from synthetic import KERNEL_ESTIMATORS, curve, data_for, two_classes, zero_optimum

from fastsvm import SVC, SVR, NuSVC, NuSVR


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("estimator", KERNEL_ESTIMATORS)
def test_tight_tol(estimator, kernel):
    X, y = data_for(estimator, 1000, 5)
    model = estimator(kernel=kernel, gamma=0.05 if kernel == "sigmoid" else 0.2, tol=1e-9)
    model.set_params(**{"nu": 0.7} if estimator is NuSVC else {}).fit(X + 0.5, y)
    assert kkt_violation(model, X + 0.5, y) <= 1e-9


def test_tight_tol_takes_few_more_steps():
    X, y = two_classes(3000, 4)
    usual, tight = (SVC(C=10, tol=tol).fit(X, y).report_ for tol in (1e-3, 1e-9))
    assert tight.iterations < 2 * usual.iterations


@pytest.mark.parametrize("C", [1e3, 1e6])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
@pytest.mark.parametrize(("estimator", "make"), [(SVC, two_classes), (SVR, curve)])
def test_large_C(estimator, make, kernel, C):
    X, y = make(1000, 2)
    # Pair steps alone take tens of millions of iterations here.
    model = estimator(C=C, kernel=kernel, coef0=1.0, max_iter=10**6).fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("copies", [3, 6])  # only the larger problem merges them
@zero_optimum
def test_free_variables_whose_block_is_singular(copies, kernel):
    X, y = two_classes(150, 2)
    X, y = np.tile(X.round(1), (copies, 1)), np.tile(y, copies)
    model = SVC(C=100, kernel=kernel, degree=2, tol=1e-8).fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol


def test_errors_in_thawed_rows_are_not_chased_for_ever():
    X, _ = curve(520, 2)
    weights = 10 ** np.random.default_rng(0).uniform(-2, 2, 520)
    model = NuSVR(C=1e4, nu=0.1).fit(X, 100 * X[:, 0], weights)
    assert kkt_violation(model, X, 100 * X[:, 0], weights) <= model.tol
