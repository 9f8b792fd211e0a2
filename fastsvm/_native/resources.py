"""How many threads and how much cache a fit takes by default."""

import math
import os
import sys
from functools import cache
from pathlib import Path

from .._forks import delaying_forks, import_late
from .control_groups import room_in_groups

if sys.platform == "linux":
    import resource

_MAX_THREADS = 1024
# glibc reserves this much address space for each thread's heap.
_ARENA_BYTES = 64 << 20
# Threads may take this share of a limited address space. The default cache takes half.
_THREADS_SHARE = 0.25


def count_threads(n_jobs: int | None) -> int:
    """The threads for `n_jobs`. Negative values count back from the usable cores, as in joblib."""
    return affordable_threads(_wanted_threads(n_jobs))


def affordable_threads(n_threads: int) -> int:
    """As many of these threads as the process's own memory limits leave room for."""
    if n_threads == 1 or (room := _room_in_process()) == math.inf:
        return n_threads
    # A thread's stack is as large as `ulimit -s`, or small if that is unlimited.
    stack = max(resource.getrlimit(resource.RLIMIT_STACK)[0], 0)
    return max(min(n_threads, int(_THREADS_SHARE * room / (_ARENA_BYTES + stack))), 1)


def _wanted_threads(n_jobs: int | None) -> int:
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MAX_THREADS)
    cores = usable_cores()
    if n_jobs is not None:
        return max(cores + 1 + int(n_jobs), 1)
    # joblib's and Dask's worker processes get their share of the cores through this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


def usable_cores() -> int:
    """The cores within this process's affinity and its container's quota."""
    return _cores_under(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


@cache
def _cores_under(_affinity: int) -> int:
    with delaying_forks:  # joblib may import more as it counts
        return int(import_late("joblib").cpu_count())


def default_cache_bytes(n_threads: int) -> int:
    """Half of the free memory, times the fit's share of the cores."""
    return int(0.5 * free_memory() * min(n_threads / usable_cores(), 1))


def free_memory(groups: Path = Path("/sys/fs/cgroup"), process: Path = Path("/proc/self")) -> int:
    """The bytes that the system, the control groups and the process's own limits can still give."""
    available = import_late("psutil").virtual_memory().available
    return int(min(available, room_in_groups(groups, process), _room_in_process()))


def _room_in_process() -> float:
    """The bytes left under `ulimit -v` and `ulimit -d`, as Linux enforces them."""
    if sys.platform != "linux":
        return math.inf
    space, _ = resource.getrlimit(resource.RLIMIT_AS)
    data, _ = resource.getrlimit(resource.RLIMIT_DATA)
    if space == data == resource.RLIM_INFINITY:
        return math.inf
    used = import_late("psutil").Process().memory_info()
    pairs = (space, used.vms), (data, used.data)
    return max(min(limit - use for limit, use in pairs if limit != resource.RLIM_INFINITY), 0)
