from typing import Any, NamedTuple

from .._arrays import Array
from .options import Options
from .problem import Problem

class Optimality(NamedTuple):
    violation: Any
    bias: Any
    linear: Any
    quadratic: Any
    gap: Any

def measure(
    problem: Problem, beta: Array, residual: Array, bias: float | None = None
) -> Optimality: ...
def measure_each(
    problem: Problem, beta: Array, residual: Array, bias: float | None = None
) -> Optimality: ...
def own_scale(
    problem: Problem,
    options: Options,
    beta: Array,
    scores: Array,
    diagonal: Array,
    violation: float,
    floor: float,
    scale: float,
) -> tuple[float, float]: ...
