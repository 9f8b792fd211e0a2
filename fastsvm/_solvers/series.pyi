from .._arrays import Array
from .decomposition import Decomposition
from .problem import Problem
from .variables import Variables

def solve_series(
    core: Decomposition, shard: Variables, problem: Problem, ends: Array
) -> tuple[Array, list[tuple[str, float, float, float, float, float, float, int, int, Array]]]: ...
