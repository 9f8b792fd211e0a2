"""The estimators inside scikit-learn's checks and tools, and with data frames."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from synthetic import ESTIMATORS, data_for, many_classes, scores, two_classes

from fastsvm import SVC, SVR, LinearSVC, LinearSVR, NuSVC

INFEASIBLE_NU = (
    "check_class_weight_classifiers",
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
)
NAMES = ["a", "b", "c"]
FRAMES = [lambda X: pd.DataFrame(X, columns=NAMES), lambda X: pl.DataFrame(X, NAMES, orient="row")]


def expected_failures(model):
    reason = "nu=0.5 is infeasible on this check's data"
    return dict.fromkeys(INFEASIBLE_NU, reason) if isinstance(model, NuSVC) else {}


@estimator_checks.parametrize_with_checks(
    [each() for each in ESTIMATORS], expected_failed_checks=expected_failures
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", INFEASIBLE_NU)
def test_the_expected_failures_come_from_nu(name):
    with pytest.raises(ValueError, match="nu is infeasible"):
        getattr(estimator_checks, name)("NuSVC", NuSVC())


@pytest.mark.parametrize("name", INFEASIBLE_NU[1:])
def test_weights_pass_their_check_at_a_feasible_nu(name):
    getattr(estimator_checks, name)("NuSVC", NuSVC(nu=0.3))


def test_a_heavy_class_is_favoured_at_a_feasible_nu():
    X, y = two_classes(200, noise=1.5)
    plain, heavy = (NuSVC(nu=0.75), NuSVC(nu=0.28, class_weight={1: 6}))
    assert np.mean(plain.fit(X, y).predict(X) == 1) < 0.65
    assert np.mean(heavy.fit(X, y).predict(X) == 1) > 0.85


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_scikit_learns_check_of_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(estimator.__name__, estimator())


@pytest.mark.parametrize("frame", FRAMES, ids=["pandas", "polars"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_data_frames(estimator, frame):
    X, y = data_for(estimator)
    series = pd.Series if isinstance(frame(X), pd.DataFrame) else pl.Series
    model = estimator().fit(frame(X), series(y), series(np.ones(60)))
    found = scores(model, frame(X))
    assert list(model.feature_names_in_) == NAMES
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame(X)[NAMES[::-1]])
    with pytest.warns(UserWarning, match="valid feature names"):
        model.predict(X)
    assert_array_equal(found, scores(model.fit(X, y), X))
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    "container",
    [list, np.array, pd.Series, pd.Categorical, pl.Series, lambda names: np.array(names, object)],
)
@pytest.mark.parametrize("estimator", [SVC, NuSVC, LinearSVC])
def test_string_labels(estimator, container):
    (X, y), names = many_classes(), np.array(["ant", "bee", "cicada"])
    model = estimator(class_weight={"bee": 2}).fit(X, container(names[y].tolist()))
    assert list(model.classes_) == list(names)
    assert list(model.predict(X)) == list(
        names[estimator(class_weight={1: 2}).fit(X, y).predict(X)]
    )


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "model", [*(each() for each in ESTIMATORS), SVC(kernel="linear")], ids=repr
)
def test_copies_give_the_same_bits(model, storage, tmp_path):
    X, y = data_for(type(model))
    expected = scores(model.fit(storage(X), y), X)
    joblib.dump(model, tmp_path / "model")
    for other in (
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        clone(model).fit(storage(X), y),
    ):
        assert_array_equal(scores(other, X), expected)
        assert other.report_.converged


def test_grid_search_over_a_pipeline_chooses_as_with_scikit_learn():
    X, y = many_classes()
    grid = {"svc__C": [0.1, 10], "svc__kernel": ["linear", "rbf"]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3).fit(X, y).cv_results_
        for model in (SVC(), sklearn.svm.SVC(tol=1e-9))
    )
    assert_array_equal(ours["mean_test_score"], theirs["mean_test_score"])


def test_calibration_is_as_with_scikit_learn():
    X, y = many_classes()
    ours, theirs = (
        CalibratedClassifierCV(model, cv=3).fit(X, y).predict_proba(X)
        for model in (SVC(), sklearn.svm.SVC(tol=1e-9))
    )
    assert_allclose(ours, theirs, atol=1e-4)  # LIBSVM's kernel values are float32


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    "model", [SVC(kernel="linear"), SVR(kernel="linear"), LinearSVC(), LinearSVR()], ids=repr
)
def test_feature_elimination_keeps_the_informative_column(model, storage):
    X, y = two_classes(100, 6)
    assert RFE(model, n_features_to_select=1).fit(storage(X), y).get_support(True) == [0]


@pytest.mark.parametrize("estimator", [SVC, SVR, LinearSVC])
def test_metadata_routing_delivers_weights(estimator):
    (X, y), weights = data_for(estimator), np.arange(60) % 3
    train, test = np.arange(40), np.arange(40, 60)
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            estimator()
            .set_fit_request(sample_weight="counts")
            .set_score_request(sample_weight=False)
        )
        (routed,) = cross_validate(
            model, X, y, cv=[(train, test)], params={"counts": weights}, return_estimator=True
        )["estimator"]
    assert_array_equal(scores(routed, X), scores(estimator().fit(X[:40], y[:40], weights[:40]), X))


@pytest.mark.parametrize("estimator", [SVC, LinearSVC])
def test_a_subclass_may_have_attributes_of_its_own(estimator):
    class Tagged(estimator):
        def __init__(self, method="mine", C=2.0):
            super().__init__(C=C)
            self.method = method

    X, y = two_classes()
    assert_array_equal(scores(clone(Tagged()).fit(X, y), X), scores(estimator(C=2.0).fit(X, y), X))
