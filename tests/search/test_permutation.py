"""The permutation test, against scikit-learn's function around the same estimators."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.model_selection
import sklearn.svm
from numpy.testing import assert_allclose
from oracles import kernel_matrix
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic import curve, many_classes

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, NuSVC, NuSVR
from fastsvm._kernel.packing import pack_training_rows

X, y = many_classes(48, 70, 3)
X = 0.3 * X + np.random.default_rng(1).normal(size=X.shape)
GROUPS = np.arange(48) % 4


def compare(estimator, X=X, y=y, reference=None, atol=1e-7, **options):
    options = {"n_permutations": 4} | options
    ours = fastsvm.permutation_test_score(estimator, X, y, **options)
    theirs = sklearn.model_selection.permutation_test_score(reference or estimator, X, y, **options)
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, atol=atol)
    assert not hasattr(estimator, "n_features_in_")


def test_the_signature_is_scikit_learns():
    ours, theirs = (
        inspect.signature(module.permutation_test_score).parameters
        for module in (fastsvm, sklearn.model_selection)
    )
    for name in theirs.keys() - {"fit_params"}:
        assert (ours[name].default, ours[name].kind) == (theirs[name].default, theirs[name].kind)


@pytest.mark.parametrize("labels", [y, np.array(["b", "a", "a"])[y]], ids=["three", "two"])
@pytest.mark.parametrize(
    "estimator",
    [
        SVC(),
        SVC(kernel="linear", C=0.01),
        SVC(kernel="poly", coef0=1, class_weight="balanced"),
        SVC(kernel="laplacian", gamma="auto", break_ties=True),
        SVC(kernel="sigmoid", C=0.5),
        NuSVC(nu=0.3),
    ],
    ids=repr,
)
def test_classifiers(estimator, labels):
    compare(estimator, y=labels)
    compare(estimator, y=labels, scoring=lambda model, X, y: model.decision_function(X).mean())


@pytest.mark.parametrize("estimator", [SVR(), NuSVR(), SVR(kernel="linear")], ids=repr)
@pytest.mark.parametrize(
    "scoring",
    [None, "neg_mean_absolute_error", "neg_root_mean_squared_error", "explained_variance"],
)
def test_regressors(estimator, scoring):
    compare(estimator, *curve(), scoring=scoring)


@pytest.mark.parametrize(
    "options",
    [
        {"groups": GROUPS, "cv": GroupKFold(2)},
        {"cv": ShuffleSplit(3, train_size=30, test_size=8, random_state=0), "random_state": 7},
        {"cv": list(KFold(3).split(X)), "scoring": "f1_macro", "n_jobs": 1},
        {"params": {"sample_weight": 1.0 + GROUPS}},
        {"params": {"sample_weight": 1.0 * GROUPS}},
    ],
    ids=lambda options: " ".join(options),
)
def test_options(options):
    compare(SVC(C=3), **options)


def test_other_kinds_of_rows_and_scores():
    compare(SVC(), sp.csr_array(X * (X > 1)))
    compare(SVC(kernel="precomputed"), kernel_matrix(X, X, gamma=0.01))
    compare(SVC(kernel=lambda A, B: A @ B.T))
    compare(
        SVC(probability=True),
        atol=1e-3,  # calibration solves its folds roughly, along paths that rounding chooses
        scoring="neg_log_loss",
        cv=ShuffleSplit(2, test_size=20, random_state=0),
    )
    compare(SVC(), y=y > 0, scoring="roc_auc")


@pytest.mark.parametrize("gamma", ["scale", 0.2])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_more_rows_than_share_a_matrix(gamma, n_classes):
    compare(SVC(gamma=gamma, tol=1e-8), *many_classes(700, 3, n_classes), n_permutations=2, cv=2)


def test_it_agrees_with_scikit_learns_own_estimator():
    compare(SVC(), reference=sklearn.svm.SVC(tol=1e-9), n_permutations=20)


@pytest.mark.parametrize("estimator", [LinearSVC(), make_pipeline(StandardScaler(), SVC())])
def test_other_estimators_are_fitted_one_by_one(estimator):
    compare(estimator)


def test_the_fits_share_one_kernel_matrix(monkeypatch):
    calls, name = [], "fastsvm._training.layouts.pack_training_rows"
    monkeypatch.setattr(name, lambda *given: calls.append(1) or pack_training_rows(*given))
    fastsvm.permutation_test_score(SVC(), X, y, n_permutations=30)
    assert len(calls) == 1


@pytest.mark.parametrize("options", [{"n_permutations": 0}, {"scoring": ["accuracy"]}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fastsvm.permutation_test_score(SVC(), X, y, **options)
