"""SVCCV and SVRCV against GridSearchCV around the plain estimators."""

import gc
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from fastsvm._native.memory import spares
from oracles import kkt_violation
from sklearn.datasets import load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ParameterGrid,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic import curve, many_classes, two_classes, zero_optimum

from fastsvm import SVC, SVCCV, SVR, SVRCV
from fastsvm._training import monitor
from fastsvm._training.backend import Backend

Cs, GAMMAS = [10, 0.1, 1], [0.1, 1.0]


def compare(
    X, y, *, regress=False, gammas=GAMMAS, cv=3, scoring=None, atol=1e-7, fit=None, **params
):
    """Up to 500 rows both sides are exact to rounding, so their scores are too."""
    grid, fit = {"C": Cs} | ({} if gammas is None else {"gamma": gammas}), fit or {}
    if regress:
        grid["epsilon"] = [0.3, 0.05]
        ours = SVRCV(Cs, gammas, grid["epsilon"], cv=cv, scoring=scoring, **params)
    else:
        ours = SVCCV(Cs, gammas, cv=cv, scoring=scoring, **params)
    ours.fit(X, y, **fit)
    theirs = GridSearchCV((SVR if regress else SVC)(**params), grid, cv=cv, scoring=scoring).fit(
        X, y, **fit
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, expected in theirs.cv_results_.items():
        if key.endswith("test_score") and not key.startswith("rank"):
            np.testing.assert_allclose(ours.cv_results_[key], expected, atol=atol, err_msg=key)
    return ours, theirs


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_results_are_grid_searchs(n_classes):
    X, y = many_classes(240, 4, n_classes)
    ours, theirs = compare(X, np.array(list("abcd"))[y])
    assert (ours.best_params_, ours.best_index_, ours.n_splits_) == (
        theirs.best_params_,
        theirs.best_index_,
        3,
    )
    assert (ours.C_, ours.gamma_) == (theirs.best_params_["C"], theirs.best_params_["gamma"])
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    for key in ("rank_test_score", "param_C", "param_gamma"):
        np.testing.assert_array_equal(ours.cv_results_[key], theirs.cv_results_[key])
    np.testing.assert_array_equal(ours.decision_function(X), theirs.decision_function(X))
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.best_estimator_.get_params() == theirs.best_estimator_.get_params()


@pytest.mark.parametrize(("d", "n_classes"), [(4, 2), (80, 2), (4, 3), (80, 3)])
def test_larger_problems_agree_to_the_tolerance(d, n_classes):
    X, y = many_classes(1500, d, n_classes)
    X = X + np.random.default_rng(1).normal(size=X.shape) * d**0.5 / 2
    # Two of a fold's 500 rows may lie within `tol` of the boundary.
    ours, _ = compare(X, y, gammas=[0.5 / X.var() / d], atol=0.0041)
    assert kkt_violation(ours.best_estimator_, X, y) <= 1e-3
    assert (ours.report_.cached_values > ours.report_.kernel_values) == (d == 80)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_regression(kernel, scoring):
    X, y = curve(200, 3)
    gammas = GAMMAS if kernel == "rbf" else None
    ours, theirs = compare(
        X, y + 50, regress=True, scoring=scoring, kernel=kernel, gammas=gammas, atol=1e-6
    )
    assert ours.epsilon_ == theirs.best_params_["epsilon"]
    assert ours.score(X, y + 50) == pytest.approx(theirs.score(X, y + 50))


@pytest.mark.parametrize(("C", "tol"), [(1e4, 1e-3), (1e3, 1e-7)])
def test_float32_does_not_blur_the_scores_of_hard_problems(C, tol):
    X, y = curve(700, 2)
    ours = SVRCV([C], [0.5], [0.1], cv=3, tol=tol, scoring="neg_mean_absolute_error").fit(X, y)
    plain = cross_val_score(
        SVR(C=C, gamma=0.5, tol=1e-8), X, y, cv=3, scoring="neg_mean_absolute_error"
    )
    assert ours.best_score_ == pytest.approx(plain.mean(), abs=tol)


def margin_of_a_whole_estimator(estimator, X, y):
    return estimator.decision_function(X).mean() + len(estimator.support_) + estimator.C


@pytest.mark.parametrize(
    "scoring",
    [
        "roc_auc",
        "balanced_accuracy",
        make_scorer(f1_score, pos_label=-1),
        margin_of_a_whole_estimator,
    ],
)
def test_scorers(scoring):
    compare(*two_classes(200, 3), scoring=scoring)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities(n_classes):
    X, y = many_classes(240, 3, n_classes)
    # Calibration solves its inner folds only roughly.
    ours, _ = compare(X, y, scoring="neg_log_loss", probability=True, atol=0.01)
    np.testing.assert_array_equal(ours.predict(X), SVC(**ours.best_params_).fit(X, y).predict(X))


BOOTSTRAPS = [
    (np.random.default_rng(k).integers(150, size=150), np.arange(140, 180)) for k in range(2)
]


@pytest.mark.parametrize(
    "cv", [ShuffleSplit(3, train_size=0.5, random_state=0), TimeSeriesSplit(3), BOOTSTRAPS]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_splitters(cv, n_classes):
    compare(*many_classes(180, 3, n_classes), cv=cv)


def test_groups():
    compare(*many_classes(180), cv=GroupKFold(3), fit={"groups": np.arange(180) // 20})


def test_a_fold_that_lacks_a_class():
    X, y = many_classes(160, 3, 4)
    order = np.argsort(y != 1, kind="stable")
    compare(X[order], y[order], cv=KFold(4))


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}, {1: 0.0}])
@pytest.mark.skipif(
    sklearn.__version__.startswith("1.6."), reason="its GridSearchCV gives the scorer no weights"
)
def test_weights(class_weight):
    X, y = many_classes(210, 3, 3)
    weights = np.random.default_rng(0).integers(0, 4, 210) * (1 + (y == 2))
    compare(X, y, gammas=["scale", 0.3], class_weight=class_weight, fit={"sample_weight": weights})


@pytest.mark.parametrize("n_classes", [2, 3])
def test_storage_and_kernels(n_classes):
    X, y = many_classes(150, 30, n_classes)
    X[X < 1] = 0
    compare(sp.csr_array(X), y, gammas=[0.02])
    compare(sp.csr_array(X), y, gammas=None, kernel="linear")
    compare(rbf_kernel(X), y, gammas=None, kernel="precomputed")
    compare(X, y, gammas=None, kernel=rbf_kernel)
    compare(
        pd.DataFrame(X).add_prefix("x"),
        y,
        gammas=[0.02],
        scoring=make_scorer(f1_score, average="macro"),
    )


def test_validation_rows_do_not_touch_a_folds_model():
    X, y = two_classes(200, 3)
    split, models = [(np.arange(150), np.arange(150, 200))], []

    def keep(estimator, X, y):
        models.append(estimator.decision_function(np.eye(3)))
        return 0.0

    search = SVCCV([1], ["scale"], cv=split, scoring=keep, class_weight="balanced").fit(X, y)
    X[150:], y[150:] = X[150:] * 9, 1
    search.fit(X, y)
    np.testing.assert_allclose(*models, atol=1e-10)


def test_the_same_bits_on_any_number_of_threads():
    X, y = many_classes(2400, 6, 3)
    one, three = (
        SVCCV(Cs, GAMMAS, scoring="neg_mean_squared_error", n_jobs=n).fit(X, y) for n in (1, 3)
    )
    assert one.report_.dual == three.report_.dual
    assert one.report_.iterations == three.report_.iterations


def _search_by_margins(X, y, **params):
    """Its scores depend on every decision value, and so on every bit of the models."""
    regress = y.dtype.kind == "f" and len(np.unique(y)) > 10
    search = SVRCV(Cs, [0.01, 0.03], [0.1]) if regress else SVCCV(Cs, [0.01, 0.03])
    method = "predict" if regress else "decision_function"
    scorer = make_scorer(lambda _, found: np.abs(found).mean(), response_method=method)
    return search.set_params(scoring=scorer, **params).fit(X, y)


@pytest.mark.parametrize(
    "data",
    [two_classes(1200, 90), many_classes(1300, 40, 3), curve(800, 60)],
    ids=["two classes", "three classes", "regression"],
)
def test_a_stored_matrix_gives_the_same_bits_as_a_small_cache(data):
    whole, small = _search_by_margins(*data), _search_by_margins(*data, cache_size=1)
    serial = _search_by_margins(*data, n_jobs=1)
    for other in (small, serial):
        np.testing.assert_array_equal(
            other.cv_results_["mean_test_score"], whole.cv_results_["mean_test_score"]
        )
    assert small.report_.cache_bytes <= 2**20
    assert whole.report_.kernel_values < 0.5 * small.report_.kernel_values


def test_a_stored_matrix_gives_grid_searchs_scores():
    scorer = make_scorer(lambda _, found: np.abs(found).mean(), response_method="decision_function")
    X, y = many_classes(1300, 40, 3)
    compare(X, y, gammas=[0.02], scoring=scorer, atol=1e-3, decision_function_shape="ovo")


def test_few_support_vectors_do_not_store_the_whole_matrix():
    X, y = two_classes(6000, 90)
    search = SVCCV([1, 10], [1e-3]).fit(X + 3 * y[:, None], y)
    assert search.best_score_ == 1
    assert search.report_.kernel_values < 0.3 * len(X) ** 2


def test_the_default_grid_follows_the_units():
    X, y = load_wine(return_X_y=True)
    plain, scaled = SVCCV().fit(scale(X), y), SVCCV().fit(1e3 * scale(X) + 7, y)
    assert plain.best_score_ > 0.97
    assert (scaled.C_, scaled.gamma_) == pytest.approx((plain.C_, plain.gamma_ / 1e6))
    X, y = load_diabetes(return_X_y=True)
    assert SVRCV().fit(X, y).best_score_ > 0.45 > cross_val_score(SVR(), X, y).mean()
    assert SVRCV(kernel="linear").fit(X, y).best_score_ > 0.45


def faint_signal():
    """The target lies along a direction in which the rows barely vary, so it needs a huge C."""
    rng = np.random.default_rng(0)
    common, faint = rng.normal(size=(2, 160))
    return np.c_[common + 0.003 * faint, common - 0.003 * faint], faint


@pytest.mark.parametrize("kind", [SVCCV, SVRCV])
def test_a_default_grid_grows_until_its_best_point_is_inside(kind):
    X, y = faint_signal()
    search = kind().fit(X, y > 0 if kind is SVCCV else y)
    tried = search.cv_results_["param_C"].data
    assert search.best_score_ > 0.9
    assert 1e4 < search.C_ <= tried.max()
    # The results are still those of one whole grid, in GridSearchCV's order.
    grid = {
        name: sorted({each[name] for each in search.cv_results_["params"]})
        for name in search.best_params_
    }
    assert search.cv_results_["params"] == list(ParameterGrid(grid))


def test_an_explicit_axis_and_a_score_that_gains_nothing_are_left_alone():
    X, y = faint_signal()
    assert set(SVRCV([1, 10]).fit(X, y).cv_results_["param_C"].data) == {1, 10}
    X, y = two_classes(100)
    assert len(SVCCV().fit(X + 9 * y[:, None], y).cv_results_["params"]) == 30


def test_max_time_covers_the_search():
    X, y = np.random.default_rng(0).normal(size=(8000, 8)), np.arange(8000) % 2
    with pytest.warns(ConvergenceWarning, match="max_time with 2 of 2 candidates unfinished"):
        search = SVCCV([1e7, 1e8], [0.1], max_time=0.5).fit(X, y)
    assert (search.fit_status_, search.best_estimator_.max_time) == (1, 0.5)
    assert len(search.predict(X[:9])) == 9


def test_no_sample_is_solved_once_time_is_up(monkeypatch):
    X, y = many_classes(4400, 60, 20)
    clock, solve, n_solved = [0.0], Backend.solve, []

    def slow_solve(*arguments):
        n_solved.append(1)
        clock[0] += 10
        return solve(*arguments)

    monkeypatch.setattr(Backend, "solve", slow_solve)
    monkeypatch.setattr(monitor, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        SVCCV([1, 10], [0.01], cv=3, max_time=5).fit(X, y)
    # One sample, and then only the refit's pairs, which stop at once.
    assert len(n_solved) <= 1 + 190


def test_a_stopped_search_keeps_its_best_so_far():
    X, y = many_classes(900, 4, 3)
    finished = []

    def stop_after_one_gamma(report):
        finished.append(report.converged)
        return sum(finished) > 3 * 5 * 3

    with pytest.warns(ConvergenceWarning, match="callback with 3 of 6 candidates unfinished"):
        search = SVCCV(Cs, GAMMAS, callback=stop_after_one_gamma, n_jobs=1).fit(X, y)
    assert search.gamma_ == GAMMAS[0]
    assert search.score(X, y) > search.best_score_ - 0.1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"Cs": []}, "Cs is empty"),
        ({"Cs": [1, -1]}, "in Cs"),
        ({"gammas": ["wide"]}, "in gammas"),
        ({"scoring": ["accuracy"]}, "scoring"),
        ({"cv": iter([])}, "no splits"),
        ({"cv": [([0], [1])]}, "fold's training rows"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        SVCCV(**params).fit(*two_classes())


@parametrize_with_checks([SVCCV([1, 10], [0.5], cv=2), SVRCV([1, 10], [0.1], [0.1], cv=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_finished_search_holds_no_stored_matrix():
    X, y = two_classes(2000, 90)
    gc.disable()  # the memory must not wait for the cycle collector
    tracemalloc.start()
    try:
        search = SVCCV([1, 10], [0.01], cv=3).fit(X, y)
        spares.clear()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    matrix_bytes = 4 * len(X) ** 2
    assert search.report_.cache_bytes >= matrix_bytes
    assert held < matrix_bytes < peak


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@zero_optimum
def test_the_cache_size_changes_no_score(kernel):
    def magnified(model, X, y):
        return float(1e12 * model.decision_function(X).sum() % 1)

    X, y = np.random.default_rng(10).integers(0, 2, (30, 3)) * 1.0, np.arange(30) % 3
    for scoring in (None, magnified):
        first, second = (
            SVCCV([1], kernel=kernel, cv=3, cache_size=size, scoring=scoring).fit(X, y)
            for size in (None, 0.001)
        )
        assert first.best_score_ == second.best_score_
