"""LIBLINEAR's models, whose intercept is penalised like any other weight."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array, Matrix, dense, is_sparse
from .._checks import as_features, as_weights, check_finite
from .._kernel.kernel import LINEAR
from .._linear.layout import compressed_if_sparse
from .._model.model import altered, first_fault
from .._model.predictor import linear_scores, quick_sparse_scores
from .._native.pool import ThreadPool
from .._native.resources import count_threads
from .._qp.report import Report, iterations_by_problem
from .._training.fitting import fit_problems
from .._training.formulations import (
    Classification,
    Formulation,
    PenalisedIntercept,
    Regression,
    scaled_bounds,
)
from .._training.labels import encode_one_vs_rest, weigh_classes
from .._training.one_vs_rest import LinearModel, LinearProblems, OneVsRest, fit_crammer_singer
from .._training.outcome import REGRESSOR_REMEDY, warn_of_zero_optimum, warn_unless_converged
from .._training.parameters import POSITIVE, RULES, options
from .base import BaseSVM
from .inputs import as_labels, as_numeric, as_queries, as_targets, describe_features

_THREADED_ENTRIES = 10**6
_DUAL = ("support_", "dual_coef_", "_iterate")


class LinearSVM(BaseSVM):
    """A weight vector for each of some problems over the same rows."""

    def _check_training_data(
        self, X: Any, sample_weight: Any
    ) -> tuple[Matrix, Array, dict[str, Any]]:
        self._check_parameters()
        rows = as_features(as_numeric(X, self), finite=False)
        with ThreadPool(1 if rows.size < _THREADED_ENTRIES else count_threads(self.n_jobs)) as pool:
            rows = compressed_if_sparse(rows, pool)  # after which the check has far less to read
        check_finite(rows, "X")
        return rows, as_weights(sample_weight, rows.shape[0]), describe_features(X, rows)

    def _formulation(self, plain: Formulation) -> Formulation:
        return PenalisedIntercept(
            plain=plain, intercept=self._intercept(), is_squared=self.loss.startswith("squared")
        )

    def _intercept(self) -> float:
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    def _fit(
        self, X: Matrix, fit: Callable[[Any], tuple[LinearModel, Report]], **attributes: Any
    ) -> Self:
        """`fit` takes the backend."""
        with self._training(X, LINEAR, intercept=self._intercept()) as backend:
            model, report = fit(backend)
        self._set_fitted(
            coef_=model.coef if "classes_" in attributes else model.coef[0],
            intercept_=model.intercept if self.fit_intercept else 0.0,
            support_=model.dual[0],
            dual_coef_=model.dual[1],
            n_iter_=int(iterations_by_problem(report).max()),
            fit_status_=int(not report.converged),
            report_=report,
            _iterate=model.iterate,
            **attributes,
        )
        warn_unless_converged(report, self.tol, X, LINEAR, model.iterate is not None)
        warn_of_zero_optimum(model.is_zero, self._zero_remedy)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Only a warm start needs the dual, which has an entry for most of the training rows."""
        state = super().__getstate__()
        left_out = () if state.get("warm_start") else _DUAL
        return {name: value for name, value in state.items() if name not in left_out}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin

    def _scores(self, X: Any) -> Array:
        if "coef_" not in self.__dict__:  # scikit-learn's check costs more than scoring a row
            check_is_fitted(self, "coef_")
        coef, intercept = self._weight_vectors()
        is_plain = is_sparse(X) and "feature_names_in_" not in self.__dict__
        scores = quick_sparse_scores(X, coef, intercept, self.n_jobs) if is_plain else None
        if scores is not None:
            return scores
        rows = as_queries(self, X)
        try:
            return linear_scores(rows, coef, intercept, self.n_jobs)
        except ValueError:
            # A weight that is not finite shows in the scores, so only then are they all read.
            if fault := first_fault(
                {"coef_": (coef, coef.shape), "intercept_": (intercept, intercept.shape)}
            ):
                raise altered(fault) from None
            raise

    def _weight_vectors(self) -> tuple[Matrix, Array]:
        """coef_ and intercept_, which users may have replaced, with a row for each score."""
        n_scores = 1
        if isinstance(self, ClassifierMixin):
            classes = self.__dict__.get("classes_")
            if not isinstance(classes, np.ndarray) or classes.ndim != 1 or len(classes) < 2:
                raise altered("classes_ is not a vector of two or more classes")
            n_scores = len(classes) if len(classes) > 2 else 1
        coef = self.coef_ if is_sparse(self.coef_) else np.atleast_2d(self.coef_)
        intercept = np.asarray(self.intercept_)
        shapes = {
            "coef_": (coef, (n_scores, self.n_features_in_)),
            "intercept_": (intercept, (n_scores,) if intercept.ndim else ()),
        }
        is_plain = type(coef) is np.ndarray and coef.dtype == intercept.dtype == np.float64
        if is_plain and all(value.shape == shape for value, shape in shapes.values()):
            return coef, intercept
        if fault := first_fault(shapes):
            raise altered(fault)
        return as_features(coef, "coef_", finite=False), intercept


