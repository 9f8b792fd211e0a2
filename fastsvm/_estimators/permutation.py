"""The permutation test of a cross-validated score."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import sklearn
import sklearn.model_selection
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import check_random_state, indexable

from .._arrays import Array, Matrix
from .._qp.report import Reports
from .._search.batches import plan_units
from .._training.monitor import Monitor
from .._training.outcome import warn_unless_converged
from .._training.parameters import RULES, SCORING, check_parameters
from .classifiers import SVC, NuSVC
from .regressors import SVR, NuSVR
from .scoring import FoldScorer, split_rows

_ROWS_AT_ONCE = 2**22  # in the splits of all the permutations that are held at once
_RULES = RULES | {
    "n_permutations": (
        lambda v: isinstance(v, Integral) and int(v) > 0,
        "an int in the range [1, inf)",
    ),
    "scoring": SCORING,
}


def permutation_test_score(
    estimator: Any,
    X: Matrix,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
    verbose: int = 0,
    scoring: str | Callable[..., float] | None = None,
    params: dict[str, Any] | None = None,
) -> tuple[float, Array, float]:
    """Test whether a cross-validated score is better than it is for labels in a random order.

    It gives what `sklearn.model_selection.permutation_test_score` gives. The fits of an `SVC`,
    `NuSVC`, `SVR` or `NuSVR` share one kernel matrix. Any other estimator, such as a pipeline, goes
    to scikit-learn's function, and so does one with a limit, a callback or an indefinite kernel.

    Parameters
    ----------
    estimator : estimator
        It is not changed.
    X, y
        As for its `fit`.
    groups : array of shape (n_samples,), optional
        Labels are permuted only within a group. The splitter gets the groups too.
    cv : int, splitter or iterable of splits, optional
        Five folds by default, which are stratified for a classifier.
    n_permutations : int
    n_jobs : int or None
        The number of threads. None is the estimator's own.
    random_state : int, RandomState or None
        Seeds the permutations.
    verbose : int
        Whether to show a progress bar.
    scoring : str, callable or None
        One scikit-learn scorer. None is the estimator's `score`.
    params : dict, optional
        Arguments of `fit`, such as `sample_weight`.

    Returns
    -------
    score : float
        The mean score over the folds, for the true labels.
    permutation_scores : ndarray of shape (n_permutations,)
    pvalue : float
        (1 + the number of permutation scores that are at least `score`) / (1 + n_permutations).

    Examples
    --------
    >>> import fastsvm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> score, _, pvalue = fastsvm.permutation_test_score(fastsvm.SVC(), X, y)
    >>> print(f"{score:.2f} {pvalue:.4f}")
    0.97 0.0099
    """
    arguments = dict(locals())
    check_parameters("permutation_test_score", arguments, _RULES)
    X, y, groups = indexable(X, y, groups)
    if (scorer := _own_scorer(estimator, X, y, scoring, params or {})) is None:
        found: tuple[float, Array, float] = sklearn.model_selection.permutation_test_score(
            **arguments
        )
        return found

    template, generator = scorer.template, check_random_state(random_state)
    template.n_jobs = template.n_jobs if n_jobs is None else n_jobs
    splitter = sklearn.model_selection.check_cv(cv, scorer.y, classifier=is_classifier(estimator))
    grid, options, n = [template._formulation()], template._options(), len(scorer.y)
    scores: list[Any] = []
    reports, pending = [], []
    with Monitor(options.tol, verbose=verbose or template.verbose) as monitor:
        for number in range(1 + n_permutations):
            order = _permutation(n, groups, generator) if number else None
            pending.append(split_rows(splitter, scorer.rows, scorer.y, groups, order))
            monitor.expect((1 + n_permutations) * len(pending[0]) * scorer.task.n_pairs)
            if number < n_permutations and len(pending) * len(pending[0]) * n < _ROWS_AT_ONCE:
                continue
            splits = [split for each in pending for split in each]
            kernels = scorer.kernels(splits, template.gamma)
            units = plan_units(scorer.rows, scorer.task, splits, kernels, 1, options.sizes)
            by_split = np.empty(len(splits))
            for unit, (outcomes, report) in zip(
                units, scorer.run(units, grid, options, monitor), strict=True
            ):
                by_split[unit.numbers] = outcomes["score"][0]
                reports += [report] if report else []
            scores += map(np.mean, np.split(by_split, np.cumsum(list(map(len, pending)))[:-1]))
            pending = []
    warn_unless_converged(Reports.of(reports).total(0.0), options.tol, scorer.rows, kernels[0])
    score, others = scores[0], np.array(scores[1:])
    return score, others, (np.sum(others >= score) + 1.0) / (n_permutations + 1)


def _own_scorer(
    estimator: Any, X: Any, y: Any, scoring: Any, params: dict[str, Any]
) -> FoldScorer | None:
    """The data, checked, unless each fit has to be a call of the estimator's own `fit`."""
    if not (
        type(estimator) in (SVC, NuSVC, SVR, NuSVR)
        and estimator.max_iter == -1
        and estimator.max_time is None
        and estimator.callback is None
        and params.keys() <= {"sample_weight"}
        and not sklearn.get_config()["enable_metadata_routing"]
    ):
        return None
    weights = params.get("sample_weight")
    scorer = FoldScorer(sklearn.clone(estimator), X, y, weights, scoring, weighs_scores=False)
    # Otherwise the classes could depend on the permutation, and a local optimum on the start.
    is_convex = scorer.kernel(1.0).is_semidefinite
    return scorer if is_convex and scorer.task.weights.all() else None


def _permutation(n: int, groups: Any, generator: np.random.RandomState) -> Array:
    """Draws from the generator as scikit-learn does."""
    if groups is None:
        return generator.permutation(n)
    order, groups = np.arange(n), np.asarray(groups)
    for group in np.unique(groups):
        order[groups == group] = generator.permutation(order[groups == group])
    return order
