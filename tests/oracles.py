"""Independent answers: plain NumPy kernels, the KKT conditions, and the QP solver Clarabel.

Nothing here calls fastsvm's code. Fitted models are read through their public attributes.
"""

from itertools import combinations
from typing import NamedTuple

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

KERNELS = ("linear", "poly", "rbf", "sigmoid", "laplacian")
SEMIDEFINITE_KERNELS = ("linear", "poly", "rbf", "laplacian")
# Relative to its bound: how far from it a variable may be, by rounding, and still be at it.
_AT_BOUND = 1e-11


def dense(X):
    """Any matrix as a float64 array."""
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def kernel_matrix(A, B, kernel="rbf", gamma=1.0, degree=3, coef0=0.0):
    """K(a, b) in float64. Distances come from differences, so they do not cancel."""
    if callable(kernel):
        return dense(kernel(A, B))
    A, B = dense(A), dense(B)
    match kernel:
        case "precomputed":
            return A
        case "linear":
            return A @ B.T
        case "poly":
            return (gamma * (A @ B.T) + coef0) ** degree
        case "sigmoid":
            return np.tanh(gamma * (A @ B.T) + coef0)
        case "rbf":
            return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
        case "laplacian":
            return np.exp(-gamma * cdist(A, B, "cityblock"))
    raise ValueError(f"Unknown kernel {kernel!r}.")


def kernel_to_support(model, queries, X):
    """K(query, support vector) for a model that was fitted on X."""
    if model.kernel == "precomputed":
        return dense(queries)[:, model.support_]
    vectors = [X[i] for i in model.support_] if callable(model.kernel) else dense(X)[model.support_]
    return kernel_matrix(queries, vectors, model.kernel, model.gamma_, model.degree, model.coef0)


def pair_coefficients(model):
    """A row for each of a kernel model's scores, with a column for each support vector."""
    dual_coef, n_classes = dense(model.dual_coef_), len(model.n_support_)
    if n_classes <= 2:
        return dual_coef
    owner = np.repeat(np.arange(n_classes), model.n_support_)
    return np.array(
        [
            dual_coef[j - 1] * (owner == i) + dual_coef[i] * (owner == j)
            for i, j in combinations(range(n_classes), 2)
        ]
    )


def expansion(model, queries, X):
    """Σ coefficient · K + intercept in float64, with a column for each score."""
    return kernel_to_support(model, queries, X) @ pair_coefficients(model).T + model.intercept_


def bias_interval(beta, residual, low, high, epsilon=0.0):
    """The least and the greatest bias that the KKT conditions allow, given residual = t − Kβ.

    They cross unless β is optimal, and LIBSVM's measure of violation is by how much.
    """
    size = np.maximum(np.abs(low), np.abs(high))
    near = _AT_BOUND * np.where(np.isfinite(size), size, 0)
    assert (beta >= low - near).all() and (beta <= high + near).all(), "β is outside its bounds"
    rising = residual - np.where(beta >= 0, epsilon, -epsilon)
    falling = residual - np.where(beta > 0, epsilon, -epsilon)
    return (
        rising.max(initial=-np.inf, where=beta < high - near),
        falling.min(initial=np.inf, where=beta > low + near),
    )


def alpha_violation(alpha, K, y, C=1.0, sample_weight=None):
    """The KKT violation of a two-class α, which must be feasible."""
    beta, (low, high) = alpha * y, class_bounds(y, C, _weights(sample_weight, len(y)))
    _assert_sum(beta, 0.0)
    least, greatest = bias_interval(beta, y - K @ beta, low, high)
    return max(least - greatest, 0.0)


def class_bounds(signs, C, weights=1.0):
    """The bounds on β = yα."""
    bounds = np.where(np.asarray(weights) > 0, C, 0.0) * weights
    return np.where(signs < 0, -bounds, 0.0), np.where(signs > 0, bounds, 0.0)


def kkt_violation(model, X, y=None, sample_weight=None):
    """The worst KKT violation of any fitted estimator, whose coefficients must be feasible.

    An intercept outside the interval that the conditions allow counts as a violation too.
    """
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    weights, name = _weights(sample_weight, n), type(model).__name__
    if name.startswith("Linear"):
        return _linear_violation(model, X, np.asarray(y), weights)
    coefficients = pair_coefficients(model)
    betas = np.zeros((len(coefficients), n))
    betas[:, model.support_] = coefficients
    if model.kernel == "linear" and name != "OneClassSVM":
        # With Σβ = 0 a shift only moves the bias, and far from the origin XXᵀ would lose the
        # digits.
        centre = np.median(dense(X), axis=0)
        products = betas @ (dense(X) - centre) @ (dense(X) - centre).T
        products += (dense(model.coef_) @ centre)[:, None]
    else:
        products = coefficients @ kernel_to_support(model, X, X).T
    if hasattr(model, "classes_"):
        return _classifier_violation(model, np.asarray(y), weights, betas, products)
    (beta,), (product,), (bias,) = betas, products, model.intercept_
    if name == "OneClassSVM":
        _assert_sum(beta, model.nu * weights.sum())
        return _excess(bias_interval(beta, -product, 0 * weights, weights), bias)
    _assert_sum(beta, 0.0)
    residual, bounds = y - product, np.where(weights > 0, model.C, 0.0) * weights
    if name == "SVR":
        return _excess(bias_interval(beta, residual, -bounds, bounds, model.epsilon), bias)
    return _nu_regression_violation(beta, residual, bounds, model.nu, bias)


