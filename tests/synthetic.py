"""Small seeded data sets, and the estimators to fit on them."""

import numpy as np
import pytest
import scipy.sparse as sp

from fastsvm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

KERNEL_ESTIMATORS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM)
ESTIMATORS = (*KERNEL_ESTIMATORS, LinearSVC, LinearSVR)
# For tests of something else, some of whose data make w = 0 the optimum.
zero_optimum = pytest.mark.filterwarnings("ignore:The optimum is w = 0")


def two_classes(n=60, d=2, seed=0, noise=0.7):
    """Normal rows, labelled ±1 by the sign of their first feature plus noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.where(X[:, 0] + noise * rng.normal(size=n) > 0, 1, -1)


def separable(n=60, d=2, seed=0, gap=0.5):
    """Two classes at least `gap` apart along the first feature."""
    X, y = two_classes(n, d, seed, noise=0)
    X[:, 0] += y * gap / 2
    return X, y


def many_classes(n=90, d=4, n_classes=3, seed=0):
    """Overlapping clusters of equal size, with their rows interleaved."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % n_classes
    return rng.normal(size=(n, d)) + 1.2 * rng.normal(size=(n_classes, d))[y], y


def curve(n=60, d=2, seed=0):
    """A smooth target with noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.2 * rng.normal(size=n)


def pixels(n=1200, d=201, seed=0):
    """Two classes of whole numbers from 0 to 255."""
    X, y = two_classes(n, d, seed)
    return (128 + 40 * X).round().clip(0, 255), y


def sparse_classes(n=200, d=50, density=0.1, seed=0):
    """CSR rows, some of which may be empty, labelled ±1 in equal numbers by a noisy plane."""
    rng = np.random.default_rng(seed)
    size = round(n * d * density)
    places = rng.integers(n, size=size, dtype=np.int32), rng.integers(d, size=size, dtype=np.int32)
    X = sp.csr_array((rng.normal(size=size), places), shape=(n, d))
    scores = X @ rng.normal(size=d)
    scores += 0.3 * scores.std() * rng.normal(size=n)
    return X, np.where(scores > np.median(scores), 1, -1)


def data_for(estimator, n=60, d=3, seed=0):
    """Data that suit an estimator class: three classes, or else a numeric target."""
    return many_classes(n, d, seed=seed) if "SVC" in estimator.__name__ else curve(n, d, seed)


def scores(model, X):
    """A model's real-valued output, whatever its kind."""
    return getattr(model, "decision_function", model.predict)(X)
