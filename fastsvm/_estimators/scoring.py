"""Scores the trials of a search, here or on the workers of a cluster."""

import inspect
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import r2_score

from .._arrays import Array, n_rows, take
from .._model.pairwise import tally
from .._model.predictor import winners
from .._qp.options import Options
from .._qp.report import Report, combine_reports
from .._search.batches import Unit, cross_validate
from .._search.trials import Trial, validation_scores
from .._training.formulations import Formulation
from .._training.monitor import Monitor


@dataclass
class Outcome:
    """One candidate on one fold."""

    score: float
    fit_seconds: float
    score_seconds: float
    report: Report
    solution: tuple[Array, Array] | None = None  # support and dual_coef, to restart a refit from


FoldOutcomes = list[dict[Formulation, Outcome]]  # for each fold, every setting that was finished


@dataclass
class FoldScorer:
    """The data of a search and how to score on it. `scorer` is None for accuracy or R²."""

    template: Any  # the plain estimator
    rows: Any  # validated
    given_X: Any  # for a scorer that needs a whole estimator, as the user gave them
    given_y: Array
    features: dict[str, Any]
    scorer: Any
    weights: Array | None  # for the scorer

    def run(
        self, units: Sequence[Unit], grid: Sequence[Formulation], options: Options, monitor: Monitor
    ) -> list[FoldOutcomes]:
        """A result for each of the units that were begun in time."""
        with closing(cross_validate(self.rows, units, grid, options, monitor)) as found:
            return [[self._score_fold(each, k) for k, each in enumerate(unit)] for unit in found]

    def _score_fold(
        self, trials: dict[Formulation, Trial], number: int
    ) -> dict[Formulation, Outcome]:
        started, scores = time.perf_counter(), validation_scores(list(trials.values()))
        outcomes = {
            each: self._outcome(trial, each, scores, number == 0) for each, trial in trials.items()
        }
        seconds = time.perf_counter() - started
        for outcome in outcomes.values():  # the trials share their passes over the rows
            outcome.score_seconds = seconds / len(outcomes)
        return outcomes

    def _outcome(
        self, trial: Trial, setting: Formulation, scores: Iterator[Array], keep_solution: bool
    ) -> Outcome:
        score = self._score(trial, setting, scores)
        report = combine_reports([fit.report for fit in trial.fits], trial.seconds)
        report.parts = ()
        outcome = Outcome(float(score), trial.seconds, 0.0, report)
        task = trial.fold.task
        whole = task.classes is None or len(trial.fold.present) == len(task.classes)
        if keep_solution and whole and trial.backend.monitor.can_stop_early:
            support, _, dual_coef, _ = trial.lay_out()
            outcome.solution = support, dual_coef
        return outcome

    def _score(self, trial: Trial, setting: Formulation, scores: Iterator[Array]) -> Any:
        fold, task = trial.fold, trial.fold.task
        y = self.given_y[fold.test]
        weights = None if self.weights is None else self.weights[fold.test]
        answers: Any
        if self.given_X is not None:
            answers, X = self._estimator(trial, setting), take(self.given_X, fold.test)
        elif task.classes is None:
            answers, X = _RegressorAnswers(next(scores)), fold.test
        else:
            answers = _ClassifierAnswers(next(scores), task.classes[fold.present], self.template)
            X = fold.test
        if self.scorer is not None:
            weighs = weights is not None and _takes_weights(self.scorer)
            return self.scorer(answers, X, y, **({"sample_weight": weights} if weighs else {}))
        if task.classes is None:
            return r2_score(y, answers.predict(X), sample_weight=weights)
        return np.average(answers.predict(X) == y, weights=weights)

    def _estimator(self, trial: Trial, setting: Formulation) -> Any:
        estimator, model, fold = clone(self.template), trial.model(), trial.fold
        estimator.C, attributes = setting.C, dict(self.features)
        if "gamma" in model.kernel.type.parameters:
            estimator.gamma = model.kernel.gamma
        if fold.task.classes is None:
            estimator.epsilon = setting.epsilon
        else:
            attributes["classes_"] = fold.task.classes[fold.present]
            attributes["class_weight_"] = fold.class_weights
        report = combine_reports([fit.report for fit in trial.fits], trial.seconds)
        estimator._adopt(
            model, report, getattr(self.rows, "shape", (n_rows(self.rows),)), **attributes
        )
        return estimator


def _takes_weights(scorer: Any) -> bool:
    """As GridSearchCV decides: by the metric inside one of scikit-learn's scorers."""
    return "sample_weight" in inspect.signature(getattr(scorer, "_score_func", scorer)).parameters


class _RegressorAnswers(RegressorMixin, BaseEstimator):
    """Stands in for a fold's estimator, whose predictions the solver already has."""

    def __init__(self, scores: Array) -> None:
        self.scores = scores

    def predict(self, _: Any) -> Array:
        return self.scores[:, 0]


class _ClassifierAnswers(ClassifierMixin, BaseEstimator):
    def __init__(self, scores: Array, classes: Array, template: Any) -> None:
        self.scores, self.classes_, self.template = scores, classes, template

    def decision_function(self, _: Any) -> Array:
        if len(self.classes_) == 2:
            return self.scores[:, 0]
        by_class = self.template.decision_function_shape == "ovr"
        return tally(self.scores, len(self.classes_), True) if by_class else self.scores

    def predict(self, _: Any) -> Array:
        return self.classes_[winners(self.scores, len(self.classes_), self.template.break_ties)]