class LinearSVC(ClassifierMixin, LinearSVM):
    """Linear classification, by default of each class against the rest.

    Minimises ½‖w‖² + ½(b / intercept_scaling)² + C Σ loss(yᵢ(wᵀxᵢ + b)). For a bias that is not
    penalised, use `SVC(kernel="linear")`, which is as fast.

    Parameters
    ----------
    penalty : {"l2", "l1"}
        "l1" takes ‖w‖₁ + |b / intercept_scaling| as the penalty, which makes weights exactly zero.
        It needs the squared hinge.
    loss : {"squared_hinge", "hinge"}
    dual, random_state
        Accepted and ignored: the solver chooses its own method, and is deterministic.
    tol : float
        The largest KKT violation that counts as converged.
    multi_class : {"ovr", "crammer_singer"}
        The second fits all the classes in one problem, and ignores `loss` and `penalty`.
    max_iter : int
        The most Newton steps and passes over the rows for each class, or -1 for no limit.

    The others are those of `sklearn.svm.LinearSVC` and of `SVC`.

    Attributes
    ----------
    support_ : ndarray
        The rows whose α is positive for some class.
    dual_coef_ : ndarray of shape (len(coef_), len(support_))
        yᵢαᵢ, so that coef_ = dual_coef_ @ X[support_], except under the L1 penalty. A pickle has
        this and `support_` only if `warm_start` is on.
    report_ : Report
    """

    _rules: ClassVar = RULES | {
        "C": POSITIVE,
        "loss": options("hinge", "squared_hinge"),
        "penalty": options("l1", "l2"),
        "multi_class": options("ovr", "crammer_singer"),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        max_time: float | None = None,
        callback: Callable[[Report], Any] | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row of weight k counts as k copies of it."""
        rows, weights, features = self._check_training_data(X, sample_weight)
        classes, labels = encode_one_vs_rest(as_labels(y, len(weights), self), weights)
        factors = weigh_classes(self.class_weight, classes, labels, weights)
        if not (factors.take(labels) * weights).any():
            raise ValueError("class_weight is zero for every class that has any sample weight.")
        start, C = self._earlier_coefficients(len(labels), classes), float(self.C)
        fit: Callable[[Any], tuple[LinearModel, Report]]
        if self.multi_class == "crammer_singer":
            bounds = scaled_bounds(C, weights * factors.take(labels))
            fit = partial(
                fit_crammer_singer,
                labels=labels,
                bounds=bounds,
                n_classes=len(classes),
                start=start,
            )
        else:
            formulation = self._formulation(Classification(C))
            problems = OneVsRest(formulation, labels, weights, start, class_weights=factors)
            if self.penalty == "l1":
                problems.start, problems.l1_start = None, self._l1_start(rows, classes)
            fit = partial(fit_problems, problems=problems)
        return self._fit(rows, fit, classes_=classes, **features)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        is_l1 = self.penalty == "l1" and self.multi_class == "ovr"
        if is_l1 and (self.loss == "hinge" or self.dual not in ("auto", False)):
            raise ValueError(
                f"Unsupported set of arguments: penalty='l1', loss={self.loss!r} and "
                f"dual={self.dual!r}. L1 needs loss='squared_hinge', and dual=False or 'auto'."
            )

    def _l1_start(self, X: Matrix, classes: Array) -> Array:
        """For a warm start, the last fit's weights with the constant feature's. Otherwise none."""
        is_warm = self.warm_start and np.array_equal(classes, getattr(self, "classes_", ()))
        if not (is_warm and X.shape[1] == self.n_features_in_):
            return np.empty((len(classes), 0))
        coef, intercept = self._weight_vectors()
        last = np.broadcast_to(intercept / (self._intercept() or math.inf), coef.shape[:1])
        return np.nan_to_num(np.column_stack((dense(coef), last)), posinf=0, neginf=0)

    def decision_function(self, X: Matrix) -> Array:
        """A score for each class or, with two classes, one that is positive for `classes_[1]`."""
        scores = self._scores(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Matrix) -> Array:
        """The class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(
            self, "coef_", msg="Estimator, %(name)s, must be fitted before sparsifying."
        )
        self.coef_: Matrix = scipy.sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, as `fit` does."""
        check_is_fitted(self, "coef_", msg="Estimator, %(name)s, must be fitted before densifying.")
        self.coef_ = self.coef_.toarray() if is_sparse(self.coef_) else self.coef_
        return self


class LinearSVR(RegressorMixin, LinearSVM):
    """Linear regression with a tube inside which errors cost nothing.

    Minimises ½‖w‖² + ½(b / intercept_scaling)² + C Σ loss(yᵢ − wᵀxᵢ − b). For a bias that is not
    penalised, which matters when y is far from zero, use `SVR(kernel="linear")`.

    Parameters
    ----------
    epsilon : float
        The tube's half-width.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}

    The other parameters and the attributes are those of `LinearSVC`.
    """

    _rules: ClassVar = RULES | {
        "C": POSITIVE,
        "loss": options("epsilon_insensitive", "squared_epsilon_insensitive"),
    }
    _zero_remedy = REGRESSOR_REMEDY

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        max_time: float | None = None,
        callback: Callable[[Report], Any] | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row of weight k counts as k copies of it."""
        rows, weights, features = self._check_training_data(X, sample_weight)
        targets = as_targets(y, len(weights), self)
        start = self._earlier_coefficients(len(targets))
        plain = Regression(float(self.C), float(self.epsilon), has_free_bias=False)
        problems = LinearProblems(self._formulation(plain), targets, weights, start)
        return self._fit(rows, partial(fit_problems, problems=problems), **features)

    def predict(self, X: Matrix) -> Array:
        """wᵀx + b for each row."""
        return self._scores(X).ravel()
