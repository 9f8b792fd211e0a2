"""`fastsvm.solve`: the dual of the two-class SVM."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Matrix, dense, n_rows
from .._checks import as_signs, as_vector, as_weights, check_two_classes
from .._kernel.kernel import Kernel
from .._qp.problem import Problem, one_run
from .._qp.report import Report
from .._training.formulations import Classification, Terms, warm_started
from .._training.inputs import as_inputs, resolve_kernel
from .._training.linear import local_backend
from .._training.monitor import Monitor
from .._training.outcome import CLASSIFIER_REMEDY, warn_of_zero_optimum, warn_unless_converged
from .._training.parameters import check_parameters, solver_options


@dataclass(frozen=True, eq=False)
class Solution:
    """The answer of `solve`.

    Attributes
    ----------
    alpha : ndarray of shape (n_samples,)
        The dual variables.
    bias : float
        b in f(x) = Σ αᵢyᵢK(xᵢ, x) + b.
    support : ndarray
        The rows whose α is positive, in ascending order.
    weights : ndarray of shape (n_features,) or None
        w, under the linear kernel. It is optimal even where float64 cannot carry it through α.
    report : Report
        How the solver ended.
    """

    alpha: Array
    bias: float
    support: Array
    weights: Array | None
    report: Report


def solve(
    X: Matrix,
    y: ArrayLike,
    C: float = 1.0,
    *,
    kernel: str | Callable[[Any, Any], Any] = "linear",
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-3,
    method: str = "auto",
    alpha: ArrayLike | None = None,
    shrinking: bool = True,
    cache_size: float | None = None,
    max_iter: int = -1,
    max_time: float | None = None,
    callback: Callable[[Report], Any] | None = None,
    verbose: int = False,
    n_jobs: int | None = None,
) -> Solution:
    """Maximise Σαᵢ − ½ ΣΣ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ) subject to Σαᵢyᵢ = 0 and 0 ≤ αᵢ ≤ C.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
        Labels, each -1 or +1.
    C : float
        The bound on α. `math.inf` is the hard margin.
    method : {"auto", "smo"}
        "smo" always runs the SMO core. "auto" may choose a linear method under the linear kernel.
    alpha : array, optional
        A start, such as an earlier solution. It is repaired if it is infeasible, and may be
        shorter than y if rows were appended.

    The other parameters are those of `fastsvm.SVC`. If a limit stops the solver, α is as far as it
    got: feasible, and a start for another call.

    Raises
    ------
    NotSeparableError
        If C is infinite and no margin can be resolved.
    """
    check_parameters("solve", locals())
    X, resolved, problem = build_problem(X, y, C, kernel, gamma, degree, coef0, sample_weight)
    if alpha is not None:
        length = min(len(np.atleast_1d(np.asarray(alpha))), n_rows(X))
        start = np.pad(as_vector(alpha, "alpha", length), (0, n_rows(X) - length))
        problem = warm_started(problem, start[problem.ids] * problem.target)
    options = solver_options(tol, max_iter, shrinking, cache_size, n_jobs, method)
    with (
        Monitor(tol, max_time, callback, verbose) as monitor,
        local_backend(X, resolved, options, monitor) as backend,
    ):
        result = backend.solve(problem)
        monitor.finished(result.reports)
        w = result.weights[0]
        if w is None and resolved.type.is_linear:
            w = backend.combine(problem.ids, result.beta * (result.zero == 0))
    report = result.report
    warn_unless_converged(report, tol, X, resolved)
    warn_of_zero_optimum(result.zero > 0, CLASSIFIER_REMEDY)
    found = np.zeros(n_rows(X))
    found[problem.ids] = np.abs(result.beta)
    w = None if w is None else dense(backend.as_row(w, may_be_dense=True))[0]
    return Solution(found, float(result.biases[0, 0]), np.flatnonzero(found), w, report)


def build_problem(
    X: Any, y: Any, C: float, kernel: Any, gamma: Any, degree: int, coef0: float, sample_weight: Any
) -> tuple[Any, Kernel, Problem]:
    """The validated rows, the kernel, and the problem over the rows with a positive weight."""
    X = as_inputs(X, kernel)
    signs, weights = as_signs(y, n_rows(X)), as_weights(sample_weight, n_rows(X))
    ids = np.flatnonzero(weights)
    signs = signs[ids]
    check_two_classes(1 + (signs.min() < signs.max()), sample_weight is not None)
    problem = Classification(float(C)).build(Terms(ids, one_run(ids), signs, weights[ids]))
    return X, resolve_kernel(X, weights, kernel, gamma, degree, coef0), problem
