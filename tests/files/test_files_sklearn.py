"""Fitted models to and from scikit-learn, and on through ONNX."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.svm
from fitted_models import QUERIES, assert_same_predictions, examples, fit
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm

CASES = [
    ("SVC", {}, 2),
    ("SVC", {"kernel": "linear", "decision_function_shape": "ovo"}, 4),
    ("NuSVC", {"kernel": "poly", "coef0": 1.0, "break_ties": True}, 3),
    ("SVR", {"kernel": "sigmoid", "gamma": 0.05}, 0),
    ("NuSVR", {"kernel": "linear"}, 0),
    ("OneClassSVM", {}, 0),
    ("LinearSVC", {}, 3),
    ("LinearSVR", {"max_iter": 10_000}, 0),
]
each_case = pytest.mark.parametrize(("name", "parameters", "n_classes"), CASES)
each_storage = pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_matrix])
deprecated_there = pytest.mark.filterwarnings("ignore:.*(probability|prob[AB]_).*:FutureWarning")


@each_storage
@each_case
def test_to_sklearn(name, parameters, n_classes, storage):
    ours = fit(getattr(fastsvm, name)(**parameters), n_classes, storage)
    theirs = fastsvm.to_sklearn(ours)
    assert type(theirs) is getattr(sklearn.svm, name)
    assert_same_predictions(ours, theirs, storage(QUERIES), atol=1e-9)
    assert not np.shares_memory(ours.intercept_, theirs.intercept_)
    assert fit(theirs, n_classes).n_features_in_ == 4


@each_storage
@each_case
def test_from_sklearn(name, parameters, n_classes, storage, tmp_path):
    theirs = fit(getattr(sklearn.svm, name)(**parameters), n_classes, storage)
    ours = fastsvm.from_sklearn(theirs)
    assert type(ours) is getattr(fastsvm, name)
    assert_same_predictions(theirs, ours, storage(QUERIES), atol=1e-9)
    fastsvm.save(ours, tmp_path / "model")
    assert_same_predictions(ours, fastsvm.load(tmp_path / "model"))


@deprecated_there
@pytest.mark.skipif(not hasattr(sklearn.svm.SVC(), "probability"), reason="no longer supported")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_in_both_directions(n_classes):
    for module, convert in ((fastsvm, fastsvm.to_sklearn), (sklearn.svm, fastsvm.from_sklearn)):
        source = fit(module.SVC(probability=True, random_state=0), n_classes)
        # scikit-learn couples the pairs by an iteration that stops at about this error.
        assert_same_predictions(source, convert(source), atol=5e-3, methods=["predict_proba"])


def test_precomputed_kernels_names_and_pipelines():
    X, y = examples(3)
    frame = pd.DataFrame(X, columns=list("abcd"))
    for module, convert in ((fastsvm, fastsvm.to_sklearn), (sklearn.svm, fastsvm.from_sklearn)):
        for source, rows in (
            (module.SVC(kernel="precomputed"), X @ X.T),
            (module.SVC(), frame),
            (make_pipeline(StandardScaler(), module.SVC()), frame),
        ):
            assert_same_predictions(source.fit(rows, y), convert(source), rows, atol=1e-9)


def test_a_search_gives_its_best_estimator(tmp_path):
    search = fit(fastsvm.SVCCV(Cs=[1, 4], gammas=[0.2], cv=2))
    assert_same_predictions(search, fastsvm.to_sklearn(search), atol=1e-9)
    fastsvm.save_libsvm(search, tmp_path / "model")
    assert_same_predictions(search, fastsvm.load_libsvm(tmp_path / "model"), atol=1e-9)


def test_refusals():
    with pytest.raises(ValueError, match="cannot hold a laplacian kernel"):
        fastsvm.to_sklearn(fit(fastsvm.SVC(kernel="laplacian")))
    with pytest.raises(ValueError, match="callable kernel"):
        fastsvm.from_sklearn(fit(sklearn.svm.SVC(kernel=lambda a, b: a @ b.T)))
    with pytest.raises(TypeError, match="Expected an estimator of sklearn"):
        fastsvm.from_sklearn(fit(fastsvm.SVC()))
    with pytest.raises(NotFittedError):
        fastsvm.to_sklearn(fastsvm.SVC())


@deprecated_there
@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (fastsvm.SVC(), 2),
        (make_pipeline(StandardScaler(), fastsvm.NuSVC(kernel="poly", coef0=1.0)), 3),
        (fastsvm.SVR(), 0),
        (fastsvm.OneClassSVM(), 0),
        (fastsvm.LinearSVC(), 3),
    ],
    ids=lambda each: type(each).__name__,
)
def test_onnx_runtime_predicts_alike(estimator, n_classes):
    import onnxruntime

    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)  # it can lag scikit-learn

    rows = QUERIES.astype(np.float32)
    exported = skl2onnx.to_onnx(fastsvm.to_sklearn(fit(estimator, n_classes)), rows[:1])
    session = onnxruntime.InferenceSession(
        exported.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    found, expected = session.run(None, {"X": rows})[0].ravel(), estimator.predict(rows)
    if expected.dtype.kind == "f":
        assert_allclose(found, expected, atol=1e-4)  # ONNX computes in float32
    else:
        assert_array_equal(found, expected)
