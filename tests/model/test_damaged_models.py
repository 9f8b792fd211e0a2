"""Fitted attributes that no longer fit together raise an error, and never reach compiled code."""

import dataclasses
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from synthetic import many_classes, scores

from fastsvm import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM

X, y = many_classes(60)
CASES = {
    "dense": (SVC(), X),
    "sparse": (SVC(), sp.csr_array(X)),
    "linear": (SVC(kernel="linear"), X),
    "sparse linear": (SVC(kernel="linear"), sp.csr_array(X)),
    "precomputed": (SVC(kernel="precomputed"), X @ X.T),
    "callable": (SVC(kernel=np.inner), X),
    "probabilities": (SVC(probability=True), X),
    "regression": (SVR(), X),
    "one class": (OneClassSVM(), X),
    "planes": (LinearSVC(), X),
    "plane": (LinearSVR(), X),
}


def fitted(case):
    """A model that has already predicted once, and its rows."""
    template, rows = CASES[case]
    model = clone(template).fit(rows, y)
    model.predict(rows)
    return model, rows


def attributes_in_use(model):
    if isinstance(model, LinearSVC | LinearSVR):
        return ["coef_", "intercept_"] + ["classes_"] * isinstance(model, LinearSVC)
    names = ["dual_coef_", "intercept_", "support_", "n_support_"]
    names += ["support_vectors_"] * (model.kernel in ("rbf", "linear"))
    names += ["classes_"] * isinstance(model, SVC)
    return names + ["probA_", "probB_"] * getattr(model, "probability", False)


def damaged_forms(value, name):
    yield from (None, "text")
    array = value.toarray() if sp.issparse(value) else value
    yield from (array[..., :-1], np.concatenate([array, array]))
    if name != "classes_":
        yield np.full(array.shape, np.nan)
    if name in ("support_", "n_support_"):
        yield from (-array - 1, array.astype(float))
    if sp.issparse(value):
        for part in ("indices", "indptr"):
            broken = value.copy()
            getattr(broken, part)[1:-1] += 10**9
            yield broken


@pytest.mark.parametrize("case", CASES)
def test_replaced_attributes(case):
    model, rows = fitted(case)
    expected = model.predict(rows)
    for name in attributes_in_use(model):
        original = getattr(model, name)
        for value in damaged_forms(original, name):
            setattr(model, name, value)
            for each in model, pickle.loads(pickle.dumps(model)):
                with pytest.raises(ValueError, match="internal representation was altered"):
                    each.predict(rows)
        setattr(model, name, original)
    assert_array_equal(model.predict(rows), expected)


@pytest.mark.parametrize("case", CASES)
def test_damaged_pickle_state_is_refused_or_harmless(case):
    model, rows = fitted(case)
    expected, state = scores(model, rows), pickle.dumps(model.__getstate__())
    for name in (vars(model).keys() & pickle.loads(state)) - model.get_params().keys():
        for replacement in ({}, {name: None}, {name: -7}, {name: np.zeros((2, 1, 3))}):
            damaged, loaded = pickle.loads(state), type(model).__new__(type(model))
            del damaged[name]
            loaded.__setstate__(damaged | replacement)
            try:
                found = scores(loaded, rows)
            except (ValueError, TypeError, AttributeError):
                continue
            # A LinearSVC's intercept may be one number.
            assert np.array_equal(found, expected) or replacement.get("intercept_") == -7, name


@pytest.mark.parametrize("change", [{"degree": -1}, {"gamma": np.nan}, {"name": "precomputed"}])
def test_a_damaged_kernel(change):
    model, rows = fitted("dense")
    model._kernel = dataclasses.replace(model._kernel, **change)
    with pytest.raises(ValueError, match="altered"):
        model.predict(rows)


def test_counts_changed_in_place():
    model, rows = fitted("dense")
    model.n_support_[0] = 10**6
    with pytest.raises(ValueError, match="altered"):
        model.predict(rows)


def test_support_beyond_a_precomputed_matrix():
    model, rows = fitted("precomputed")
    model.support_ = model.support_ + 60
    with pytest.raises(ValueError, match="altered"):
        model.predict(rows)


def test_consistent_changes_take_effect():
    model, rows = fitted("regression")
    products = model.predict(rows) - model.intercept_
    model.dual_coef_ = 2 * model.dual_coef_
    model.intercept_[0] = 5
    assert_allclose(model.predict(rows), 2 * products + 5)


def test_parameters_set_after_the_fit_do_not_change_it():
    model, rows = fitted("dense")
    expected = scores(model, rows)
    assert_array_equal(scores(model.set_params(kernel="precomputed", gamma=9), rows), expected)