def _classifier_violation(model, y, weights, betas, products):
    classes, worst = model.classes_, 0.0
    pairs = combinations(range(len(classes)), 2) if len(classes) > 2 else [(1, 0)]
    for pair, beta, product, bias in zip(pairs, betas, products, model.intercept_, strict=True):
        positive, negative = y == classes[pair[0]], y == classes[pair[1]]
        signs = 1.0 * positive - negative
        shares = weights * (model.class_weight_[list(pair)] @ [positive, negative])
        _assert_sum(beta, 0.0)
        if hasattr(model, "nu"):
            # Scaled to a margin of 1, it solves the C-SVC problem whose Σα is ν·C·Σweights.
            C, groups = np.abs(beta).sum() / (model.nu * shares.sum()), (positive, negative)
        else:
            C, groups = model.C, (positive | negative,)
        low, high = class_bounds(signs, C, shares)
        for rows in groups:
            interval = bias_interval(beta[rows], (signs - product)[rows], low[rows], high[rows])
            worst = max(worst, _excess(interval, bias))
    return worst


def _nu_regression_violation(beta, residual, bounds, nu, bias):
    spent = np.abs(beta).sum() / (nu * bounds.sum())
    assert spent <= 1 + 1e-9, "‖β‖₁ is over its budget"
    if spent < 1 - 1e-9:  # a slack constraint has the multiplier ε = 0
        return _excess(bias_interval(beta, residual, -bounds, bounds), bias)
    upper = bias_interval(np.maximum(beta, 0), residual, 0 * bounds, bounds)
    lower = bias_interval(np.minimum(beta, 0), residual, -bounds, 0 * bounds)
    middle = (upper[0] + lower[0]) / 2, (upper[1] + lower[1]) / 2
    return max(upper[0] - upper[1], lower[0] - lower[1], _excess(middle, bias))


def linear_problems(model, y, sample_weight=None):
    """For each plane of a LinearSVC or LinearSVR: the targets, and each row's factor on C."""
    weights = _weights(sample_weight, len(y))
    if not hasattr(model, "classes_"):
        return [(y, weights)]
    classes, given = model.classes_, model.class_weight or {}
    if given == "balanced":
        given = {name: weights.sum() / len(classes) / weights[y == name].sum() for name in classes}
    factors = np.array([given.get(label, 1.0) for label in y])
    if len(classes) == 2:
        return [(np.where(y == classes[1], 1.0, -1.0), weights * factors)]
    return [
        (np.where(y == name, 1.0, -1.0), weights * np.where(y == name, factors, 1.0))
        for name in classes
    ]


def linear_objective(model, X, y, sample_weight=None):
    """The primal objective of our or scikit-learn's LinearSVC or LinearSVR, over all planes."""
    planes, total = np.atleast_2d(model.coef_), 0.0
    biases = np.broadcast_to(model.intercept_, len(planes))
    if is_joint(model):
        assert len(planes) > 1, "two classes' weights are stored as their difference"
        own, scores = y[:, None] == model.classes_, X @ planes.T + biases
        loss = (scores + ~own).max(axis=1) - scores[own]
        penalty = np.square(planes).sum() + np.square(biases / model.intercept_scaling).sum()
        return 0.5 * penalty + _joint_bounds(model, y, sample_weight) @ loss
    problems = linear_problems(model, y, sample_weight)
    for w, b, (target, shares) in zip(planes, biases, problems, strict=True):
        scores = X @ w + b
        if hasattr(model, "classes_"):
            loss = np.maximum(0, 1 - target * scores)
        else:
            loss = np.maximum(0, np.abs(target - scores) - model.epsilon)
        loss = loss**2 if model.loss.startswith("squared") else loss
        w = np.append(w, b / model.intercept_scaling)
        total += (np.abs(w).sum() if is_l1(model) else 0.5 * w @ w) + model.C * shares @ loss
    return total


def is_joint(model):
    return getattr(model, "multi_class", None) == "crammer_singer"


