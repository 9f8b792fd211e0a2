"""A warm start saves work and keeps the promise."""

import numpy as np
import pytest
from oracles import kkt_violation
from sklearn.exceptions import ConvergenceWarning
from synthetic import ESTIMATORS, data_for, many_classes, separable, two_classes

from fastsvm import SVC, certify, solve

X, y = two_classes(2000, 5)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_solution_is_its_own_start(kernel):
    cold = solve(X, y, kernel=kernel)
    warm = solve(X, y, kernel=kernel, alpha=cold.alpha)
    assert warm.report.converged
    assert warm.report.iterations <= cold.report.iterations / 20


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    "start",
    [
        np.full(2000, 50.0),
        -np.ones(2000),
        (y > 0) * 1.0,
        np.random.default_rng(0).random(1500),
        np.ones(1),
    ],
    ids=["above C", "negative", "one class only", "fewer rows", "one row"],
)
def test_an_infeasible_start_is_repaired(kernel, start):
    given = start.copy()
    checked = certify(solve(X, y, kernel=kernel, alpha=start).alpha, X, y, kernel=kernel)
    assert checked.feasible
    assert checked.violation <= 1e-3
    np.testing.assert_array_equal(start, given)


@pytest.mark.parametrize("start", [np.zeros(2001), np.full(2000, np.nan), np.zeros((2000, 1))])
def test_a_start_that_is_not_an_alpha_is_refused(start):
    with pytest.raises(ValueError, match="alpha"):
        solve(X, y, alpha=start)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_appended_rows(estimator):
    X, y = data_for(estimator, 1200, 4)
    model = estimator(warm_start=True).fit(X[:1190], y[:1190])
    assert kkt_violation(model.fit(X, y), X, y) <= model.tol
    if not estimator.__name__.startswith("Linear"):
        assert model.report_.iterations < estimator().fit(X, y).report_.iterations


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_new_parameters_and_fewer_rows(estimator):
    X, y = data_for(estimator, 900, 4)
    model = estimator(warm_start=True).fit(X, y)
    model.set_params(**{"nu": 0.3} if hasattr(model, "nu") else {"C": 0.05})
    assert kkt_violation(model.fit(X[:700], y[:700]), X[:700], y[:700]) <= model.tol


@pytest.mark.parametrize("limit", [{"max_iter": 2000}, {"max_time": 0.003}])
def test_a_stopped_fit_resumes(limit):
    X, y = two_classes(8000, 5)
    with pytest.warns(ConvergenceWarning):
        model = SVC(C=10, warm_start=True, **limit).fit(X, y)
    reached = model.report_.history[-1, 3]  # by the solver, though a sample may stand in for it
    model.set_params(max_iter=-1, max_time=None).fit(X, y)
    assert model.report_.history[0, 3] == pytest.approx(reached, rel=1e-4)
    assert kkt_violation(model, X, y) <= model.tol


def test_other_classes_start_cold():
    X, y = many_classes(600, 3, 4)
    model = SVC(warm_start=True).fit(X, y % 2).fit(X, y)
    np.testing.assert_array_equal(model.dual_coef_, SVC().fit(X, y).dual_coef_)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_huge_start_does_not_defeat_the_hard_margin(kernel):
    X, y = separable(200, 3)
    warm = solve(X, y, np.inf, kernel=kernel, alpha=np.full(200, 1e16))
    assert warm.report.dual == pytest.approx(solve(X, y, np.inf, kernel=kernel).report.dual)
