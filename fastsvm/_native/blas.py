"""Keeps BLAS on one thread while any fit runs, so that its sums have a fixed order.

Some libraries have one limit for the process, and others have one for each thread. So every Python
thread of a fit enters `serial_blas`, and compiled helpers set their own limits in `blas_calls`.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from .._forks import delaying_forks, import_late
from .blas_calls import limit_helpers_with
from .pool import ThreadPool

_Undo = list[Callable[[], object]]


class _ThreadLimit(NamedTuple):
    """C functions for the calling thread's limit. Without `get`, `set` returns the former one."""

    get: Any
    set: Any

    def lower(self) -> Callable[[], object]:
        if self.get is None:
            return partial(self.set, self.set(1))
        usual = self.get()
        self.set(1)
        return partial(self.set, usual)


def _thread_limit(library: Any) -> _ThreadLimit | None:
    """threadpoolctl's versions differ in which limit they set, so this asks the library itself."""
    # With PyDLL these calls keep the GIL, which takes longer to regain than they do to run.
    functions = ctypes.PyDLL(library.filepath, handle=library.dynlib._handle)
    if library.internal_api == "mkl":
        return _ThreadLimit(None, functions.MKL_Set_Num_Threads_Local)
    if library.internal_api == "blis":
        limit = _ThreadLimit(
            functions.bli_thread_get_num_threads, functions.bli_thread_set_num_threads
        )
        limit.set.argtypes = [ctypes.c_ssize_t]
        return limit if _is_for_one_thread(limit) else None
    # Windows does not find OpenMP's functions through OpenBLAS, and its limit is for the process.
    uses_openmp = getattr(library, "threading_layer", None) == "openmp"
    if uses_openmp and hasattr(functions, "omp_set_num_threads"):
        return _ThreadLimit(functions.omp_get_max_threads, functions.omp_set_num_threads)
    return None


def _is_for_one_thread(limit: _ThreadLimit) -> bool:
    """BLIS's limit is of either kind, depending on its version and how it was built."""
    usual = limit.get()
    other = threading.Thread(target=limit.set, args=(max(usual, 1) + 1,))
    try:
        other.start()
    except RuntimeError as error:
        raise MemoryError(f"Could not start a thread: {error}") from error
    other.join()
    is_unchanged = limit.get() == usual
    limit.set(usual)
    return bool(is_unchanged)


@cache
def _libraries() -> list[tuple[Any, _ThreadLimit | None]]:
    controller = import_late("threadpoolctl").ThreadpoolController().select(user_api="blas")
    found = [(library, _thread_limit(library)) for library in controller.lib_controllers]
    limit_helpers_with([_address(limit.set) for _, limit in found if limit])
    return found


def _address(symbol: Any) -> int:
    return ctypes.cast(symbol, ctypes.c_void_p).value or 0


def _lower_for_process(library: Any, has_thread_limit: bool) -> _Undo:
    if not has_thread_limit:
        usual, set_threads = library.get_num_threads(), partial(_set_threads, library)
    elif _ignores_openmp(library):
        usual = library.dynlib.openblas_get_num_threads()
        set_threads = library.dynlib.openblas_set_num_threads
    else:
        return []
    if usual == 1:
        return []
    set_threads(1)
    return [partial(set_threads, usual)]


def _ignores_openmp(library: Any) -> bool:
    """From 0.3.34, OpenBLAS ignores OpenMP's limit once `openblas_set_num_threads` is called."""
    flag = getattr(library.dynlib, "blas_is_num_threads_set_explicitly", None)
    return flag is not None and bool(ctypes.c_int.from_address(_address(flag)).value)


def _set_threads(library: Any, n_threads: int) -> None:
    library.set_num_threads(n_threads)
    # From threadpoolctl 3.8, the thread that sets a limit owns it, and others' calls do nothing.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


def _undo(steps: _Undo) -> None:
    while steps:
        steps.pop()()


class _SerialBlas:
    """Each thread lowers its own limits. The first in lowers the process's, until all are out."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[int, list[_Undo]] = {}  # by thread, innermost last
        self._for_process: _Undo = []

    def __enter__(self) -> None:
        with delaying_forks, self._lock:
            libraries = _libraries()
            for_thread = [limit.lower() for _, limit in libraries if limit]
            if not self._entries:
                for library, limit in libraries:
                    self._for_process += _lower_for_process(library, limit is not None)
            self._entries.setdefault(threading.get_ident(), []).append(for_thread)

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        with delaying_forks, self._lock:
            for_thread = self._entries[thread].pop()
            if not self._entries[thread]:
                del self._entries[thread]
            if not self._entries:
                _undo(self._for_process)
            _undo(for_thread)  # last, since setting the process's limit may set the thread's too

    def forget_other_threads(self) -> None:
        thread, self._lock = threading.get_ident(), threading.Lock()
        self._entries = {thread: self._entries[thread]} if thread in self._entries else {}
        if not self._entries:
            _undo(self._for_process)


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.forget_other_threads)


class BlasLimit:
    """Enters `serial_blas` for one thread of a fit: at once, or when its pool needs BLAS.

    Setting the limits takes a tenth of the time of a small fit, which seldom calls BLAS.
    """

    def __init__(self, pool: ThreadPool, may_wait: bool) -> None:
        self._pool, self.may_wait, self._is_held = pool, may_wait, False

    def __enter__(self) -> None:
        if self.may_wait:
            self._pool.before_blas = self._hold
        else:
            self._hold()

    def _hold(self) -> None:
        serial_blas.__enter__()
        self._is_held = True

    def __exit__(self, *_: object) -> None:
        self._pool.before_blas = None
        if self._is_held:
            self._is_held = False
            serial_blas.__exit__()
