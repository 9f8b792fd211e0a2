"""What `fastsvm-predict` does. It avoids scikit-learn, which takes a second to import."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from .._arrays import Array, Matrix
from .._files.atomic import check_destination, replacing
from .._files.libsvm_data import SparseFile, kernel_values, narrowed, read_data
from .._files.libsvm_model import LibsvmModel, read_model
from .._model.model import Model
from .._model.predictor import Predictor

_EXTREME_PROBABILITY = 0.001  # LIBSVM's, for a score beyond the outermost density mark


def predict(options: Namespace) -> None:
    check_destination(options.output, options.data, options.model)
    saved = read_model(options.model)
    is_calibrated = saved.model.sigmoids is not None or saved.calibration is not None
    if options.probability and not is_calibrated:
        raise ValueError(f"{options.model} has no probabilities. Train it with -b 1.")
    data = read_data(options.data)
    model, X = (saved.model, data.rows) if saved.is_constant else _align(saved.model, data)
    saved = replace(saved, model=model)
    predicted, probabilities = predictions(saved, X, bool(options.probability))

    lines = [f"{value:.17g}" for value in predicted.tolist()]
    if probabilities is not None:
        title = "label normal outlier"
        if saved.labels is not None:
            title = " ".join(["labels", *map(str, saved.labels)])
        layout = "%s" + " %g" * probabilities.shape[1]
        rows = zip(lines, probabilities.tolist(), strict=True)
        lines = [title, *(layout % (label, *row) for label, row in rows)]
    with replacing(options.output) as file:
        file.write("\n".join([*lines, ""]).encode())
    if options.quiet:
        return

    if is_calibrated and not options.probability:
        print("Model supports probability estimates, but disabled in prediction.")
    if saved.svm_type.endswith("svr"):
        if options.probability and saved.calibration is not None:
            print("Prob. model for test data: target value = predicted value + z,")
            print(f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={saved.calibration[0]:g}")
        error, correlation = regression_scores(predicted, data.targets)
        print(f"Mean squared error = {error:g} (regression)")
        print(f"Squared correlation coefficient = {correlation:g} (regression)")
    else:
        right, n = np.count_nonzero(predicted == data.targets), len(predicted)
        print(f"Accuracy = {right / n * 100:g}% ({right}/{n}) (classification)")


def _align(model: Model, data: SparseFile) -> tuple[Model, Matrix]:
    """The model and the rows over the same columns."""
    if model.kernel.type.has_features:
        columns, (vectors, X) = narrowed(model.vectors, data.rows)
        return replace(model, vectors=vectors, n_features=len(columns)), X
    width = int(model.support.max(initial=0)) + 1
    return replace(model, n_features=width), kernel_values(data, width)


def predictions(saved: LibsvmModel, X: Matrix, probability: bool) -> tuple[Array, Array | None]:
    """LIBSVM's predictions, down to which way a tie or a score of zero goes, and probabilities."""
    labels, n = saved.labels, X.shape[0]
    if labels is not None and saved.is_constant:
        return labels.repeat(n), np.ones((n, 1)) if probability else None
    predictor = Predictor(saved.model)
    if labels is not None and probability:
        probabilities = predictor.probabilities(X)
        return labels[probabilities.argmax(axis=1)], probabilities
    if labels is not None and len(labels) > 2:
        return labels[predictor.winners(X)], None
    scores = predictor.scores(X)[:, 0]
    if labels is not None:
        return np.where(scores < 0, labels[0], labels[1]), None
    if saved.svm_type != "one_class":
        return scores, None
    signs = np.where(scores > 0, 1, -1)
    if not probability or saved.calibration is None:
        return signs, None
    shares = saved.calibration.searchsorted(scores, "right") / len(saved.calibration)
    normal = np.clip(shares, _EXTREME_PROBABILITY, 1 - _EXTREME_PROBABILITY)
    return signs, np.column_stack((normal, 1 - normal))


def regression_scores(predicted: Array, truth: Array) -> tuple[float, float]:
    """The mean squared error and the squared correlation, which is NaN if either is constant."""
    with np.errstate(all="ignore"):
        covariance = np.mean((predicted - predicted.mean()) * (truth - truth.mean()))
        correlation = covariance**2 / (predicted.var() * truth.var())
        return float(np.mean(np.square(predicted - truth))), float(correlation)
