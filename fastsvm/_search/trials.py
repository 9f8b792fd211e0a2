"""The solutions of some folds under one kernel, and their scores on the validation rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._lazy import cached_property
from .._model.expansion import expand
from .._model.model import Model
from .._model.predictor import Predictor
from .._qp.report import Report
from .._qp.result import explicit, joined, taken
from .._qp.runs import run_lengths, run_sums, select_runs
from .._training.fit import Fits, assemble, laid_out, not_begun
from .._training.formulations import Formulation
from .._training.local import LocalBackend
from .task import Folds

# Models share a pass over the kernel values while weighing those costs less than computing them.
_SHARED_OUTPUTS = 32
_BLOCK_SCORES = 2**20  # 8 MB


class Solved(NamedTuple):
    """Some problems' points in the grid, numbers and solutions, and any held-out rows' scores."""

    points: Array
    numbers: Array
    fits: Fits
    scores: Array | None


class Block(NamedTuple):
    """Scores by point, validation row and pair, for folds that train on the same classes."""

    points: Array
    folds: Array
    scores: Array


class Trials:
    """`index` has the place in `fits` for each point, fold and pair, or −1 if that is unsolved.

    `n_shared` counts the kernel values that were computed for all the problems together. `earlier`
    has solutions, and their index, which stand wherever `solved` has none.
    """

    def __init__(
        self,
        backend: LocalBackend,
        folds: Folds,
        grid: Sequence[Formulation],
        solved: Sequence[Solved],
        n_shared: int,
        earlier: tuple[Fits, Array] | None = None,
    ) -> None:
        self.backend, self.folds, self.grid, self.n_shared = backend, folds, grid, n_shared
        self.scores: Array | None = None  # those of all the folds as one block, if they are known
        shape = len(grid), len(folds), folds.task.n_pairs
        first, self.index = earlier or (
            not_begun(backend, 0, folds.task.calibration_seed is not None),
            np.full(shape, -1),
        )
        self.fits, count = joined([first, *(each.fits for each in solved)]), len(first.ends)
        for points, numbers, fits, _ in solved:
            places = np.where(
                fits.reports.have("max_time", "callback"), -1, count + np.arange(len(points))
            )
            self.index.reshape(len(grid), -1)[points, numbers] = places
            count += len(points)
        self.index[:, ~folds.are_trained] = -1
        self.are_done = ((self.index >= 0) == folds.are_trained).all(axis=2)

    def sums(self, values: Array) -> Array:
        """From a value for each of `fits`, the sum for each point and fold."""
        return np.append(values, 0).take(self.index).sum(axis=2)

    def seconds(self) -> Array:
        """The time of each point and fold. Those that share a solution share its time."""
        n_uses = np.bincount(self.index.ravel() + 1, minlength=len(self.fits.ends) + 1)[1:]
        return self.sums(self.fits.reports.rows["seconds"] / np.maximum(n_uses, 1))

    def report(self) -> Report | None:
        """The report on the finished trials, if there are any."""
        is_used = np.zeros(len(self.fits.ends) + 1, bool)
        is_used[self.index[self.are_done]] = True
        if not len(used := is_used[:-1].nonzero()[0]):
            return None
        report = self.fits.reports.take(used).total(0.0)
        return replace(report, kernel_values=report.kernel_values + self.n_shared, parts=())

    def fits_of(self, points: Array | int, fold: int) -> Fits:
        """The solutions of some points, for each pair that the fold trains on."""
        return taken(self.fits, self.index[points, fold][..., self.folds.are_trained[fold]].ravel())

    def laid_out(self, points: Array | int, fold: int) -> tuple[Array, Array, Array, Array]:
        """The support, n_support, dual_coef and intercept, with those of several points stacked."""
        return laid_out(self.fits_of(points, fold), *self._classes(fold))

    def model(self, point: int, fold: int) -> Model:
        """One whole model."""
        model = assemble(self.backend, self.fits_of(point, fold), *self._classes(fold))
        return replace(
            model, kernel=replace(model.kernel, gamma=model.kernel.gamma * self._gamma_factor(fold))
        )

    def _gamma_factor(self, fold: int) -> float:
        return 1.0 if self.folds.gamma_factors is None else float(self.folds.gamma_factors[fold])

    def _classes(self, fold: int) -> tuple[Array | None, int]:
        """The rows' numbers among the classes that a fold trains on, and how many those are."""
        if self.folds.task.classes is None:
            return None, 1
        numbers = self.folds.present[fold].cumsum()
        return np.maximum(numbers - 1, 0).take(self.folds.y[fold]), int(numbers[-1])

    def blocks(self) -> Iterator[Block]:
        """The scores of every finished trial, and perhaps other numbers for the rest."""
        backend, numbers, points = (
            self.backend,
            np.arange(len(self.folds)),
            np.arange(len(self.grid)),
        )
        if self.scores is not None:
            yield from self._by_classes(points, numbers, self.scores)
        elif (
            backend.shared
            and self.folds.involved.sum() <= backend.options.sizes.small_shared
            and not (backend.kernel.type.is_linear and explicit(self.fits.weights))
        ):
            size = self.index.shape[2] * len(self.folds.tests)
            for point in np.array_split(
                points, min(1 + size * len(points) // _BLOCK_SCORES, len(points))
            ):
                for part in np.array_split(numbers, min(1 + size // _BLOCK_SCORES, len(numbers))):
                    yield from self._by_classes(point, part, self._shared_scores(point, part))
        else:
            for fold in range(len(numbers)):
                yield from self._expansions(fold)

    def _by_classes(self, points: Array, numbers: Array, scores: Array) -> Iterator[Block]:
        """From some folds' scores, a block for those with every class, and one for each other."""
        is_whole = np.count_nonzero(~self.folds.present[numbers], axis=1) == 0
        ends = run_lengths(self.folds.ends)[numbers].cumsum()
        if len(whole := is_whole.nonzero()[0]):
            places = slice(None) if is_whole.all() else select_runs(ends, whole)[0]
            yield Block(points, numbers[whole], scores[:, places])
        for each in (~is_whole).nonzero()[0][:, None]:
            own = scores[:, select_runs(ends, each)[0]][
                ..., self.folds.are_trained[numbers[each[0]]]
            ]
            # The one score of two classes is positive for the second.
            yield Block(points, numbers[each], -own if own.shape[2] == 1 else own)

    def _shared_scores(self, points: Array, numbers: Array) -> Array:
        backend, folds, fits, index = (
            self.backend,
            self.folds,
            self.fits,
            self.index[np.ix_(points, numbers)],
        )
        assert backend.shared
        places, ends = select_runs(folds.ends, numbers)
        factors = (
            np.ones(len(numbers)) if folds.gamma_factors is None else folds.gamma_factors[numbers]
        )
        shift_products = (
            backend.shift_products() if backend.kernel.type.is_linear else None
        )  # the rows are shifted
        runs = np.where(np.append(fits.is_zero, True).take(index), -1, index)
        scores = backend.shared.expansions(
            *fits[:3], runs, folds.tests[places], ends, factors, shift_products
        )
        scores += np.append(fits.bias, 0).take(index).repeat(run_lengths(ends), axis=1)
        return scores

    def _expansions(self, fold: int) -> Iterator[Block]:
        """One expansion serves all the pairs, and several points."""
        backend, test, own = self.backend, self.folds.splits[fold].test, np.array([fold])
        points, (labels, n_classes) = self.are_done[:, fold].nonzero()[0], self._classes(fold)
        if backend.kernel.type.is_linear:
            X = backend.take(test)
            for point in points[:, None]:
                yield Block(point, own, Predictor(self.model(point[0], fold)).scores(X)[None])
            return
        rows = backend.packed().rows
        size = max(_SHARED_OUTPUTS // (n_classes - 1), 1) if n_classes > 2 else 1
        for batch in (points[first : first + size] for first in range(0, len(points), size)):
            fits = self.fits_of(batch, fold)
            support, n_support, dual_coef, intercept = laid_out(fits, labels, n_classes)
            expansion = expand(rows, support, dual_coef, n_support, self._needs_float64(fits))
            scores = expansion.evaluate(rows, test, backend.pool) + intercept
            scores[:, fits.is_zero] = intercept[fits.is_zero]
            yield Block(
                batch,
                own,
                scores.reshape(len(test), len(batch), len(intercept) // len(batch)).swapaxes(0, 1),
            )

    def _needs_float64(self, fits: Fits) -> bool:
        """Whether float32's errors, which add up at random, could move a score by the tolerance."""
        largest = float(run_sums(fits.beta**2, fits.ends).max())
        return not self._float32_error * math.sqrt(largest) <= fits.tolerance.min()

    @cached_property
    def _float32_error(self) -> float:
        rows, largest, _ = self.backend.packed()
        return rows.typical_error() * math.sqrt(largest) if rows.has_float32 else math.inf
