from collections.abc import Callable
from typing import Any

from .._arrays import Array
from .._kernel.crew import Crew
from .variables import Variables

class Decomposition:
    tol: float
    max_seconds: float
    objective_limit: float
    unit: float
    n_deviations: float
    least_scouted: int
    sums_to_zero: bool
    first_step: int
    max_steps: int
    shrinking: bool
    polishes: bool
    relative: bool
    audits: bool
    observer: Callable[[], bool] | None
    n_steps: int
    n_rounds: int
    violation: float
    noise: float
    work: float
    def __init__(self, variables: Variables, crew: Crew, max_block: int) -> None: ...
    def solve(self, n_variables: int, scale: float) -> str: ...
    def progress(self) -> tuple[float, float]: ...
    def measure(self) -> dict[str, Any]: ...
    def moments(self) -> Array: ...
