from .._native.pool import ThreadPool
from .design import Design
from .hessian import Hessian
from .iterate import Iterate

class ProximalNewton:
    n_steps: int
    def __init__(self, design: Design, pool: ThreadPool, hessian: Hessian) -> None: ...
    def run(
        self,
        state: Iterate,
        sigma: float,
        reach: float,
        accuracy: float,
        max_steps: int,
        max_seconds: float,
    ) -> None: ...
