"""Class numbers and class weights."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._arrays import Array
from .._checks import check_two_classes
from .pairs import number_by_counting


def encode(y: Array, weights: Array) -> tuple[Array, Array]:
    """The sorted classes that have any weight, and each row's class number (0 if it has none)."""
    present = weights > 0
    everyone = np.count_nonzero(present) == len(y)
    is_whole = everyone and y.dtype.kind in "iub" and y.dtype != np.uint64 and y.flags.aligned
    if is_whole and (found := number_by_counting(np.ascontiguousarray(y, np.int64))):
        check_two_classes(len(found[0]), weighted=False)
        return found[0].astype(y.dtype, copy=False), found[1]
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
    if np.count_nonzero(weights) < len(weights):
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
    if np.count_nonzero(factors) < len(factors):
        kept = factors > 0
        check_two_classes(int(kept.sum()), weighted=True)
        weights, factors = weights * kept[labels], factors[kept]
        classes, labels = encode(y, weights)
    return classes, labels, weights, factors


def weigh_classes(class_weight: Any, classes: Array, labels: Array, weights: Array) -> Array:
    """Each class's factor on C. "balanced" counts a row as often as its weight says."""
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        return balanced_weights(np.bincount(labels, weights, len(classes)))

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


def balanced_weights(totals: Array) -> Array:
    """From the classes' total weights, along the last axis, the factors that make those equal."""
    mean = totals.sum(-1, keepdims=True) / np.count_nonzero(totals, -1, keepdims=True)
    return np.divide(mean, totals, np.zeros(totals.shape), where=totals > 0)


def _key_for(name: Any, class_weight: Mapping[Any, Any]) -> Any:
    """As in scikit-learn, the label "3" answers to the key 3: files often give digits as text."""
    is_digits = isinstance(name, str) and name.removeprefix("-").isdecimal()
    return int(name) if is_digits and name not in class_weight else name
