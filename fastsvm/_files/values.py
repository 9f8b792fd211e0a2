"""Python values as JSON and arrays. Only the kinds named here can be written or come back."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import sklearn.model_selection

from .._arrays import Array, csr, is_sparse
from .._qp.report import Report, from_plain, to_plain
from .scalars import pack_scalars, unpack_scalars

_SPLITTERS = (
    "KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "ShuffleSplit",
    "StratifiedShuffleSplit", "GroupShuffleSplit", "TimeSeriesSplit", "LeaveOneOut",
    "LeaveOneGroupOut", "LeavePOut", "LeavePGroupsOut", "PredefinedSplit", "RepeatedKFold",
    "RepeatedStratifiedKFold",
)  # fmt: skip
# Longer lists and dictionaries go into arrays, since the JSON has a limit on its size.
_MAX_ITEMS = 32


class Unstorable(Exception):
    """A value that only running code could bring back."""


def encode(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """JSON for a value. Its arrays are added to `arrays`, under names that start with `name`."""

    def each(items: Any) -> Any:
        """What decodes to a list of the items."""
        if len(items := list(items)) > _MAX_ITEMS:
            if scalars := pack_scalars(items):
                return {"scalars": named(scalars)}
            keys = list(items[0]) if isinstance(items[0], dict) else None
            if keys and all(isinstance(item, dict) and list(item) == keys for item in items):
                return {"records": each([keys, [[item[key] for item in items] for key in keys]])}
        return [encode(item, f"{name}.{i}", arrays) for i, item in enumerate(items)]

    def named(items: Mapping[str, Any]) -> dict[str, Any]:
        return {key: encode(item, f"{name}.{key}", arrays) for key, item in items.items()}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | range):
        return {"tuple": each(value)}
    if isinstance(value, Mapping) and len(value) > _MAX_ITEMS:
        return {"mapping": each([list(value), list(value.values())])}
    if isinstance(value, Mapping):
        return {"dict": each(map(list, value.items()))}
    if isinstance(value, np.ma.MaskedArray):
        return {"masked": each((value.data, np.ma.getmaskarray(value)))}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT" and value.ndim == 1:
        return {"objects": each(value.tolist())}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufUSmM":
        arrays[f"{name}.npy"] = np.require(value, value.dtype.newbyteorder("<"), "C")
        return {"array": f"{name}.npy"}
    if is_sparse(value):
        value = value.tocsr()
        return {
            "csr": named(
                {key: getattr(value, key) for key in ("shape", "data", "indices", "indptr")}
            )
        }
    if isinstance(value, Report):
        return {"report": named(to_plain(value))}
    if isinstance(value, np.random.RandomState):
        state: Any = value.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            return {"random_state": each(value.get_state())}
    kind = type(value).__name__
    if kind in _SPLITTERS and type(value) is getattr(sklearn.model_selection, kind):
        names = inspect.signature(type(value)).parameters
        given = getattr(value, "cvargs", {}) | vars(value)  # repeated splitters keep n_splits there
        return {"splitter": [kind, named({key: given[key] for key in names})]}
    if hasattr(value, "__array__") and not isinstance(value, np.ndarray | np.generic):
        return encode(np.asarray(value), name, arrays)  # such as a grid that is a table's column
    raise Unstorable(kind)


def decode(node: Any, arrays: dict[str, Array]) -> Any:
    """The inverse of `encode`. Each array serves once, so that a small file cannot multiply it."""
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    match tag, content:
        case "float", "inf" | "-inf" | "nan":
            return float(content)
        case "scalars", dict():
            return unpack_scalars(**decode_fields(content, arrays))
        case "records", [_, _]:
            keys, columns = decode(content, arrays)
            return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
        case "mapping", [_, _]:
            return dict(zip(*decode(content, arrays), strict=True))
        case "tuple", list() | dict():
            return tuple(decode(content, arrays))
        case "dict", list():
            return dict(decode(content, arrays))
        case "array", str():
            return arrays.pop(content)
        case "masked", [_, _]:
            values, mask = decode(content, arrays)
            if not (isinstance(values, np.ndarray) and values.shape == mask.shape):
                raise ValueError("a mask does not match its array")
            return np.ma.MaskedArray(values, mask)
        case "objects", list() | dict():
            return np.fromiter(decode(content, arrays), object)
        case "csr", dict():
            return _as_csr(**decode_fields(content, arrays))
        case "report", dict():
            return from_plain(decode_fields(content, arrays))
        case "random_state", list():
            return _as_random_state(*decode(content, arrays))
        case "splitter", [kind, dict() as parameters] if kind in _SPLITTERS:
            return getattr(sklearn.model_selection, kind)(**decode_fields(parameters, arrays))
    raise ValueError(f"it has an unknown kind of value, {tag[:20]!r}")


def decode_fields(nodes: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    """Values by name."""
    return {name: decode(node, arrays) for name, node in nodes.items()}


def _as_csr(shape: tuple[int, int], data: Array, indices: Array, indptr: Array) -> Any:
    if not (indices.dtype.kind == indptr.dtype.kind == "i" and data.dtype.kind == "f"):
        raise ValueError("a sparse matrix has parts of the wrong type")
    # SciPy's own check passes over this when the last entry is zero.
    if (indptr[1:] < indptr[:-1]).any():
        raise ValueError("the rows of a sparse matrix are out of order")
    matrix = csr((data, indices, indptr), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


def _as_random_state(name: str, keys: Array, position: int, *gaussian: Any) -> Any:
    if not 0 <= position <= 624:  # NumPy would read outside the generator's 624 keys
        raise ValueError("a random state is out of range")
    generator: Any = np.random.RandomState()
    generator.set_state((name, keys, position, *gaussian))
    return generator
