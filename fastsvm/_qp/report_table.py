"""The reports of many problems as arrays, and the smaller form in which those are saved."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays import Array

# The statuses, in the order of the enum in report_row.pxd, and then the methods.
WORDS = (
    "running", "converged", "max_iter", "max_time", "callback", "precision_limit", "stalled",
    "unbounded", "imprecise_alpha", "smo", "newton", "coordinate",
)  # fmt: skip
CODES = {word: code for code, word in enumerate(WORDS)}
# One problem: the numbers of `Report` in their order, and status and method as places in WORDS. A
# flag marks None, since NaN is a value too. Without a history, n_moments is −1.
ROW = np.dtype([
    ("iterations", "i8"), ("violation", "f8"), ("primal", "f8"), ("dual", "f8"), ("gap", "f8"),
    ("seconds", "f8"), ("kernel_values", "i8"), ("cached_values", "i8"), ("cache_bytes", "i8"),
    ("n_moments", "i8"), ("status", "u1"), ("method", "u1"), ("has_primal", "?"), ("has_gap", "?"),
], align=True)  # fmt: skip
_FIELDS: tuple[str, ...] = ROW.names or ()
_MOMENT = ("seconds", "iterations", "violation", "dual")  # the columns of a history
_IMPLIED = (*_MOMENT, "primal")  # in an order in which each can be worked out


def pack(rows: Array, moments: Array) -> dict[str, Any]:
    """The words, and named vectors that give back every bit of the arrays.

    With many small classes, the plain arrays would take three times the space of the model.
    """
    columns = {name: rows[name] for name in _FIELDS}
    for name in _IMPLIED:
        if _is_same(_implied(name, rows, moments), rows[name]):
            del columns[name]
    # Most problems start from zero, so their first moments are small whole numbers.
    for prefix, chosen in _first_and_later(rows["n_moments"]).items():
        columns |= {prefix + name: moments[chosen, j] for j, name in enumerate(_MOMENT)}
    return {"words": list(WORDS), **{name: _narrowed(each) for name, each in columns.items()}}


def unpack(columns: Mapping[str, Any]) -> tuple[Array, Array]:
    """The inverse of `pack`. Raises ValueError or KeyError unless the vectors fit together."""

    def read(name: str, length: int, dtype: np.dtype) -> Array:
        column = columns[name]
        is_vector = isinstance(column, np.ndarray) and column.shape == (length,)
        if not (is_vector and np.can_cast(column.dtype, dtype)):
            raise ValueError(f"{name} does not fit the rest of a report's parts")
        return column

    rows = np.zeros(np.size(columns["status"]), ROW)
    for name in _FIELDS:
        if name in columns or name not in _IMPLIED:
            rows[name] = read(name, len(rows), ROW[name])
    n_moments = np.size(columns["first_seconds"]) + np.size(columns["later_seconds"])
    if sum(rows["n_moments"].clip(0).tolist()) != n_moments:
        raise ValueError("n_moments does not fit the rest of a report's parts")
    moments = np.empty((n_moments, len(_MOMENT)))
    for prefix, chosen in _first_and_later(rows["n_moments"]).items():
        for j, name in enumerate(_MOMENT):
            moments[chosen, j] = read(prefix + name, int(chosen.sum()), moments.dtype)
    for name in _IMPLIED:
        if name not in columns:
            rows[name] = _implied(name, rows, moments)
    words = list(columns["words"])
    n_used = max(int(rows[name].max(initial=0)) for name in ("status", "method")) + 1
    if len(words) < n_used or not all(isinstance(word, str) and word in CODES for word in words):
        raise ValueError("words does not fit the rest of a report's parts")
    for name in ("status", "method"):
        rows[name] = np.array([CODES[word] for word in words]).take(rows[name])
    return rows, moments


def _first_and_later(n_moments: Array) -> dict[str, Array]:
    lengths = n_moments[n_moments > 0]
    is_first = np.zeros(lengths.sum(), bool)
    is_first[lengths.cumsum() - lengths] = True
    return {"first_": is_first, "later_": ~is_first}


def _implied(name: str, rows: Array, moments: Array) -> Array:
    """What a field usually is: its history's last value or, for primal, dual + gap."""
    values, lengths = np.zeros(len(rows), ROW[name]), rows["n_moments"]
    with np.errstate(all="ignore"):
        if name == "primal":
            return np.add(rows["dual"], rows["gap"], out=values, where=rows["has_primal"])
        values[lengths > 0] = moments[lengths[lengths > 0].cumsum() - 1, _MOMENT.index(name)]
    return values


def _narrowed(column: Array) -> Array:
    """The column in the smallest type that holds it exactly."""
    for dtype in (np.uint8, np.uint16, np.uint32):
        if np.dtype(dtype).itemsize < column.itemsize:
            with np.errstate(invalid="ignore"):
                narrow = column.astype(dtype)
            if _is_same(narrow.astype(column.dtype), column):
                return narrow
    return np.ascontiguousarray(column)


def _is_same(first: Array, second: Array) -> bool:
    return first.tobytes() == second.tobytes()
