"""C- and ν-support vector classification."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from .._arrays import Array, Matrix
from .._qp.report import Report
from .._training.calibration import calibration_folds
from .._training.fitting import fit_problems
from .._training.formulations import Classification, Formulation, NuClassification
from .._training.labels import weighted_classes
from .._training.one_vs_one import OneVsOne
from .base import KernelSVM
from .inputs import as_labels


def gives_probabilities(estimator: Any) -> bool:
    """Whether `probability` is on. scikit-learn's default, the string "deprecated", means off."""
    return not isinstance(estimator.probability, str) and bool(estimator.probability)


def calibration_seed(estimator: Any) -> int:
    """The seed of the folds that calibrate probabilities."""
    state = estimator.random_state or 0
    return int(state.randint(2**31) if isinstance(state, np.random.RandomState) else state)


def check_probability(estimator: Any) -> bool:
    """For `available_if`: raises AttributeError unless `probability` is on."""
    if not gives_probabilities(estimator):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelClassifier(ClassifierMixin, KernelSVM):
    """One-vs-one classification."""

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row of weight k counts as k copies of it."""
        rows, weights, features = self._check_training_data(X, sample_weight)
        y = as_labels(y, len(weights), self)
        classes, labels, weights, class_weights = weighted_classes(y, weights, self.class_weight)
        start, folds = self._earlier_coefficients(len(labels), classes), None
        if gives_probabilities(self):
            folds = calibration_folds(labels, weights, calibration_seed(self))
        problems = OneVsOne(
            self._formulation(), labels, weights, start, folds, class_weights=class_weights
        )
        with self._training(rows, self._resolve_kernel(rows, weights)) as backend:
            model, report = fit_problems(backend, problems)
        return self._finish_fit(
            rows, model, report, classes_=classes, class_weight_=class_weights, **features
        )

    def _formulation(self) -> Formulation:
        return Classification(float(self.C))

    def decision_function(self, X: Matrix) -> Array:
        """Scores. With two classes, one for each row, positive for `classes_[1]`.

        With more: under "ovo", one for each pair, positive for its first class; under "ovr", each
        class's votes plus a confidence.
        """
        predictor, rows = self._prepare(X)
        if len(self.classes_) == 2:
            return predictor.scores(rows, self.n_jobs).ravel()
        by_class = self.decision_function_shape == "ovr"
        return (predictor.votes if by_class else predictor.scores)(rows, self.n_jobs)

    def predict(self, X: Matrix) -> Array:
        """Each row's class: by the pairs' votes, whether or not there are probabilities."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        predictor, rows = self._prepare(X)
        return self.classes_[predictor.winners(rows, self.n_jobs, self.break_ties)]

    @available_if(check_probability)
    def predict_proba(self, X: Matrix) -> Array:
        """Each class's probability, in the order of `classes_`. Needs `probability=True`."""
        predictor, rows = self._prepare(X)
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return predictor.probabilities(rows, self.n_jobs)

    @available_if(check_probability)
    def predict_log_proba(self, X: Matrix) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))


class SVC(KernelClassifier):
    """C-support vector classification.

    For each pair of classes, minimises ½‖w‖² + C Σξᵢ subject to yᵢf(xᵢ) ≥ 1 − ξᵢ and ξᵢ ≥ 0.

    Parameters
    ----------
    C : float
        The penalty on slack. `math.inf` is the hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"} or callable
        A callable takes two sets of samples and returns their block of the kernel matrix.
    degree, gamma, coef0
        The kernel's parameters. gamma="scale" is 1 / (n_features · X.var()), with rows counted by
        their weights, and "auto" is 1 / n_features.
    shrinking : bool
        Whether to set aside variables that seem settled. They are checked at the end either way.
    probability : bool
        Whether to calibrate probabilities. It adds `predict_proba` and changes nothing else.
    tol : float
        The largest KKT violation that counts as converged. Where the problem's own scale is below
        1, the solver goes further in proportion.
    cache_size : float or None
        The megabytes for kernel values. None sizes it from free memory. It is taken only as needed.
    class_weight : dict, "balanced" or None
        Each class's factor on C.
    verbose : bool
        Whether to show a progress bar.
    max_iter : int
        The most iterations for each pair of classes, or -1 for no limit.
    decision_function_shape : {"ovr", "ovo"}
    break_ties : bool
        Whether confidences settle tied votes, rather than the order of the classes.
    random_state : int, RandomState or None
        Seeds the folds that calibrate probabilities. None is the same as 0.
    n_jobs : int or None
        The number of threads. None uses the cores that the process may use.
    max_time : float or None
        The seconds after which to return the best model so far.
    callback : callable or None
        Receives a `Report` as the fit goes on, and stops it by returning a true value.
    warm_start : bool
        Whether to start from the last fit's coefficients. Rows may have been appended since.

    Attributes
    ----------
    report_ : Report
        How the fit ended.
    gamma_ : float
        The number that `gamma` came to.

    The other attributes are those of `sklearn.svm.SVC`.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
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
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())


class NuSVC(KernelClassifier):
    """ν-support vector classification.

    Parameters
    ----------
    nu : float
        In each pair of classes, at most this share of the weight violates the margin, and at least
        this share is of support vectors. Class weights multiply the sample weights.

    The other parameters and the attributes are those of `SVC`.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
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
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def _formulation(self) -> Formulation:
        return NuClassification(nu=float(self.nu))
