"""The one-class SVM."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from .._arrays import Array, Matrix
from .._qp.report import Report
from .._training.fitting import fit_problems
from .._training.formulations import OneClass
from .._training.outcome import ONE_CLASS_REMEDY
from .._training.problems import Problems
from .base import KernelSVM
from .edits import frozen


class OneClassSVM(OutlierMixin, KernelSVM):
    """Outlier detection, by separating the rows from the origin of the kernel's feature space.

    Parameters
    ----------
    nu : float
        At most this share of the training weight is flagged. Rows on the boundary are inliers.

    The other parameters and the attributes are those of `SVC`, where they apply.
    """

    _zero_remedy = ONE_CLASS_REMEDY

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
        callback: Callable[[Report], Any] | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Matrix, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row of weight k counts as k copies of it, and y is ignored."""
        rows, weights, features = self._check_training_data(X, sample_weight)
        start = self._earlier_coefficients(len(weights))
        problems = Problems(OneClass(nu=float(self.nu)), np.zeros(len(weights)), weights, start)
        with self._training(rows, self._resolve_kernel(rows, weights), centre=False) as backend:
            model, report = fit_problems(backend, problems)
        return self._finish_fit(rows, model, report, **features)

    @property
    def offset_(self) -> Array:
        """decision_function = score_samples − offset_. It is read-only: change `intercept_`."""
        return frozen(np.negative(self.intercept_))

    def decision_function(self, X: Matrix) -> Array:
        """Scores that are negative for outliers."""
        return self._scores(X).ravel()

    def score_samples(self, X: Matrix) -> Array:
        """The kernel expansion without its offset: lower is more unusual."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Matrix) -> Array:
        """+1 for inliers and −1 for outliers."""
        predictor, rows = self._prepare(X)
        return 2 * predictor.winners(rows, self.n_jobs) - 1
