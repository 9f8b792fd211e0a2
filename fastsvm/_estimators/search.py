"""Cross-validated searches over C, γ and ε."""

import time
import warnings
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
from .._kernel.kernel import kernel_type
from .._qp.report import Report, Reports
from .._search import grids
from .._search.batches import Unit, plan_units
from .._search.task import Split, Task
from .._training.formulations import Classification, Formulation, Regression
from .._training.monitor import Monitor
from .._training.outcome import warn_of_zero_optimum, warn_unless_converged
from .._training.parameters import RULES, SCORING, check_parameters
from .base import BaseSVM
from .classifiers import SVC, check_probability
from .regressors import SVR
from .remote_search import run_on_cluster
from .results import tabulate_results
from .scoring import FoldScorer, split_rows, unfinished

_GRIDS = {"C": "Cs", "epsilon": "epsilons", "gamma": "gammas"}  # in GridSearchCV's order
Axes = dict[str, list[Any]]  # each parameter's values


class Search(BaseSVM):
    """Finds the best candidate by cross-validation, refits it on all rows, and stands for it."""

    _plain: ClassVar[type[Any]]
    _rules: ClassVar = RULES | {"scoring": SCORING}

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
        scorer = FoldScorer(template, X, y, sample_weight, self.scoring)
        rows, task, y, features = scorer.rows, scorer.task, scorer.y, scorer.features
        splits = split_rows(check_cv(self.cv, y, classifier=is_classifier(self)), rows, y, groups)
        with self._monitor() as monitor:  # which keeps a share of max_time for the refit
            candidates, table, reports = self._search_growing(
                scorer, self._axes(rows, task), splits, monitor
            )

        results = tabulate_results(candidates, table)
        best = int(results["rank_test_score"].argmin())
        are_finished = table["is_done"].all(axis=1)
        if not are_finished.any():
            best = len(candidates) // 2
        elif np.isnan(results["mean_test_score"]).all():
            raise ValueError(
                "Every candidate's score is NaN: the scorer is undefined on some fold."
            )
        started = time.perf_counter()
        estimator = template.set_params(**candidates[best])
        self._refit(estimator, (X, y, sample_weight), task, table["solution"][best, 0], monitor)
        report = Reports.of([*reports, estimator.report_]).total(monitor.seconds())
        report = replace(report, seconds=monitor.seconds(), parts=(), history=None)
        if n_unfinished := np.count_nonzero(~are_finished):
            report.status = monitor.status
        is_regression = task.classes is None
        own = {"epsilon_": estimator.epsilon} if is_regression else {"classes_": task.classes}
        self._set_fitted(
            best_estimator_=estimator,
            best_params_=candidates[best],
            best_score_=float(results["mean_test_score"][best]),
            best_index_=best,
            cv_results_=results,
            n_splits_=len(splits),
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
        self, scorer: FoldScorer, axes: Axes, splits: list[Split], monitor: Monitor
    ) -> tuple[list[dict[str, Any]], Array, list[Report]]:
        """Search the grid, and extend its default axes for as long as the score gains at an end."""
        table, reports = self._search(scorer, axes, splits, monitor)
        found = dict(zip(product(*axes.values()), table, strict=True))
        growing = {name: len(axes[name]) for name in axes if getattr(self, _GRIDS[name]) is None}
        while step := _next_step(axes, table, growing):
            name, value = step
            added = axes | {name: [value]}
            more, more_reports = self._search(scorer, added, splits, monitor)
            if more["is_converged"].all():
                found |= zip(product(*added.values()), more, strict=True)
                axes, reports = axes | {name: sorted([*axes[name], value])}, reports + more_reports
                table = np.array([found[values] for values in product(*axes.values())])
            else:  # the solver cannot follow the grid this far
                del growing[name]
        return _candidates(axes), table, reports

    def _search(
        self, scorer: FoldScorer, axes: Axes, splits: list[Split], monitor: Monitor
    ) -> tuple[Array, list[Report]]:
        """The outcomes by candidate and fold, and reports that cover them."""
        candidates, options = _candidates(axes), self._options()

        def setting(candidate: dict[str, Any]) -> Formulation:
            if "epsilon" in candidate:
                return Regression(float(candidate["C"]), float(candidate["epsilon"]))
            return Classification(float(candidate["C"]))

        grid = list(dict.fromkeys(map(setting, candidates)))
        gammas = [each["gamma"] if self._uses_gamma() else 0.0 for each in candidates]
        tables = {gamma: unfinished(len(grid), len(splits)) for gamma in gammas}
        monitor.expect(len(tables) * len(grid) * len(splits) * scorer.task.n_pairs)
        on_cluster = "dask" in type(joblib.parallel.get_active_backend()[0]).__name__.lower()
        units: list[tuple[Any, Unit]] = []
        for gamma in tables:
            kernels = scorer.kernels(splits, gamma)
            if on_cluster:
                own = [Unit(kernels[k], np.array([k]), [each]) for k, each in enumerate(splits)]
            else:
                own = plan_units(
                    scorer.rows, scorer.task, splits, kernels, len(grid), options.sizes
                )
            units += [(gamma, each) for each in own]

        run = partial(run_on_cluster, scorer) if on_cluster else scorer.run
        answers = run([unit for _, unit in units], grid, options, monitor)
        for (gamma, unit), (outcomes, _) in zip(units, answers, strict=False):
            tables[gamma][:, unit.numbers] = outcomes
        points = [grid.index(setting(each)) for each in candidates]
        table = np.array(
            [tables[gamma][point] for point, gamma in zip(points, gammas, strict=True)]
        )
        return table, [report for _, report in answers if report]

    def _refit(
        self,
        estimator: Any,
        data: tuple[Any, ...],
        task: Task,
        solution: tuple[Array, Array] | None,
        monitor: Monitor,
    ) -> None:
        """Fit on all rows in the time left. If that is short, start from a fold's model."""
        usual = estimator.get_params()
        if self.max_time is not None or monitor.stopped:
            left = 0.0 if monitor.stopped else self.max_time - monitor.seconds()
            estimator.set_params(
                max_time=max(left, 1e-9), callback=None if monitor.stopped else self.callback
            )
            if solution and not monitor.seconds_left():
                estimator.support_, estimator.dual_coef_ = solution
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


def _next_step(axes: Axes, table: Array, growing: dict[str, int]) -> tuple[str, float] | None:
    """The next value and its axis. `growing` has the first lengths of the axes that may grow."""
    if not growing or not table["is_done"].all():
        return None
    scores = table["score"].reshape(*map(len, axes.values()), -1)
    for number, (name, values) in enumerate(axes.items()):
        if name in growing and (
            value := grids.next_value(name, values, np.moveaxis(scores, number, 0), growing[name])
        ):
            return name, value
    return None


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
