from .._kernel.crew import Crew
from .._kernel.design import Design
from .linear import State

def descend(
    design: Design, crew: Crew, state: State, goal: float, max_passes: float, max_seconds: float
) -> float: ...
