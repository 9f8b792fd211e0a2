"""How many threads and how much cache a fit takes by default."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

_MAX_THREADS = 1024
# The limit and the use of a container's memory, under version 2 and version 1 of control groups.
_CONTAINER_FILES = (
    ("memory.max", "memory.current"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
)


def count_threads(n_jobs: int | None) -> int:
    """The threads for `n_jobs`. Negative values count back from the usable cores, as in joblib."""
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
    import joblib

    return int(joblib.cpu_count())


def default_cache_bytes(n_threads: int) -> int:
    """Half of the free memory, times the fit's share of the cores."""
    return int(0.5 * free_memory() * min(n_threads / usable_cores(), 1))


def free_memory(groups: Path = Path("/sys/fs/cgroup")) -> int:
    """The bytes that the system, and the container if there is one, can still give."""
    import psutil

    free = int(psutil.virtual_memory().available)
    for names in _CONTAINER_FILES:
        try:
            limit, used = (int((groups / name).read_text()) for name in names)
        except (OSError, ValueError):  # no such group, or its limit is "max"
            continue
        # Use includes cached files, which the system would give up.
        free = min(free, max(limit - used, limit // 8))
    return free
