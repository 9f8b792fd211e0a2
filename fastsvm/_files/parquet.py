"""Parquet files, through PyArrow."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .atomic import FilePath
from .columns import Header, Request, Table


def read_parquet(path: FilePath, request: Request) -> Table:
    """Read the requested columns only."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise ImportError(f"Reading {path} needs PyArrow: pip install 'fastsvm[parquet]'") from None
    with open(path, "rb") as file:
        try:
            return _read(path, pyarrow.parquet.ParquetFile(file), request)
        except (pyarrow.ArrowException, OSError) as error:
            raise ValueError(f"{path} is not a readable Parquet file: {error}") from None


def _read(path: FilePath, source: Any, request: Request) -> Table:
    import pyarrow as pa

    stored = source.schema_arrow.names
    # pandas stores an index that has no name as one more column.
    index = [name for name in stored if name.startswith("__index_level_")]
    header = Header(path, stored)
    columns, target, blanks = header.select(replace(request, ignored=[*request.ignored, *index]))
    if blanks:
        raise ValueError(f"{path}: column {blanks[0] + 1} has no name.")
    if not (n := source.metadata.num_rows):
        raise ValueError(f"{path} has no rows.")
    content = source.read([stored[each] for each in (*columns, target) if each is not None])
    target_name, labels = None, []
    if target is not None:
        target_name = header.names[target]
        values = content[stored[target]].to_pylist()
        labels = ["" if value is None else str(value) for value in values]
    names, features = [header.names[column] for column in columns], np.empty((n, len(columns)))
    table = Table(path, names, features, target_name, labels, "row", range(1, n + 1))

    kinds = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        values = content[stored[column]]
        if not any(is_kind(values.type) for is_kind in kinds):
            hint = " To leave it out, use --ignore." * (request.features is None)
            raise ValueError(
                f"{path}, column {name!r}: its type is {values.type}, not a number.{hint}"
            )
        features[:, position] = numbers = values.cast(pa.float64(), safe=False).to_numpy()
        if len(wrong := np.flatnonzero(~np.isfinite(numbers))):
            raise ValueError(f"{table.place(wrong[0], name)}: the cell is empty or not finite.")
    return table
