"""Builds a model's problems in batches, has the backend solve them, and keeps the support."""

from functools import partial
from typing import Any

import numpy as np

from .._arrays import Array
from .._qp.problem import Problem
from .._qp.report import Report
from .._qp.result import Result
from .backend import Backend
from .calibration import N_FOLDS, calibrate
from .fit import Collector, Fits, not_begun, support_of
from .problems import Problems
from .scheduling import Job, batches, run_jobs
from .stopping import with_samples


def fit_problems(backend: Backend, problems: Problems) -> tuple[Any, Report]:
    """The model, and the report on all its problems."""
    sizes = problems.sizes
    backend.monitor.expect(len(sizes))
    backend, n_shared = backend.for_models_of(len(sizes)), 0
    if len(sizes) > 1:
        n_uses = 1 if problems.folds is None else 1 + N_FOLDS
        n_shared = backend.share_matrix(problems.pairs.members, sizes, n_uses)
    solved = solve_problems(backend, problems, np.arange(len(sizes)))
    if n_shared:
        solved.reports.rows["kernel_values"][0] += n_shared
    fits = with_samples(backend, problems, solved, solve_problems)
    model = problems.model(backend, fits, None if fits is solved else solved)
    return model, fits.reports.total(backend.monitor.seconds())


def solve_problems(backend: Backend, problems: Problems, numbers: Array) -> Fits:
    """Solve some of the problems, side by side if that is quicker."""
    if len(numbers) == 1:
        return solve_batch(problems, numbers, backend)
    sizes = problems.sizes[numbers]
    parts = batches(np.arange(len(numbers)), backend.expected_work(sizes))
    if len(parts) == 1:
        return solve_batch(problems, numbers, backend)
    collector = Collector(sizes, problems.folds is not None)

    def solve(first: int, end: int, own: Backend) -> None:
        collector.put(first, solve_batch(problems, numbers[first:end], own))

    jobs = [
        Job(backend, partial(solve, each[0], each[-1] + 1), work, len(each)) for each, work in parts
    ]
    run_jobs(jobs)
    return collector.fits()


def solve_batch(problems: Problems, numbers: Array, backend: Backend) -> Fits:
    """Build some problems, solve them and finish them."""
    if problems.start is None and len(problems.sizes) > 1 and not backend.monitor.seconds_left():
        return not_begun(backend, len(numbers), problems.folds is not None)
    problem = problems.build(numbers, backend.rough_scores)
    return finish_batch(backend, problems, numbers, problem, backend.solve(problem))[0]


def finish_batch(
    backend: Backend, problems: Problems, numbers: Array, problem: Problem, result: Result
) -> tuple[Fits, Problem, Result]:
    """What a model keeps of a result, and the problem and the result in the model's own terms."""
    tol, sigmoids = backend.options.tol, None
    problem, result = problems.formulation.finish(problem, result, tol, backend.largest_value)
    if calibration := problems.calibration(numbers, problem):
        sigmoids, result = calibrate(backend, problem, result, *calibration)
    backend.monitor.finished(result.reports)
    return support_of(backend, problem, result, sigmoids), problem, result
