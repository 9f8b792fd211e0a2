"""What `fastsvm-train` does. It avoids scikit-learn, which takes a second to import."""

from __future__ import annotations

import math
import warnings
from argparse import Namespace
from dataclasses import replace

import numpy as np

from .._arrays import Array, Matrix, csr
from .._files.atomic import check_destination
from .._files.exchange import check_expansion
from .._files.libsvm_data import (
    SparseFile,
    kernel_values,
    narrowed,
    read_data,
    renumbered,
    serial_numbers,
)
from .._files.libsvm_model import KERNELS, N_DENSITY_MARKS, SVM_TYPES, LibsvmModel, write_model
from .._kernel.kernel import Kernel
from .._models.calibration import N_FOLDS
from .._models.fitting import fit_one_class, fit_regressor
from .._models.folds import stratified_folds
from .._models.one_vs_one import fit_classifier
from .._models.predictor import Predictor
from .._problems.monitor import Monitor
from .._problems.outcome import warn_of_zero_planes, warn_unless_converged
from .._problems.resources import count_threads
from .._problems.trainer import Trainer
from .._solvers.problem import Settings
from .libsvm_log import print_fit
from .libsvm_prediction import predictions, regression_scores

_OUTLYING_DEVIATIONS = 5  # LIBSVM leaves residuals beyond this out of the noise's scale


def train(options: Namespace) -> None:
    if options.n_folds is None:
        check_destination(options.model, options.data)
    data = read_data(options.data)
    job = _Job(options, data)
    settings = Settings(
        options.tol, -1, bool(options.shrinking), options.cache_size, count_threads(None)
    )
    centre = job.svm_type != "one_class"
    try:
        with Trainer(job.X, job.kernel, settings, Monitor(options.tol), centre=centre) as trainer:
            if options.n_folds is None:
                saved = job.final_model(trainer)
            else:
                predicted = job.cross_validate(
                    trainer, int(options.n_folds), bool(options.probability)
                )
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
        self.svm_type, name = SVM_TYPES[int(options.svm_type)], KERNELS[int(options.kernel)]
        self._width = data.rows.shape[1]
        gamma = options.gamma or 1 / max(self._width - 1, 1)
        self.kernel = Kernel(name, float(gamma), int(options.degree), float(options.coef0))
        # The file's index of each column; under a precomputed kernel, that is a serial number.
        self._indices, self.X = (_features if self.kernel.has_features else _kernel_matrix)(data)
        self._classes, self._labels = None, np.zeros(len(data.targets), np.intp)
        if self.svm_type.endswith("svc"):
            self._classes, self._labels = _in_libsvm_order(data.class_labels())
        if options.weights and self.svm_type != "c_svc":
            warnings.warn("-w has no effect except on C-SVC.", stacklevel=1)
        elif self._classes is not None:
            for label in sorted(options.weights.keys() - set(self._classes.tolist())):
                warnings.warn(f"-w{label} names a label that is not in {data.path}.", stacklevel=1)

    def _fit(self, trainer: Trainer, used: Array, probability: bool) -> LibsvmModel:
        options, weights, classes = self._options, used.astype(np.float64), None
        if self._classes is not None:
            present = np.unique(self._labels[used])
            classes, labels = self._classes[present], present.searchsorted(self._labels) * used
            if len(classes) == 1:
                warnings.warn(f"the training rows all have the label {classes[0]}.", stacklevel=1)
                return LibsvmModel.constant(self.svm_type, self.kernel, classes, probability)
            folds = None
            if probability:
                folds = np.zeros(len(labels), np.intp)
                folds[used] = stratified_folds(labels[used], N_FOLDS, 0)
            factors, penalty = np.ones(len(classes)), {"nu": options.nu}
            if self.svm_type == "c_svc":
                factors = np.array([options.weights.get(each, 1.0) for each in classes.tolist()])
                penalty = {"C": options.C}
            model, report = fit_classifier(
                trainer, labels, weights, factors, folds=folds, **penalty
            )
        elif self.svm_type == "one_class":
            model, report = fit_one_class(trainer, weights, nu=options.nu)
        else:
            tube = {"nu": options.nu} if self.svm_type == "nu_svr" else {"epsilon": options.epsilon}
            model, report = fit_regressor(trainer, self._targets, weights, C=options.C, **tube)
        warn_unless_converged(report, options.tol, None, self.kernel)
        if not options.quiet:
            saved = LibsvmModel(self.svm_type, model, classes)
            print_fit(saved, report, options, self.X, self._targets, used)
        if used.all():
            warn_of_zero_planes(model.is_zero, "Try other parameters, or scale the features.")
        return LibsvmModel(self.svm_type, model.without_noise(), classes)

    def cross_validate(self, trainer: Trainer, n_folds: int, probability: bool) -> Array:
        """Each row's prediction by the model of the other folds."""
        n = len(self._targets)
        if n < 2:
            raise ValueError("cross-validation needs two rows or more.")
        folds, predicted = stratified_folds(self._labels, min(n_folds, n), 0), np.empty(n)
        probability = probability and self._classes is not None
        for fold in range(min(n_folds, n)):
            held_out = folds == fold
            saved = self._fit(trainer, ~held_out, probability)
            predicted[held_out] = predictions(saved, self.X[held_out], probability)[0]
        return predicted

    def final_model(self, trainer: Trainer) -> LibsvmModel:
        """The model of all the rows, in the file's own indices."""
        probability, calibration = bool(self._options.probability), None
        if probability and self.svm_type.endswith("svr"):
            calibration = _noise_scale(self._targets - self.cross_validate(trainer, N_FOLDS, False))
        saved = self._fit(trainer, np.ones(len(self._targets), bool), probability)
        if saved.is_constant:
            return saved
        model = saved.model
        if probability and self.svm_type == "one_class":
            calibration = _density_marks(Predictor(model).scores(self.X)[:, 0])
        check_expansion(model, "LIBSVM")
        if self.kernel.has_features:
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
    """Of the Laplace distribution that fits the residuals, whose deviation is √2 times that."""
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
