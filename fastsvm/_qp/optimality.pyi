from typing import NamedTuple

from .._arrays import Array
from .options import Options
from .problem import Problem

class Optimality(NamedTuple):
    violation: float
    bias: float
    linear: float
    quadratic: float
    gap: float

def measure(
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
