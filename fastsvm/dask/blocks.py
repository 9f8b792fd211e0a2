"""Splits Dask collections into tasks for their blocks of rows, and describes computed blocks."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.array.dispatch import concatenate_lookup
from dask.delayed import Delayed

from .._arrays import Array, csr, is_sparse


@dataclass(frozen=True)
class Summary:
    """What the client learns of a block without receiving it."""

    shape: tuple[int, ...]
    checksum: int
    index: Array | None


def summarise(block: Any) -> Summary:
    """The task that describes a block."""
    return Summary(np.shape(block), checksum(block), hashed_index(block))


def checksum(block: Any) -> int:
    """Equal for the same values in the same order, whatever their layout in memory."""
    if is_sparse(block):
        rows = csr(block).sorted_indices()
        arrays = [rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data]
    else:
        values = np.asarray(block).ravel()
        arrays = [pd.util.hash_array(values) if values.dtype.kind == "O" else values]
    total = 0
    for array in arrays:
        total = zlib.crc32(array.view(np.uint8).data, total)
    return total


def hashed_index(rows: Any) -> Array | None:
    """A number for each label in a pandas object's index. Other objects have none."""
    if not isinstance(rows, pd.DataFrame | pd.Series):
        return None
    return np.asarray(pd.util.hash_pandas_object(rows.index))


def joined(blocks: list[Any]) -> Any:
    """Computed blocks, one below the other. Empty ones may be of another type, so they go."""
    blocks = [block for block in blocks if len(block)] or blocks[:1]
    if isinstance(blocks[0], pd.DataFrame | pd.Series):
        return pd.concat(blocks)
    return concatenate_lookup.dispatch(type(blocks[0]))(blocks)


def as_dask_array(X: Any) -> da.Array:
    """Rows that are in the client's memory, in blocks that can be sent to workers."""
    return da.from_array(X.tocsr(), asarray=False) if is_sparse(X) else da.from_array(np.asarray(X))


def is_frame(value: Any) -> bool:
    """Whether this is a Dask data frame, series or index."""
    return hasattr(type(value), "to_dask_array")


def row_blocks(collections: Mapping[str, Any], optimise: bool = True) -> dict[str, list[Delayed]]:
    """Each collection's blocks of whole rows, planned so that common steps are common tasks.

    Dask would optimise each collection alone, and give each its own copy of those steps. So arrays
    are not optimised, and frames are optimised together, which still reads only the used columns.
    """
    frames = {name: each for name, each in collections.items() if optimise and is_frame(each)}
    planned = _optimised_together(frames) if frames else {}
    return {name: planned.get(name) or _unoptimised(each) for name, each in collections.items()}


def _unoptimised(collection: Any) -> list[Delayed]:
    if isinstance(collection, Delayed):
        return [collection]
    if not isinstance(collection, da.Array):
        return list(collection.to_delayed(optimize_graph=False))
    if collection.ndim > 1 and collection.numblocks[1] > 1:
        if np.isnan(collection.shape[1]):
            collection = collection.copy().compute_chunk_sizes()
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed(optimize_graph=False).ravel())


def _optimised_together(frames: Mapping[str, Any]) -> dict[str, list[Delayed]]:
    import dask.dataframe as dd

    # A concatenation makes one expression of them. It leaves partitions as they are if all claim
    # the same type and no divisions.
    opaque = {"meta": (None, object), "enforce_metadata": False, "clear_divisions": True}
    parts = [each.map_partitions(_partition, name, **opaque) for name, each in frames.items()]
    whole = dd.concat(parts, ignore_unknown_divisions=True).optimize()
    blocks = iter(whole.to_delayed(optimize_graph=False))
    # Optimising may merge the partitions of a Parquet source, so they are counted afterwards.
    planned = whole.expr.dependencies() if len(parts) > 1 else [whole]
    return {
        name: list(islice(blocks, part.npartitions))
        for name, part in zip(frames, planned, strict=True)
    }


def _partition(partition: Any, name: str) -> Any:
    """The name keeps the tasks distinct where one series is both y and the weights."""
    return partition
