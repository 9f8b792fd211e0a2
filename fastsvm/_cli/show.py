"""`fastsvm show`."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._arrays import dense
from .._files.estimators import split_pipeline, winner
from .._files.native import load
from .._qp.report import Report
from .console import print_facts

_SHOWN = 50
_PARAMETERS = ("C", "nu", "epsilon", "loss", "class_weight", "probability", "tol")


def run(options: Namespace) -> None:
    print_facts(_facts(*split_pipeline(load(options.model))))


def describe_fit(report: Report) -> str:
    """How a fit ended."""
    gap = "" if report.gap is None else f", duality gap {report.gap:.3g}"
    return f"{report.status} in {report.seconds:.3g} s, KKT violation {report.violation:.2g}{gap}"


def describe_search(search: Any) -> str:
    """The chosen parameters and their score."""
    chosen = ", ".join(f"{name}={_short(value)}" for name, value in search.best_params_.items())
    measure = search.scoring or ("accuracy" if is_classifier(search) else "R2")
    return f"{chosen}; {measure} {search.best_score_:.4f} over {search.n_splits_} folds"


def _short(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _listed(items: Iterable[Any], count: int) -> str:
    return ", ".join(map(_short, islice(items, _SHOWN))) + ", ..." * (count > _SHOWN)


def _facts(scaler: Any, estimator: Any) -> Iterator[tuple[str, Any]]:
    best, width = winner(estimator), estimator.n_features_in_
    yield "model", type(estimator).__name__
    if hasattr(best, "kernel"):
        kernel = best._model().kernel
        used = kernel.type.parameters
        values = [f"{name}={_short(getattr(kernel, name))}" for name in used]
        yield "kernel", ", ".join([kernel.name, *values])
    # A model from one of LIBSVM's files does not know what it was trained with.
    if best.report_ is not None:
        given = {name: value for name in _PARAMETERS if (value := getattr(best, name, None))}
        yield "parameters", ", ".join(f"{name}={_short(value)}" for name, value in given.items())
    if hasattr(estimator, "target_name_"):
        yield "target", estimator.target_name_
    if is_classifier(best):
        yield "classes", _listed(best.classes_.tolist(), len(best.classes_))
    columns = getattr(scaler or estimator, "feature_names_in_", None)
    yield "features", width if columns is None else f"{width}: {_listed(columns, width)}"
    yield "standardised", "yes" if scaler else "no"
    if hasattr(best, "support_"):
        yield "support vectors", len(best.support_)
    if best is not estimator:
        yield "search", describe_search(estimator)
    if best.report_ is not None:
        yield "fit", describe_fit(best.report_)
    if hasattr(best, "coef_") and (coef := best.coef_.reshape(-1, width)).shape[0] == 1:
        yield "w", _listed(dense(coef[:, :_SHOWN])[0].tolist(), width)
        yield "b", _short(float(np.ravel(best.intercept_)[0]) + 0.0)
