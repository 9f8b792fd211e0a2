"""Dates and durations as features. Each counts the units of its dtype, as in scikit-learn."""

from typing import Any

import numpy as np

from .._arrays import Array, column_types, is_sparse, take


def time_unit(X: Any) -> str | None:
    """The name of the dtype, such as "datetime64[D]", if X holds only times of one dtype."""
    if isinstance(X, np.ndarray) or is_sparse(X):
        dtype = X.dtype
    elif len(dtypes := column_types(X)) > 1 or any(each.kind not in "mM" for each in dtypes):
        return None
    else:
        first = np.asarray(take(X, slice(1)) if isinstance(X, list) or hasattr(X, "columns") else X)
        # pandas gives dates with a time zone as objects.
        is_zoned = first.size and hasattr(first.flat[0], "asm8")
        dtype = first.flat[0].asm8.dtype if is_zoned else first.dtype
    return dtype.name if dtype.kind in "mM" else None


def in_unit(counts: Array, given: str, wanted: str) -> Array:
    """Counts of one unit as counts of another. pandas turns days into seconds unasked."""
    if given == wanted:
        return counts
    source, target = np.dtype(given), np.dtype(wanted)
    old, new = (
        np.ones((), each.name.replace("datetime", "timedelta")) for each in (source, target)
    )
    # Months and years are no fixed number of days.
    if source.kind != target.kind or not np.can_cast(old.dtype, new.dtype, "same_kind"):
        raise ValueError(
            f"X holds {given}, but the model was fitted on {wanted}. Convert it with astype."
        )
    return counts * (old / new) if old >= new else counts / (new / old)
