"""LIBLINEAR's L2-penalised models, whose intercept is penalised like any other weight."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array, Matrix, is_sparse
from .._checks import as_features, as_weights
from .._kernel.kernel import LINEAR
from .._model.model import altered, first_fault
from .._model.predictor import linear_scores
from .._qp.report import Report, iterations_by_problem
from .._training.fitting import fit_problems
from .._training.formulations import Classification, Formulation, PenalisedIntercept, Regression
from .._training.labels import encode_one_vs_rest, weigh_classes
from .._training.one_vs_rest import LinearProblems, OneVsRest
from .._training.outcome import REGRESSOR_REMEDY, warn_of_zero_optimum, warn_unless_converged
from .._training.parameters import POSITIVE, RULES, options
from .._training.problems import Problems
from .base import BaseSVM
from .inputs import as_labels, as_numeric, as_queries, as_targets, describe_features


class LinearSVM(BaseSVM):
    """A weight vector for each of some problems over the same rows."""

    def _check_training_data(
        self, X: Any, sample_weight: Any
    ) -> tuple[Matrix, Array, dict[str, Any]]:
        self._check_parameters()
        rows = as_features(as_numeric(X, self))
        return rows, as_weights(sample_weight, rows.shape[0]), describe_features(X, rows)

    def _formulation(self, plain: Formulation) -> Formulation:
        return PenalisedIntercept(
            plain=plain, intercept=self._intercept(), is_squared=self.loss.startswith("squared")
        )

    def _intercept(self) -> float:
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    def _fit(self, X: Matrix, problems: Problems, **attributes: Any) -> Self:
        problems.start = self._earlier_coefficients(X.shape[0], attributes.get("classes_"))
        with self._training(X, LINEAR, intercept=self._intercept()) as backend:
            model, report = fit_problems(backend, problems)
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

    def _scores(self, X: Any) -> Array:
        if "coef_" not in self.__dict__:  # scikit-learn's check costs more than scoring a row
            check_is_fitted(self, "coef_")
        rows = as_queries(self, X)
        return linear_scores(rows, *self._weight_vectors(rows.shape[1]), self.n_jobs)

    def _weight_vectors(self, n_features: int) -> tuple[Matrix, Array]:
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
            "coef_": (coef, (n_scores, n_features)),
            "intercept_": (intercept, (n_scores,) if intercept.ndim else ()),
        }
        if fault := first_fault(shapes):
            raise altered(fault)
        return as_features(coef, "coef_", finite=False), intercept


class LinearSVC(ClassifierMixin, LinearSVM):
    """Linear classification, one class against the rest.

    Minimises ½‖w‖² + ½(b / intercept_scaling)² + C Σ loss(yᵢ(wᵀxᵢ + b)). For a bias that is not
    penalised, use `SVC(kernel="linear")`, which is as fast.

    Parameters
    ----------
    penalty : {"l2"}
        The L1 penalty is not supported.
    loss : {"squared_hinge", "hinge"}
    dual, random_state
        Accepted and ignored: the solver chooses its own method, and is deterministic.
    tol : float
        The largest KKT violation that counts as converged.
    multi_class : {"ovr"}
        Crammer and Singer's formulation is not supported.
    max_iter : int
        The most Newton steps and passes over the rows for each class, or -1 for no limit.

    The others are those of `sklearn.svm.LinearSVC` and of `SVC`.

    Attributes
    ----------
    support_ : ndarray
        The rows whose α is positive for some class.
    dual_coef_ : ndarray of shape (len(coef_), len(support_))
        yᵢαᵢ, so that coef_ = dual_coef_ @ X[support_].
    report_ : Report
    """

    _rules: ClassVar = RULES | {
        "C": POSITIVE,
        "loss": options("hinge", "squared_hinge"),
        "penalty": (options("l2")[0], "'l2' (the L1 penalty is not supported)"),
        "multi_class": (options("ovr")[0], "'ovr' (Crammer-Singer is not supported)"),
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
        formulation = self._formulation(Classification(float(self.C)))
        problems = OneVsRest(formulation, labels, weights, class_weights=factors)
        return self._fit(rows, problems, classes_=classes, **features)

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
        plain = Regression(float(self.C), float(self.epsilon), has_free_bias=False)
        return self._fit(
            rows, LinearProblems(self._formulation(plain), targets, weights), **features
        )

    def predict(self, X: Matrix) -> Array:
        """wᵀx + b for each row."""
        return self._scores(X).ravel()
