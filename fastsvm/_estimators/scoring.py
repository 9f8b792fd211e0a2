"""Scores the trials of a search, here or on the workers of a cluster."""

import inspect
import math
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import check_scoring

from .._arrays import Array, n_rows, take
from .._kernel.kernel import Kernel, kernel_type
from .._model.pairwise import tally
from .._model.predictor import winners
from .._qp.options import Options
from .._qp.report import Report
from .._qp.runs import run_lengths, select_runs
from .._search.batches import Unit, cross_validate
from .._search.metrics import CLASSIFIER_METRICS, REGRESSOR_METRICS, Averages
from .._search.task import Folds, Split, Task
from .._search.trials import Block, Trials
from .._training.formulations import Formulation
from .._training.inputs import resolve_kernel, scale_gammas
from .._training.labels import weighted_classes
from .._training.monitor import Monitor
from .classifiers import calibration_seed, gives_probabilities
from .inputs import as_labels, as_targets

# One point of the grid on one fold. A solution is a support and a dual_coef, for a refit's start.
OUTCOME = np.dtype([
    ("score", float), ("fit_seconds", float), ("score_seconds", float), ("is_done", bool),
    ("is_converged", bool), ("solution", object),
])  # fmt: skip


def unfinished(*shape: int) -> Array:
    """Outcomes that are yet to be filled in."""
    return np.full(shape, np.array((math.nan, math.nan, math.nan, False, True, None), OUTCOME))


