"""How far an answer is from optimal, in float64 and without any of fastsvm's code.

The KKT violation is LIBSVM's: the largest slope of the dual among the variables that may rise,
less the smallest among those that may fall. Coefficients that are not feasible score infinity.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import combinations
from typing import NamedTuple

import joblib
import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels
from threadpoolctl import threadpool_limits
from workload import Workload

_DEFAULTS = {"C": 1.0, "nu": 0.5, "epsilon": 0.1, "degree": 3, "coef0": 0.0}
# Rows are sampled where a whole check would need more kernel values than this.
MAX_KERNEL_VALUES = 1.5e8
_BLOCK_VALUES = 4e6
# Relative to a bound. Some peers keep their coefficients in float32.
_ROUNDING = 2e-7


class Answer(NamedTuple):
    params: dict
    support: np.ndarray | None
    # In LIBSVM's layout: a support vector has a coefficient against each other class.
    dual_coef: np.ndarray | None
    # The order of the classes in that layout, if it is not ascending.
    classes: list | None = None
    # The weights and intercepts of LinearSVC and LinearSVR.
    planes: tuple | None = None


def assess(work: Workload, answer: Answer) -> dict:
    """The violation and whether rows were sampled; for linear models, the primal objective too."""
    answer = answer._replace(params=_DEFAULTS | answer.params)
    work = work._replace(X=work.X.astype(np.float64, copy=False))
    if answer.planes is not None:
        return _assess_planes(work, answer)
    checked = _rows_to_check(len(work.y), answer)
    measure = _of_classifier if "SVC" in work.case.estimator else _of_single_problem
    return {"violation": measure(work, answer, checked), "sampled": not checked.all()}


def _rows_to_check(n: int, answer: Answer):
    affordable = int(MAX_KERNEL_VALUES / max(len(answer.support), 1))
    if affordable >= n or answer.params["kernel"] == "linear":
        return np.ones(n, bool)
    # Violators lie near the margin, so half of the sample is support vectors.
    rng, checked = np.random.default_rng(0), np.zeros(n, bool)
    checked[rng.permutation(answer.support)[: affordable // 2]] = True
    checked[rng.permutation(n)[: affordable // 2]] = True
    return checked


def _kernel_products(X, rows, answer: Answer, coefficients):
    """K(rows, support vectors) @ coefficients."""
    kernel = answer.params["kernel"]
    if kernel == "precomputed":
        return X[np.ix_(rows, answer.support)] @ coefficients
    vectors = X[answer.support]
    if kernel == "linear":
        return X[rows] @ (vectors.T @ coefficients)
    options = {name: answer.params[name] for name in ("gamma", "degree", "coef0")}

    def values(block):
        if callable(kernel):
            return kernel(X[block], vectors)
        return pairwise_kernels(X[block], vectors, kernel, filter_params=True, **options)

    blocks = np.array_split(rows, 1 + int(len(rows) * len(coefficients) / _BLOCK_VALUES))
    if len(blocks) == 1:
        return values(rows) @ coefficients
    # NumPy's exponential uses one thread, and takes most of the time.
    with threadpool_limits(1), ThreadPoolExecutor(min(joblib.cpu_count(), 8)) as pool:
        return np.concatenate(list(pool.map(lambda block: values(block) @ coefficients, blocks)))


def _slopes(beta, residual, low, high, epsilon=0.0):
    """The greatest slope upwards and the least downwards. Unchecked rows' residuals are NaN."""
    size = np.maximum(-low, high)
    near = _ROUNDING * np.where(np.isfinite(size), size, 0)
    if not np.all((beta >= low - near) & (beta <= high + near)):
        return np.inf, -np.inf
    known = ~np.isnan(residual)
    up = residual + np.where(beta < 0, epsilon, -epsilon)
    down = residual + np.where(beta > 0, -epsilon, epsilon)
    return (
        up.max(initial=-np.inf, where=known & (beta < high - near)),
        down.min(initial=np.inf, where=known & (beta > low + near)),
    )


def _gap(beta, residual, low, high, epsilon=0.0) -> float:
    up, down = _slopes(beta, residual, low, high, epsilon)
    return float(max(up - down, 0))


def _sums_to(beta, total) -> bool:
    return abs(beta.sum() - total) <= 10 * _ROUNDING * np.abs(beta).sum()


def _weights(work: Workload):
    return np.ones(len(work.y)) if work.weights is None else work.weights


def _of_single_problem(work: Workload, answer: Answer, checked) -> float:
    params, weights = answer.params, _weights(work)
    beta, products = np.zeros(len(weights)), np.full(len(weights), np.nan)
    beta[answer.support] = coefficients = answer.dual_coef[0]
    products[checked] = _kernel_products(work.X, np.flatnonzero(checked), answer, coefficients)
    one_class = work.case.estimator == "OneClassSVM"
    if not _sums_to(beta, params["nu"] * weights.sum() if one_class else 0):
        return np.inf
    if one_class:
        return _gap(beta, -products, 0, weights)
    residual, bounds = work.y - products, params["C"] * weights
    if work.case.estimator != "NuSVR":
        return _gap(beta, residual, -bounds, bounds, params["epsilon"])
    spent = np.abs(beta).sum() / (params["nu"] * bounds.sum())
    if abs(spent - 1) > 10 * _ROUNDING:
        # Under its budget, ν-SVR is SVR with ε = 0.
        return _gap(beta, residual, -bounds, bounds) if spent < 1 else np.inf
    above, below = np.maximum(beta, 0), np.minimum(beta, 0)
    return max(_gap(above, residual, 0, bounds), _gap(below, residual, -bounds, 0))


