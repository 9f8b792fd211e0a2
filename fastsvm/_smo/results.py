"""From the arrays that the solver returns to a `Result` for each problem."""

import math

from .._arrays import Array
from .._qp.report import Report
from .._qp.result import Result
from .solver import STATUSES


def results_of(
    arrays: tuple[Array, Array, Array, Array], ends: Array, has_primal: bool
) -> list[Result]:
    """Their vectors and histories are views of the arrays."""
    beta, residual, endings, history = arrays
    results, first, first_moment = [], 0, 0
    for end, ending in zip(ends.tolist(), endings.tolist(), strict=True):
        (
            status, n_steps, violation, dual, gap, seconds, n_computed, n_reused, bytes_held,
            history_end, tolerance, zero, work, noise, squared_norm, bias, second_bias,
        ) = ending  # fmt: skip
        report = Report(
            STATUSES[int(status)], "smo", int(n_steps), violation,
            dual + gap if has_primal else None, dual, gap if has_primal else None, seconds,
            int(n_computed), int(n_reused), int(bytes_held),
            history[first_moment : int(history_end)],
        )  # fmt: skip
        if not math.isfinite(dual + bias) and report.converged:
            report.status = "precision_limit"  # NaN passes every comparison unseen
        results.append(Result(
            beta[first:end], residual[first:end], (bias, second_bias), squared_norm, report, noise,
            tolerance, zero, work,
        ))  # fmt: skip
        first, first_moment = end, int(history_end)
    return results
