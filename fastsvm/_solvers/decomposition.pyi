from collections.abc import Callable

from .._arrays import Array
from .._kernel.crew import Crew
from .variables import Variables

class Decomposition:
    tol: float
    max_seconds: float
    objective_limit: float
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
    def __init__(self, variables: Variables, crew: Crew, max_block: int) -> None: ...
    def solve(self, n_variables: int, scale: float) -> str: ...
    def measure(self) -> tuple[tuple[float, float], float, float, float]: ...
    def moments(self) -> Array: ...
