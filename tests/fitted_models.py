"""Small fitted estimators, and a comparison of everything that they predict."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

METHODS = ("predict", "decision_function", "predict_proba", "score_samples")


def examples(n_classes=2, n=90, seed=0):
    """Rows with some zeros, and labels that first appear out of order; 0 classes is regression."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4)) * (rng.random((n, 4)) < 0.8)
    signal = X[:, 0] - X[:, 1] + 0.4 * rng.normal(size=n)
    if not n_classes:
        return X, signal
    labels = np.array([7, -2, 30, 4, 11])[signal.argsort().argsort() * n_classes // n]
    order = np.r_[labels.argmax(), np.delete(np.arange(n), labels.argmax())]
    return X[order], labels[order]


def fit(estimator, n_classes=3, storage=np.asarray):
    X, y = examples(n_classes if is_classifier(estimator) else 0)
    return estimator.fit(storage(X), y)


QUERIES = examples(n=40, seed=1)[0]


def assert_same_predictions(first, second, X=QUERIES, atol=0.0, methods=METHODS):
    for method in methods:
        assert hasattr(first, method) == hasattr(second, method)
        if hasattr(first, method):
            expected, found = getattr(first, method)(X), getattr(second, method)(X)
            if atol and expected.dtype.kind == "f":
                assert_allclose(found, expected, rtol=0, atol=atol)
            else:
                assert_array_equal(found, expected, strict=not atol)
