"""What is read from a table, and how its columns are found by name."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from .._arrays import Array
from .atomic import FilePath

BYTE_ORDER_MARK = "\ufeff"
_NAMES_SHOWN = 12
# What pandas and Dask call an index that has no name, when they store it as a column.
_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
# No name, or the one that pandas makes up for a column that it read without one, often an index.
_NO_NAME = re.compile(r"(Unnamed: \d+(\.\d+)?)?")


@dataclass(frozen=True)
class Request:
    """The columns to read.

    Without `features`, they are all that are neither the target nor ignored, and a named target
    must be there. With them, the target is read only if it is there.
    """

    target: str | None = None
    features: Sequence[str] | None = None
    ignored: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    """Finite features, and the target's cells as text, since only its use says what they are."""

    path: FilePath
    names: list[str]
    features: Array
    target_name: str | None
    target: list[str]
    unit: str  # what `places` count: "line" or "row"
    places: Sequence[int]
    header_place: int = 0

    def place(self, row: int, column: str | None = None) -> str:
        """Where a cell is, for a message. The column is the target's unless named."""
        return f"{self.path}, {self.unit} {self.places[row]}, column {column or self.target_name!r}"


def tidy(text: str) -> str:
    """The name without invisible differences: outer spaces, a BOM, how accents are stored."""
    return unicodedata.normalize("NFC", text.replace(BYTE_ORDER_MARK, "").strip())


def folded(text: str) -> str:
    """The tidied name, also without letter case and width."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


class Header:
    """A table's column names. An exact match comes before one in another letter case."""

    def __init__(self, path: FilePath, cells: Sequence[str]) -> None:
        self.path, self.names = path, [tidy(cell) for cell in cells]
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            for alias in filter(None, (name, _NO_NAME.fullmatch(name) and unnamed(column))):
                self._exact.setdefault(alias, []).append(column)
                self._loose.setdefault(folded(alias), []).append(column)

    def matches(self, name: str) -> list[int]:
        """The columns that a name could mean."""
        return self._exact.get(tidy(name)) or self._loose.get(folded(name), [])

    def find(self, name: str) -> int:
        """The one column of this name."""
        columns = self.matches(name)
        if not columns:
            shown = ", ".join(repr(each[:40]) for each in self.names[:_NAMES_SHOWN])
            more = ", ..." * (len(self.names) > _NAMES_SHOWN)
            raise ValueError(f"{self.path} has no column {name!r}. Its columns are {shown}{more}.")
        if len(columns) > 1:
            raise ValueError(f"{self.path} has {len(columns)} columns named {name!r}. Rename them.")
        return columns[0]

    def select(
        self, request: Request, index: Sequence[int] = ()
    ) -> tuple[list[int], int | None, list[int]]:
        """The features' columns, the target's, and the unnamed ones, which must be empty.

        The columns of a stored `index` identify rows, so they are read only if asked for by name.
        """
        if request.features is not None:
            features = [self.find(name) for name in request.features]
            if len(set(features)) < len(features):
                raise ValueError(f"{self.path} has one column for two of the model's features.")
            others = set(self.matches(request.target or "")) - set(features)
            return features, others.pop() if len(others) == 1 else None, []
        target = None if request.target is None else self.find(request.target)
        unused = {target, *index}
        unused.update(k for k, name in enumerate(self.names) if _STORED_INDEX.fullmatch(name))
        for name in request.ignored:
            unused.update(self.matches(name) or [self.find(name)])
        rest = [column for column in range(len(self.names)) if column not in unused]
        blanks = [column for column in rest if _NO_NAME.fullmatch(self.names[column])]
        features = [self.find(self.names[column]) for column in rest if column not in blanks]
        if not features:
            hint = " A stored pandas index is not one: save it after reset_index()." * bool(index)
            raise ValueError(f"{self.path} has no feature columns.{hint}")
        return features, target, blanks


def without_name(place: str, column: int) -> ValueError:
    """The error for values in a column that has no name."""
    return ValueError(
        f"{place}: column {column + 1} has a value but no name. Name it, or leave it out with "
        f"--ignore '{unnamed(column)}'."
    )


def unnamed(column: int) -> str:
    """What to call a column that has no name."""
    return f"#{column + 1}"
