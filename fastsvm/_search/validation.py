"""Cross-validates many values of C (and ε) under one kernel.

Each problem's values of C form a path, along which one solution is the start of the next. No fold
starts from another's solution, which has seen its validation rows.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._qp.problem import Problem
from .._qp.result import Result
from .._qp.runs import run_lengths, select_runs
from .._training.calibration import N_FOLDS
from .._training.fitting import finish_batch
from .._training.formulations import Formulation, scaled_bounds
from .._training.local import LocalBackend
from .._training.pairs import Pairs
from .._training.problems import Problems
from .._training.scheduling import Job, batches
from .._training.storage import suits_storing
from .task import Folds
from .trials import Solved, Trials


class _Path(NamedTuple):
    """Points of the grid that differ only in C, which rises. `formulation` has a C of 1."""

    formulation: Formulation
    points: Array
    Cs: Array


class Validation:
    """Run `jobs`, perhaps among other kernels', and give their answers to `trials`."""

    def __init__(
        self, backend: LocalBackend, folds: Folds, grid: Sequence[Formulation], n_uses: int = 1
    ) -> None:
        """`n_uses` counts later solutions on the same rows too, which may share their values."""
        self._backend, self._folds, self._grid, task = backend, folds, grid, folds.task
        self._paths, self._with_held_out = _paths(grid), folds.problems(keeps_held_out=True)
        # With more classes, a pair's problem lacks the other classes' validation rows.
        self._gives_scores = task.n_pairs == 1
        self._problems = (
            self._with_held_out if self._gives_scores else folds.problems(keeps_held_out=False)
        )
        numbers = np.flatnonzero(folds.are_trained)
        sizes, n_uses = self._problems.sizes[numbers], n_uses * len(self._paths)
        n_uses *= 1 if task.calibration_seed is None else 1 + N_FOLDS
        labels = np.zeros(len(task.y), np.intp) if task.classes is None else task.y
        ids = Pairs(labels, max(task.n_classes, 2), folds.involved).members
        may_score = len(ids) <= backend.options.sizes.small_shared and not self._gives_scores
        has_factors = folds.gamma_factors is not None
        self._n_shared = backend.share_matrix(
            ids, sizes, n_uses, may_score or has_factors, has_factors
        )

        is_small, self.jobs = sizes <= backend.most_small_rows, []
        works = len(grid) * backend.expected_work(sizes)
        for each, work in batches(numbers[is_small], works[is_small]):
            solve = partial(self._solve, self._problems, [each], False)
            self.jobs.append(Job(backend, solve, work, len(each) * len(grid)))
        large = numbers[~is_small]
        for pair in np.unique(large % task.n_pairs) if len(large) else ():
            self.jobs += self._large_jobs(large[large % task.n_pairs == pair])

    def _large_jobs(self, numbers: Array) -> list[Job]:
        """For one pair of classes. Its folds share costly kernel values, or else get a job each."""
        backend, size, folds = (
            self._backend,
            self._with_held_out.sizes[numbers[0]],
            list(numbers[:, None]),
        )
        work = len(self._grid) * float(
            backend.expected_work(self._with_held_out.sizes[numbers[:1]])[0]
        )
        # With permuted labels, a pair of several classes has other rows in each fold.
        has_same_rows = self._gives_scores or self._folds.splits[-1].order is None
        may_share = has_same_rows and self._grid[0].is_c_form and not backend.kernel.type.is_linear
        is_costly, stores = may_share and backend.packed().rows.worth_caching, False
        # A lone pair's folds gain more from a thread each than from sharing cheap values.
        if is_costly or (may_share and not self._gives_scores):
            widest = self._with_held_out.under(
                min(self._grid, key=lambda each: (each.C, each.epsilon))
            )
            build = partial(widest.build, folds[0], backend.rough_scores)
            stores = suits_storing(backend, build, size, len(folds) * len(self._grid))
        if is_costly or stores:
            return [
                Job(
                    backend,
                    partial(self._solve, self._with_held_out, folds, stores),
                    len(folds) * work,
                )
            ]
        return [
            Job(backend, partial(self._solve, self._problems, [each], False), work)
            for each in folds
        ]

    def _solve(
        self, problems: Problems, calls: list[Array], stores_matrix: bool, backend: LocalBackend
    ) -> list[Solved]:
        """Each call's problems, at every point of the grid."""
        backend, found = for_validation(backend, stores_matrix), []
        for numbers, (formulation, points, Cs) in product(calls, self._paths):
            if not backend.monitor.seconds_left():
                break
            own, points = problems.under(formulation), np.tile(points, len(numbers))
            numbers = numbers.repeat(len(Cs))
            problem = _along(own.build(numbers, backend.rough_scores), Cs)
            folds = numbers // self._folds.task.n_pairs
            if self._folds.gamma_factors is not None:
                problem = problem._replace(gamma_factor=self._folds.gamma_factors[folds])
            fits, problem, result = finish_batch(
                backend, own, numbers, problem, backend.solve(problem)
            )
            scores = None
            if self._gives_scores:
                places, ends = select_runs(self._folds.ends, folds)
                rows = problem.ids[: problem.ends[0]].searchsorted(self._folds.tests[places])
                scores = held_out_scores(own, problem, result, rows, ends)
            found.append(Solved(points, numbers, fits, scores))
        return found

    def trials(self, answers: Sequence[list[Solved]]) -> Trials:
        """What the jobs found within the limits."""
        solved = [each for answer in answers for each in answer]
        trials = Trials(self._backend, self._folds, self._grid, solved, self._n_shared)
        if self._gives_scores:
            trials.scores = np.zeros((len(self._grid), len(self._folds.tests), 1))
            for points, numbers, _, scores in solved:
                places, ends = select_runs(self._folds.ends, numbers)
                trials.scores[points.repeat(run_lengths(ends)), places, 0] = scores
        return trials


