"""Builds each of a model's problems, has the backend solve it, and keeps the support."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from .._arrays import Array
from .._qp.problem import Problem
from .._qp.report import Report, combine_reports
from .._qp.result import Result
from .backend import Backend
from .calibration import calibrate
from .fit import Fit, support_of
from .formulations import Formulation
from .local import LocalBackend
from .one_vs_one import OneVsOne
from .problems import Problems
from .scheduling import Job, run_jobs
from .stopping import with_samples

_CALL_ROWS = 50  # even an empty problem costs as much as one of this many rows


def fit_problems(backend: Backend, problems: Problems) -> tuple[list[Fit], Report]:
    """A fit for each problem, and the report on them all."""
    backend.monitor.expect(problems.count)
    fits = solve_problems(backend, problems, range(problems.count))
    fits = with_samples(backend, problems, fits, solve_problems)
    return fits, combine_reports([fit.report for fit in fits], backend.monitor.seconds())


def solve_problems(backend: Backend, problems: Problems, numbers: Sequence[int]) -> list[Fit]:
    """Solve some of the problems, side by side if that is quicker."""
    if len(numbers) == 1:
        return [solve_problem(problems, numbers[0], backend)]
    if isinstance(problems, OneVsOne) and (jobs := _batch_jobs(backend, problems, numbers)):
        return [fit for fits in run_jobs(jobs) for fit in fits]
    return run_jobs(
        [Job(backend, partial(solve_problem, problems, k), problems.job_size(k)) for k in numbers]
    )


def solve_problem(problems: Problems, number: int, backend: Backend) -> Fit:
    """Build one problem, solve it and finish it."""
    if problems.start is None and problems.count > 1 and not backend.monitor.seconds_left():
        return _not_begun(backend)
    ids, formulation = problems.rows(number), problems.formulation
    problem = formulation.build(ids, *problems.terms(number, ids), backend.rough_scores)
    if problems.start is not None:
        problem = formulation.warm_start(problem, problems.start_of(number, problem.ids))
    result = backend.solve(problem)
    return finish_problem(backend, formulation, problem, result, problems.folds, problems.weights)


def finish_problem(
    backend: Backend,
    formulation: Formulation,
    problem: Problem,
    result: Result,
    folds: Array | None,
    weights: Array,
) -> Fit:
    """What a model keeps of a result, with a sigmoid if there are `folds` of all the rows."""
    problem, result = formulation.finish(
        problem, result, backend.options.tol, backend.largest_value
    )
    sigmoid = None
    if folds is not None:
        sigmoid, result = calibrate(
            backend, problem, result, folds[problem.ids], weights[problem.ids]
        )
    # The linear estimators' `coef_` is dense even for sparse rows.
    fit = support_of(problem, result, backend.is_sparse and problem.intercept is None)
    fit.sigmoid = sigmoid
    backend.monitor.finished(result.report)
    return fit


def _batch_jobs(backend: Backend, problems: OneVsOne, numbers: Sequence[int]) -> list[Job]:
    """If the pairs are many, small and plain: a job for all those that share their first class."""
    formulation, size = problems.formulation, max(problems.pairs.sizes)
    if not (
        isinstance(backend, LocalBackend)
        and not backend.kernel.type.is_linear
        and formulation.is_c_form
        and math.inf > formulation.C
        and problems.folds is None
        and problems.start is None
        and len(numbers) > 2
        and size <= backend.options.sizes.batched
    ):
        return []
    groups = [list(own) for _, own in groupby(numbers, lambda k: problems.pairs.all[k][0])]
    solve, size = partial(_solve_batch, problems), size + _CALL_ROWS
    return [Job(backend, partial(solve, own), size * math.sqrt(len(own))) for own in groups]


def _solve_batch(problems: OneVsOne, numbers: list[int], backend: LocalBackend) -> list[Fit]:
    """The fits that `solve_problem` would give, without returning to Python in between."""
    if not backend.monitor.seconds_left():
        return [_not_begun(backend) for _ in numbers]
    ids, ends = problems.pairs.joined(numbers)
    problem = problems.formulation.build(
        ids, *problems.terms(numbers[0], ids), backend.rough_scores
    )
    beta, results = backend.solve_many(problem, ends)
    used = beta.nonzero()[0]
    ids, beta, cuts = ids[used], beta[used], pairwise([0, *used.searchsorted(ends).tolist()])
    backend.monitor.finished(*(each.report for each in results))
    return [
        Fit(ids[a:b], beta[a:b], r.bias, None, r.report, r.tolerance, r.zero > 0, r.work)
        for (a, b), r in zip(cuts, results, strict=True)
    ]


def _not_begun(backend: Backend) -> Fit:
    """Stands in until a sample is fitted, since even a problem that stops at once takes time."""
    method = "newton" if backend.kernel.type.is_linear else "smo"
    report = Report(backend.monitor.status, method, 0, math.inf, None, -math.inf, None, 0.0)
    return Fit(np.zeros(0, np.intp), np.zeros(0), 0.0, None, report, 0.0, False, 0.0)
