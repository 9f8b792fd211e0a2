"""What `fastsvm-train` does. It avoids scikit-learn, which takes a second to import."""

import math
import warnings
from argparse import Namespace
from dataclasses import replace

import numpy as np

from .._arrays import Array, Matrix, csr
from .._columns import renumbered
from .._files.atomic import check_destination
from .._files.exchange import check_expansion
from .._files.libsvm_data import SparseFile, kernel_values, narrowed, read_data, serial_numbers
from .._files.libsvm_model import (
    KERNEL_NUMBERS,
    N_DENSITY_MARKS,
    SVM_TYPES,
    LibsvmModel,
    write_model,
)
from .._kernel.kernel import Kernel
from .._model.model import Model
from .._model.predictor import Predictor
from .._native.resources import count_threads
from .._qp.options import Options
from .._qp.report import Report
from .._search.task import Folds, Split, Task
from .._search.validation import Validation
from .._training.calibration import N_FOLDS, calibration_folds, stratified_folds
from .._training.fitting import fit_problems
from .._training.formulations import (
    Classification,
    NuClassification,
    NuRegression,
    OneClass,
    Regression,
)
from .._training.linear import local_backend
from .._training.local import LocalBackend
from .._training.monitor import Monitor
from .._training.one_vs_one import OneVsOne
from .._training.outcome import warn_of_zero_optimum, warn_unless_converged
from .._training.problems import Problems
from .._training.scheduling import run_jobs
from .libsvm_log import print_fit
from .libsvm_prediction import predictions, regression_scores

_FOLDS_AT_ONCE = 16  # each holds vectors as long as the data, and -v may ask for one for each row
_OUTLYING_DEVIATIONS = 5  # LIBSVM leaves residuals beyond this out of the noise's scale


def train(options: Namespace) -> None:
    if options.n_folds is None:
        check_destination(options.model, options.data)
    data = read_data(options.data)
    job = _Job(options, data)
    try:
        if options.n_folds is None:
            saved = job.final_model()
        else:
            predicted = job.cross_validate(int(options.n_folds), bool(options.probability))
    except ValueError as error:
        raise ValueError(f"{options.data}: {error}") from None

    if options.n_folds is None:
        write_model(saved, options.model)
    elif job.svm_type.endswith("svr"):
        error_squared, correlation = regression_scores(predicted, data.targets)
        print(f"Cross Validation Mean squared error = {error_squared:g}")
        print(f"Cross Validation Squared correlation coefficient = {correlation:g}")
    else:
        print(f"Cross Validation Accuracy = {100 * np.mean(predicted == data.targets):g}%")


