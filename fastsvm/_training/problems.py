"""The problems behind a model's scores, and the simplest case: one problem on all the rows."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._arrays import Array
from .._lazy import cached_property
from .._qp.problem import Problem
from .._qp.runs import run_lengths, select_runs
from .backend import Backend
from .fit import Fits, assemble, laid_out
from .formulations import Formulation, Guess, Terms
from .pairs import Pairs


@dataclass
class Problems:
    """Problems by number. Rows with a weight of zero take no part, unless they are `included`.

    The arrays with an entry for each row may be matrices, with a row for each of several models.
    """

    formulation: Formulation
    y: Array  # class numbers or targets
    weights: Array
    start: Array | None = None  # laid out as dual_coef is, with a column for every row
    folds: Array | None = None  # each row's, if probabilities are to be calibrated
    included: Array | None = None  # positive for the rows that take part, if not as the weights are

    @property
    def labels(self) -> Array | None:
        """The rows' class numbers, if there are classes."""
        return None

    @property
    def n_classes(self) -> int:
        """The number of classes, or one if there are none."""
        return 1

    @cached_property
    def pairs(self) -> Pairs:
        """The rows of each pair of classes. Without classes, the first of two has them all."""
        labels = np.zeros(self.y.shape, np.intp)
        return Pairs(labels, 2, self.weights if self.included is None else self.included)

    @cached_property
    def sizes(self) -> Array:
        """Each problem's number of rows."""
        return self.pairs.counts[:, 0]

    def under(self, formulation: Formulation, start: Array | None = None) -> Self:
        """The same rows, under another formulation and from another start."""
        other = copy.copy(self)
        other.formulation, other.start = formulation, start
        return other

    def sample(self, kept: Array) -> Self:
        """The same problems on the rows of this mask, from no start."""
        return replace(self, weights=self.weights * kept, start=None)

    def terms(self, numbers: Array) -> Terms:
        """Some problems' rows, with the signs or targets and the weights that they have there."""
        ids, ends, _ = self.pairs.rows(numbers)
        places = self.places(numbers, ids, ends)
        return Terms(ids, ends, self.y.take(places), self.weights.take(places))

    def places(self, numbers: Array, ids: Array, ends: Array) -> Array:
        """Where the flattened arrays have these problems' rows."""
        if self.y.ndim == 1:
            return ids
        return ids + (numbers // self.pairs.n_pairs * self.y.shape[1]).repeat(run_lengths(ends))

    def build(self, numbers: Array, guess: Guess) -> Problem:
        """Some of the problems, from their start."""
        terms = self.terms(numbers)
        problem = self.formulation.build(terms, guess)
        if self.start is None:
            return problem
        beta = self._start_of(numbers, terms)
        if problem.has_duplicates:
            beta = beta[select_runs(terms.ends, np.arange(len(numbers)).repeat(2))[0]]
        return self.formulation.warm_start(problem, beta)

    def _start_of(self, numbers: Array, terms: Terms) -> Array:
        """The β that `start` gives these problems."""
        assert self.start is not None
        return self.start[0].take(terms.ids)

    def calibration(self, numbers: Array, problem: Problem) -> tuple[Array, Array] | None:
        """Each variable's fold and sample weight, if probabilities are to be calibrated."""
        if self.folds is None:
            return None
        places = self.places(numbers, problem.ids, problem.ends)
        return self.folds.take(places), self.weights.take(places)

    def rivals(self, numbers: Array) -> Array:
        """These problems, with a row for each group whose scores a prediction compares."""
        return numbers[:, None]

    def model(self, backend: Backend, fits: Fits, iterates: Fits | None) -> Any:
        """The solutions as one model. If samples stand in, `iterates` are the solver's own."""
        model = assemble(backend, fits, self.labels, self.n_classes)
        if iterates is not None:
            support, _, dual_coef, _ = laid_out(iterates, self.labels, self.n_classes)
            model.iterate = support, dual_coef
        return model