class FoldScorer:
    """The data of a cross-validation, and how to score on it."""

    def __init__(
        self,
        template: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        scoring: Any,
        weighs_scores: bool = True,
    ) -> None:
        """`template` is the plain estimator, whose checks the data go through."""
        self.template = template
        self.rows, weights, self.features = template._check_training_data(X, sample_weight)
        self.task, self.y = _task(template, y, weights)
        self._weights = weights if weighs_scores and sample_weight is not None else None
        metrics = REGRESSOR_METRICS if self.task.classes is None else CLASSIFIER_METRICS
        self._is_named = (scoring is None or isinstance(scoring, str)) and scoring in metrics
        self._scoring = scoring if self._is_named else check_scoring(template, scoring)
        # scikit-learn's own scorers ask only for predictions and scores. Others get a whole model.
        is_plain = self._is_named or hasattr(self._scoring, "_score_func")
        needs_model = not is_plain or (
            self.task.calibration_seed is not None and not self._is_named
        )
        self._X = (X if hasattr(X, "columns") else self.rows) if needs_model else None

    def kernel(self, gamma: Any) -> Kernel:
        """The template's kernel under this γ."""
        own = self.template
        return resolve_kernel(
            self.rows, self.task.weights, own.kernel, gamma, own.degree, own.coef0
        )

    def kernels(self, splits: Sequence[Split], gamma: Any) -> list[Kernel]:
        """Each split's kernel. Under gamma="scale" they differ."""
        if gamma != "scale" or "gamma" not in kernel_type(self.template.kernel).parameters:
            return [self.kernel(gamma)] * len(splits)
        weights = map(self.task.training_weights, splits)
        return list(map(self.kernel, scale_gammas(self.rows, weights, self.task.weights)))

    def run(
        self, units: Sequence[Unit], grid: Sequence[Formulation], options: Options, monitor: Monitor
    ) -> list[tuple[Array, Report | None]]:
        """For each unit that was begun in time: outcomes by point and fold, and their report."""
        with closing(cross_validate(self.rows, self.task, units, grid, options, monitor)) as found:
            return [(self._outcomes(trials), trials.report()) for trials in found]

    def _outcomes(self, trials: Trials) -> Array:
        started, are_done = time.perf_counter(), trials.are_done
        outcomes = unfinished(*are_done.shape)
        if self._X is None:
            for block in trials.blocks():
                outcomes["score"][np.ix_(block.points, block.folds)] = self._score_block(
                    trials, block
                )
        else:
            for point, fold in np.argwhere(are_done).tolist():
                X = take(self._X, trials.folds.splits[fold].test)
                outcomes["score"][point, fold] = self._score(
                    self._estimator(trials, point, fold), X, trials.folds, fold
                )
        outcomes["score_seconds"] = (time.perf_counter() - started) / max(are_done.sum(), 1)
        outcomes["fit_seconds"], outcomes["is_done"] = trials.seconds(), are_done
        outcomes["is_converged"] = trials.sums(~trials.fits.reports.have("converged")) == 0
        outcomes[~are_done] = unfinished()
        if trials.backend.monitor.can_stop_early and trials.folds.present[0].all():
            for point in are_done[:, 0].nonzero()[0]:
                outcomes["solution"][point, 0] = trials.laid_out(point, 0)[::2]
        return outcomes

    def _score_block(self, trials: Trials, block: Block) -> Array:
        folds, (points, numbers, scores) = trials.folds, block
        places, ends = select_runs(folds.ends, numbers)
        classes = (
            None if self.task.classes is None else self.task.classes[folds.present[numbers[0]]]
        )
        if self._is_named:
            answers = self._answers(scores.reshape(-1, scores.shape[2]), classes)
            weights = (
                np.ones(len(places))
                if self._weights is None
                else self._weights[folds.tests[places]]
            )
            mean = Averages(
                np.tile(weights, len(points)), np.tile(run_lengths(ends), len(points)).cumsum()
            )
            metric = (REGRESSOR_METRICS if classes is None else CLASSIFIER_METRICS)[self._scoring]
            truth = np.tile(self.y[folds.sources[places]], len(points))
            return metric(truth, answers.predict(None), mean).reshape(len(points), -1)
        found = np.full((len(points), len(numbers)), math.nan)
        for k, j in np.argwhere(trials.are_done[np.ix_(points, numbers)]).tolist():
            answers = self._answers(scores[k, ends[j - 1] if j else 0 : ends[j]], classes)
            found[k, j] = self._score(answers, folds.splits[numbers[j]].test, folds, numbers[j])
        return found

    def _answers(self, scores: Array, classes: Array | None) -> Any:
        scores = np.ascontiguousarray(scores)
        return (
            _RegressorAnswers(scores)
            if classes is None
            else _ClassifierAnswers(scores, classes, self.template)
        )

    def _score(self, estimator: Any, X: Any, folds: Folds, fold: int) -> Any:
        _, test, order = folds.splits[fold]
        y, options = self.y[test if order is None else order[test]], {}
        if self._weights is not None and _takes_weights(self._scoring):
            options["sample_weight"] = self._weights[test]
        return self._scoring(estimator, X, y, **options)

    def _estimator(self, trials: Trials, point: int, fold: int) -> Any:
        estimator, model, setting = (
            clone(self.template),
            trials.model(point, fold),
            trials.grid[point],
        )
        for name in vars(setting).keys() & vars(estimator).keys():
            setattr(estimator, name, getattr(setting, name))
        if "gamma" in model.kernel.type.parameters:
            estimator.gamma = model.kernel.gamma
        attributes, present = dict(self.features), trials.folds.present[fold]
        if self.task.classes is not None:
            attributes["classes_"] = self.task.classes[present]
            attributes["class_weight_"] = trials.folds.class_weights[fold, present]
        reports = trials.fits_of(point, fold).reports
        report = reports.total(float(reports.rows["seconds"].sum()))
        estimator._adopt(
            model, report, getattr(self.rows, "shape", (n_rows(self.rows),)), **attributes
        )
        return estimator


def split_rows(
    splitter: Any, rows: Any, y: Array, groups: Any, order: Array | None = None
) -> list[Split]:
    """The splitter's splits as ids, for y in this order."""
    ids, found = np.arange(len(y)), splitter.split(rows, y if order is None else y[order], groups)
    if not (splits := [Split(ids[train], ids[test], order) for train, test in found]):
        raise ValueError("cv gave no splits. Is it an iterator that was already used up?")
    return splits


def _task(estimator: Any, y: Any, weights: Array) -> tuple[Task, Array]:
    """What to learn, and y as a validated array."""
    if not isinstance(estimator, ClassifierMixin):
        targets = as_targets(y, len(weights), estimator)
        return Task(targets, weights), targets
    y, class_weight = as_labels(y, len(weights), estimator), estimator.class_weight
    classes, labels, kept, factors = weighted_classes(y, weights, class_weight)
    seed = calibration_seed(estimator) if gives_probabilities(estimator) else None
    return Task(labels, kept, classes, None if class_weight == "balanced" else factors, seed), y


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
