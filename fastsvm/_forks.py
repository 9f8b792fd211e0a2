"""Makes `fork` wait while another thread holds a lock that the child would need.

A child has only the thread that forked, so nothing would ever release the others' locks. Those of
imports, tqdm and BLAS are not ours to reset, so they are only taken within `delaying_forks`.
"""

# This module and `logging`, which it imports, take locks before a fork, and imports need those
# locks. Handlers run in reverse order of registration, so ours must be registered after theirs.
import concurrent.futures.thread  # noqa: F401
import errno
import importlib
import os
import threading
import time
from typing import Any

# Longer than a slow import. It only runs out if the awaited thread needs the one that forks.
_PATIENCE_SECONDS = 30
# What glibc's loader says when a library does not fit in the address space.
_LOADER_FAILURES = ("failed to map segment", "cannot map zero-fill", "annot allocate memory")


class _ForkDelay:
    """A context manager that any number of threads may be inside, each any number of times."""

    def __init__(self) -> None:
        self._entry = threading.RLock()
        self._inside: list[int] = []

    def __enter__(self) -> None:
        thread = threading.get_ident()
        if thread in self._inside:  # a fork that waits for this thread must let it finish
            self._inside.append(thread)
        else:
            with self._entry:
                self._inside.append(thread)

    def __exit__(self, *_: object) -> None:
        self._inside.remove(threading.get_ident())

    def close(self) -> None:
        self._entry.acquire()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while set(self._inside) - {threading.get_ident()} and time.monotonic() < deadline:
            time.sleep(1e-4)

    def open(self) -> None:
        self._entry.release()

    def forget_other_threads(self) -> None:
        self._entry = threading.RLock()
        self._inside = [thread for thread in self._inside if thread == threading.get_ident()]


delaying_forks = _ForkDelay()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=delaying_forks.close,
        after_in_parent=delaying_forks.open,
        after_in_child=delaying_forks.forget_other_threads,
    )


def import_late(name: str, package: str | None = None) -> Any:
    """Import a module at its first use, which may be in the middle of a fit."""
    try:
        with delaying_forks:
            return importlib.import_module(name, package)
    except (ImportError, OSError) as error:
        is_unmapped = any(words in str(error) for words in _LOADER_FAILURES)
        if is_unmapped or getattr(error, "errno", None) == errno.ENOMEM:
            raise MemoryError(f"Could not import {name}: {error}") from error
        raise