def _of_classifier(work: Workload, answer: Answer, checked) -> float:
    classes = answer.classes or np.unique(work.y)
    members = [np.flatnonzero(work.y == label) for label in classes]
    # alpha[i, c] and margins[i, c] belong to row i in the problem of its class against class c.
    alpha = np.zeros((len(work.y), len(classes)))
    margins = np.full_like(alpha, np.nan)
    owners = np.argsort(classes)[work.y[answer.support]]
    for row, magnitudes in enumerate(np.abs(answer.dual_coef)):
        alpha[answer.support, row + (row >= owners)] = magnitudes
    for own, rows in enumerate(members):
        coefficients = np.where((owners == own)[:, None], alpha[answer.support], 0)
        coefficients[np.arange(len(owners)), owners] = -alpha[answer.support, own]
        if len(rows := rows[checked[rows]]):
            margins[rows] = _kernel_products(work.X, rows, answer, coefficients)

    weights, worst = _weights(work), 0.0
    for first, second in combinations(range(len(classes)), 2):
        rows = np.concatenate([members[first], members[second]])
        positive = np.arange(len(rows)) < len(members[first])
        signs, other = np.where(positive, 1, -1), np.where(positive, second, first)
        beta, residual = signs * alpha[rows, other], signs * (1 - margins[rows, other])
        if not _sums_to(beta, 0):
            return np.inf
        C, groups = answer.params["C"], [slice(None)]
        if work.case.estimator == "NuSVC":
            # Its coefficients are scaled to a margin of 1, and each class keeps its own sum.
            C = np.abs(beta).sum() / (answer.params["nu"] * weights[rows].sum())
            groups = [positive, ~positive]
        low, high = C * weights[rows] * np.minimum(signs, 0), C * weights[rows] * positive
        worst = max(worst, *(_gap(beta[g], residual[g], low[g], high[g]) for g in groups))
    return worst


def _assess_planes(work: Workload, answer: Answer) -> dict:
    """LIBLINEAR keeps no α, so the objective is what its answers can be compared by."""
    X, params, (planes, intercepts) = work.X, answer.params, answer.planes
    squared, regression = params["loss"].startswith("squared"), "SVR" in work.case.estimator
    epsilon = params["epsilon"] if regression else 0.0
    labels = range(len(planes)) if len(planes) > 1 else [1]
    targets = [work.y] if regression else [np.where(work.y == each, 1, -1) for each in labels]
    C, objective, is_l1 = params["C"], 0.0, params.get("penalty") == "l1"
    if params.get("multi_class") == "crammer_singer":
        return _assess_joint_planes(X, np.array(targets).T > 0, answer)
    for w, b, target in zip(planes, np.ravel(intercepts), targets, strict=True):
        error = target - X @ w - b
        loss = np.maximum(np.abs(error) - epsilon if regression else target * error, 0)
        objective += np.abs(w).sum() + abs(b) if is_l1 else (w @ w + b * b) / 2
        objective += C * np.sum(loss**2 if squared else loss)
    if answer.dual_coef is None:
        return {"objective": float(objective)}
    if is_l1:
        worst = max(map(partial(_l1_violation, X, C), planes, np.ravel(intercepts), targets))
        return {"objective": float(objective), "violation": worst, "sampled": False}

    worst, bound = 0.0, np.inf if squared else C
    for coefficients, target in zip(answer.dual_coef, targets, strict=True):
        beta = np.zeros(len(target))
        beta[answer.support] = coefficients
        residual = target - X @ (X.T @ beta) - beta.sum() - squared * beta / (2 * C)
        low = np.where(regression | (target < 0), -bound, 0)
        high = np.where(regression | (target > 0), bound, 0)
        up, down = _slopes(beta, residual, low, high, epsilon)
        # With no equality to keep, each variable's slope is compared with zero.
        worst = max(worst, up, -down)
    return {"objective": float(objective), "violation": float(worst), "sampled": False}


def _l1_violation(X, C: float, w, b: float, y) -> float:
    beta, weights = 2 * C * y * np.maximum(1 - y * (X @ w + b), 0), np.append(w, b)
    pull = np.append(X.T @ beta, beta.sum())
    return float(
        np.where(weights, np.abs(pull - np.sign(weights)), np.abs(pull) - 1).max(initial=0)
    )


def _assess_joint_planes(X, is_own, answer: Answer) -> dict:
    """Crammer and Singer's problem, with over two classes."""
    (planes, intercepts), C = answer.planes, answer.params["C"]
    losses = X @ planes.T + intercepts + ~is_own
    penalty = (np.sum(planes**2) + intercepts @ intercepts) / 2
    found = {"objective": float(penalty + C * np.sum(losses.max(axis=1) - losses[is_own]))}
    if answer.dual_coef is None:
        return found
    beta = np.zeros(is_own.shape)
    beta[answer.support] = answer.dual_coef.T
    losses = X @ (X.T @ beta) + beta.sum(axis=0) + ~is_own
    spread = losses.max(axis=1) - losses.min(axis=1, where=beta < C * is_own, initial=np.inf)
    return found | {"violation": float(spread.max()), "sampled": False}
