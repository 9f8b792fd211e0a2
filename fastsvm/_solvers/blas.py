"""Keeps BLAS on one thread while any fit runs, so that its sums have a fixed order."""

from __future__ import annotations

import os
import threading
from functools import cache
from typing import Any


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads the BLAS that the solvers call)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, n_threads: int) -> None:
    library.set_num_threads(n_threads)
    # From threadpoolctl 3.8, the thread that sets a limit owns it, and others' calls do nothing.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


class _SerialBlas:
    """The limit is global, so the first fit to start sets it and the last to end lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_fits = 0
        self._usual: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        libraries = _libraries()
        with self._lock:
            if not self._usual:
                self._usual = [(each, each.get_num_threads()) for each in libraries]
                for library in libraries:
                    _set_threads(library, 1)
            self._n_fits += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_fits = max(self._n_fits - 1, 0)
            if self._n_fits == 0:
                for library, n_threads in self._usual:
                    _set_threads(library, n_threads)
                self._usual = []

    def forget_other_threads(self) -> None:
        self._lock, self._n_fits = threading.Lock(), 0


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.forget_other_threads)
