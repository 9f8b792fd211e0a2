"""Leave-one-out, by refitting only for support vectors.

Without a row whose α is zero, the solution on all the rows is still optimal. So only a support
vector's own problems are solved again, each from that solution.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from .._arrays import Array
from .._model.predictor import Predictor
from .._qp.runs import run_lengths, run_maxima, run_sums
from .._training.fit import Fits
from .._training.fitting import finish_batch
from .._training.formulations import Formulation
from .._training.local import LocalBackend
from .._training.problems import Problems
from .._training.scheduling import Job, batches, run_jobs
from .task import Folds, Split
from .trials import Solved, Trials
from .validation import Validation, for_validation, held_out_scores


def leaves_one_out(backend: LocalBackend, folds: Folds, grid: Sequence[Formulation]) -> bool:
    """Whether each fold's problems are those of all the rows, but for the bounds of one."""
    task, tests = folds.task, folds.tests
    return (
        len(folds) > 1
        and bool((run_lengths(folds.ends) == 1).all())
        and all(each.is_c_form and math.isfinite(each.C) for each in grid)
        and all(each.order is None for each in folds.splits)
        and (task.classes is None or task.class_weights is not None)
        and task.calibration_seed is None
        and folds.gamma_factors is None
        # Otherwise the answer would depend on its start, which has seen the row.
        and backend.kernel.is_semidefinite
        and backend.options.max_iter < 0
        and len(np.unique(tests)) == len(tests)
        and np.array_equal(folds.weights, task.weights * (np.arange(len(task.y)) != tests[:, None]))
    )


class LeaveOneOut:
    """Like `Validation`, for folds of which `leaves_one_out` holds. It first fits all the rows."""

    def __init__(self, backend: LocalBackend, folds: Folds, grid: Sequence[Formulation]) -> None:
        task, n_pairs, problems = (
            folds.task,
            folds.task.n_pairs,
            folds.problems(keeps_held_out=True),
        )
        everyone = Folds(task, [Split(np.arange(len(task.y)), folds.tests)])
        first = Validation(backend, everyone, grid, n_uses=len(folds))
        self._folds, self._whole = folds, first.trials(run_jobs(first.jobs))
        self._is_refitted, self.jobs = np.zeros((len(grid), len(folds) * n_pairs), bool), []
        works = backend.expected_work(problems.sizes)
        for point in self._whole.are_done[:, 0].nonzero()[0]:
            support, _, dual_coef, _ = self._whole.laid_out(point, 0)
            start = np.zeros((len(dual_coef), len(task.y)))
            start[:, support] = dual_coef
            numbers = _changed(folds, problems, self._whole.fits_of(point, 0), grid[point].C)
            self._is_refitted[point, numbers] = True
            backend.monitor.skip((len(folds) - 1) * n_pairs - len(numbers))
            refit = partial(_refit, problems.under(grid[point], start), folds, point)
            for each, work in batches(numbers, works[numbers]):
                self.jobs.append(Job(backend, partial(refit, each), work, len(each)))

    def trials(self, answers: Sequence[list[Solved]]) -> Trials:
        """What the jobs found within the limits."""
        whole, n_pairs = self._whole, self._folds.task.n_pairs
        scores = np.zeros((len(whole.grid), len(self._folds), n_pairs))
        for block in whole.blocks() if n_pairs > 1 else ():
            scores[block.points] = block.scores
        # The solver's own scores may keep float32's errors, in rows that are far from a bound.
        X, n_threads = whole.backend.take(self._folds.tests), whole.backend.options.n_threads
        for point in whole.are_done[:, 0].nonzero()[0] if n_pairs == 1 else ():
            scores[point] = Predictor(whole.model(point, 0)).scores(X, n_threads)
        refits = [each for answer in answers for each in answer]
        for points, numbers, _, found in refits:
            scores[points, numbers // n_pairs, numbers % n_pairs] = found
        earlier = whole.fits, np.where(self._is_refitted.reshape(scores.shape), -1, whole.index)
        trials = Trials(whole.backend, self._folds, whole.grid, refits, whole.n_shared, earlier)
        trials.scores = scores
        return trials


def _changed(folds: Folds, problems: Problems, fits: Fits, C: float) -> Array:
    """The numbers of the problems whose solution changes without their fold's row, pair by pair."""
    task, n_pairs = folds.task, folds.task.n_pairs
    fold_of, pairs = np.full(len(task.y), -1), np.arange(n_pairs).repeat(run_lengths(fits.ends))
    fold_of[folds.tests] = np.arange(len(folds))
    is_changed, is_tested = np.zeros((n_pairs, len(folds)), bool), fold_of[fits.ids] >= 0
    is_changed[pairs[is_tested], fold_of[fits.ids[is_tested]]] = True
    # Without a free support vector, other rows set the limits between which the bias lies.
    bounds = C * task.weights * (1 if task.class_weights is None else task.class_weights[task.y])
    is_free = np.abs(fits.beta) < (1 - 1e-9) * bounds[fits.ids]
    is_free &= np.abs(fits.beta) > 1e-9 * run_maxima(np.abs(fits.beta), fits.ends)[pairs]
    lacking = (run_sums(is_free, fits.ends) == 0).nonzero()[0]
    labels = 0 if task.classes is None else task.y[folds.tests]
    first, second = problems.pairs.classes(lacking)
    is_changed[lacking] |= (first[:, None] == labels) | (second[:, None] == labels)
    pairs, numbers = (is_changed & folds.are_trained.T).nonzero()
    return numbers * n_pairs + pairs


def _refit(
    problems: Problems, folds: Folds, point: int, numbers: Array, backend: LocalBackend
) -> list[Solved]:
    if not backend.monitor.seconds_left():
        return []
    backend = for_validation(backend)
    problem = problems.build(numbers, backend.rough_scores)
    fits, problem, result = finish_batch(
        backend, problems, numbers, problem, backend.solve(problem)
    )
    is_held_out = problem.ids == problem.each(folds.tests[numbers // folds.task.n_pairs])
    rows = is_held_out.nonzero()[0] - (problem.ends - problem.sizes)
    scores = held_out_scores(problems, problem, result, rows, np.arange(1, len(rows) + 1))
    return [Solved(np.full(len(numbers), point), numbers, fits, scores)]