class _Job:
    """One file and one set of options, to be fitted on all the rows or on some."""

    def __init__(self, options: Namespace, data: SparseFile) -> None:
        self._options, self._targets = options, data.targets
        self.svm_type, name = SVM_TYPES[int(options.svm_type)], KERNEL_NUMBERS[int(options.kernel)]
        self._width = data.rows.shape[1]
        gamma = options.gamma or 1 / max(self._width - 1, 1)
        self.kernel = Kernel(name, float(gamma), int(options.degree), float(options.coef0))
        # The file's index of each column; under a precomputed kernel, that is a serial number.
        self._indices, self.X = (_features if self.kernel.type.has_features else _kernel_matrix)(
            data
        )
        self._classes, self._labels = None, np.zeros(len(data.targets), np.intp)
        if self.svm_type.endswith("svc"):
            self._classes, self._labels = _in_libsvm_order(data.class_labels())
        if options.weights and self.svm_type != "c_svc":
            warnings.warn("-w has no effect except on C-SVC.", stacklevel=1)
        elif self._classes is not None:
            for label in sorted(options.weights.keys() - set(self._classes.tolist())):
                warnings.warn(f"-w{label} names a label that is not in {data.path}.", stacklevel=1)
        self._solver_options = Options(
            options.tol, -1, bool(options.shrinking), options.cache_size, count_threads(None)
        )
        self._formulation = {
            "c_svc": Classification(options.C),
            "nu_svc": NuClassification(nu=options.nu),
            "one_class": OneClass(nu=options.nu),
            "epsilon_svr": Regression(options.C, options.epsilon),
            "nu_svr": NuRegression(options.C, nu=options.nu),
        }[self.svm_type]

    def _backend(self) -> LocalBackend:
        monitor, centre = Monitor(self._options.tol), self.svm_type != "one_class"
        return local_backend(self.X, self.kernel, self._solver_options, monitor, centre=centre)

    def _task(self, probability: bool) -> Task:
        weights, classes = np.ones(len(self._targets)), self._classes
        if classes is None:
            return Task(self._targets, weights)
        given = self._options.weights if self.svm_type == "c_svc" else {}
        factors = np.array([given.get(each, 1.0) for each in classes.tolist()])
        return Task(self._labels, weights, classes, factors, 0 if probability else None)

    def _constant(self, used: Array, probability: bool) -> LibsvmModel | None:
        """The model of training rows that all have one label, if they do."""
        if self._classes is None or np.ptp(self._labels[used]):
            return None
        classes = self._classes[self._labels[used][:1]]
        warnings.warn(f"the training rows all have the label {classes[0]}.", stacklevel=1)
        return LibsvmModel.constant(self.svm_type, self.kernel, classes, probability)

    def _reported(self, model: Model, report: Report, used: Array) -> LibsvmModel:
        """Print what LIBSVM prints of a fit to these rows, and give the model as it saves it."""
        classes = None if self._classes is None else self._classes[np.unique(self._labels[used])]
        warn_unless_converged(report, self._options.tol, None, self.kernel)
        if not self._options.quiet:
            saved = LibsvmModel(self.svm_type, model, classes)
            print_fit(saved, report, self._options, self.X, self._targets, used)
        return LibsvmModel(self.svm_type, model.without_noise(), classes)

    def cross_validate(self, n_folds: int, probability: bool) -> Array:
        """Each row's prediction by the model of the other folds."""
        n = len(self._targets)
        if n < 2:
            raise ValueError("cross-validation needs two rows or more.")
        numbers, predicted = stratified_folds(self._labels, min(n_folds, n), 0), np.empty(n)
        probability = probability and self._classes is not None
        task, splits = self._task(probability), []
        for k in range(min(n_folds, n)):
            train, test = np.flatnonzero(numbers != k), np.flatnonzero(numbers == k)
            if constant := self._constant(train, probability):
                predicted[test] = predictions(constant, self.X[test], probability)[0]
            else:
                splits.append(Split(train, test))
            if splits and (len(splits) == _FOLDS_AT_ONCE or k + 1 == min(n_folds, n)):
                self._predict_folds(Folds(task, splits), probability, predicted)
                splits = []
        return predicted

    def _predict_folds(self, folds: Folds, probability: bool, predicted: Array) -> None:
        with self._backend() as backend:
            validation = Validation(backend, folds, [self._formulation])
            trials = validation.trials(run_jobs(validation.jobs))
            for k, (_, test, _) in enumerate(folds.splits):
                report = trials.fits_of(0, k).reports.total(0.0)
                saved = self._reported(trials.model(0, k), report, folds.weights[k] > 0)
                predicted[test] = predictions(saved, self.X[test], probability)[0]

    def _fit(self, probability: bool) -> LibsvmModel:
        task, everyone = self._task(probability), np.ones(len(self._targets), bool)
        if constant := self._constant(everyone, probability):
            return constant
        problems = Problems(self._formulation, task.y, task.weights)
        if task.class_weights is not None:
            folds = calibration_folds(task.y, task.weights, 0) if probability else None
            terms = self._formulation, task.y, task.weights
            problems = OneVsOne(*terms, folds=folds, class_weights=task.class_weights)
        with self._backend() as backend:
            model, report = fit_problems(backend, problems)
        saved = self._reported(model, report, everyone)
        warn_of_zero_optimum(model.is_zero, "Try other parameters, or scale the features.")
        return saved

    def final_model(self) -> LibsvmModel:
        """The model of all the rows, in the file's own indices."""
        probability, calibration = bool(self._options.probability), None
        if probability and self.svm_type.endswith("svr"):
            calibration = _noise_scale(self._targets - self.cross_validate(N_FOLDS, False))
        saved = self._fit(probability)
        if saved.is_constant:
            return saved
        model = saved.model
        if probability and self.svm_type == "one_class":
            calibration = _density_marks(Predictor(model).scores(self.X)[:, 0])
        check_expansion(model, "LIBSVM")
        if self.kernel.type.has_features:
            vectors = csr(model.vectors)
            vectors = renumbered(vectors, self._indices[vectors.indices], self._width)
            model = replace(model, vectors=vectors, n_features=self._width)
        else:
            support = self._indices[model.support] - 1
            model = replace(model, support=support, n_features=self._width - 1)
        return replace(saved, model=model, calibration=calibration)


def _features(data: SparseFile) -> tuple[Array, Matrix]:
    indices, (rows,) = narrowed(data.rows)
    return indices, rows.toarray() if 2 * rows.nnz > math.prod(rows.shape) else rows


def _kernel_matrix(data: SparseFile) -> tuple[Array, Matrix]:
    try:
        serials = serial_numbers(data.rows, data.lines, data.rows.shape[1] - 1)
    except ValueError as error:
        raise ValueError(f"{data.path}, {error}") from None
    return serials, kernel_values(data, int(serials.max())).take(serials - 1, axis=1)


def _in_libsvm_order(labels: Array) -> tuple[Array, Array]:
    """The classes as they first appear, except that +1 precedes −1, and each row's class number."""
    classes, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
    order = np.array([1, 0]) if classes.tolist() == [-1, 1] else np.argsort(firsts)
    return classes[order], np.argsort(order)[numbers]


def _noise_scale(residuals: Array) -> Array:
    """The scale of the Laplace distribution fitted to the residuals. Its deviation is √2 scales."""
    sizes = np.abs(residuals)
    return np.array([sizes[sizes <= _OUTLYING_DEVIATIONS * math.sqrt(2) * sizes.mean()].mean()])


def _density_marks(scores: Array) -> Array | None:
    """Midpoints between zero and the quintiles of the negative and of the other training scores."""
    scores, half = np.sort(scores), N_DENSITY_MARKS // 2
    below, above = scores[scores < 0], scores[scores >= 0]
    if min(len(below), len(above)) < half:
        warnings.warn(
            f"no probabilities: they need {half} inliers and {half} outliers.", stacklevel=1
        )
        return None
    steps = np.arange(half)
    edges = np.r_[below[steps * len(below) // half], 0, above[(steps + 1) * len(above) // half - 1]]
    return (edges[:-1] + edges[1:]) / 2
