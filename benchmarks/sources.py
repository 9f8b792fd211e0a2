"""Where rows come from: a folder, OpenML, scikit-learn's bundled sets, or a seeded generator."""

from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn import datasets


def blobs(n, d=20, n_classes=2):
    return datasets.make_classification(
        n, d, n_informative=min(d, 12), n_redundant=0, n_classes=n_classes, random_state=0
    )


def rings(n):
    """A curved boundary that no row is very near, so that few rows are support vectors."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * n, 6))
    radius = np.linalg.norm(X[:, :3], axis=1)
    clear = np.flatnonzero(np.abs(radius - 1.5) > 0.05)[:n]
    return X[clear], radius[clear] > 1.5


def noise(n):
    """Labels that owe nothing to the rows, so that nearly all are support vectors."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 20)), rng.integers(2, size=n)


def words(n, d=100_000, length=80):
    """Rows of unit length, whose columns have the skewed frequencies of words in text."""
    rng = np.random.default_rng(0)
    columns = (d ** rng.random(n * length)).astype(np.int32)
    X = sp.csr_matrix((np.ones(n * length), columns, np.arange(n + 1) * length), shape=(n, d))
    X.sum_duplicates()
    X.data[:] = np.repeat(np.diff(X.indptr) ** -0.5, np.diff(X.indptr))
    score = X @ rng.normal(size=d) + 0.2 * rng.normal(size=n)
    return X, score > np.median(score)


def clusters(n, d, rows_per_class):
    """Many small classes, each around a centre of its own."""
    rng, n_classes = np.random.default_rng(0), round(n / rows_per_class)
    y = rng.permutation(n) % n_classes
    return rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n_classes, d))[y], y


def authors(n):
    """Short texts, with 13 or so in each class."""
    return words(n, 13_000, 15)[0], np.arange(n) % round(n / 12.9)


def hashed(n):
    """Texts whose words are spread over 2²⁷ columns."""
    X, y = words(n, 5000, 30)
    return sp.csr_matrix((X.data, X.indices * (2**27 // 5000), X.indptr), shape=(n, 2**27)), y


def bundled(load, n):
    X, y = load(return_X_y=True)
    return X[:n], y[:n]


GENERATED = {
    "blobs": blobs,
    "100 blobs": partial(blobs, n_classes=100),
    "rings": rings,
    "noise": noise,
    "words": words,
    "faces": lambda n: clusters(n, 20, 4 if n > 300 else 5),
    "embeddings": partial(clusters, d=384, rows_per_class=21.9),
    "topics": partial(clusters, d=384, rows_per_class=50),
    "authors": authors,
    "hashed": hashed,
}
_digits = partial(bundled, datasets.load_digits)
_diabetes = partial(bundled, datasets.load_diabetes)
# Each real set's name on OpenML, and what stands in for it in the quick mode.
REAL = {
    "a9a": ("a9a", partial(words, d=123, length=14)),
    "arcene": ("arcene", partial(blobs, d=2000)),
    "california": ("houses", _diabetes),
    "cpu_act": ("cpu_act", _diabetes),
    "letter": ("letter", partial(blobs, d=16, n_classes=26)),
    "mnist": ("mnist_784", _digits),
    "satimage": ("satimage", _digits),
    "shuttle": ("shuttle", partial(bundled, datasets.load_breast_cancer)),
}


def load(name: str, n_rows: int, full: bool, folder: Path | None):
    """The first rows of a set, or all if it has fewer."""
    if name in GENERATED:
        return GENERATED[name](n_rows)
    openml_name, stand_in = REAL[name]
    if not full:
        return stand_in(n_rows)
    X, y = from_folder(folder / f"{name}.npz") if folder else from_openml(openml_name)
    return X[:n_rows], y[:n_rows]


def from_folder(path: Path):
    with np.load(path, allow_pickle=False) as arrays:
        if "X" in arrays:
            return arrays["X"], arrays["y"]
        X = sp.csr_matrix((arrays["data"], arrays["indices"], arrays["indptr"]), arrays["shape"])
        return X, arrays["y"]


def from_openml(name: str):
    X, y = datasets.fetch_openml(name, version=1, return_X_y=True, as_frame=False)
    # Some sets are sorted by class, and cases take the first rows.
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]
