"""Turns a target column's text into class labels, and says when that is in doubt."""

import re
import warnings
from collections import Counter
from decimal import Decimal, InvalidOperation

import numpy as np

from .._arrays import Array
from .columns import Table, folded, tidy
from .numerals import is_number

MAX_CLASSES = 1000  # half a million pairs
_FEW_CLASSES = 20
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MISSING = re.compile(r"na|n/a|nan|null|\?|#(n/a|div/0!|value!|ref!|name\?|num!|null!)")


def likeness(label: str) -> object:
    """Equal for labels that may be one, typed in two ways: "Yes" and "yes.", or 1 and 1.0."""
    text = folded(label)
    try:
        return Decimal(text.replace(",", ".")) if is_number(text) else text.rstrip(".")
    except InvalidOperation:
        return text


def is_measurement(table: Table) -> bool:
    """Whether the target is for regression. Raises ValueError where it could be for either."""
    counts = Counter(map(tidy, table.target))
    counts.pop("", None)
    numbers = [likeness(text) for text in counts if is_number(text)]
    if len(counts) <= 2 or 2 * len(numbers) <= len(counts):
        if len(counts) > max(_FEW_CLASSES, len(table.target) // 2):
            raise ValueError(
                f"{table.path}, column {table.target_name!r}: most values differ and are not "
                "numbers. Choose --type svr (with --decimal) or --type svc."
            )
        return False
    if any(isinstance(each, Decimal) and each != each.to_integral_value() for each in numbers):
        return True
    if len(numbers) < len(counts):
        row = next(i for i, text in enumerate(table.target) if not is_number(text))
        raise ValueError(
            f"{table.place(row)}: {table.target[row][:40]!r} is not a number, as most others are. "
            "If it is a class, choose --type svc."
        )
    check_few_classes(f"{table.path}, column {table.target_name!r}", len(counts), len(table.target))
    return False


def check_few_classes(place: str, n_values: int, n_rows: int) -> None:
    """Whole numbers are taken for classes only if they are few and they repeat."""
    if n_values > max(min(_FEW_CLASSES, n_rows // 2), 2):
        raise ValueError(
            f"{place}: the {n_values} different whole numbers may be classes or measurements. "
            "Choose --type svc or --type svr."
        )


def class_labels(table: Table, exact: bool) -> Array:
    """Integers if every label is written as one, and otherwise text, so that 007 stays 007."""
    labels = list(map(tidy, table.target))
    spellings: dict[object, str] = {}
    # The commonest spelling comes first, so that a message points at the odd one.
    for label, _ in (counts := Counter(labels).most_common()):
        usual, fault = spellings.setdefault(likeness(label), label), None
        if not label:
            fault = "the cell is empty. Fill it in or remove the row."
        elif exact:
            continue
        elif usual != label:
            fault = (
                f"{label!r} looks like {usual!r}. Correct it, or use --exact-labels to keep both."
            )
        elif _MISSING.fullmatch(folded(label)):
            fault = f"{label!r} looks like a missing value. If it is a class, use --exact-labels."
        if fault:
            raise ValueError(f"{table.place(labels.index(label))}: {fault}")
    rarest, count = counts[-1]
    if count == 1 < counts[0][1] and not exact:  # as a typing error or a row of totals would be
        place = table.place(labels.index(rarest))
        warnings.warn(f"{place}: this is the only row of the class {rarest!r}.", stacklevel=1)
    if all(map(_PLAIN_INTEGER.fullmatch, set(labels))):
        return np.array(list(map(int, labels)))
    return np.array(labels, object)


def class_numbers(texts: list[str], classes: Array) -> Array:
    """Each text's place among a model's classes, or -1. An exact match comes before a like one."""
    names = [tidy(str(each)) for each in classes.tolist()]
    exact = {name: number for number, name in enumerate(names)}
    alike = {likeness(name): number for number, name in enumerate(names)}
    found = {text: exact.get(tidy(text), alike.get(likeness(text), -1)) for text in set(texts)}
    return np.array([found[text] for text in texts])