def for_validation(backend: LocalBackend, stores_matrix: bool = False) -> LocalBackend:
    """The backend for one job, whose solutions only guide a choice."""
    backend.forget_last_problem()
    options = {"verifies": False, "keeps_history": False, "stores_matrix": stores_matrix}
    return backend.variant(backend.options._replace(**options))  # type: ignore[arg-type]


def held_out_scores(
    problems: Problems, problem: Problem, result: Result, rows: Array, ends: Array
) -> Array:
    """A model's scores at some places within each problem, given in a run for each."""
    lengths = run_lengths(ends)
    places = rows + (problem.ends - problem.sizes).repeat(lengths)
    scores = problem.target[places] - result.residual[places]
    scores += (result.biases[:, 0] + problem.level).repeat(lengths)
    return -scores if problems.n_classes == 2 else scores  # positive for the second of two classes


def _paths(grid: Sequence[Formulation]) -> list[_Path]:
    """The widest tube comes first, since it is the quickest."""
    paths, members = [], defaultdict(list)
    for point in sorted(range(len(grid)), key=lambda k: (-grid[k].epsilon, grid[k].C)):
        each = grid[point]
        members[replace(each, C=1.0) if each.is_c_form and math.isfinite(each.C) else each].append(
            point
        )
    for formulation, points in members.items():
        if len(points) == 1:
            paths.append(_Path(grid[points[0]], np.array(points), np.ones(1)))
        else:
            paths.append(
                _Path(formulation, np.array(points), np.array([grid[k].C for k in points]))
            )
    return paths


def _along(problem: Problem, Cs: Array) -> Problem:
    """From problems that come once for each C, with bounds for a C of 1, those of a path."""
    if len(Cs) == 1:
        return problem
    scaled_bounds(Cs[-1], np.maximum(problem.high, -problem.low))  # which refuses too large a C
    count = len(problem.ends) // len(Cs)
    factors, growth = problem.each(np.tile(Cs, count)), np.append(0, Cs[1:] / Cs[:-1])
    return problem._replace(
        low=problem.low * factors, high=problem.high * factors, growth=np.tile(growth, count)
    )
