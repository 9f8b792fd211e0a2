"""Class numbers and class weights."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._arrays import Array
from .._checks import check_two_classes

_NARROW = 1000


def encode(y: Array, weights: Array) -> tuple[Array, Array]:
    """The sorted classes that have any weight, and each row's class number (0 if it has none)."""
    present = weights > 0
    everyone = present.all()
    if (
        everyone
        and y.dtype.kind in "iub"
        and -_NARROW < (lowest := int(y.min())) <= y.max() < _NARROW
    ):
        offsets = np.subtract(y, lowest, dtype=np.intp, casting="unsafe")  # counting beats sorting
        is_used = np.bincount(offsets) > 0
        classes = (is_used.nonzero()[0] + lowest).astype(y.dtype)
        check_two_classes(len(classes), weighted=False)
        return classes, (is_used.cumsum() - 1).take(offsets)
    values = np.sort(y if everyone else y[present])  # quicker than np.unique, which hashes
    classes = values[np.append(True, values[1:] != values[:-1])]
    check_two_classes(len(classes), not everyone)
    labels = classes.searchsorted(y)
    labels[~present] = 0
    return classes, labels


def encode_one_vs_rest(y: Array, weights: Array) -> tuple[Array, Array]:
    """As `encode`, but if only one class has any weight, all the classes stay.

    A model with a penalised intercept has an optimum even then, as a bootstrap sample may need.
    """
    if not weights.all():
        weighted = y[weights > 0]
        if (weighted == weighted[0]).all():
            return encode(y, np.ones(len(y)))
    return encode(y, weights)


def weighted_classes(
    y: Array, weights: Array, class_weight: Any
) -> tuple[Array, Array, Array, Array]:
    """The classes, each row's class number and weight, and each class's factor on C.

    A class whose factor is zero is absent, and its rows have no weight.
    """
    classes, labels = encode(y, weights)
    factors = weigh_classes(class_weight, classes, labels, weights)
    if not (kept := factors > 0).all():
        check_two_classes(int(kept.sum()), weighted=True)
        weights, factors = weights * kept[labels], factors[kept]
        classes, labels = encode(y, weights)
    return classes, labels, weights, factors


def weigh_classes(class_weight: Any, classes: Array, labels: Array, weights: Array) -> Array:
    """Each class's factor on C. "balanced" counts a row as often as its weight says."""
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        totals = np.bincount(labels, weights, len(classes))
        return np.divide(
            totals.sum() / np.count_nonzero(totals), totals, np.zeros(len(totals)), where=totals > 0
        )

    names = [_key_for(name, class_weight) for name in classes.tolist()]
    unknown = [key for key in class_weight if key not in names]
    # A fold may lack a class that has a weight. A wrong key also leaves some class without one.
    if unknown and (missing := [name for name in names if name not in class_weight]):
        raise ValueError(
            f"The classes, {missing}, are not in class_weight, and its keys {unknown} are not in y."
        )
    factors = [class_weight.get(name, 1.0) for name in names]
    for name, factor in zip(names, factors, strict=True):
        if not (isinstance(factor, Real) and 0 <= float(factor) < math.inf):
            raise ValueError(
                f"class_weight must be finite and not negative, but class {name!r} has {factor!r}."
            )
    return np.array(factors, np.float64)


def _key_for(name: Any, class_weight: Mapping[Any, Any]) -> Any:
    """As in scikit-learn, the label "3" answers to the key 3: files often give digits as text."""
    is_digits = isinstance(name, str) and name.removeprefix("-").isdecimal()
    return int(name) if is_digits and name not in class_weight else name
