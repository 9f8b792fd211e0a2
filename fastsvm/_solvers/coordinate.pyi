from collections.abc import Callable

from .._kernel.crew import Crew
from .._kernel.design import Design
from .plane_state import PlaneState

def descend(
    design: Design,
    crew: Crew,
    state: PlaneState,
    goal: float,
    max_passes: float,
    max_seconds: float,
    observer: Callable[[float, float, float], bool] | None,
) -> float: ...
