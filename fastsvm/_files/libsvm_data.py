"""LIBSVM's data files, and the column arithmetic that its open-ended rows call for."""

import codecs
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._arrays import Array, Matrix, csr
from .._columns import in_columns, renumbered, used_columns
from .atomic import FilePath
from .sparse_text import parse_lines

_LARGEST_LABEL = 2**31 - 1  # LIBSVM keeps class labels as C ints


@dataclass(frozen=True)
class SparseFile:
    """Column j of `rows` is the file's index j, so column 0 is usually empty."""

    path: FilePath
    targets: Array
    rows: Matrix
    lines: Array

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"{self.path}, line {self.lines[row]}"

    def class_labels(self) -> Array:
        """The targets as integers."""
        wrong = np.flatnonzero(~are_labels(self.targets))
        if len(wrong):
            raise ValueError(
                f"{self.place(wrong[0])}: the class label {self.targets[wrong[0]]:.17g} is not a "
                "32-bit integer. If it is a measurement, choose a regression model."
            )
        return self.targets.astype(np.int64)


def are_labels(values: Array) -> Array:
    """Which of these numbers LIBSVM can use as a class label."""
    return (values == np.round(values)) & (np.abs(values) <= _LARGEST_LABEL)


def read_text(path: FilePath) -> bytes:
    """A text file's bytes, without a byte-order mark."""
    return Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)


def read_data(path: FilePath) -> SparseFile:
    """Read `label index:value …` lines."""
    text = read_text(path)
    try:
        targets, rows, lines = parse_rows(text, 1, 1, "label")
    except ValueError as error:
        if b"\0" in text[:4096]:
            raise ValueError(f"{path} is not plain text. Unpack it, or save it as UTF-8.") from None
        raise ValueError(f"{path}, {error}") from None
    if not len(targets):
        raise ValueError(f"{path} has no rows.")
    return SparseFile(path, targets[:, 0], rows, lines)


def parse_rows(
    text: bytes, n_leading: int, first_line: int, leading_name: str
) -> tuple[Array, Matrix, Array]:
    """The numbers that lead each row, the rows, and their line numbers."""
    leading, (values, indices, starts), lines = parse_lines(
        text, n_leading, first_line, leading_name
    )
    # SciPy would resize the indices to match.
    starts = starts.astype(np.int32) if len(values) < 2**31 else starts
    shape = len(leading), int(indices.max(initial=0)) + 1
    return leading, csr((values, indices, starts), shape=shape), lines


def with_columns(rows: Matrix, first: int, width: int) -> Matrix:
    """`width` columns from `first` on, which may reach past the last one."""
    if first or width < rows.shape[1]:
        rows = rows[:, first : first + width]
    return renumbered(rows, rows.indices, width)


def narrowed(*matrices: Matrix) -> tuple[Array, list[Matrix]]:
    """The matrices over the same columns, and those columns' numbers.

    Where indices are far apart, as hashed ones are, unused columns go, so that they cost nothing.
    """
    if (used := used_columns(*matrices)) is not None:
        return used, [in_columns(each, used) for each in matrices]
    width = max(each.shape[1] for each in matrices)
    return np.arange(width), [with_columns(each, 0, width) for each in matrices]


def serial_numbers(rows: Matrix, lines: Array, largest: int) -> Array:
    """Under a precomputed kernel, each row's entry 0: its place in the training set, from 1."""
    serials = rows[:, :1].toarray()[:, 0]
    wrong = np.flatnonzero(~are_labels(serials) | (serials < 1) | (serials > largest))
    if len(wrong):
        raise ValueError(
            f"line {lines[wrong[0]]}: under a precomputed kernel, a row must start with 0:serial, "
            f"where serial is a whole number from 1 to {largest}."
        )
    return serials.astype(np.int32)


def kernel_values(data: SparseFile, width: int) -> Array:
    """Under a precomputed kernel, each row's values against the first `width` training rows."""
    values = with_columns(data.rows, 1, width)
    if len(short := np.flatnonzero(np.diff(values.indptr) < width)):
        raise ValueError(
            f"{data.place(short[0])}: under a precomputed kernel, a row needs each index from 1 to "
            f"{width}, even where the value is zero."
        )
    return values.toarray()
