"""Sparse rows of far more columns than non-zeros cost what their non-zeros cost."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from synthetic import scores, sparse_classes, zero_optimum

import fastsvm
from fastsvm import SVC, SVCCV, SVR, NuSVC, OneClassSVM

WIDTH = 2**31 - 1
NARROW, y = sparse_classes(160, 400, 0.02)
COLUMNS = np.sort(np.random.default_rng(0).choice(WIDTH, 400, replace=False)).astype(np.int32)
WIDE = sp.csr_array((NARROW.data, COLUMNS[NARROW.indices], NARROW.indptr), shape=(160, WIDTH))
LABELS = np.arange(160) % 4


@contextmanager
def little_memory():
    """A byte for each column would be 2 GB."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@zero_optimum
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, OneClassSVM])
def test_unused_columns_change_nothing(kind, kernel):
    """The rows after the first hundred have columns that the model has not seen."""
    narrow = kind(kernel=kernel, gamma=0.1).fit(NARROW[:100], LABELS[:100])
    with little_memory():
        wide = kind(kernel=kernel, gamma=0.1).fit(WIDE[:100], LABELS[:100])
        assert_allclose(scores(wide, WIDE), scores(narrow, NARROW), atol=1e-8)
        assert wide.support_vectors_.shape[1] == WIDTH
        if kernel == "linear":
            assert_allclose(wide.coef_.data, narrow.coef_.data, atol=1e-8)
            assert (wide.coef_.indices == COLUMNS[narrow.coef_.indices]).all()


@pytest.mark.parametrize(("kernel", "C"), [("rbf", 1), ("linear", 1), ("linear", 1e9)])
def test_files_searches_and_certificates(kernel, C, tmp_path):
    rows = sp.csr_array((WIDE.data, WIDE.indices // 2, WIDE.indptr), shape=(160, 2**30))
    with little_memory():
        model = SVC(kernel=kernel, C=C, gamma=0.1).fit(rows, y)
        fastsvm.save(model, tmp_path / "native")
        fastsvm.save_libsvm(model, tmp_path / "text")
        for other in (fastsvm.load(tmp_path / "native"), fastsvm.load_libsvm(tmp_path / "text")):
            assert_allclose(scores(other, rows), scores(model, rows), atol=1e-8)
        alpha = np.zeros(160)
        alpha[model.support_] = np.abs(model.dual_coef_.toarray()[0])
        assert fastsvm.certify(alpha, rows, y, C, kernel=kernel, gamma=0.1).violation < 1e-3
        assert SVCCV(kernel=kernel, cv=3).fit(rows, LABELS).report_.converged


def test_a_warning_names_the_users_column():
    rows = WIDE.copy()
    rows.data[5] = 1e6
    with little_memory(), pytest.warns(ConvergenceWarning, match=f"column {rows.indices[5]},"):
        SVC(kernel="linear", max_iter=1).fit(rows, y)


def test_a_bad_query_is_named_by_its_own_column():
    rows = WIDE.copy()
    rows.data[-1] = np.nan
    with pytest.raises(ValueError, match=f"NaN .*column {rows.indices[-1]}"):
        SVC().fit(WIDE[:50], y[:50]).predict(rows)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_huge_value_in_an_unseen_column(kernel):
    model, far = SVC(kernel=kernel).fit(WIDE, y), sp.csr_array(([1e160], [5], [0, 1]), (1, WIDTH))
    assert_allclose(model.decision_function(far), model.intercept_)
