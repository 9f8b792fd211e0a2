from .._native.pool import ThreadPool
from .._qp.options import Options
from .._qp.problem import Problem
from .._qp.report import Observer
from .._qp.result import Result
from .variables import Variables

class Solver:
    n_steps: int
    def __init__(self, pool: ThreadPool, max_active_set: int) -> None: ...
    def solve(
        self,
        variables: Variables,
        problem: Problem,
        options: Options,
        max_seconds: float,
        observer: Observer | None,
        has_primal: bool,
        objective_limit: float = ...,
    ) -> Result: ...