def is_l1(model):
    return getattr(model, "penalty", None) == "l1" and not is_joint(model)


def _joint_bounds(model, y, weights):
    """Each row's bound is the one that it has in its own class's problem against the rest."""
    problems = linear_problems(model, y, weights)
    return model.C * sum(shares * (len(problems) == 1 or t > 0) for t, shares in problems)


def _joint_violation(model, X, y, weights):
    """LIBLINEAR's measure for Crammer and Singer's dual."""
    own, bounds = y[:, None] == model.classes_, _joint_bounds(model, y, weights)
    beta, coefficients = np.zeros(own.shape), model.dual_coef_.T
    beta[model.support_] = coefficients if own.shape[1] > 2 else coefficients * [-0.5, 0.5]
    limits = own * bounds[:, None]
    assert (beta <= limits).all()
    assert np.abs(beta.sum(axis=1)).max() <= 1e-10 * np.abs(beta).max(initial=1e-300)
    constant = model.fit_intercept * model.intercept_scaling**2
    losses = X @ (X.T @ beta) + constant * beta.sum(axis=0) + ~own
    return ((losses.max(axis=1)[:, None] - losses) * (beta < limits)).max()


def _l1_violation(model, X, y, weights):
    """The largest entry of the objective's least subgradient."""
    worst, scaling = 0.0, model.fit_intercept * model.intercept_scaling
    biases = np.broadcast_to(model.intercept_, len(model.coef_))
    for w, b, (target, shares) in zip(
        model.coef_, biases, linear_problems(model, y, weights), strict=True
    ):
        beta = 2 * model.C * shares * target * np.maximum(0, 1 - target * (X @ w + b))
        pull, w = np.append(X.T @ beta, scaling * beta.sum()), np.append(w, b)
        worst = max(worst, np.where(w == 0, np.abs(pull) - 1, np.abs(pull - np.sign(w))).max())
    return worst


def _linear_violation(model, X, y, weights):
    X, worst = X.astype(np.float64), 0.0
    if is_joint(model) or is_l1(model):
        return (_l1_violation if is_l1(model) else _joint_violation)(model, X, y, weights)
    constant = model.fit_intercept * model.intercept_scaling**2
    problems = linear_problems(model, y, weights)
    for coefficients, (target, shares) in zip(model.dual_coef_, problems, strict=True):
        beta, bounds = np.zeros(len(y)), model.C * shares
        beta[model.support_] = coefficients
        residual = target - X @ (X.T @ beta) - constant * beta.sum()
        if model.loss.startswith("squared"):
            residual -= beta / (2 * np.where(bounds > 0, bounds, 1))
            bounds = np.where(bounds > 0, np.inf, 0.0)
        box = class_bounds(target, bounds) if hasattr(model, "classes_") else (-bounds, bounds)
        least, greatest = bias_interval(beta, residual, *box, getattr(model, "epsilon", 0.0))
        worst = max(worst, least, -greatest)  # without the equality, the multiplier is zero
    return worst


def _excess(interval, bias):
    least, greatest = interval
    return max(least - greatest, least - bias, bias - greatest, 0.0)


def _weights(sample_weight, n):
    return np.ones(n) if sample_weight is None else np.asarray(sample_weight, np.float64)


def _assert_sum(beta, total):
    assert abs(beta.sum() - total) <= 1e-10 * np.abs(beta).sum(), "Σβ is not what it must be"


class Dual(NamedTuple):
    beta: np.ndarray
    bias: float
    objective: float


class Primal(NamedTuple):
    w: np.ndarray
    bias: float
    objective: float


def optimal_dual(K, target, low, high, *, epsilon=0.0, total=0.0, budget=None, class_sum=None):
    """Clarabel's maximum of tᵀβ − ε‖β‖₁ − ½βᵀKβ with Σβ = total and low ≤ β ≤ high.

    `budget` adds ‖β‖₁ ≤ budget, and `class_sum` makes the positive variables sum to it.
    """
    # One non-negative variable for each direction in which a β can leave zero.
    identity = sp.identity(len(K), format="csc")
    parts = sp.hstack([identity[:, high > 0], -identity[:, low < 0]]).tocsc()
    limits, signs = np.append(high[high > 0], -low[low < 0]), np.ravel(parts.sum(axis=0))
    unit, bounded = sp.identity(len(limits), format="csr"), np.isfinite(limits)
    equalities = [(signs[None], [total])]
    inequalities = [(-unit, np.zeros(len(limits))), (unit[bounded], limits[bounded])]
    if class_sum is not None:
        equalities.append((1.0 * (signs > 0)[None], [class_sum]))
    if budget is not None:
        inequalities.append((np.ones((1, len(limits))), [budget]))
    curvature = parts.T @ (parts.T @ K).T
    found = _minimise(curvature, epsilon - parts.T @ target, equalities, inequalities)
    return Dual(parts @ np.array(found.x), found.z[0], -found.obj_val)


