"""A long list of names, labels or numbers as three arrays, which have no limit on their size."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._arrays import Array

# A kind's number in a file is its place here. Python's text for a number reads back exactly.
_READERS: dict[type, Callable[[str], Any]] = {
    str: str,
    int: int,
    float: float,
    bool: "True".__eq__,
    type(None): lambda _: None,
}
_KINDS = {kind: number for number, kind in enumerate(_READERS)}
_CODEC = "utf-8", "surrogatepass"  # names from a file system may hold lone surrogates


def pack_scalars(items: Sequence[Any]) -> dict[str, Array] | None:
    """Each item's kind, the length of its text, and all the text. None unless all are scalars."""
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    if not _KINDS.keys() >= set(map(type, items)):
        return None
    texts = list(map(str, items))
    lengths = list(map(len, texts))
    return {
        "kinds": np.array([_KINDS[type(item)] for item in items], np.uint8),
        "lengths": np.array(lengths, np.min_scalar_type(max(lengths))),
        "text": np.frombuffer("".join(texts).encode(*_CODEC), np.uint8),
    }


def unpack_scalars(kinds: Array, lengths: Array, text: Array) -> list[Any]:
    """The inverse of `pack_scalars`."""
    whole, readers = text.tobytes().decode(*_CODEC), list(_READERS.values())
    is_unsigned = kinds.dtype.kind == lengths.dtype.kind == "u"
    if not (is_unsigned and kinds.shape == lengths.shape and sum(lengths.tolist()) == len(whole)):
        raise ValueError("the lengths in a list do not match its text")
    spans = pairwise([0, *lengths.cumsum().tolist()])
    return [readers[kind](whole[a:b]) for kind, (a, b) in zip(kinds.tolist(), spans, strict=True)]
