"""Tells the user why a fit did not converge."""

from __future__ import annotations

import os
import sys
import warnings
from typing import Any

import numpy as np

from .._arrays import is_sparse
from .._forks import import_late
from .._kernel.kernel import Kernel
from .._solvers.report import Report

_REASONS = {
    "max_iter": "reached max_iter",
    "max_time": "reached max_time",
    "callback": "was stopped by its callback",
    "precision_limit": "reached the limit of float64's precision",
    "stalled": "stopped making progress",
    "imprecise_alpha": "found the optimal w and b, but float64 cannot carry them through alpha",
}
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn_unless_converged(report: Report, tol: float, X: Any, kernel: Kernel) -> None:
    """Give a ConvergenceWarning that says why the fit stopped and how far it got."""
    if report.converged:
        return
    ConvergenceWarning = import_late("sklearn.exceptions").ConvergenceWarning

    message = (
        f"The solver {_REASONS[report.status]}. After {report.iterations} iterations the KKT "
        f"violation is {report.violation:.3g} (tol={tol:g})"
    )
    if report.gap is not None:
        message += (
            f" and the duality gap is {report.gap:.3g} (primal objective {report.primal:.6g})"
        )
    was_stopped = report.status in ("max_iter", "max_time", "callback")
    if report.violation <= tol:
        message += (
            ", but the final check or the calibration of probabilities was cut short"
            if was_stopped
            else ", but rounding could put a recomputed violation above tol"
        )
    cause = _scale_problem(X, kernel)
    if cause is None and not was_stopped:
        cause = "C is probably too large, or tol too small, for the scale of the kernel's values"
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(f"{message}. {cause}." if cause else f"{message}.", ConvergenceWarning, level)


def _scale_problem(X: Any, kernel: Kernel) -> str | None:
    """Under the kernels that grow with the features, names a column whose scale is off."""
    if kernel.name not in ("linear", "poly") or X is None:
        return None
    sample = X[:: 1 + X.shape[0] // 1000]
    sizes = abs(sample).max(axis=0)
    sizes = np.ravel(sizes.toarray() if is_sparse(sizes) else sizes).astype(np.float64)
    worst, used = int(sizes.argmax()), np.sort(sizes[sizes > 0])
    typical = used[(len(used) - 1) // 2] if len(used) else 0.0
    if sizes[worst] > 100 * typical:
        return (
            f"The likely cause is the scale of column {worst}, which reaches {sizes[worst]:.3g} "
            f"where a typical column reaches {typical:.3g}: standardise the features"
        )
    if sizes[worst] > 100:
        return (
            f"The likely cause is the scale of the features (column {worst} reaches "
            f"{sizes[worst]:.3g}): standardise them"
        )
    return None
