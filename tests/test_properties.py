"""Random problems, checked from the public attributes alone.

The examples are the same in every run. FASTSVM_EXAMPLES sets how many problems each test draws.
"""

import os
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from oracles import dense, is_joint, is_l1, kernel_to_support, kkt_violation, pair_coefficients
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
from synthetic import ESTIMATORS, scores

from fastsvm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, OneClassSVM
from fastsvm._estimators.base import BaseSVM
from fastsvm._model import predictor
from fastsvm._qp.options import Sizes

seeded = settings(
    max_examples=int(os.environ.get("FASTSVM_EXAMPLES", "150")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
BOUNDED_KERNELS = ("rbf", "laplacian")
SHAPES = {
    "normal": lambda X, rng: X,
    "grid": lambda X, rng: X.round(),
    "mostly zero": lambda X, rng: X * (rng.random(X.shape) < 0.15),
    "uneven columns": lambda X, rng: X * 10 ** rng.uniform(-3, 3, X.shape[1]),
    "offset": lambda X, rng: X + 10.0 ** rng.integers(1, 7),
    "far clusters": lambda X, rng: X + 10.0 ** rng.integers(2, 7) * (rng.random((len(X), 1)) < 0.5),
    "outlier": lambda X, rng: X * np.where(np.arange(len(X)) == 0, 1e5, 1)[:, None],
    "repeated rows": lambda X, rng: X[rng.integers(max(len(X) // 5, 2), size=len(X))],
    "constant column": lambda X, rng: np.column_stack([X, np.full(len(X), 7.0)]),
    "tiny": lambda X, rng: X * 1e-6,
}
LINEAR_FORMS = [{}, {"penalty": "l1", "loss": "squared_hinge"}, {"multi_class": "crammer_singer"}]
# With these, a few dozen rows take the paths of a large fit.
LOW_SIZES = Sizes(
    exact=0, smo_subsample=16, newton_subsample=2, rows_per_feature=0, guessed_support=8,
    linear_smo=0, direct_linear_smo=0, wide_linear_smo=50, small=0, small_wide=0,
    stored_matrix=30,
)  # fmt: skip


@contextmanager
def as_if_large(is_large=True):
    usual = BaseSVM._options
    sizes, least_work = (LOW_SIZES, (0, 0)) if is_large else (Sizes(), predictor.FLOAT32_WORK)
    with (
        patch.object(BaseSVM, "_options", lambda self: usual(self)._replace(sizes=sizes)),
        patch.object(predictor, "FLOAT32_WORK", least_work),
    ):
        yield


@dataclass
class Case:
    model: BaseEstimator
    X: object
    y: np.ndarray
    weights: np.ndarray | None
    shape: str


def make_case(
    pick,
    estimators=ESTIMATORS,
    kernels=(*BOUNDED_KERNELS, "linear", "poly", "sigmoid"),
    hostile=True,
):
    """A problem built from `pick(options)`'s choices. Without `hostile`, it is well-conditioned."""
    rng = np.random.default_rng(pick(range(2**32)))
    model = pick(estimators)(n_jobs=1)
    n, d = pick([4, 9, 20, 40, 40, 100, 520] if hostile else [9, 20, 60]), pick([1, 2, 5, 17, 70])
    X, shape = (
        rng.normal(size=(n, d)),
        pick(list(SHAPES) if hostile else ["normal", "grid", "mostly zero"]),
    )
    signal = X[:, 0] + pick([0.0, 0.3, 3.0]) * rng.normal(size=n)
    X = SHAPES[shape](X, rng).astype(pick([np.float64, np.float32] if hostile else [np.float64]))
    ranks = signal.argsort().argsort()
    y = (
        ranks * pick([2, 2, 3]) // n
        if is_classifier(model)
        else signal * pick([1.0, 100.0]) + pick([0.0, 1e3])
    )
    options = {
        "kernel": kernels,
        "C": [1.0, 1e-3, 100.0, 1e4] if hostile else [1.0, 0.01, 10.0],
        "nu": [0.5, 0.1, 0.02, 0.9],
        "epsilon": [0.1, 0.0],
        "gamma": ["scale", "scale", 1e-6, 1.0, 1e4] if hostile else ["scale", 0.5],
        "coef0": [0.0, 1.0],
        "degree": [3, 2],
        "shrinking": [True, False],
        "fit_intercept": [True, False],
        "loss": ["hinge", "squared_hinge"]
        if is_classifier(model)
        else ["epsilon_insensitive", "squared_epsilon_insensitive"],
    }
    model.set_params(
        **{name: pick(values) for name, values in options.items() if name in model.get_params()}
    )
    weights = pick(
        [None, rng.integers(0, 4, n) + (ranks % (n - 1) == 0), 10 ** rng.uniform(-2, 2, n)]
    )
    X = pick([np.asarray, sp.csr_array])(X)
    if hostile and pick([False, False, False, True]):  # a rare class, or tiny targets
        y = 1 * (ranks >= n - 1 - n // 30) if is_classifier(model) else 1e-5 * y
    if isinstance(model, LinearSVC):
        model.set_params(**pick(LINEAR_FORMS))
    return Case(model, X, y, weights, shape)


def cases(**options):
    def build(draw):
        def pick(values):
            return values[draw(st.integers(0, len(values) - 1))]

        return make_case(pick, **options)

    return st.composite(build)()


def fit(model, X, y, weights=None):
    """The fitted model and the kinds of its warnings, or None if ν has no answer."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.filterwarnings("always", "The optimum is w = 0")
        try:
            return clone(model).fit(X, y, weights), {each.category for each in caught}
        except ValueError as error:
            if isinstance(model, NuSVC) and (
                "nu is infeasible" in str(error) or "w = 0" in str(error)
            ):
                return None
            raise


def check_no_worse_than_a_constant(model, case, found):
    """The primal objective, against the least that w = 0 allows."""
    kernel = getattr(model, "kernel", "linear")
    if not isinstance(model, SVC | SVR | LinearSVC | LinearSVR) or kernel == "sigmoid":
        return
    if is_l1(model) or is_joint(model):  # their violations are checked against the primal itself
        return
    costs = model.C * (np.ones(len(found)) if case.weights is None else case.weights)
    power = 2 if "squared" in getattr(model, "loss", "") else 1

    def objective(squared_norm, bias, found):
        if is_classifier(model):
            losses = 1 - np.where(case.y == model.classes_[1], found, -found)
        else:
            losses = np.abs(case.y - found) - model.epsilon
        penalty = squared_norm + (bias**2 if isinstance(model, LinearSVC | LinearSVR) else 0)
        return 0.5 * penalty + costs @ np.maximum(losses, 0) ** power

    if kernel == "linear":
        squared_norm = np.square(dense(model.coef_)).sum()
    else:
        (beta,) = pair_coefficients(model)
        squared_norm = beta @ kernel_to_support(model, dense(case.X)[model.support_], case.X) @ beta
    levels = [-1.0, 0.0, 1.0] if is_classifier(model) else np.quantile(case.y, np.linspace(0, 1, 9))
    levels = levels if getattr(model, "fit_intercept", True) else [0.0]
    constant = min(objective(0, level, np.full(len(found), level)) for level in levels)
    # Each row may miss its condition by `tol` in the scale of the scores, or by their rounding.
    miss = model.tol * min(10 * found.std(), 1) + 1e-9 * np.abs(found).max()
    bias = np.ravel(model.intercept_)[0]
    assert objective(squared_norm, bias, found) <= 1.001 * constant + miss * costs.sum()


def check_promise(case):
    if (fitted := fit(case.model, case.X, case.y, case.weights)) is None:
        return
    model, warned = fitted
    report, kernel = model.report_, getattr(model, "kernel", "linear")
    assert np.isfinite(scores(model, case.X)).all()
    assert model.fit_status_ == (not report.converged)
    found = scores(model, case.X)
    if UserWarning in warned and found.ndim == 1:
        assert np.ptp(found) == 0
    if is_classifier(model) and found.ndim == 1:
        np.testing.assert_array_equal(model.predict(case.X), model.classes_[1 * (found > 0)])
    if report.status in ("converged", "imprecise_alpha") and found.ndim == 1:
        check_no_worse_than_a_constant(model, case, found)
    if report.converged:
        assert ConvergenceWarning not in warned
        assert kkt_violation(model, case.X, case.y, case.weights) <= model.tol
        if isinstance(model, OneClassSVM):
            weights = np.ones(len(case.y)) if case.weights is None else case.weights
            assert np.average(model.predict(case.X) < 0, weights=weights) <= model.nu * (1 + 1e-9)
    else:
        assert ConvergenceWarning in warned
        # Only a kernel that grows with the data, or a margin that ν makes tiny, may defeat float64.
        assert kernel in ("linear", "poly") or isinstance(model, NuSVC)
        assert report.status != "max_iter" or report.iterations >= model.max_iter > 0


@seeded
@given(cases(), st.booleans())
def test_a_fit_keeps_its_promise_or_says_that_it_does_not(case, is_large):
    with as_if_large(is_large):
        check_promise(case)


@seeded
@given(cases(), st.booleans(), st.sampled_from(["probability", "callback", "max_time", "max_iter"]))
def test_an_option_that_adds_an_output_or_a_limit_changes_nothing_else(case, is_large, name):
    name = name if name in case.model.get_params() else "callback"
    value = {
        "probability": True,
        "callback": lambda report: None,
        "max_time": 1e6,
        "max_iter": 10**9,
    }[name]
    with as_if_large(is_large):
        plain = fit(case.model, case.X, case.y, case.weights)
        assume(plain)
        assume(
            all(each.status != "max_iter" for each in [plain[0].report_, *plain[0].report_.parts])
        )
        other = fit(clone(case.model).set_params(**{name: value}), case.X, case.y, case.weights)
        np.testing.assert_array_equal(dense(other[0].dual_coef_), dense(plain[0].dual_coef_))
        np.testing.assert_array_equal(scores(other[0], case.X), scores(plain[0], case.X))
        np.testing.assert_array_equal(other[0].predict(case.X), plain[0].predict(case.X))


@seeded
@given(
    cases(kernels=(*BOUNDED_KERNELS, "linear", "poly"), hostile=False),
    st.booleans(),
    st.sampled_from([2.0**-7, 2.0**-20, 2.0**-60]),
)
def test_the_units_of_weights_and_targets_change_only_the_units_of_the_answer(case, is_large, unit):
    model, y, scale = clone(_by_pairs(case).model), case.y, 1.0
    weights = unit * (np.ones(len(y)) if case.weights is None else case.weights)
    if isinstance(model, OneClassSVM):
        scale = unit
    elif is_regressor(model):
        y, scale = unit * y, unit
        model.set_params(**{"epsilon": unit * model.epsilon} if hasattr(model, "epsilon") else {})
    # C makes up for the weights, unless the loss's own unit has changed as much.
    if hasattr(model, "C") and (is_classifier(model) or "squared" in getattr(model, "loss", "")):
        model.C /= unit
    with as_if_large(is_large):
        usual, scaled = (
            fit(case.model, case.X, case.y, case.weights),
            fit(model, case.X, y, weights),
        )
    assume(usual and scaled and usual[0].report_.converged and scaled[0].report_.converged)
    queries = np.vstack([dense(case.X), 1.5 * dense(case.X) + 0.3])
    expected = scores(usual[0], queries)
    # Without a free support vector the bias is anywhere in an interval, so only differences count.
    errors = scores(scaled[0], queries) / scale - expected
    assert np.ptp(errors, axis=0).max() <= 0.05 * np.ptp(expected) + 1e-9 * (
        np.abs(expected).max() + np.abs(usual[0].intercept_).max()
    )


def assert_same_function(first, second, queries, moved=0.0):
    assume(first and second)
    # Small problems are solved to rounding, which the conditioning of K then magnifies.
    expected = scores(first[0], queries)
    np.testing.assert_allclose(
        scores(second[0], queries + moved), expected, atol=1e-5 * (1 + np.ptp(expected))
    )


def steady(**options):
    """Problems whose optimal function is unique."""
    return cases(estimators=(SVC, SVR, OneClassSVM), hostile=False, **options).map(_by_pairs)


def _by_pairs(case):
    if isinstance(case.model, SVC | NuSVC):  # votes would turn a rounding error at zero into a jump
        case.model.decision_function_shape = "ovo"
    return case


@seeded
@given(steady(kernels=(*BOUNDED_KERNELS, "linear", "poly")), st.integers(0, 99))
def test_row_order_and_storage_do_not_matter(case, seed):
    order = np.random.default_rng(seed).permutation(len(case.y))
    X, weights = dense(case.X), None if case.weights is None else case.weights[order]
    shuffled = fit(case.model, X[order], case.y[order], weights)
    assert_same_function(fit(case.model, case.X, case.y, case.weights), shuffled, X)


@seeded
@given(steady(kernels=BOUNDED_KERNELS), st.sampled_from([3.0, -1e3, 1e6]))
def test_a_shift_does_not_matter(case, shift):
    X = (dense(case.X) + shift) - shift  # so that the shifted rows are exact
    shifted = fit(
        case.model,
        type(case.X)(X + shift) if sp.issparse(case.X) else X + shift,
        case.y,
        case.weights,
    )
    assert_same_function(fit(case.model, X, case.y, case.weights), shifted, X, shift)


@seeded
@given(steady(kernels=(*BOUNDED_KERNELS, "linear", "poly")), st.integers(0, 99))
def test_a_weight_is_a_repetition(case, seed):
    counts = np.random.default_rng(seed).integers(0, 4, len(case.y))
    counts[[case.y.argmin(), case.y.argmax()]] += 1
    rows = np.repeat(np.arange(len(counts)), counts)
    repeated = fit(case.model, case.X[rows], case.y[rows])
    assert_same_function(fit(case.model, case.X, case.y, counts), repeated, dense(case.X))


def test_convergence_allows_for_the_rounding_of_a_sum_taken_class_by_class():
    """A NuSVC whose α sums to 1e12, so that the checker's own running sums round by over `tol`."""
    rng = np.random.default_rng(705420)
    case = make_case(
        lambda options: options[0 if options[0] is False else int(rng.integers(len(options)))]
    )
    check_promise(case)
    assert np.abs(fit(case.model, case.X, case.y, case.weights)[0].dual_coef_).sum() > 1e12


def test_smo_does_not_inherit_the_rounding_of_a_start_that_is_far_too_large():
    rng = np.random.default_rng(3275)
    with as_if_large():
        check_promise(
            make_case(lambda each: each[int(rng.integers(len(each)))], kernels=["linear"])
        )


@pytest.mark.parametrize("seed", [19321, 21037, 21542, 24117, 28236, 105853, 109434])
def test_cases_that_long_runs_have_found(seed):
    """Outliers that hid a real w, an error bound of 0 · ∞, ν-SVR whose α and α* cancel, a start
    that cancels, and a w that only shifts the scores."""
    rng = np.random.default_rng(seed)
    with as_if_large(seed % 2):
        check_promise(make_case(lambda options: options[int(rng.integers(len(options)))]))
