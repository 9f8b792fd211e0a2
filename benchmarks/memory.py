"""Peak resident memory, which only Linux reports for a stretch of a process's life."""

from contextlib import suppress
from pathlib import Path


def peak_megabytes(process: int | str = "self") -> float | None:
    with suppress(OSError):
        for line in Path(f"/proc/{process}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) / 1024
    return None


def restart_peak() -> float | None:
    """Lower this process's peak to its present size, and return that."""
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return peak_megabytes()
