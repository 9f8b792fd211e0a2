"""Numbers as spreadsheets write them. One file has one decimal mark, and it is never guessed."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from .._arrays import Array

_NAMES = {".": "point", ",": "comma"}
_OTHER = {".": ",", ",": "."}
# Cells are joined by this, so that each step is one call for a whole block.
_JOINT = "\x1f"
# The mark in 1,234 or 1.234 may be decimal or may separate thousands.
_EITHER_WAY = re.compile(r"\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*")


def is_number(cell: str) -> bool:
    """Whether a cell is a finite number under either decimal mark."""
    return math.isfinite(_as_float(cell.replace(",", ".")))


def _as_float(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        return math.nan


class Numerals:
    """Converts the cells of one file, a block at a time.

    With a given `decimal`, the other mark and spaces may separate thousands. Without, the file must
    use one mark only, and some cell must show it to be decimal, unless it is the `presumed` one.
    """

    def __init__(self, decimal: str | None = None, presumed: str | None = ".") -> None:
        self._decimal, self._presumed = decimal, presumed
        self._examples: dict[str, str] = {}  # of each mark seen
        self._proven = False
        if decimal:
            self._separator = f"[{_OTHER[decimal]} \u00a0\u202f'’]"
            self._grouped = re.compile(
                rf"(?<![^{_JOINT}])\s*[+-]?[1-9]\d{{0,2}}(?:{self._separator}\d{{3}})+(?!\d)"
            )

    def convert(self, cells: Sequence[str], place: Callable[[int], str], hint: str = "") -> Array:
        """The cells' values. `place` says where a cell is, and `hint` what to do about text."""
        text = _JOINT.join(cells)
        if self._decimal:
            plain = self._grouped.sub(lambda found: re.sub(self._separator, "", found[0]), text)
            plain = plain.replace(_OTHER[self._decimal], "?")
        else:
            plain = text
        parts = plain.replace(",", ".").replace("−", "-").split(_JOINT)
        if len(parts) != len(cells):
            parts = ["?" if _JOINT in cell else "0" for cell in cells]
        try:
            values = np.fromiter(map(_as_float if "_" in text else float, parts), np.float64)
        except ValueError:
            values = np.fromiter(map(_as_float, parts), np.float64)
        if len(wrong := np.flatnonzero(~np.isfinite(values))):
            raise ValueError(f"{place(int(wrong[0]))}: {self._fault(cells[wrong[0]], hint)}")
        if not self._decimal:
            self._note_marks(text, cells, place)
        return values

    def _fault(self, cell: str, hint: str) -> str:
        if not cell.strip():
            return f"the cell is empty. Fill it in or remove the row. {hint}".strip()
        if re.fullmatch(r"[+-]?\d+([.,'’\s]\d+)+", cell.strip()):
            hint = "If it has thousands separators, name the decimal mark with --decimal."
            if self._decimal:
                hint = f"The decimal mark was given as a {_NAMES[self._decimal]}."
        return f"{cell[:40]!r} is not a finite number. {hint}".strip()

    def _note_marks(self, text: str, cells: Sequence[str], place: Callable[[int], str]) -> None:
        for mark in _NAMES:
            if mark in text and mark not in self._examples:
                first = text.count(_JOINT, 0, text.index(mark))
                self._examples[mark] = f"{place(first)}: {cells[first]!r}"
            if mark in text and not self._proven:
                self._proven = any(
                    mark in cell and not _EITHER_WAY.fullmatch(cell) for cell in cells
                )
        if len(self._examples) > 1:
            raise ValueError(
                f"{self._examples[',']} has a comma, but {self._examples['.']} has a point. If one "
                "separates thousands, name the decimal mark with --decimal."
            )

    def finish(self) -> None:
        """After the last block: raise ValueError if the mark could be read in both ways."""
        for mark, example in self._examples.items():
            if not self._proven and mark != self._presumed:
                raise ValueError(
                    f"{example} is ambiguous, as the {_NAMES[mark]} may separate thousands. Name "
                    "the decimal mark with --decimal point or --decimal comma."
                )
