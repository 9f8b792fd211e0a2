"""Random problems, checked from the public attributes alone.

The examples are the same in every run. FASTSVM_EXAMPLES sets how many problems each test draws.
"""

import os
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from oracles import dense, kkt_violation
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from synthetic import ESTIMATORS, scores

from fastsvm import SVC, SVR, NuSVC, OneClassSVM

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
    return Case(model, pick([np.asarray, sp.csr_array])(X), y, weights, shape)


def cases(**options):
    def build(draw):
        def pick(values):
            return values[draw(st.integers(0, len(values) - 1))]

        return make_case(pick, **options)

    return st.composite(build)()


def fit(model, X, y, weights=None):
    """The fitted model and whether it warned, or None if ν has no answer for these classes."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        try:
            return clone(model).fit(X, y, weights), bool(caught)
        except ValueError as error:
            if isinstance(model, NuSVC) and (
                "nu is infeasible" in str(error) or "w = 0" in str(error)
            ):
                return None
            raise


def check_promise(case):
    if (fitted := fit(case.model, case.X, case.y, case.weights)) is None:
        return
    model, warned = fitted
    report, kernel = model.report_, getattr(model, "kernel", "linear")
    assert np.isfinite(scores(model, case.X)).all()
    assert model.fit_status_ == (not report.converged)
    if report.converged:
        assert not warned
        assert kkt_violation(model, case.X, case.y, case.weights) <= model.tol
        if isinstance(model, OneClassSVM):
            weights = np.ones(len(case.y)) if case.weights is None else case.weights
            assert np.average(model.predict(case.X) < 0, weights=weights) <= model.nu * (1 + 1e-9)
    else:
        assert warned or report.status == "imprecise_alpha"
        # Only a kernel that grows with the data, or a margin that ν makes tiny, may defeat float64.
        assert kernel in ("linear", "poly") or isinstance(model, NuSVC)
        assert report.status != "max_iter" or report.iterations >= model.max_iter > 0


@seeded
@given(cases())
def test_a_fit_keeps_its_promise_or_says_that_it_does_not(case):
    check_promise(case)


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
    if isinstance(case.model, SVC):  # votes would turn a rounding error at zero into a jump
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
    case = make_case(lambda options: options[int(rng.integers(len(options)))])
    check_promise(case)
    assert np.abs(fit(case.model, case.X, case.y, case.weights)[0].dual_coef_).sum() > 1e12
