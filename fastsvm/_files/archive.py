"""The container of a .fsvm file: an uncompressed ZIP of `model.json` and NumPy arrays."""

import io
import json
import math
import os
import tokenize
import zipfile
from typing import Any, BinaryIO

import numpy as np

from .. import __version__
from .._arrays import Array
from .atomic import FilePath, replacing

VERSION = 2
MAX_DESCRIPTION_BYTES = 64 << 20
_DESCRIPTION = "model.json"
_ZIP_SIGNATURE = b"PK\x03\x04"


class Refused(ValueError):
    """Completes the sentence "The file is …"."""


def write_archive(path: FilePath, content: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Equal models give equal bytes: no member has a date."""
    head = {"format": "fastsvm", "version": VERSION, "writer": __version__}
    text = json.dumps(head | content, allow_nan=False).encode()
    if len(text) > MAX_DESCRIPTION_BYTES:
        raise ValueError(
            f"The model's description takes {len(text)} bytes, and the limit is "
            f"{MAX_DESCRIPTION_BYTES}."
        )
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def read_archive(path: FilePath) -> tuple[dict[str, Any], dict[str, Array]]:
    """The description and the arrays. They take no more memory than the file's size allows."""
    with open(path, "rb") as file:
        if not _ZIP_SIGNATURE.startswith(file.read(4)):
            raise Refused(
                "not a fastsvm model (for one of LIBSVM's, use load_libsvm or fastsvm-predict)"
            )
        try:
            if not zipfile.is_zipfile(file):
                raise Refused("cut short: its table of contents is missing")
            return _read_members(file)
        except Refused:
            raise
        # What zipfile, json and NumPy raise for bytes that they cannot follow.
        except (
            zipfile.BadZipFile, EOFError, OSError, OverflowError, RuntimeError, SyntaxError,
            TypeError, ValueError, tokenize.TokenError,
        ) as error:  # fmt: skip
            raise Refused(f"damaged: {str(error)[:200] or 'a part ends early'}") from None


def _read_members(file: BinaryIO) -> tuple[dict[str, Any], dict[str, Array]]:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if _DESCRIPTION not in archive.namelist():
            raise Refused(f"damaged or not a fastsvm model: it has no {_DESCRIPTION}")
        if archive.getinfo(_DESCRIPTION).file_size > MAX_DESCRIPTION_BYTES:
            raise Refused(f"oversized: {_DESCRIPTION} is above {MAX_DESCRIPTION_BYTES} bytes")
        size = os.fstat(file.fileno()).st_size
        # The version comes first, since a newer one may store its arrays in other ways.
        _check_sizes([archive.getinfo(_DESCRIPTION)], size)
        content = json.loads(archive.read(_DESCRIPTION))
        _check_version(content)
        _check_sizes(members, size)
        named = {each.filename: each for each in members if each.filename != _DESCRIPTION}
        return content, {name: _as_array(archive.read(each), name) for name, each in named.items()}


def _check_sizes(members: list[zipfile.ZipInfo], size: int) -> None:
    claimed = sum(max(each.file_size, each.compress_size) for each in members)
    if claimed > size:
        raise Refused(f"oversized: its parts claim {claimed} bytes, and it has {size}")
    if any(each.compress_type != zipfile.ZIP_STORED for each in members):
        raise Refused("damaged or repacked: a part is compressed")


def _check_version(content: Any) -> None:
    if not isinstance(content, dict) or content.get("format") != "fastsvm":
        raise Refused("not a fastsvm model")
    version = content.get("version")
    if type(version) is not int or version < 1:
        raise Refused("inconsistent: it has no valid version")
    if version > VERSION:
        raise Refused(
            f"newer than fastsvm {__version__} can read: its format version is {version}, not "
            f"{VERSION}. Upgrade fastsvm"
        )


def _as_array(member: bytes, name: str) -> Array:
    stream = io.BytesIO(member)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise Refused(f"damaged: {name} is not an array of version 1.0")
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biufUSmM" or not dtype.itemsize or by_columns:
        raise Refused(f"inconsistent: {name} is not a plain array in C order")
    claimed, held = math.prod(shape) * dtype.itemsize, len(member) - stream.tell()
    if claimed != held:
        fault = "oversized" if claimed > held else "inconsistent"
        raise Refused(f"{fault}: {name} claims {claimed} bytes and holds {held}")
    values = np.frombuffer(member, dtype, offset=stream.tell()).reshape(shape)
    return values.astype(dtype.newbyteorder("="))