def optimal_classifier(K, y, C=1.0, weights=1.0):
    """Clarabel's solution of the two-class dual."""
    return optimal_dual(K, y, *class_bounds(y, C, weights))


def optimal_primal(X, y, C=1.0, *, epsilon=None, squared=False, intercept_scaling=None):
    """Clarabel's minimum of ½‖w‖² + Σ C·loss: the hinge or, given `epsilon`, the tube's loss.

    C may be a vector. The bias is free if `intercept_scaling` is None, and absent if it is 0.
    """
    n, d = X.shape
    costs = np.broadcast_to(C, n).astype(np.float64)
    constant = 1.0 if intercept_scaling is None else intercept_scaling
    rows = sp.hstack([sp.csr_array(X), np.full((n, 1), constant)])
    slack = -sp.identity(n)
    inequalities = [(sp.hstack([sp.csr_array((n, d + 1)), slack]), np.zeros(n))]
    if epsilon is None:
        inequalities.append((sp.hstack([sp.diags(-1.0 * y) @ rows, slack]), -np.ones(n)))
    else:
        inequalities += [(sp.hstack([side * rows, slack]), side * y + epsilon) for side in (1, -1)]
    curvature = np.r_[np.ones(d), intercept_scaling is not None, 2 * costs * squared]
    linear = np.r_[np.zeros(d + 1), costs * (not squared)]
    found = _minimise(sp.diags(curvature), linear, [], inequalities)
    return Primal(np.array(found.x[:d]), found.x[d] * constant, found.obj_val)


def optimal_l1(X, y, costs, intercept_scaling):
    """Clarabel's minimum of ‖w‖₁ + Σ cost · hinge², over w's positive and negative parts and ξ."""
    signed = sp.diags(1.0 * y) @ sp.hstack(
        [sp.csr_array(X), np.full((len(y), 1), intercept_scaling)]
    )
    n, d = signed.shape
    inequalities = [
        (sp.hstack([-signed, signed, -sp.identity(n)]), -np.ones(n)),
        (-sp.identity(2 * d + n), np.zeros(2 * d + n)),
    ]
    curvature, linear = np.r_[np.zeros(2 * d), 2 * costs], np.r_[np.ones(2 * d), np.zeros(n)]
    found = _minimise(sp.diags(curvature), linear, [], inequalities)
    w = np.subtract(found.x[:d], found.x[d : 2 * d])
    return Primal(w[:-1], w[-1] * intercept_scaling, found.obj_val)


def optimal_crammer_singer(X, labels, costs, intercept_scaling):
    """Clarabel's minimum of ½ Σ‖w_k‖² + Σ cost · ξ, with ξ ≥ [k ≠ y] + (w_k − w_y)ᵀx for each k."""
    rows, n_classes = np.c_[dense(X), np.full(len(labels), intercept_scaling)], labels.max() + 1
    (n, d), own = rows.shape, np.eye(n_classes)[labels]
    inequalities = []
    for k, unit in enumerate(np.eye(n_classes)):
        contrasts = ((unit - own)[:, :, None] * rows[:, None, :]).reshape(n, -1)
        inequalities.append((sp.hstack([contrasts, -sp.identity(n)]), own[:, k] - 1))
    curvature, linear = (
        np.r_[np.ones(n_classes * d), np.zeros(n)],
        np.r_[np.zeros(n_classes * d), costs],
    )
    found = _minimise(sp.diags(curvature), linear, [], inequalities)
    w = np.reshape(found.x[: n_classes * d], (n_classes, d))
    return Primal(w[:, :-1], w[:, -1] * intercept_scaling, found.obj_val)


def hinge_objective(w, b, X, y, C=1.0):
    """½‖w‖² + C Σξ."""
    return 0.5 * w @ w + C * np.maximum(0, 1 - y * (X @ w + b)).sum()


def _minimise(curvature, linear, equalities, inequalities):
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    matrices, sides = zip(*equalities, *inequalities, strict=True)
    A, b = sp.vstack([sp.csr_array(each) for each in matrices]).tocsc(), np.concatenate(sides)
    cones = [
        clarabel.ZeroConeT(len(equalities)),
        clarabel.NonnegativeConeT(len(b) - len(equalities)),
    ]
    P = sp.triu(sp.csc_array(curvature), format="csc")
    found = clarabel.DefaultSolver(P, linear, A, b, cones, settings).solve()
    assert str(found.status) in ("Solved", "AlmostSolved"), found.status
    return found
