"""CSV and TSV files, as programs and spreadsheets save them."""

from __future__ import annotations

import codecs
import csv
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import TextIOWrapper
from itertools import chain, islice
from typing import Any

import numpy as np

from .atomic import FilePath
from .columns import BYTE_ORDER_MARK, Header, Request, Table, folded, unnamed, without_name
from .numerals import Numerals, is_number

_DELIMITERS = ",;\t|"
_HEAD_LINES = 50  # how far down the header may be
_BLOCK_CELLS = 1 << 16  # cells cost far more as text than as numbers, so few are held at a time

Record = tuple[int, list[str]]  # the line that it starts on, and its cells


def read_delimited(
    path: FilePath, request: Request, decimal: str | None = None, encoding: str = "utf-8"
) -> tuple[Table, Numerals]:
    """The table, and the reader of its numbers, for a target that turns out to be numeric."""
    try:
        with open(path, encoding=encoding, newline="") as file:
            return _read(path, _without_mark(path, file), request, decimal)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig').upper()} text. Save it as CSV UTF-8, or "
            "name its encoding, as in --encoding cp1252."
        ) from None


def _without_mark(path: FilePath, file: TextIOWrapper[Any]) -> Iterator[str]:
    """The lines. Most codecs keep a byte-order mark, which would hide a quotation mark after it."""
    is_utf8 = codecs.lookup(file.encoding).name.startswith("utf-8")
    if not is_utf8 and file.buffer.peek().startswith(codecs.BOM_UTF8):
        raise ValueError(
            f"{path} starts with UTF-8's byte-order mark, so it is not {file.encoding} text. "
            "Leave out --encoding."
        )
    return chain([file.readline().lstrip(BYTE_ORDER_MARK)], file)


def _records(
    path: FilePath, lines: Iterable[str], delimiter: str, first: int = 1, strict: bool = True
) -> Iterator[Record]:
    """The rows that have anything in them. Unless `strict`, an open quote swallows later rows."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = first
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: {error}. Check the quotation marks.") from None


def _find_header(path: FilePath, head: list[str], request: Request) -> tuple[str, list[Record]]:
    """The delimiter, and the rows down to the header.

    That is the first of the widest rows among those that name the most wanted columns. If no row
    names any, it is the first with the most words.
    """
    wanted = {folded(name) for name in (*(request.features or ()), request.target) if name}
    best, found = (-1, 0), None
    for delimiter in _DELIMITERS:
        rows: list[Record] = []
        with suppress(ValueError):  # under the wrong delimiter, a long line is too long a cell
            for line, cells in _records(path, head, delimiter, strict=False):
                rows.append((line, cells))
                n_named = len(wanted.intersection(map(folded, cells)))
                size = len(cells) if n_named else sum(map(_is_word, cells))
                if (n_named, size) > best:
                    best, found = (n_named, size), (delimiter, rows.copy())
    if found is None:
        raise ValueError(f"{path} is empty, or has no header in its first {_HEAD_LINES} lines.")
    return found


def _is_word(cell: str) -> bool:
    return bool(cell.strip()) and not is_number(cell)


def _check_header(path: FilePath, rows: list[Record], request: Request) -> None:
    """Refuse to take a row of data for the header, or to pass over one."""
    *above, (line, cells) = rows
    target_is_word = _is_word(request.target or "")
    if request.features is None and (above or not target_is_word) and _is_data(cells):
        numbers = [cell.strip() for cell in cells if is_number(cell)]
        # pandas numbers the columns that have no names.
        if numbers != list(map(str, range(len(numbers)))):
            raise ValueError(f"{path}, line {line}: expected a header of names, but found numbers.")
    for earlier, row in above:
        if len(row) == len(cells) and _is_data(row):
            raise ValueError(
                f"{path}, line {earlier}: there is data above the header on line {line}."
            )
    if above:
        warnings.warn(
            f"{path}: the header is on line {line}; the text above it is skipped.", stacklevel=1
        )


def _is_data(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > len(cells)


def _read(
    path: FilePath, file: Iterator[str], request: Request, decimal: str | None
) -> tuple[Table, Numerals]:
    head = list(islice(file, _HEAD_LINES))
    delimiter, top = _find_header(path, head, request)
    header_line = top[-1][0]
    records = _records(path, chain(head[header_line - 1 :], file), delimiter, header_line)
    header = Header(path, next(records)[1])
    columns, target, blanks = header.select(request)
    _check_header(path, top, request)

    names, width = [header.names[column] for column in columns], len(header.names)
    needed = (
        max(column for column, name in enumerate(header.names) if name or column in columns) + 1
    )
    # Semicolons are the delimiter where commas are decimal, and there points separate thousands.
    numerals = Numerals(decimal, None if delimiter == ";" else ".")
    hint = "To leave the column out, use --ignore." if request.features is None else ""
    blocks, labels, lines = [], [], []

    def place(cell: int) -> str:
        row, column = divmod(cell, len(names))
        return f"{path}, line {block[row][0]}, column {names[column]!r}"

    while block := list(islice(records, _BLOCK_CELLS // width + 1)):
        for line, cells in block:
            if len(cells) != width or blanks:
                _fit_row(f"{path}, line {line}", cells, needed, width, blanks)
        chosen = [cells[column] for _, cells in block for column in columns]
        blocks.append(numerals.convert(chosen, place, hint).reshape(len(block), -1))
        lines += [line for line, _ in block]
        if target is not None:
            labels += [cells[target] for _, cells in block]
    if not blocks:
        raise ValueError(f"{path} has a header but no rows.")
    target_name = None if target is None else header.names[target] or unnamed(target)
    features = np.vstack(blocks)
    return Table(path, names, features, target_name, labels, "line", lines, header_line), numerals


def _fit_row(place: str, cells: list[str], needed: int, width: int, blanks: list[int]) -> None:
    """Pad a row that lacks only unnamed cells. Any other misfit may have shifted its values."""
    if len(cells) < needed or any(map(str.strip, cells[width:])):
        raise ValueError(f"{place}: the header has {width} cells, but this row has {len(cells)}.")
    cells += [""] * (width - len(cells))
    for column in blanks:
        if cells[column].strip():
            raise without_name(place, column)
