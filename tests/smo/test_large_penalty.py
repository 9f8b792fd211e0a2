"""Neighbourhoods as working sets, which take over when many free variables are coupled."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from oracles import kkt_violation

from fastsvm import SVC, SVR, NuSVC, NuSVR
from fastsvm._qp.options import Options

rng = np.random.default_rng(0)
X = rng.normal(size=(2500, 7))
y = np.sign(X[:, 0] + rng.normal(size=2500))


@pytest.mark.parametrize(
    "model",
    [
        SVC(C=1000, gamma=0.3),
        SVC(C=30, kernel="poly", degree=7, gamma=0.1, coef0=1),
        SVR(C=300, gamma=0.3),
        NuSVC(nu=0.3, gamma=0.4),
        NuSVR(C=100, gamma=0.3),
    ],
    ids=str,
)
def test_the_promise_and_the_bits_on_any_number_of_threads(model):
    one = model.set_params(n_jobs=1).fit(X, y).dual_coef_
    assert model.report_.converged
    assert kkt_violation(model, X, y) <= model.tol
    assert_array_equal(model.set_params(n_jobs=3).fit(X, y).dual_coef_, one)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_cached_columns_serve_neighbourhoods_too(storage):
    wide = storage(X @ np.random.default_rng(1).normal(size=(7, 70)))
    roomy, tight = (SVC(C=1000, gamma=0.004, cache_size=size).fit(wide, y) for size in (500, 2))
    assert kkt_violation(roomy, wide, y) <= roomy.tol
    assert (tight.dual_coef_ != roomy.dual_coef_).sum() == 0


def test_more_free_variables_than_the_active_set_method_can_hold():
    with patch.object(Options, "max_active_set", 200):
        model = SVC(C=1e5, gamma=0.5).fit(X[:1500, :4], y[:1500])
    assert np.count_nonzero(np.abs(model.dual_coef_) < model.C) > 400
    assert model.report_.converged
    assert kkt_violation(model, X[:1500, :4], y[:1500]) <= model.tol


def test_steps_do_not_gain_for_ever_from_the_errors_of_float32():
    """One feature dwarfs the rest, so near-copies abound, and the margin is below those errors."""
    rng = np.random.default_rng(2)
    rows, labels = rng.normal(size=(1400, 5)) * [1e-3, 300, 1e-3, 1e-2, 1e-3], np.arange(1400) % 2
    model = NuSVC(kernel="laplacian", nu=0.02, max_iter=2_000_000).fit(rows, labels)
    assert kkt_violation(model, rows, labels) <= model.tol
