"""`fastsvm train`."""

import sys
from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsvm

from .._arrays import Array, Matrix
from .._files import targets
from .._files.atomic import check_destination
from .._files.columns import Request
from .._files.libsvm_data import are_labels, read_data, with_columns
from .._files.native import save
from .console import tell
from .data import check_width, is_named_as_table, read_table
from .main import TYPES
from .scores import describe_score
from .show import describe_fit, describe_search

_PARAMETERS = (
    "kernel", "C", "gamma", "degree", "coef0", "nu", "epsilon", "tol", "class_weight",
    "probability", "max_time", "n_jobs", "cv",
)  # fmt: skip
_SEARCHED = ("C", "gamma", "epsilon")
_SAMPLE_ROWS = 5000  # enough for a training score, which would otherwise cost as much as the fit


@dataclass
class _Examples:
    type: str
    X: Matrix
    y: Array | None
    names: Array | None = None
    attributes: dict[str, Any] = field(default_factory=dict)  # for `predict` to read alike


def run(options: Namespace) -> None:
    check_destination(options.model, options.data)
    is_table = options.target is not None or options.ignore or is_named_as_table(options.data)
    examples = (_from_table if is_table else _from_sparse_text)(options)
    X, y = examples.X, examples.y
    estimator = _configure(options, examples)
    scaler = StandardScaler() if is_table and not options.no_standardise else None
    say = (lambda _: None) if options.quiet else tell
    say(f"Fitting {type(estimator).__name__} to {X.shape[0]} rows of {X.shape[1]} features.")
    try:
        X = scaler.fit_transform(X) if scaler else X
        estimator.set_params(verbose=sys.stderr.isatty() and not options.quiet).fit(X, y)
    except ValueError as error:
        raise ValueError(f"{options.data}: {error}") from None

    summary = [f"Fit: {describe_fit(estimator.report_)}."]
    if options.tune:
        summary.append(f"Search: {describe_search(estimator)}.")
    elif not options.quiet:
        rows = np.random.default_rng(0).permutation(X.shape[0])[:_SAMPLE_ROWS]
        score = describe_score(
            estimator, estimator.predict(X[rows]), None if y is None else y[rows]
        )
        summary.append(f"On training rows: {score}.")
    for each in (estimator, getattr(estimator, "best_estimator_", estimator)):
        # The terminal and the cores belong to this run, not to the model.
        vars(each.set_params(verbose=False, n_jobs=None)).update(examples.attributes)
        if examples.names is not None:
            (scaler or each).feature_names_in_ = examples.names
    save(make_pipeline(scaler, estimator) if scaler else estimator, options.model)
    say("\n".join([*summary, f"Saved {options.model}."]))


def _from_table(options: Namespace) -> _Examples:
    if options.target is None and options.type != "one-class":
        raise ValueError(f"{options.data} is a table: name the column to predict with --target.")
    table, numerals = read_table(options, Request(options.target, None, options.ignore))
    kind = options.type or ("svr" if targets.is_measurement(table) else "svc")
    examples = _Examples(kind, table.features, None, np.array(table.names, object))
    if kind.endswith("svr"):
        examples.y = numerals.convert(table.target, table.place)
    elif kind.endswith("svc"):
        examples.y = targets.class_labels(table, options.exact_labels)
    numerals.finish()
    if examples.y is not None:
        examples.attributes["target_name_"] = table.target_name
    return examples


def _from_sparse_text(options: Namespace) -> _Examples:
    try:
        data = read_data(options.data)
    except ValueError as error:
        raise ValueError(f"{error} If the file is a table, name its --target.") from None
    check_width(data)
    kind, n_values = options.type, len(np.unique(data.targets))
    if kind is None:
        kind = "svc" if are_labels(data.targets).all() else "svr"
        if kind == "svc":
            targets.check_few_classes(options.data, n_values, len(data.targets))
    first = int(data.rows.indices.min(initial=1) > 0)
    X = with_columns(data.rows, first, max(data.rows.shape[1] - first, 1))
    y = data.class_labels() if kind.endswith("svc") else data.targets
    return _Examples(kind, X, None if kind == "one-class" else y, None, {"first_index_": first})


def _configure(options: Namespace, examples: _Examples) -> Any:
    given = {name: value for name in _PARAMETERS if (value := getattr(options, name)) is not None}
    if options.tune and examples.type not in ("svc", "svr"):
        raise ValueError(f"--tune works with --type svc and svr, not {examples.type}.")
    if "cv" in given and not options.tune:
        raise ValueError("--folds needs --tune.")
    estimator = getattr(fastsvm, TYPES[examples.type] + "CV" * options.tune)()
    known = estimator.get_params()
    for name in list(given):
        if options.tune and name in _SEARCHED and f"{name}s" in known:
            given[f"{name}s"] = [given.pop(name)]
        elif name not in known:
            flag = "-C" if name == "C" else f"--{name.replace('_', '-')}"
            raise ValueError(f"{flag} does not apply to --type {examples.type}.")

    if is_classifier(estimator):
        assert examples.y is not None
        if (n_classes := len(set(examples.y.tolist()))) > targets.MAX_CLASSES:
            raise ValueError(
                f"{options.data} has {n_classes} classes, and the limit is {targets.MAX_CLASSES}."
            )
    elif is_regressor(estimator):
        assert examples.y is not None
        # In these units the fit is that of a standardised target, whatever its own units are.
        unit = float(np.std(examples.y)) or 1.0
        scaled = {"C": unit, "epsilon": 0.1 * unit, "tol": known["tol"] * unit}
        given = {name: value for name, value in scaled.items() if name in known} | given
    return estimator.set_params(**given)
