"""What the estimators share."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._arrays import Array, Matrix, dense, is_sparse, largest, n_rows
from .._checks import as_weights
from .._kernel.kernel import Kernel, kernel_type
from .._lazy import cached_property
from .._model.model import Model, altered
from .._model.predictor import Predictor
from .._qp.options import Options
from .._qp.report import Report, from_plain, iterations_by_problem, to_plain
from .._training.backend import Backend
from .._training.inputs import as_inputs, as_objects, resolve_kernel
from .._training.linear import local_backend
from .._training.monitor import SOLVING_SHARE, Monitor
from .._training.outcome import CLASSIFIER_REMEDY, warn_of_zero_optimum, warn_unless_converged
from .._training.parameters import RULES, Rule, check_parameters, solver_options
from .edits import Snapshot, checksum, frozen
from .inputs import as_numeric, as_queries, describe_features

FEATURE_ATTRIBUTES = ("n_features_in_", "feature_names_in_")
# Fitted attributes that only some data or files give, and that the next fit must not inherit.
_FILE_ATTRIBUTES = ("libsvm_calibration_", "target_name_", "first_index_", "time_unit_")
_OCCASIONAL_ATTRIBUTES = (*FEATURE_ATTRIBUTES, *_FILE_ATTRIBUTES)


class BaseSVM(BaseEstimator):
    """Parameter checks, the solver's options, and fitted attributes that change all at once."""

    _rules: ClassVar[Mapping[str, Rule]] = RULES
    _zero_remedy: ClassVar[str] = CLASSIFIER_REMEDY

    if TYPE_CHECKING:  # parameters and fitted attributes are set by name

        def __getattr__(self, name: str) -> Any: ...

    def _keep(self, parameters: dict[str, Any]) -> None:
        """Store a constructor's `locals()`."""
        self.__dict__.update(parameters)
        del self.__dict__["self"]

    def _check_parameters(self) -> None:
        kind: type = type(self)
        defaults, state = _own_defaults(kind), self.__dict__
        names = [name for name, value in defaults.items() if state.get(name, value) is not value]
        changed = {name: state[name] for name in names}
        check_parameters(kind.__name__, changed, self._rules)

    def _options(self) -> Options:
        shrinking, cache_size = getattr(self, "shrinking", True), getattr(self, "cache_size", None)
        return solver_options(self.tol, self.max_iter, shrinking, cache_size, self.n_jobs)

    def _monitor(self) -> Monitor:
        return Monitor(self.tol, self.max_time, self.callback, self.verbose, SOLVING_SHARE)

    @contextmanager
    def _training(self, X: Any, kernel: Kernel, **options: Any) -> Iterator[Backend]:
        with (
            self._monitor() as monitor,
            local_backend(X, kernel, self._options(), monitor, **options) as backend,
        ):
            yield backend

    def _set_fitted(self, **attributes: Any) -> None:
        """Replace the last fit's attributes. A fit that fails never gets here, and leaves them."""
        for name in _OCCASIONAL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.__dict__.update(attributes)

    def _earlier_coefficients(self, n: int, classes: Array | None = None) -> Array | None:
        """For a warm start: dual_coef_ with a column for each of n rows, if it can serve."""
        if not (self.warm_start and hasattr(self, "dual_coef_")):
            return None
        if classes is not None and not np.array_equal(classes, self.classes_):
            return None
        support, dual_coef = self.__dict__.get("_iterate") or (self.support_, self.dual_coef_)
        dual_coef = dense(dual_coef)
        start, kept = np.zeros((len(dual_coef), n)), support < n
        start[:, support[kept]] = np.nan_to_num(dual_coef[:, kept])
        return start

    def __getstate__(self) -> dict[str, Any]:
        """Built-in values and arrays, so that skops has only the estimator's class to trust."""
        state = dict(super().__getstate__())
        if isinstance(state.get("report_"), Report):
            state["report_"] = to_plain(state["report_"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("report_"), dict):
            state = state | {"report_": from_plain(state["report_"])}
        super().__setstate__(state)

    def __copy__(self) -> Self:
        """Bypasses `__setstate__`, which takes the arrays to be the new estimator's alone."""
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        precomputed = kernel_type(getattr(self, "kernel", None)).is_precomputed
        tags.input_tags.pairwise, tags.input_tags.sparse = precomputed, not precomputed
        return tags


@lru_cache
def _own_defaults(estimator: Any) -> Mapping[str, Any]:
    """The defaults of fastsvm's parameters. A user's subclass may mean anything by other names."""
    ours = next(each for each in estimator.__mro__ if each.__module__.startswith("fastsvm."))
    return {
        name: each.default for name, each in inspect.signature(ours.__init__).parameters.items()
    }


class _Derived:
    """What is made from a model when it is first needed."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self._model)

    @cached_property
    def coef(self) -> Matrix:
        coef = self._model.weight_vectors()
        return frozen(_as_public_sparse(coef) if is_sparse(coef) else coef)


class _PredictorCache:
    """What was made from a model, and the attributes that it was made from. Copies start empty."""

    entry: tuple[Snapshot, _Derived] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


class KernelSVM(BaseSVM):
    """An estimator whose fitted attributes are those of a `Model`."""

    _warns = True

    def _check_training_data(self, X: Any, sample_weight: Any) -> tuple[Any, Array, dict[str, Any]]:
        """The rows, their weights, and the attributes that describe the features."""
        self._check_parameters()
        if callable(self.kernel):
            rows, features = as_objects(X), {}
        else:
            rows = as_inputs(as_numeric(X, self), self.kernel)
            features = describe_features(X, rows)
        return rows, as_weights(sample_weight, n_rows(rows)), features

    def _resolve_kernel(self, X: Any, weights: Array) -> Kernel:
        return resolve_kernel(X, weights, self.kernel, self.gamma, self.degree, self.coef0)

    def _finish_fit(self, X: Any, model: Model, report: Report, **attributes: Any) -> Self:
        self._adopt(model, report, getattr(X, "shape", (n_rows(X),)), **attributes)
        if self._warns:
            warn_unless_converged(report, self.tol, X, model.kernel, model.iterate is not None)
            warn_of_zero_optimum(model.is_zero, self._zero_remedy)
        return self

    def _adopt(
        self, model: Model, report: Report | None, shape: tuple[int, ...], **attributes: Any
    ) -> None:
        """Become the fitted form of a model. One from another library has no report."""
        vectors, dual_coef, coef = model.vectors, model.dual_coef, model.coef
        if not model.kernel.type.has_features:
            vectors = np.empty((0, 0))
        elif is_sparse(vectors):
            vectors, dual_coef = _as_public_sparse(vectors), _as_public_sparse(dual_coef)
        if is_sparse(coef):
            coef = _as_public_sparse(coef)
        steps = iterations_by_problem(report) if report else np.zeros(len(model.intercept), int)
        count_type = np.int32 if largest(steps) < 2**31 else np.int64
        self._set_fitted(
            support_=model.support,
            support_vectors_=vectors,
            n_support_=model.n_support,
            dual_coef_=dual_coef,
            intercept_=model.intercept,
            shape_fit_=tuple(shape),
            fit_status_=int(report is not None and not report.converged),
            n_iter_=steps.astype(count_type) if model.n_classes > 1 else int(steps[0]),
            report_=report,
            _kernel=model.kernel,
            _coef=coef,
            _zero_optimum=None if model.is_zero is None else (model.is_zero, checksum(dual_coef)),
            _iterate=model.iterate,
            _support_objects=model.vectors if model.kernel.type.is_callable else None,
            **attributes,
        )
        if model.n_classes > 1:
            slopes, offsets = model.sigmoids or (np.empty(0), np.empty(0))
            self.__dict__.update(probA_=slopes, probB_=offsets)
        self._take_ownership()

    def _take_ownership(self, may_be_damaged: bool = False) -> None:
        """Make the large arrays read-only. No one else may hold them."""
        state = self.__dict__
        for name in _LARGE_ARRAYS:
            if state.get(name) is not None:
                state[name] = frozen(state[name], may_be_damaged)
        state["_cache"] = _PredictorCache()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_cache" in state:
            state["_cache"] = None
        if isinstance(state.get("_kernel"), Kernel):
            state["_kernel"] = dict(vars(state["_kernel"]))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("_kernel"), dict):
            state = state | {"_kernel": Kernel(**state["_kernel"])}
        super().__setstate__(state)
        if "_kernel" in state:
            self._take_ownership(may_be_damaged=True)

    def _model(self) -> Model:
        """The fitted attributes as they are now, unchecked."""
        check_is_fitted(self, "dual_coef_")
        state = self.__dict__
        try:
            calibrated = np.size(state.get("probA_", ())) or np.size(state.get("probB_", ()))
            sigmoids = (state["probA_"], state["probB_"]) if calibrated else None
            objects = state["_support_objects"]
            model = Model(
                state["_kernel"], state.get("n_features_in_"), state["support_"],
                state["support_vectors_"] if objects is None else objects, state["n_support_"],
                state["dual_coef_"], state["intercept_"], state["_coef"], sigmoids,
            )  # fmt: skip
        except KeyError as error:
            raise altered(f"{error} is missing") from None
        model.check()
        if np.shape(state.get("classes_", [0])) != (model.n_classes,):
            raise altered("classes_ does not match n_support_")
        match state.get("_zero_optimum"):
            # That w is zero is known only of the coefficients that the fit left.
            case (np.ndarray() as is_zero, int(fitted)) if fitted == checksum(model.dual_coef):
                model.is_zero = is_zero
                model.check()
        return model

    def _derived(self) -> _Derived:
        """The predictor and w, made again if an attribute has changed."""
        get = self.__dict__.get
        sources, cache = tuple(map(get, _MODEL_ATTRIBUTES)), get("_cache")
        entry = cache.entry if isinstance(cache, _PredictorCache) else None
        if entry is None or not entry[0].matches(sources):
            entry = Snapshot(sources), _Derived(self._model())
            if isinstance(cache, _PredictorCache):
                cache.entry = entry
        return entry[1]

    def _prepare(self, X: Any) -> tuple[Predictor, Any]:
        """The predictor and the validated rows."""
        predictor = self._derived().predictor
        kind = self._kernel.type
        if kind.is_callable:
            return predictor, as_objects(X)
        rows = as_queries(self, X)
        if kind.is_precomputed and is_sparse(rows):
            raise TypeError("Sparse precomputed kernels are not supported.")
        return predictor, rows

    def _scores(self, X: Any) -> Array:
        predictor, rows = self._prepare(X)
        return predictor.scores(rows, self.n_jobs)

    @property
    def coef_(self) -> Matrix:
        """w for each score, under the linear kernel only. It is read-only."""
        check_is_fitted(self, "dual_coef_")
        if not self._kernel.type.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._derived().coef if self._coef is None else self._coef

    @property
    def gamma_(self) -> float:
        """The number that `gamma` came to."""
        check_is_fitted(self, "dual_coef_")
        return float(self._kernel.gamma)


_LARGE_ARRAYS = ("dual_coef_", "support_vectors_", "support_", "_coef", "probA_", "probB_")
_MODEL_ATTRIBUTES = (
    *_LARGE_ARRAYS, "intercept_", "n_support_", "_kernel", "_support_objects", "n_features_in_",
    "classes_",
)  # fmt: skip


def _as_public_sparse(matrix: Matrix) -> Matrix:
    """The matrix in the sparse class that scikit-learn is configured to return."""
    as_array = get_config().get("sparse_interface") == "sparray"
    return (scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix)(matrix)
