"""Jobs of hundreds of small fits, beside scikit-learn's on all the cores."""

import timeit

import joblib
import pytest
import sklearn.model_selection
import sklearn.svm
import sources
from results import OURS
from sklearn.model_selection import GridSearchCV, LeaveOneOut

import fastsvm


def permutation_test(library, full):
    X, y = sources.blobs(80, 2000)
    module, kind = (
        (fastsvm, fastsvm.SVC) if library == OURS else (sklearn.model_selection, sklearn.svm.SVC)
    )
    options = {"n_permutations": 100 if full else 2, "n_jobs": -1}
    return X, lambda: module.permutation_test_score(kind(), X, y, **options)


def leave_one_out(library, full):
    X, y = sources.blobs(200 if full else 20)
    grid = {"C": [1, 10], "gamma": [0.01]}
    search = GridSearchCV(sklearn.svm.SVC(), grid, cv=LeaveOneOut(), n_jobs=-1)
    if library == OURS:
        search = fastsvm.SVCCV(*grid.values(), cv=LeaveOneOut())
    return X, lambda: search.fit(X, y)


@pytest.mark.parametrize("library", [OURS, "scikit-learn"])
@pytest.mark.parametrize("prepare", [permutation_test, leave_one_out])
def test_resampling(prepare, library, record, full):
    X, job = prepare(library, full)
    with joblib.parallel_config(backend="threading"):  # no worker outlives the case
        rounds = timeit.repeat(job, number=1, repeat=3 if full else 1)
    case, data = prepare.__name__.replace("_", " "), f"blobs, {len(X)} × {X.shape[1]:,}"
    record(rounds, group="small", case=case, data=data, library=library)
