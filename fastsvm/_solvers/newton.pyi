from .._kernel.crew import Crew
from .._kernel.design import Design
from .curvature import Curvature
from .plane_state import PlaneState

class ProximalNewton:
    n_steps: int
    def __init__(self, design: Design, crew: Crew, curvature: Curvature) -> None: ...
    def run(
        self,
        state: PlaneState,
        sigma: float,
        reach: float,
        accuracy: float,
        max_steps: int,
        max_seconds: float,
    ) -> None: ...
