"""`fastsvm predict`."""

import csv
import sys
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from .._arrays import Array, Matrix, csr
from .._files.columns import Request
from .._files.estimators import split_pipeline, winner
from .._files.libsvm_data import read_data, with_columns
from .._files.native import load
from .._files.numerals import is_number
from .._files.targets import class_numbers
from .._kernel.kernel import kernel_type
from .console import tell
from .data import check_width, is_named_as_table, read_table
from .scores import describe_score

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def run(options: Namespace) -> None:
    scaler, loaded = split_pipeline(load(options.model))
    estimator = winner(loaded).set_params(n_jobs=options.n_jobs)
    if options.n_jobs == 0:
        raise ValueError("--jobs must not be 0.")
    if options.probability and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"{options.model} has no probabilities. Train it with --probability.")
    target = getattr(loaded, "target_name_", None)
    names = getattr(scaler or loaded, "feature_names_in_", None)
    if names is not None:
        X, truth = _from_table(options, estimator, Request(target, names.tolist()))
    else:
        X, truth = _from_sparse_text(options, estimator, scaler)
    # The columns are matched by now, and bare arrays would only draw a warning about their names.
    for step in filter(None, (scaler, estimator)):
        vars(step).pop("feature_names_in_", None)
    try:
        X = scaler.set_output(transform="default").transform(X) if scaler else X
        predicted = estimator.predict(X)
        columns = {target or "prediction": predicted}
        if options.probability:
            titles = (f"P({label})" for label in estimator.classes_.tolist())
            columns |= zip(titles, estimator.predict_proba(X).T, strict=True)
    except ValueError as error:
        raise ValueError(f"{options.data}: {error}") from None
    _write(columns, options.verbatim)

    needs_truth = is_classifier(estimator) or is_regressor(estimator)
    if not options.quiet and (truth is not None or not needs_truth):
        if is_classifier(estimator):
            predicted = class_numbers(list(map(str, predicted.tolist())), estimator.classes_)
        tell(f"{options.data}: {describe_score(estimator, predicted, truth)}.")


def _from_table(options: Namespace, estimator: Any, request: Request) -> tuple[Array, Array | None]:
    """The rows and, if the table has the target, its values or class numbers."""
    table, numerals = read_table(options, request)
    truth, filled = None, [bool(cell.strip()) for cell in table.target]
    try:
        if any(filled) and not all(filled):
            raise ValueError(f"{table.place(filled.index(False))}: the cell is empty.")
        if any(filled) and is_classifier(estimator):
            truth = class_numbers(table.target, estimator.classes_)
        elif any(filled):
            truth = numerals.convert(table.target, table.place)
    except ValueError as error:
        warnings.warn(f"no score, because of {error}", stacklevel=1)
    numerals.finish()
    places = [table.header_place, *table.places]
    if len(gaps := np.flatnonzero(np.diff(places) > 1)):
        warnings.warn(
            f"{options.data}: after line {places[gaps[0]]}, an empty row or a cell of "
            "several lines puts the output out of step with the file's lines.",
            stacklevel=1,
        )
    return table.features, truth


def _from_sparse_text(options: Namespace, estimator: Any, scaler: Any) -> tuple[Matrix, Array]:
    if is_named_as_table(options.data):
        raise ValueError(
            f"{options.model} has no column names to match with those of {options.data}. It takes "
            "LIBSVM data files."
        )
    data, first = read_data(options.data), getattr(estimator, "first_index_", 1)
    check_width(data)
    is_precomputed = kernel_type(getattr(estimator, "kernel", None)).is_precomputed
    if first and not is_precomputed and len(zeros := data.rows[:, :1].nonzero()[0]):
        raise ValueError(
            f"{data.place(zeros[0])}: there is an index 0, but the model's start at 1."
        )
    width = data.rows.shape[1] - first
    if is_precomputed and width < estimator.n_features_in_:
        raise ValueError(f"{options.data} needs {estimator.n_features_in_} kernel values in a row.")
    if width > estimator.n_features_in_:
        if scaler or is_precomputed:
            raise ValueError(
                f"{options.data} has {width} features, the model {estimator.n_features_in_}."
            )
        _admit_unseen_features(estimator, width)
    X, truth = with_columns(data.rows, first, estimator.n_features_in_), data.targets
    if is_classifier(estimator):
        truth = class_numbers(list(map(str, truth.tolist())), estimator.classes_)
    return X.toarray() if is_precomputed or (scaler and scaler.with_mean) else X, truth


def _admit_unseen_features(estimator: Any, width: int) -> None:
    """They were zero in training, so they add to distances, though not to products."""
    if hasattr(estimator, "kernel") and (model := estimator._model()).kernel.type.distance:
        wider = replace(model, vectors=with_columns(csr(model.vectors), 0, width), n_features=width)
        estimator._adopt(wider, None, estimator.shape_fit_, n_features_in_=width)


def _write(columns: dict[str, Array], verbatim: bool) -> None:
    def shielded(value: Any) -> Any:
        """A spreadsheet runs text that starts like a formula, even in quotes, but not after a '."""
        is_text = isinstance(value, str) and len(value) > 1 and not verbatim
        is_formula = is_text and value.startswith(_FORMULA_STARTS) and not is_number(value)
        return f"'{value}" if is_formula else value

    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(shielded, columns))
    writer.writerows(zip(*(map(shielded, each.tolist()) for each in columns.values()), strict=True))
    sys.stdout.flush()
