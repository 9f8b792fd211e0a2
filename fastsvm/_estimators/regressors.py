"""ε- and ν-support vector regression."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._arrays import Array, Matrix
from .._qp.report import Report
from .._training.fitting import fit_problems
from .._training.formulations import Formulation, NuRegression, Regression
from .._training.outcome import REGRESSOR_REMEDY
from .._training.parameters import POSITIVE, RULES
from .._training.problems import Problems
from .base import KernelSVM
from .inputs import as_targets


class KernelRegressor(RegressorMixin, KernelSVM):
    """Regression with a tube inside which errors cost nothing."""

    _zero_remedy = REGRESSOR_REMEDY

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row of weight k counts as k copies of it."""
        rows, weights, features = self._check_training_data(X, sample_weight)
        targets, start = as_targets(y, len(weights), self), self._earlier_coefficients(len(weights))
        problems = Problems(self._formulation(), targets, weights, start)
        with self._training(rows, self._resolve_kernel(rows, weights)) as backend:
            model, report = fit_problems(backend, problems)
        return self._finish_fit(rows, model, report, **features)

    def _formulation(self) -> Formulation:
        return Regression(float(self.C), float(self.epsilon))

    def predict(self, X: Matrix) -> Array:
        """The fitted function at each row."""
        return self._scores(X).ravel()


class SVR(KernelRegressor):
    """ε-support vector regression: minimises ½‖w‖² + C Σ max(0, |yᵢ − f(xᵢ)| − ε).

    Parameters
    ----------
    epsilon : float
        The tube's half-width, in the units of y. So is `tol`.

    The other parameters and the attributes are those of `SVC`, where they apply.
    """

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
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


class NuSVR(KernelRegressor):
    """ν-support vector regression, which chooses the tube's width itself.

    Parameters
    ----------
    nu : float
        At most this share of the weight lies outside the tube.

    The other parameters and the attributes are those of `SVR`. C must be finite.
    """

    _rules: ClassVar = RULES | {"C": POSITIVE}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
        callback: Callable[[Report], Any] | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def _formulation(self) -> Formulation:
        return NuRegression(float(self.C), nu=float(self.nu))
