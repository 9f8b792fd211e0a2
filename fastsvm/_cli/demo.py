"""`fastsvm demo`: from data to α, w and b, with the proof that they are optimal."""

import timeit
from argparse import Namespace
from collections.abc import Callable

import numpy as np
import sklearn.svm
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from .._dual.certificate import certify
from .._dual.hyperplane import margin, weights
from .._dual.solve import solve
from .._estimators.classifiers import SVC
from .console import print_facts

_REPEATS = 5


def run(_: Namespace) -> None:
    _show_plane()
    print()
    _show_kernel()


def _show_plane() -> None:
    X, y = load_breast_cancer(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, 2 * y - 1, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)

    solution = solve(X, y, C=1.0)
    w, proof = weights(solution.alpha, X, y), certify(solution.alpha, X, y, C=1.0)
    peer = sklearn.svm.SVC(kernel="linear").fit(X, y)
    accuracy = np.mean(np.sign(X_test @ w + solution.bias) == y_test)
    print(f"Breast cancer: {len(X)} rows, {X.shape[1]} standardised features, linear kernel, C=1")
    kind = "feasible" if proof.feasible else "infeasible"
    facts = {
        "support vectors": len(solution.support),
        "w": np.array2string(w, 90, 3, suppress_small=True, prefix=" " * 20),
        "b": f"{solution.bias:.6f}",
        "margin": f"{margin(w):.6f}",
        "certificate": f"{kind}, KKT violation {proof.violation:.1e}",
        "": f"primal {proof.primal:.6f}, dual {proof.dual:.6f}, gap {proof.gap:.1e}",
        "held-out accuracy": _accuracies(accuracy, peer.score(X_test, y_test), len(y_test)),
        "time to fit": _times(lambda: solve(X, y, C=1.0), lambda: peer.fit(X, y)),
    }
    print_facts(facts.items())


def _show_kernel() -> None:
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y % 2, stratify=y, random_state=0)
    ours, peer = SVC().fit(X, y), sklearn.svm.SVC().fit(X, y)
    scores = ours.score(X_test, y_test), peer.score(X_test, y_test)
    print(f"Odd and even digits: {len(X)} rows, {X.shape[1]} pixels, RBF kernel, C=1")
    print_facts(
        {
            "support vectors": len(ours.support_),
            "held-out accuracy": _accuracies(*scores, len(y_test)),
            "time to fit": _times(lambda: ours.fit(X, y), lambda: peer.fit(X, y)),
            "time to predict": _times(lambda: ours.predict(X_test), lambda: peer.predict(X_test)),
        }.items()
    )


def _accuracies(ours: float, theirs: float, n_rows: int) -> str:
    return f"{ours:.1%} of {n_rows} rows (scikit-learn: {theirs:.1%})"


def _times(*jobs: Callable[[], object]) -> str:
    ours, theirs = (1e3 * min(timeit.repeat(job, number=1, repeat=_REPEATS)) for job in jobs)
    return f"{ours:.2f} ms (scikit-learn: {theirs:.2f} ms; best of {_REPEATS})"
