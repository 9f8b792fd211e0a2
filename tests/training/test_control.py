"""A fit can always be stopped, and then says how far it got."""

import _thread
import gc
import signal
import threading
import time
import tracemalloc

import numpy as np
import psutil
import pytest
from fastsvm._native.memory import spares
from oracles import kkt_violation
from sklearn.exceptions import ConvergenceWarning
from synthetic import ESTIMATORS, data_for, many_classes, scores, sparse_classes, two_classes

from fastsvm import SVC, SVCCV, SVR, LinearSVC, NuSVC, NuSVR, certify, solve


def endless(n_classes=2, n=40_000):
    """Noise under a huge C, which takes minutes."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 10)), rng.integers(n_classes, size=n)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_max_iter_gives_a_usable_model_and_the_gap(estimator):
    X, y = data_for(estimator, 900, 5)
    with pytest.warns(ConvergenceWarning, match=r"reached max_iter.*duality gap is"):
        model = estimator(max_iter=1, tol=1e-12).fit(X, y)
    assert (model.fit_status_, model.report_.status) == (1, "max_iter")
    assert np.isfinite(scores(model, X)).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_stopped_fit_reports_true_bounds(kernel):
    X, y = two_classes(3000, 6)
    optimum = solve(X, y, kernel=kernel, tol=1e-8).report.dual
    with pytest.warns(ConvergenceWarning):
        stopped = solve(X, y, kernel=kernel, max_iter=500 if kernel == "rbf" else 3)
    checked = certify(stopped.alpha, X, y, kernel=kernel)
    assert checked.feasible
    assert stopped.report.dual < optimum < stopped.report.primal
    # Float32's error in residuals that no verification has corrected.
    assert stopped.report.dual == pytest.approx(checked.dual, rel=1e-4)
    assert stopped.report.violation == pytest.approx(checked.violation, rel=1e-3)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_max_time_ends_an_endless_fit_with_every_pair_begun(n_classes):
    X, y = endless(n_classes, 20_000)
    with pytest.warns(ConvergenceWarning, match=r"reached max_time.*duality gap is"):
        model = SVC(C=1e7, max_time=1).fit(X, y)
    assert model.report_.status == "max_time"
    assert (model.n_iter_ > 0).all()
    assert set(model.predict(X[:2000])) <= set(y)


def test_an_ample_max_time_changes_nothing():
    X, y = many_classes(1200, 4, 4)
    np.testing.assert_array_equal(
        SVC(max_time=1e4).fit(X, y).dual_coef_, SVC().fit(X, y).dual_coef_
    )


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_callback_sees_progress_and_the_end(estimator):
    X, y = data_for(estimator, 1500, 5)
    seen = []
    model = estimator(callback=seen.append).fit(X, y)
    assert seen[0].status == "running"
    assert seen[-1].status == "converged"
    assert seen[0].gap > 0
    assert seen[-1].violation <= model.tol
    np.testing.assert_array_equal(model.dual_coef_, estimator().fit(X, y).dual_coef_)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_callback_can_stop_the_fit(estimator):
    X, y = data_for(estimator, 1500, 5)
    seen = []
    with pytest.warns(ConvergenceWarning, match="stopped by its callback"):
        model = estimator(callback=lambda report: seen.append(report) or True).fit(X, y)
    assert len(seen) == 1
    assert model.report_.status == "callback"
    assert np.isfinite(scores(model, X)).all()


def test_coordinate_descent_can_be_stopped():
    X, y = sparse_classes(3000, 5000, 0.004)
    with pytest.warns(ConvergenceWarning, match="stopped by its callback"):
        model = LinearSVC(callback=lambda report: True).fit(X, y)
    assert model.report_.method == "coordinate"


@pytest.mark.parametrize("n_classes", [2, 6])
def test_an_error_in_the_callback_reaches_the_caller_and_keeps_the_last_model(n_classes):
    X, y = many_classes(6000, 8, n_classes)
    model = SVC(n_jobs=2).fit(X[:100], y[:100])
    before = model.decision_function(X[:5])
    with pytest.raises(ZeroDivisionError):
        model.set_params(callback=lambda report: 1 / 0).fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X[:5]), before)


@pytest.mark.parametrize("model", [SVC(), SVR(kernel="linear"), NuSVC(), SVCCV([1, 10], [0.5])])
def test_verbose_shows_a_bar_that_fills(model, capsys):
    model.set_params(verbose=True).fit(*two_classes(1500, 4))
    shown = capsys.readouterr()
    assert "100%" in shown.err
    assert "violation" in shown.err
    assert not shown.out


def interrupt(work):
    """Press Ctrl-C during work that would otherwise take minutes."""
    # A shell's background job starts out ignoring the signal.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, usual)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (SVC(C=1e7, n_jobs=2), 2),
        (SVC(C=1e7, n_jobs=2), 4),
        (SVR(C=1e7), 2),
        (SVCCV([1e7], [0.1]), 2),
    ],
)
def test_ctrl_c_ends_a_fit_and_its_threads(model, n_classes):
    X, y = endless(n_classes)
    SVC().fit(X[:600], y[:600])
    threads = psutil.Process().num_threads()
    interrupt(lambda: model.fit(X, y))
    for _ in range(200):  # the system lists a thread for a moment after it is joined
        if psutil.Process().num_threads() <= threads:
            break
        time.sleep(0.01)
    else:
        pytest.fail("a thread outlived the fit")
    assert not hasattr(model, "report_")


@pytest.mark.parametrize(
    "form", [{"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}], ids=str
)
def test_ctrl_c_ends_a_linear_fit(form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6000, 1500)).cumsum(axis=1), rng.integers(12, size=6000)
    model = LinearSVC(C=1e4, max_iter=-1, **form)
    interrupt(lambda: model.fit(X, y))
    assert not hasattr(model, "report_")


def test_ctrl_c_ends_a_prediction():
    X, y = endless(n=10_000)
    model = SVC(kernel="laplacian", gamma=3.0).fit(X, y)
    queries = np.tile(X.astype(np.float32), (600, 1))
    interrupt(lambda: model.predict(queries))


def test_interrupted_fits_leak_no_memory():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 100)), rng.integers(2, size=20_000)
    tracemalloc.start()  # which sees the packed rows, the cache and every large buffer
    try:
        interrupt(lambda: SVC(C=1e7).fit(X, y))
        gc.collect()
        spares.clear()
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak > 8e6
    assert left < 0.01 * peak


def test_freed_buffers_are_kept_for_the_next_fit_within_a_limit():
    spares.clear()
    for n in range(2000, 8000, 1000):
        SVC(n_jobs=2).fit(*two_classes(n, 300))
        assert 0 < sum(each.nbytes for each in spares) <= 64 << 20


def test_a_long_level_violation_is_not_taken_for_a_stall():
    X, y = two_classes(6000, 2)
    model = SVC(C=1e6).fit(X, y)
    assert (model.report_.history[:, 2] > 1).sum() > 35
    assert kkt_violation(model, X, y) <= model.tol


def test_a_fit_beyond_float64_names_the_column():
    X, y = two_classes(200, 3)
    X[:, 1] *= 1e5
    with pytest.warns(ConvergenceWarning, match="scale of column 1"):
        model = SVC(kernel="poly", gamma=1.0, coef0=1.0).fit(X, y)
    assert model.report_.status in ("precision_limit", "stalled")
    assert np.isfinite(model.decision_function(X)).all()


def test_kernel_values_of_very_unequal_sizes_do_not_hang_a_fit():
    """One row's values are 1e30 times the others', so a pair step gains only a trillionth."""
    table = np.random.default_rng(0).normal(size=(600, 2))
    X, y = table[:, :1].copy(), table.sum(axis=1)
    X[0] = 1e5
    model = NuSVR(C=1e-3, nu=0.9, kernel="poly", gamma=1e-6, max_iter=10**6).fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol


def test_a_tolerance_below_rounding_is_not_claimed():
    with pytest.warns(ConvergenceWarning, match="limit of float64"):
        report = solve(*two_classes(800, 4), kernel="rbf", tol=1e-18).report
    assert report.violation < 1e-10


def test_a_stop_during_calibration_is_reported():
    X, y = two_classes(3000, 4)
    plain, calibrated = [], []
    SVC(C=100, callback=plain.append).fit(X, y)
    SVC(C=100, probability=True, callback=calibrated.append).fit(X, y)
    assert len(calibrated) > len(plain)
    left = iter(range(len(plain) - 1, -99, -1))
    with pytest.warns(ConvergenceWarning, match="calibration of probabilities was cut short"):
        model = SVC(C=100, probability=True, callback=lambda report: next(left) <= 0).fit(X, y)
    assert model.report_.status == "callback"
    assert 0.01 < model.predict_proba(X).mean(axis=0).min() < 0.5
