"""Writes a file whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]
# Opening these again would write over what the process prints, if that goes to a file.
_STREAMS = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block succeeds."""
    path = os.fspath(path)
    if _is_special(path):
        with open(_STREAMS.get(path, path), "wb", closefd=path not in _STREAMS) as stream:
            yield stream
        return
    check_destination(path)
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".fastsvm-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


def check_destination(path: FilePath, *sources: FilePath) -> None:
    """Raise now, before any long work, if `path` cannot be written or is one of the inputs."""
    path = os.fspath(path)
    target, code = os.path.realpath(path), 0
    if os.path.isdir(target):
        code = errno.EISDIR
    elif _is_special(path):
        return
    elif not os.path.isdir(os.path.dirname(target)):
        code = errno.ENOENT
    elif not all(
        os.access(each, os.W_OK)
        for each in (target, os.path.dirname(target))
        if os.path.exists(each)
    ):
        code = errno.EACCES
    if code:
        raise OSError(code, os.strerror(code), path)
    if os.path.exists(path) and any(os.path.samefile(path, source) for source in sources):
        raise ValueError(f"{path} is an input, and writing there would destroy it.")


def _is_special(path: str) -> bool:
    """Whether this is a stream, a pipe or a device, which can be written but not replaced."""
    is_descriptor = path in _STREAMS or path.startswith(("/dev/fd/", "/proc/self/fd/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))
