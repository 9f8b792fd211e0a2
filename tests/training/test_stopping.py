"""A stopped fit gives a usable model, and a limit that is not reached changes nothing."""

from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import kkt_violation
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from synthetic import many_classes, sparse_classes, two_classes

from fastsvm import SVC, SVCCV, SVR, LinearSVC, NuSVC, NuSVR, solve
from fastsvm._training.backend import Backend
from fastsvm._training.linear import LinearBackend

N = 40_000


def noisy(n_classes=None):
    """Training rows, and test rows, whose target has as much noise as signal."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N + 4000, 20))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X))
    if n_classes:
        y = y.argsort().argsort() * n_classes // len(y)
    return (X[:N], y[:N]), (X[N:], y[N:])


def after(n_calls):
    calls = count(1)
    return lambda report: next(calls) >= n_calls


@pytest.mark.parametrize("limit", ["max_iter", "callback"])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (SVC(), 2),
        (SVC(probability=True), 2),
        (SVC(), 4),
        (NuSVC(nu=0.6), 4),
        (SVR(), None),
        (NuSVR(), None),
    ],
    ids=repr,
)
def test_a_stopped_model_beats_a_fit_to_a_small_sample(model, n_classes, limit):
    (X, y), test = noisy(n_classes)
    options = {"max_iter": 600} if limit == "max_iter" else {"callback": after(5)}
    with pytest.warns(ConvergenceWarning):
        stopped = clone(model).set_params(**options).fit(X, y)
    assert stopped.report_.status == limit
    assert stopped.score(*test) > clone(model).fit(X[:400], y[:400]).score(*test)
    assert np.max(stopped.n_iter_) <= options.get("max_iter", np.inf)


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), NuSVC(), LinearSVC()], ids=repr)
@pytest.mark.parametrize(
    "limit", [{"max_time": 1e-9}, {"callback": bool}], ids=["max_time", "callback"]
)
def test_classes_whose_problems_were_never_begun_are_still_predicted(model, limit):
    X, y = many_classes(3000, 10, 12)
    X += 3 * np.random.default_rng(1).normal(size=(12, 10))[y]
    with pytest.warns(ConvergenceWarning, match="a sample of the rows"):
        stopped = clone(model).set_params(**limit).fit(X, y)
    assert stopped.score(X, y) > 0.9
    assert stopped.report_.status in limit


def test_a_sample_gives_the_same_bits_on_any_number_of_threads():
    (X, y), _ = noisy(3)
    with pytest.warns(ConvergenceWarning, match="a sample of the rows"):
        one, three = (SVC(max_iter=300, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)


@pytest.mark.parametrize("n", [12_000, N])
def test_the_report_describes_the_model_or_claims_nothing(n):
    X, y = two_classes(N, 20)
    with pytest.warns(ConvergenceWarning, match="a sample of the rows") as caught:
        model = SVC(max_iter=n // 8).fit(X[:n], y[:n])
    if n == N:
        assert "not measured" in str(caught[0].message)
        assert (model.report_.violation, model.report_.gap) == (np.inf, None)
    else:
        assert model.report_.violation == pytest.approx(kkt_violation(model, X[:n], y[:n]))
        assert model.report_.dual < SVC().fit(X[:n], y[:n]).report_.dual < model.report_.primal


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_warm_starts_resume_the_solver_and_not_the_sample():
    (X, y), _ = noisy(2)
    model = SVC(max_iter=600, warm_start=True)
    for _ in range(40):
        if model.fit(X[:8000], y[:8000]).report_.converged:
            return
    pytest.fail("the fits made no progress")


@pytest.mark.parametrize(
    "limit",
    [{"max_time": 1e5}, {"max_iter": 10**8}, {"callback": lambda report: False}],
    ids=["time", "steps", "callback"],
)
@pytest.mark.parametrize(
    ("model", "make"),
    [
        (SVC(), lambda: many_classes(900, 5, 30)),
        (SVC(C=30), lambda: two_classes(5000, 5)),
        (LinearSVC(), lambda: sparse_classes(3000, 5000, 0.004)),
        (SVC(kernel="linear"), lambda: sparse_classes(3000, 5000, 0.004)),
        (SVC(kernel="linear"), lambda: two_classes(9000, 5)),
    ],
    ids=["series", "smo", "coordinate", "coordinate with a bias", "newton"],
)
def test_a_limit_that_is_not_reached_changes_neither_bits_nor_work(model, make, limit):
    free, limited = (clone(model).set_params(**each).fit(*make()) for each in ({}, limit))
    assert (free.dual_coef_ != limited.dual_coef_).sum() == 0
    for name in ("iterations", "kernel_values", "violation"):
        assert getattr(free.report_, name) == getattr(limited.report_, name)


@pytest.mark.parametrize(
    "limit", [{"max_time": 1e5}, {"callback": lambda report: False}], ids=["time", "callback"]
)
def test_a_watched_search_still_computes_its_matrix_once(limit):
    X, y = two_classes(900, 90)
    free, limited = (SVCCV([1, 10], [0.01], **each).fit(X, y) for each in ({}, limit))
    assert free.report_.kernel_values == limited.report_.kernel_values
    assert free.best_score_ == limited.best_score_


def test_watched_pairs_stay_in_compiled_code(monkeypatch):
    solve, calls, seen = Backend.solve, [], []
    monkeypatch.setattr(Backend, "solve", lambda *given: calls.append(1) or solve(*given))
    SVC(max_time=1e5, callback=seen.append).fit(*many_classes(200, 5, 20))
    assert sum(report.converged for report in seen) == 190
    assert len(calls) <= 4


@pytest.fixture
def stages(monkeypatch):
    """The method, steps and seconds of each solver that a fit calls."""
    found = []
    for kind, name in ((Backend, "_solve_by_smo"), (LinearBackend, "_solve_by_weights")):
        usual = getattr(kind, name)

        def recorded(self, problem, solve=usual, **options):
            result = solve(self, problem, **options)
            report = result.report
            found.append(
                (report.method, report.iterations - self.options.steps_done, report.seconds)
            )
            return result

        monkeypatch.setattr(kind, name, recorded)
    return found


def badly_scaled_words():
    X, y = sparse_classes(1200, 3000, 0.002)
    return X.multiply(10 ** np.linspace(-1, 2, 3000)[None] * (np.arange(3000) % 3 == 0)).tocsr(), y


def test_the_report_covers_every_solver_of_a_hand_over(stages):
    report = solve(*badly_scaled_words(), C=10).report
    methods, steps, seconds = zip(*stages, strict=True)
    assert methods == ("coordinate", "smo")
    assert (report.iterations, report.seconds) == (sum(steps), pytest.approx(sum(seconds)))
    assert (np.diff(report.history[:, :2], axis=0) >= 0).all()


def test_max_iter_covers_every_solver_of_a_hand_over(stages):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        report = solve(*badly_scaled_words(), C=10, max_iter=400).report
    assert len(stages) == 2
    assert report.iterations == sum(steps for _, steps, _ in stages) == 400
