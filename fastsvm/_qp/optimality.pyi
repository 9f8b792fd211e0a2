from typing import NamedTuple

from .._arrays import Array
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
