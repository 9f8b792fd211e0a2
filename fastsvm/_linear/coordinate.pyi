from collections.abc import Callable

from .._native.pool import ThreadPool
from .design import Design
from .iterate import Iterate

def descend(
    design: Design,
    pool: ThreadPool,
    state: Iterate,
    goal: float,
    max_passes: float,
    max_seconds: float,
    observer: Callable[[float, float, float], bool] | None,
) -> float: ...
