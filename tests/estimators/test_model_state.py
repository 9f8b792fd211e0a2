"""A fitted model's attributes under edits, copies and skops."""

import copy
import pickle

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from synthetic import ESTIMATORS, many_classes, scores

import fastsvm
from fastsvm import SVC, SVCCV, SVR, SVRCV, OneClassSVM

X, y = many_classes(60)
STORAGES = [np.asarray, sp.csr_array]


def through_skops(model):
    saved = skops.io.dumps(model)
    kinds = {type(model), type(getattr(model, "best_estimator_", model)), sp.csr_matrix}
    return skops.io.loads(saved, [f"{each.__module__}.{each.__name__}" for each in kinds])


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "model",
    [
        *(each() for each in ESTIMATORS),
        SVC(kernel="linear", probability=True, class_weight={1: 2.0}),
        SVCCV([1, 2], ["scale", 0.1], cv=2),
        SVRCV([1, 2], [0.1], [0.1], cv=2),
    ],
    ids=repr,
)
def test_skops_needs_to_trust_only_the_estimator(model, storage):
    assert repr(through_skops(model)) == repr(model)
    model = clone(model).fit(storage(X), y)
    before = through_skops(model)
    expected = scores(model, storage(X))
    for loaded in before, through_skops(model):
        assert_array_equal(scores(loaded, storage(X)), expected)
        assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
        assert loaded.report_ == model.report_


def through_a_file(model, path):
    fastsvm.save(model, path)
    return fastsvm.load(path)


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="c")


def through_sklearn(model, _):
    theirs = fastsvm.to_sklearn(model)
    ours = fastsvm.from_sklearn(theirs)
    for matrix in theirs.dual_coef_, theirs.support_vectors_:
        assert entries(matrix).flags.writeable
    return ours


ORIGINS = {
    "fit": lambda model, _: model,
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "copy": lambda model, _: copy.copy(model),
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "skops": lambda model, _: through_skops(model),
    "joblib": through_joblib,
    "load": through_a_file,
    "from_sklearn": through_sklearn,
}


def entries(value):
    return value.data if sp.issparse(value) else value


@pytest.mark.parametrize("has_predicted", [False, True])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("origin", ORIGINS)
def test_an_edit_in_place_counts_or_is_refused(origin, storage, has_predicted, tmp_path):
    model = SVC(kernel="linear", probability=True, decision_function_shape="ovo")
    model = ORIGINS[origin](model.fit(storage(X), y), tmp_path / "model")
    expected = scores(model if has_predicted else copy.deepcopy(model), X)
    for name in "dual_coef_", "support_vectors_", "support_", "coef_", "probA_", "probB_":
        value = getattr(model, name)
        for array in (value.data, value.indices, value.indptr) if sp.issparse(value) else [value]:
            with pytest.raises(ValueError, match="read-only"):
                array *= 2
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.setflags(write=True)
    model.intercept_ += 1
    assert_allclose(scores(model, X), expected + 1, atol=1e-12)


def test_the_offset_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        OneClassSVM().fit(X).offset_[0] = 0


@pytest.mark.parametrize(
    "container",
    [np.array, np.asfortranarray, lambda a: a.repeat(2, 1)[:, ::2], sp.csr_array, sp.coo_array],
)
@pytest.mark.parametrize("name", ["dual_coef_", "support_vectors_"])
def test_an_assigned_array_stays_the_users_and_its_edits_count(name, container):
    model, other = SVR().fit(X, y), SVR().fit(X, y)
    mine = container(getattr(model, name).copy())
    setattr(model, name, mine)
    twin = copy.copy(model)
    for each in model, twin, pickle.loads(pickle.dumps(model)):
        assert_allclose(each.predict(X), other.predict(X))
    entries(mine)[...] *= 2
    setattr(other, name, 2 * getattr(other, name))
    for each in model, twin:
        assert_allclose(each.predict(X), other.predict(X))


def test_replacing_the_values_of_a_sparse_attribute_counts():
    model = SVR().fit(sp.csr_array(X), y)
    products = model.predict(X) - model.intercept_
    model.dual_coef_.data = 2 * model.dual_coef_.data
    assert_allclose(model.predict(X), 2 * products + model.intercept_)
    model.dual_coef_.data *= 2
    assert_allclose(model.predict(X), 4 * products + model.intercept_)


@pytest.mark.parametrize("storage", STORAGES)
def test_an_unchanged_model_is_packed_once(storage):
    model = SVC().fit(storage(X), y)
    model.dual_coef_ = 2 * model.dual_coef_
    assert model._prepare(X)[0] is model._prepare(X)[0]


def test_read_only_sparse_attributes_can_be_read_in_every_way():
    model = SVC().fit(sp.csr_array(X), y)
    reversed_columns = sp.csr_array(model.support_vectors_)[:, [3, 2, 1, 0]]
    assert not reversed_columns.has_sorted_indices
    unsorted = copy.copy(model)
    unsorted.support_vectors_ = reversed_columns
    for each in model, copy.deepcopy(unsorted):
        vectors, expected = each.support_vectors_, X[model.support_]
        assert abs(vectors).max() == abs(expected).max()
        assert_allclose((vectors[[1, 0]] @ vectors.T).toarray(), expected[[1, 0]] @ expected.T)
