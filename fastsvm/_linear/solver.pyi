from .._arrays import Array
from .._native.pool import ThreadPool
from .._qp.options import Options
from .._qp.problem import Problem
from .._qp.report import Observer
from .._qp.result import Result
from .design import Design

def growth(n_steps: int) -> float: ...

class LinearSolver:
    def __init__(
        self, design: Design, squared_norms: Array, pool: ThreadPool, has_equality: bool
    ) -> None: ...
    def solve(
        self,
        problem: Problem,
        options: Options,
        max_seconds: float,
        observer: Observer | None,
        may_yield: bool,
    ) -> Result: ...
