"""Sparse rows give the dense result, however they are stored."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracles import KERNELS, expansion, kkt_violation
from synthetic import ESTIMATORS, KERNEL_ESTIMATORS, scores, sparse_classes, zero_optimum

from fastsvm import SVC, LinearSVC

X, y = sparse_classes(70, 30, 0.15)
EXACT = 1e-8  # small problems are solved to rounding


def raw_csr(data, indices, indptr):
    """A matrix with exactly these arrays, which SciPy's constructor would tidy or refuse."""
    matrix = X.copy()
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def unsorted():
    order = np.lexsort((-X.indices, X.tocoo().row))
    matrix = raw_csr(X.data[order], X.indices[order], X.indptr.copy())
    matrix.has_canonical_format = True  # a stale flag
    return matrix


def read_only():
    matrix = unsorted()
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    return matrix


def duplicates():
    return raw_csr(X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr)


def stored_zeros():
    matrix = sp.csr_array(np.ones(X.shape))
    matrix.data = X.toarray().ravel()
    return matrix


FORMS = {
    **{
        name: lambda name=name: X.asformat(name)
        for name in ("csc", "coo", "lil", "dok", "bsr", "dia")
    },
    "matrix": lambda: sp.csr_matrix(X),
    "unsorted": unsorted,
    "read-only": read_only,
    "duplicates": duplicates,
    "coo duplicates": lambda: duplicates().tocoo(),
    "stored zeros": stored_zeros,
    "64-bit": lambda: raw_csr(X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64)),
    "mixed widths": lambda: raw_csr(X.data, X.indices.astype(np.int16), X.indptr.astype(np.int64)),
    "strided": lambda: raw_csr(*(part.repeat(2)[::2] for part in (X.data, X.indices, X.indptr))),
    "spare capacity": lambda: raw_csr(np.append(X.data, np.nan), np.r_[X.indices, 99], X.indptr),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), LinearSVC()], ids=repr)
def test_any_form_gives_the_dense_result_and_is_left_alone(model, form):
    matrix, expected = FORMS[form](), scores(model.fit(X.toarray(), y), X.toarray())
    before = pickle.dumps(matrix)
    assert_allclose(scores(model.fit(matrix, y), matrix), expected, atol=EXACT)
    assert pickle.dumps(matrix) == before


@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_dense_and_sparse_mix(estimator, dtype):
    rows = (3 * X).astype(dtype)
    expected = scores(estimator().fit(rows.toarray(), y), rows.toarray())
    assert_allclose(scores(estimator().fit(rows, y), rows.toarray()), expected, atol=EXACT)
    assert_allclose(scores(estimator().fit(rows.toarray(), y), rows), expected, atol=EXACT)


@pytest.mark.parametrize(("d", "density"), [(100, 0.1), (1500, 0.01)])
@pytest.mark.parametrize("kernel", KERNELS)
def test_promise_with_common_and_rare_features(kernel, d, density):
    rows, labels = sparse_classes(700, d, density)
    rows = sp.hstack([rows, sparse_classes(700, 6, 0.9, seed=1)[0]], format="csr")
    model = SVC(kernel=kernel, gamma=0.03).fit(rows, labels)
    assert kkt_violation(model, rows, labels) <= model.tol


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("estimator", KERNEL_ESTIMATORS)
def test_features_unseen_in_training_count(estimator, kernel):
    rows = sp.hstack([X, sp.csr_array((70, 10))], format="csr")
    queries = sparse_classes(20, 40, 0.3, seed=1)[0]
    model = estimator(kernel=kernel, gamma=0.1, **{"nu": 0.8} if "Nu" in estimator.__name__ else {})
    model.fit(rows, y)
    assert kkt_violation(model, rows, y) <= EXACT
    assert_allclose(scores(model, queries), expansion(model, queries, rows)[:, 0], atol=1e-11)


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), LinearSVC()], ids=repr)
def test_a_million_columns_are_never_made_dense(model):
    narrow, labels = sparse_classes(400, 2000, 0.01)
    wide = sp.csr_array((narrow.data, narrow.indices * 500, narrow.indptr), shape=(400, 10**6))
    model.set_params(**{"gamma": 0.05} if isinstance(model, SVC) else {})
    expected = scores(model.fit(narrow, labels), narrow)
    tracemalloc.start()
    try:
        found = scores(model.fit(wide, labels), wide)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(found, expected, atol=EXACT)
    assert peak < 8 * 400 * 10**6 / 10


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), LinearSVC()], ids=repr)
@zero_optimum
def test_no_stored_entries(model):
    empty = sp.csr_array(X.shape)
    expected = scores(model.fit(empty.toarray(), y), X)
    assert_allclose(scores(model.fit(empty, y), X), expected, atol=EXACT)


BROKEN = {
    "index too large": lambda: raw_csr(X.data, X.indices + 10**6, X.indptr),
    "negative index": lambda: raw_csr(X.data, X.indices - 5, X.indptr),
    "falling pointers": lambda: raw_csr(X.data, X.indices, np.r_[0, X.indptr[-2:0:-1], X.nnz]),
    "pointers that return to zero": lambda: raw_csr(X.data, X.indices, np.r_[X.indptr[:-1], 0]),
    "short data": lambda: raw_csr(X.data[:5], X.indices, X.indptr),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_structure_is_refused(fault):
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        SVC().fit(BROKEN[fault](), y)
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        SVC().fit(X, y).predict(BROKEN[fault]())


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_an_unseen_feature_beside_rows_that_are_far_apart(kernel):
    X, y = sparse_classes(80, 12, 0.3)
    X = np.column_stack([np.zeros(80), X.toarray(), 1e8 * (np.arange(80) < 5)])
    model = SVC(kernel=kernel, gamma=0.2).fit(sp.csr_array(X), y)
    X[:, 0] = 0.5
    expected = SVC(kernel=kernel, gamma=0.2).fit(X * (np.arange(14) > 0), y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(sp.csr_array(X)), expected, atol=1e-7)
