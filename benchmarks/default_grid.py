"""Test accuracy of SVCCV's default grid beside LIBSVM's usual 110 points.

python benchmarks/default_grid.py FILE.npz ...
"""

import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler
from sources import from_folder

from fastsvm import SVCCV

TRAIN_ROWS, TEST_ROWS = 1500, 4000
USUAL = {"Cs": 2.0 ** np.arange(-5, 16, 2), "gammas": 2.0 ** np.arange(-15, 4, 2)}


def compare(path: Path) -> str:
    X, y = from_folder(path)
    X, y = X[: TRAIN_ROWS + TEST_ROWS], y[: TRAIN_ROWS + TEST_ROWS]
    X = X.toarray() if sp.issparse(X) else X
    X = StandardScaler().fit(X[:TRAIN_ROWS]).transform(X.astype(float))
    searches = SVCCV(), SVCCV(**USUAL)
    accuracies = [
        search.fit(X[:TRAIN_ROWS], y[:TRAIN_ROWS]).score(X[TRAIN_ROWS:], y[TRAIN_ROWS:])
        for search in searches
    ]
    return f"| {path.stem} | {accuracies[0]:.2%} | {accuracies[1]:.2%} |"


if __name__ == "__main__":
    print("| Data | Default grid | 110 points |\n|---|---|---|")
    for name in sys.argv[1:]:
        print(compare(Path(name)), flush=True)
