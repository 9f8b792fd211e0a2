"""Unshrinking and the cache's replay of swaps, driven by hand and checked against t − Kβ."""

import numpy as np
import pytest
from oracles import kkt_violation
from sklearn.metrics.pairwise import rbf_kernel
from synthetic import two_classes

from fastsvm import SVC
from fastsvm._kernel.kernel import Kernel
from fastsvm._kernel.matrix import CachedMatrix, KernelMatrix
from fastsvm._kernel.transform import plan_transform
from fastsvm._native.pool import ThreadPool
from fastsvm._qp.problem import Problem, one_run
from fastsvm._smo.remote import Shard

N, GAMMA = 900, 0.02
X = np.random.default_rng(0).normal(size=(N, 30))
TARGET = np.linspace(-3, 3, N)[np.random.default_rng(1).permutation(N)]
MOVING = np.flatnonzero(np.abs(TARGET) < 0.1)


def shrink_and_move(make_matrix, is_float64):
    """Move a few variables between three shrinkings, twice over. Returns the shard and β."""
    pool, rng, beta = ThreadPool(), np.random.default_rng(2), np.zeros(N)
    shard = Shard(make_matrix(plan_transform(X, Kernel("rbf", GAMMA)).pack(X, pool), pool))
    # A variable that can only rise is idle once its residual is below the lower threshold.
    shard.load(Problem(np.arange(N), one_run(X), TARGET, np.zeros(N), np.ones(N)))
    for _ in range(2):
        for threshold in (None, 0.5, 2.0, 2.8):
            shard.scan(8)
            assert threshold is None or shard.shrink(threshold, 1e9)
            beta[MOVING] = rng.uniform(0.001, 0.01, len(MOVING))
            shard.move(MOVING, beta[MOVING], MOVING, beta[MOVING], is_float64, 0.0)
        assert shard.scan(8)["n_shrunk"] > 0.8 * N
        shard.unshrink(0.0 if is_float64 else np.inf)
    assert shard.scan(8)["n_shrunk"] == 0
    return shard, beta


@pytest.mark.parametrize(("is_float64", "accuracy"), [(True, 1e-13), (False, 1e-6)])
def test_unshrinking_brings_every_level_up_to_date(is_float64, accuracy):
    shard, beta = shrink_and_move(KernelMatrix, is_float64)
    expected = TARGET - rbf_kernel(X, gamma=GAMMA) @ beta
    np.testing.assert_allclose(shard.residual(), expected, rtol=0, atol=accuracy)


@pytest.mark.parametrize("budget", [40_000, 10**8])
def test_cached_columns_follow_the_swaps(budget):
    shard, beta = shrink_and_move(lambda *parts: CachedMatrix(*parts, budget), False)
    assert shard.scan(8)["usage"]["n_reused"] > 0
    expected = TARGET - rbf_kernel(X, gamma=GAMMA) @ beta
    np.testing.assert_allclose(shard.residual(), expected, rtol=0, atol=1e-6)
    uncached, _ = shrink_and_move(lambda *parts: CachedMatrix(*parts, 0), False)
    np.testing.assert_array_equal(shard.residual(), uncached.residual())


def test_a_scan_in_several_tasks_finds_a_violator_in_the_last():
    X, y = two_classes(40_000, 2, noise=0.0)
    X[-1], y[-1] = X[X[:, 0].argmax()] + 1, -y[X[:, 0].argmax()]
    one, three = (SVC(shrinking=False, n_jobs=count).fit(X, y) for count in (1, 3))
    assert len(X) - 1 in one.support_
    assert kkt_violation(one, X, y) <= one.tol
    np.testing.assert_array_equal(one.dual_coef_, three.dual_coef_)
