"""Cross-validated searches over C, γ and ε."""

import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array, Matrix
from .._kernel.kernel import Kernel, kernel_type
from .._native.resources import count_threads
from .._qp.options import Options
from .._qp.report import Report, combine_reports
from .._search import grids
from .._search.batches import Unit
from .._search.task import Fold, Task
from .._training.formulations import Classification, Formulation, Regression
from .._training.inputs import resolve_kernel
from .._training.labels import weighted_classes
from .._training.monitor import Monitor
from .._training.outcome import warn_of_zero_optimum, warn_unless_converged
from .._training.parameters import NONE, RULES, check_parameters, either
from .base import BaseSVM
from .classifiers import SVC, calibration_seed, check_probability, gives_probabilities
from .inputs import as_labels, as_targets
from .regressors import SVR
from .results import collect, tabulate_results
from .scoring import FoldOutcomes, FoldScorer, Outcome

_GRIDS = {"C": "Cs", "epsilon": "epsilons", "gamma": "gammas"}  # in GridSearchCV's order
Table = list[list[Outcome | None]]  # by candidate, then by fold
Axes = dict[str, list[Any]]  # each parameter's values


class Search(BaseSVM):
    """Finds the best candidate by cross-validation, refits it on all rows, and stands for it."""

    _plain: ClassVar[type[Any]]
    _rules: ClassVar = RULES | {
        "scoring": either(
            NONE, (lambda v: isinstance(v, str) or callable(v), "a str or a callable")
        )
    }

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search and refit. `groups` goes to the splitter, and the weights to the scorer too."""
        self._check_parameters()
        names = self._plain._get_param_names()
        template = self._plain(
            **{name: self.__dict__[name] for name in names if name in self.__dict__}
        )
        rows, weights, features = template._check_training_data(X, sample_weight)
        task, y = self._task(y, weights)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        numbers = np.arange(len(weights))
        splits = splitter.split(rows, y, groups)
        folds = [Fold(task, numbers[train], numbers[test]) for train, test in splits]
        if not folds:
            raise ValueError("cv gave no splits. Is it an iterator that was already used up?")
        axes = self._axes(rows, task)

        needs_model = callable(self.scoring) or task.calibration_seed is not None
        scorer = None if self.scoring is None else check_scoring(template, self.scoring)
        given_X = (X if hasattr(X, "columns") else rows) if needs_model else None
        fold_scorer = FoldScorer(
            template, rows, given_X, y, features, scorer, None if sample_weight is None else weights
        )
        with self._monitor() as monitor:  # which keeps a share of max_time for the refit
            candidates, table = self._search_growing(fold_scorer, axes, folds, monitor)

        results = tabulate_results(candidates, table)
        best = int(results["rank_test_score"].argmin())
        if not any(all(row) for row in table):
            best = len(candidates) // 2
        elif np.isnan(results["mean_test_score"]).all():
            raise ValueError(
                "Every candidate's score is NaN: the scorer is undefined on some fold."
            )
        started = time.perf_counter()
        estimator = template.set_params(**candidates[best])
        self._refit(estimator, (X, y, sample_weight), task, table[best], monitor)
        reports = [outcome.report for row in table for outcome in row if outcome]
        report = combine_reports(
            [*reports, replace(estimator.report_, parts=())], monitor.seconds()
        )
        report = replace(report, parts=(), history=None)
        if n_unfinished := sum(not all(row) for row in table):
            report.status = monitor.status
        is_regression = task.classes is None
        own = {"epsilon_": estimator.epsilon} if is_regression else {"classes_": task.classes}
        self._set_fitted(
            best_estimator_=estimator,
            best_params_=candidates[best],
            best_score_=float(results["mean_test_score"][best]),
            best_index_=best,
            cv_results_=results,
            n_splits_=len(folds),
            refit_time_=time.perf_counter() - started,
            report_=report,
            fit_status_=int(not report.converged),
            n_iter_=estimator.n_iter_,
            C_=estimator.C,
            gamma_=candidates[best].get("gamma"),
            **own | features,
        )
        if n_unfinished:
            warnings.warn(
                f"The search was stopped by {report.status} with {n_unfinished} of {len(table)} "
                f"candidates unfinished, whose scores are NaN. The refit ended as "
                f"{estimator.report_.status!r}, with a duality gap of {estimator.report_.gap}.",
                ConvergenceWarning,
                stacklevel=2,
            )
        else:
            warn_unless_converged(report, self.tol, rows, estimator._kernel)
            warn_of_zero_optimum(estimator._model().is_zero, estimator._zero_remedy)
        return self

    def _task(self, y: Any, weights: Array) -> tuple[Task, Array]:
        """What to learn, and y as a validated array."""
        targets = as_targets(y, len(weights), self)
        return Task(targets, weights), targets

    def _axes(self, rows: Any, task: Task) -> Axes:
        kernel, weights = self.kernel, task.weights
        targets = task.y if task.classes is None else None
        defaults: dict[str, Callable[[], list[float]]] = {
            "C": lambda: grids.default_penalties(rows, weights, kernel, targets)
        }
        if targets is not None:
            defaults["epsilon"] = lambda: grids.default_epsilons(task.y, weights)
        if self.gammas is not None or self._uses_gamma():
            defaults["gamma"] = lambda: grids.default_gammas(rows, weights, kernel)
        axes = {}
        for name, default in defaults.items():
            given = getattr(self, _GRIDS[name])
            axes[name] = default() if given is None else np.ravel(np.array(given, object)).tolist()
            if not axes[name]:
                raise ValueError(
                    f"{_GRIDS[name]} is empty. Give some values, or None for a default grid."
                )
            for value in axes[name]:
                check_parameters(f"{type(self).__name__} (in {_GRIDS[name]})", {name: value})
        return axes

    def _uses_gamma(self) -> bool:
        return "gamma" in kernel_type(self.kernel).parameters

    def _search_growing(
        self, fold_scorer: FoldScorer, axes: Axes, folds: list[Fold], monitor: Monitor
    ) -> tuple[list[dict[str, Any]], Table]:
        """Search the grid, and extend its default axes for as long as the score gains at an end."""
        table = self._search(fold_scorer, axes, folds, monitor)
        found = dict(zip(product(*axes.values()), table, strict=True))
        growing = {name: len(axes[name]) for name in axes if getattr(self, _GRIDS[name]) is None}
        while step := _next_step(axes, found, growing):
            name, value = step
            added = axes | {name: [value]}
            table = self._search(fold_scorer, added, folds, monitor)
            if all(each is None or each.report.converged for row in table for each in row):
                found |= zip(product(*added.values()), table, strict=True)
                axes = axes | {name: sorted([*axes[name], value])}
            else:  # the solver cannot follow the grid this far
                del growing[name]
        return _candidates(axes), [found[values] for values in product(*axes.values())]

    def _search(
        self, fold_scorer: FoldScorer, axes: Axes, folds: list[Fold], monitor: Monitor
    ) -> Table:
        candidates = _candidates(axes)

        def setting(candidate: dict[str, Any]) -> Formulation:
            if "epsilon" in candidate:
                return Regression(float(candidate["C"]), float(candidate["epsilon"]))
            return Classification(float(candidate["C"]))

        # Folds share their work if they have one kernel, which gamma="scale" does not give them.
        gammas = [each["gamma"] if self._uses_gamma() else 0.0 for each in candidates]
        resolve = partial(resolve_kernel, fold_scorer.rows, degree=self.degree, coef0=self.coef0)
        kernels = {
            (gamma, k): resolve(fold.weights, self.kernel, gamma)
            for gamma in dict.fromkeys(gammas)
            for k, fold in enumerate(folds)
        }
        on_cluster = "dask" in type(joblib.parallel.get_active_backend()[0]).__name__.lower()
        units: dict[tuple[float, int], dict[int, Kernel]] = defaultdict(dict)
        for (_, k), kernel in kernels.items():
            units[kernel.gamma, k * on_cluster][k] = kernel
        grid = list(dict.fromkeys(map(setting, candidates)))
        monitor.expect(
            len(grid) * sum(folds[k].n_problems for unit in units.values() for k in unit)
        )

        jobs = [(next(iter(unit.values())), [folds[k] for k in unit]) for unit in units.values()]
        if on_cluster:
            answers = self._run_on_cluster(fold_scorer, jobs, grid, monitor)
        else:
            answers = fold_scorer.run(jobs, grid, self._options(), monitor)
        found = {
            (gamma, k): outcomes
            for ((gamma, _), unit), answer in zip(units.items(), answers, strict=False)
            for k, outcomes in zip(unit, answer, strict=True)
        }
        return [
            [found.get((kernels[gamma, k].gamma, k), {}).get(point) for k in range(len(folds))]
            for point, gamma in zip(map(setting, candidates), gammas, strict=True)
        ]

    def _run_on_cluster(
        self,
        fold_scorer: FoldScorer,
        units: Sequence[Unit],
        grid: Sequence[Formulation],
        monitor: Monitor,
    ) -> list[FoldOutcomes]:
        """A task for each kernel and fold. The callback sees each problem once its task is back."""
        parameters = fold_scorer.template.get_params() | {"callback": None}
        fold_scorer = replace(fold_scorer, template=type(fold_scorer.template)(**parameters))
        deadline, answers = time.time() + monitor.seconds_left(), []
        run, rest = joblib.delayed(_run_remotely), (grid, self._options(), self.n_jobs, deadline)
        tasks = (run(fold_scorer, unit, *rest) for unit in units if not monitor.stopped)
        arrivals = joblib.Parallel(n_jobs=-1, batch_size=1, return_as="generator")(tasks)
        for answer, (_, (fold,)) in zip(arrivals, units, strict=False):
            answers.append(answer)
            for outcome in answer[0].values():
                monitor.finished(outcome.report, n_problems=fold.n_problems)
        return answers

    def _refit(
        self,
        estimator: Any,
        data: tuple[Any, ...],
        task: Task,
        outcomes: list[Outcome | None],
        monitor: Monitor,
    ) -> None:
        """Fit on all rows in the time left. If that is short, start from a fold's model."""
        usual = estimator.get_params()
        if self.max_time is not None or monitor.stopped:
            left = 0.0 if monitor.stopped else self.max_time - monitor.seconds()
            estimator.set_params(
                max_time=max(left, 1e-9), callback=None if monitor.stopped else self.callback
            )
            if outcomes[0] and outcomes[0].solution and not monitor.seconds_left():
                estimator.support_, estimator.dual_coef_ = outcomes[0].solution
                estimator.warm_start = True
                if task.classes is not None:
                    estimator.classes_ = task.classes
        estimator._warns = False  # the search gives one warning for all its fits
        estimator.fit(*data)
        del estimator._warns
        estimator.set_params(**usual)

    def predict(self, X: Matrix) -> Array:
        """The best estimator's predictions."""
        check_is_fitted(self, "best_estimator_")
        predictions: Array = self.best_estimator_.predict(X)
        return predictions

    def score(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The best estimator's score by `scoring`."""
        check_is_fitted(self, "best_estimator_")
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(
            check_scoring(self.best_estimator_, self.scoring)(self.best_estimator_, X, y, **options)
        )


def _candidates(axes: Axes) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _next_step(
    axes: Axes, found: dict[tuple[Any, ...], list[Outcome | None]], growing: dict[str, int]
) -> tuple[str, float] | None:
    """The next value and its axis. `growing` has the first lengths of the axes that may grow."""
    table = [found[values] for values in product(*axes.values())]
    if not growing or not all(map(all, table)):
        return None
    scores = np.reshape(collect(table, "score"), (*map(len, axes.values()), -1))
    for number, (name, values) in enumerate(axes.items()):
        if name in growing and (
            value := grids.next_value(name, values, np.moveaxis(scores, number, 0), growing[name])
        ):
            return name, value
    return None


def _run_remotely(
    fold_scorer: FoldScorer,
    unit: Unit,
    grid: Sequence[Formulation],
    options: Options,
    n_jobs: int | None,
    deadline: float,
) -> FoldOutcomes:
    left = deadline - time.time()
    monitor = Monitor(options.tol, None if left == math.inf else left)
    found = fold_scorer.run(
        [unit], grid, options._replace(n_threads=count_threads(n_jobs)), monitor
    )
    return found[0] if found else [{}]


class SVCCV(ClassifierMixin, Search):
    """`SVC`, with C and γ chosen by cross-validation.

    Parameters
    ----------
    Cs, gammas : sequence or None
        The values to try. None chooses a grid from the data's scales, and extends it while its
        best point is on an edge and the score still gains.
    cv : int, splitter or iterable of splits
        As for `GridSearchCV`.
    scoring : str, callable or None
        One scikit-learn scorer. None is accuracy.

    The others are those of `SVC`. `max_time`, `callback` and `verbose` cover the whole search.

    Attributes
    ----------
    C_, gamma_
        The best values. `gamma_` is None if the kernel has none.
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, n_splits_, refit_time_
        As for `GridSearchCV`.
    report_ : Report
        The sums, or the worst, over every fit of the search.
    """

    _plain, score = SVC, Search.score

    def __init__(
        self,
        Cs: Sequence[float] | None = None,
        gammas: Sequence[float | str] | None = None,
        *,
        cv: Any = 5,
        scoring: str | Callable[..., float] | None = None,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        callback: Callable[[Report], Any] | None = None,
    ) -> None:
        self._keep(locals())

    def _task(self, y: Any, weights: Array) -> tuple[Task, Array]:
        y = as_labels(y, len(weights), self)
        classes, labels, kept, factors = weighted_classes(y, weights, self.class_weight)
        seed = calibration_seed(self) if gives_probabilities(self) else None
        return Task(
            labels, kept, classes, None if self.class_weight == "balanced" else factors, seed
        ), y

    def decision_function(self, X: Matrix) -> Array:
        """The best estimator's scores."""
        check_is_fitted(self, "best_estimator_")
        scores: Array = self.best_estimator_.decision_function(X)
        return scores

    @available_if(check_probability)
    def predict_proba(self, X: Matrix) -> Array:
        """The best estimator's probabilities. Needs `probability=True`."""
        check_is_fitted(self, "best_estimator_")
        probabilities: Array = self.best_estimator_.predict_proba(X)
        return probabilities

    @available_if(check_probability)
    def predict_log_proba(self, X: Matrix) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))


class SVRCV(RegressorMixin, Search):
    """`SVR`, with C, γ and ε chosen by cross-validation.

    Parameters
    ----------
    epsilons : sequence or None
        The tube widths to try. None chooses them from the targets' spread.

    The others and the attributes are as for `SVCCV`, plus `epsilon_`. The default score is R².
    """

    _plain, score = SVR, Search.score

    def __init__(
        self,
        Cs: Sequence[float] | None = None,
        gammas: Sequence[float | str] | None = None,
        epsilons: Sequence[float] | None = None,
        *,
        cv: Any = 5,
        scoring: str | Callable[..., float] | None = None,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
        callback: Callable[[Report], Any] | None = None,
    ) -> None:
        self._keep(locals())
