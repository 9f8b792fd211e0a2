"""The memory limits that containers, Slurm and systemd set through Linux's control groups."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class _Version(NamedTuple):
    """The names of a version's files, and of the entries in its memory.stat."""

    limits: tuple[str, ...]
    use: str
    cached_files: tuple[str, ...]


_V1 = _Version(
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
# Above memory.high a group is not killed, but it is slowed far more than any cache would gain.
_V2 = _Version(("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file"))
# Where a group does not say how much of its use is cached files, this share is taken to be free.
_ASSUMED_SHARE = 1 / 8


def room_in_groups(usual_mount: Path, process: Path) -> float:
    """The least that the process's group or any ancestor can still give. `process` is in /proc."""
    own = _own_groups(process)
    room = math.inf
    for point, (version, top) in _mounts(usual_mount, process).items():
        for directory in _lineage(point, top, own.get(version, top)):
            room = min(room, _room_in(directory, version))
    return room


def _own_groups(process: Path) -> dict[_Version, PurePosixPath]:
    groups = {}
    for controllers, path in re.findall(r"^\d+:([^:\n]*):(.*)$", _read(process / "cgroup"), re.M):
        if not controllers or "memory" in controllers.split(","):
            groups[_V1 if controllers else _V2] = PurePosixPath(path)
    return groups


def _mounts(usual_mount: Path, process: Path) -> dict[Path, tuple[_Version, PurePosixPath]]:
    """Each mount point's version, and the group that it shows. Some sandboxes list none."""
    root = PurePosixPath("/")
    mounts = {usual_mount: (_V2, root), usual_mount / "memory": (_V1, root)}
    pattern = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"
    for top, point, kind, options in re.findall(pattern, _read(process / "mountinfo"), re.M):
        if kind == "cgroup2" or "memory" in options.split(","):
            version = _V2 if kind == "cgroup2" else _V1
            mounts[Path(_unescape(point))] = version, PurePosixPath(_unescape(top))
    return mounts


def _unescape(path: str) -> str:
    """mountinfo writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _lineage(point: Path, top: PurePosixPath, group: PurePosixPath) -> Iterator[Path]:
    """The directories of a group and its ancestors, under a mount that shows the group `top`."""
    if group.is_relative_to(top) and ".." not in (below := group.relative_to(top)).parts:
        yield from (point / each for each in (below, *below.parents))


def _room_in(directory: Path, version: _Version) -> float:
    limits = [_read(directory / name).strip() for name in version.limits]
    if not any(map(str.isdecimal, limits)):  # no such group, or its limits are "max"
        return math.inf
    counts = dict(re.findall(r"^(\w+) (\d+)$", _read(directory / "memory.stat"), re.M))
    # Version 1 also reports the limit of ancestors that a container cannot see.
    limits.append(counts.get("hierarchical_memory_limit", ""))
    limit = min(int(text) for text in limits if text.isdecimal())
    use = _read(directory / version.use).strip()
    room = limit - (int(use) if use.isdecimal() else 0)
    # Use includes cached files, which the system would give up.
    cached = [int(counts[name]) for name in version.cached_files if name in counts]
    return max(room + sum(cached), 0 if cached else _ASSUMED_SHARE * limit)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
