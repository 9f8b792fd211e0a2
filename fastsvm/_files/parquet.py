"""Parquet files, through PyArrow."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .atomic import FilePath
from .columns import Header, Request, Table, without_name


def read_parquet(path: FilePath, request: Request, encoding: str = "utf-8") -> Table:
    """Read the requested columns only. The encoding is that of labels stored as bytes."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise ImportError(f"Reading {path} needs PyArrow: pip install 'fastsvm[parquet]'") from None
    with open(path, "rb") as file:
        try:
            return _read(path, pyarrow.parquet.ParquetFile(file), request, encoding)
        except (pyarrow.ArrowException, OSError) as error:
            raise ValueError(f"{path} is not a readable Parquet file: {error}") from None


def _read(path: FilePath, source: Any, request: Request, encoding: str) -> Table:
    import pyarrow as pa

    stored = source.schema_arrow.names
    # A range index is listed as a description, and has no column.
    levels = (source.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    header = Header(path, stored)
    index = [column for column, name in enumerate(stored) if name in levels]
    columns, target, blanks = header.select(request, index)
    if blanks:
        raise without_name(str(path), blanks[0])
    if not (n := source.metadata.num_rows):
        raise ValueError(f"{path} has no rows.")
    content = source.read([stored[each] for each in (*columns, target) if each is not None])
    target_name = None if target is None else header.names[target]
    names, features = [header.names[column] for column in columns], np.empty((n, len(columns)))
    table = Table(path, names, features, target_name, [], "row", range(1, n + 1))
    if target is not None:
        table.target.extend(_as_text(content[stored[target]], table, encoding))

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


def _as_text(target: Any, table: Table, encoding: str) -> Iterator[str]:
    """The target's cells as a CSV file would have them."""
    for row, value in enumerate(target.to_pylist()):
        if isinstance(value, list | dict):
            raise ValueError(f"{table.place(row)}: its type is {target.type}, not a single value.")
        try:
            cell = value.decode(encoding) if isinstance(value, bytes) else value
        except UnicodeError:
            raise ValueError(
                f"{table.place(row)}: {value[:40]!r} is not {encoding.upper()} text. Name its "
                "encoding, as in --encoding cp1252."
            ) from None
        yield "" if cell is None else str(cell)
