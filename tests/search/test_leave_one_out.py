"""Leave-one-out gives GridSearchCV's scores, though it refits only for support vectors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from synthetic import curve, many_classes, separable, zero_optimum

from fastsvm import SVC, SVCCV, SVR, SVRCV
from fastsvm._estimators.base import BaseSVM
from fastsvm._qp.options import Sizes


def own_score(model, X, y):
    """Needs a whole model, and tells apart any two that differ."""
    return model.decision_function(X).ravel()[-1]


def assert_like_grid_search(X, y, Cs, gammas, scoring=None, fit=None, atol=1e-6, **options):
    grid, shared = {"C": Cs, "gamma": gammas}, {"cv": LeaveOneOut(), "scoring": scoring}
    is_regression = y.dtype.kind == "f"
    kind, plain, more = (SVRCV, SVR, [[0.1]]) if is_regression else (SVCCV, SVC, [])
    ours = kind(Cs, gammas, *more, **shared, **options).fit(X, y, **fit or {})
    theirs = GridSearchCV(plain(**options), grid, **shared).fit(X, y, **fit or {})
    for key in (f"split{k}_test_score" for k in range(len(y))):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=atol, err_msg=key)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scoring", [None, "f1_micro", own_score])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_classes(n_classes, scoring, kernel):
    """Under the small C no support vector is free, so other rows settle the bias."""
    X, y = many_classes(25, 3, n_classes)
    assert_like_grid_search(X, y, [0.01, 5], [0.5], scoring, kernel=kernel)


@zero_optimum
@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("scoring", ["neg_mean_squared_error", "neg_median_absolute_error"])
def test_regression(scoring, is_large, monkeypatch):
    if is_large:
        usual, sizes = BaseSVM._options, Sizes(exact=0, small=0)
        monkeypatch.setattr(BaseSVM, "_options", lambda self: usual(self)._replace(sizes=sizes))
    assert_like_grid_search(*curve(30), [1e-3, 3], [0.5], scoring, tol=1e-9)


@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"class_weight": {0: 3}}])
@pytest.mark.parametrize("gamma", [0.5, "scale"])
def test_folds_whose_other_rows_change_too(options, gamma):
    X, y = many_classes(24, 3, 3)
    X[0] *= 30  # without which "scale" is far larger
    assert_like_grid_search(X, y, [1], [gamma], own_score, **options)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("gamma", [0.5, "scale"])
def test_a_class_of_one_row(n_classes, gamma):
    X, y = many_classes(20, 3, n_classes)
    y[7] = -1
    assert_like_grid_search(X, y, [1, 10], [gamma])


def test_only_support_vectors_are_refitted():
    reports, (X, y) = [], separable(200)
    search = SVCCV([10], [0.1], cv=LeaveOneOut(), callback=reports.append).fit(X, y)
    n_support = len(search.best_estimator_.support_)
    # The fit to all the rows comes first, and once more as the refit.
    assert sum(report.converged for report in reports) == n_support + 2 < 40
    assert np.isfinite(search.cv_results_["mean_fit_time"]).all()
