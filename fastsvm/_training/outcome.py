"""Tells the user why a fit did not converge."""

import math
import os
import sys
import warnings
from typing import Any

import numpy as np

from .._arrays import Array, is_sparse
from .._columns import in_columns, used_columns
from .._forks import import_late
from .._kernel.kernel import Kernel
from .._qp.report import Report
from .._qp.result import STOPPED

_REASONS = {
    "max_iter": "reached max_iter",
    "max_time": "reached max_time",
    "callback": "was stopped by its callback",
    "precision_limit": "reached the limit of float64's precision",
    "stalled": "stopped making progress",
    "imprecise_alpha": "found the optimal w and b, but float64 cannot carry them through alpha",
}
CLASSIFIER_REMEDY = (
    "No function of these features pays for itself: weigh a rare class up, as with "
    'class_weight="balanced", scale the features, or try another kernel.'
)
REGRESSOR_REMEDY = (
    "Either every target lies within epsilon of one value, or no function of these features "
    "lowers the loss: lower epsilon, scale the features and targets, or try another kernel."
)
ONE_CLASS_REMEDY = (
    "The rows surround the origin of the kernel's feature space, so all count as inliers: use the "
    "RBF kernel, or do not centre the features."
)
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn_unless_converged(
    report: Report, tol: float, X: Any, kernel: Kernel, is_sampled: bool = False
) -> None:
    """Give a ConvergenceWarning that says why the fit stopped and how far it got."""
    if report.converged:
        return
    ConvergenceWarning = import_late("sklearn.exceptions").ConvergenceWarning

    message = f"The solver {_REASONS[report.status]} after {report.iterations} iterations. "
    if is_sampled:
        message += "A fit to a sample of the rows predicts better than what it had, and stands in. "
    if report.violation == math.inf:
        message += "The KKT violation was not measured"
    else:
        message += f"The KKT violation is {report.violation:.3g} (tol={tol:g})"
    if report.gap is not None:
        message += (
            f" and the duality gap is {report.gap:.3g} (primal objective {report.primal:.6g})"
        )
    if report.violation <= tol:
        message += (
            ", but solving to the scale of the scores, the final check or the calibration of "
            "probabilities was cut short"
            if report.status in STOPPED
            else ", but rounding could put a recomputed violation above tol"
        )
    cause = _scale_problem(X, kernel)
    if cause is None and report.status not in STOPPED:
        cause = "C is probably too large, or tol too small, for the scale of the kernel's values"
    _warn(f"{message}. {cause}." if cause else f"{message}.", ConvergenceWarning)


def warn_of_zero_optimum(is_zero: Array | None, remedy: str) -> None:
    """Give a UserWarning if the optimum is w = 0 for any of a model's scores."""
    if is_zero is None or not is_zero.any():
        return
    where, scores = "", "every point gets the same score"
    if len(is_zero) > 1:
        where = f" in {is_zero.sum()} of {len(is_zero)} problems"
        scores = "their scores are constant"
    _warn(f"The optimum is w = 0{where}, to within rounding, so {scores}. {remedy}", UserWarning)


def _warn(message: str, category: type[Warning]) -> None:
    """The warning points at the first caller outside the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, level)


def _scale_problem(X: Any, kernel: Kernel) -> str | None:
    """Under the kernels that grow with the features, names a column whose scale is off."""
    if kernel.type.is_bounded or not kernel.type.has_features or X is None:
        return None
    sample = X[:: 1 + X.shape[0] // 1000]
    columns = used_columns(sample)
    sizes = abs(sample if columns is None else in_columns(sample, columns)).max(axis=0)
    sizes = np.ravel(sizes.toarray() if is_sparse(sizes) else sizes).astype(np.float64)
    worst, used = int(sizes.argmax()), np.sort(sizes[sizes > 0])
    column = worst if columns is None else columns[worst]
    typical = used[(len(used) - 1) // 2] if len(used) else 0.0
    if sizes[worst] > 100 * typical:
        return (
            f"The likely cause is the scale of column {column}, which reaches {sizes[worst]:.3g} "
            f"where a typical column reaches {typical:.3g}: standardise the features"
        )
    if sizes[worst] > 100:
        return (
            f"The likely cause is the scale of the features (column {column} reaches "
            f"{sizes[worst]:.3g}): standardise them"
        )
    return None
