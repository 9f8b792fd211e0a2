"""What is recorded about one library on one case, and how a case's results compare."""

from typing import NamedTuple

OURS = "fastsvm"


class Result(NamedTuple):
    group: str
    case: str
    data: str
    library: str
    # The median, or the time limit if the library was stopped.
    seconds: float
    stopped: bool = False
    megabytes: float | None = None
    violation: float | None = None
    sampled: bool = False
    objective: float | None = None


class SpeedUp(NamedTuple):
    ratio: float
    # The fastest peer was stopped, so the true ratio is larger.
    at_least: bool

    def __str__(self) -> str:
        digits = 0 if self.ratio >= 10 else 1 if self.ratio >= 1 else 2
        return f"{'> ' * self.at_least}{self.ratio:.{digits}f}×"


def by_case(results: list[Result]) -> dict[str, dict[str, Result]]:
    cases = {}
    for result in results:
        cases.setdefault(result.case, {})[result.library] = result
    return cases


def speed_up(entries: dict[str, Result]) -> SpeedUp | None:
    """Over the fastest peer, however inaccurate that peer's answer."""
    peers = [result for library, result in entries.items() if library != OURS]
    if not peers or OURS not in entries:
        return None
    fastest = min(peers, key=lambda result: result.seconds)
    return SpeedUp(fastest.seconds / entries[OURS].seconds, fastest.stopped)
