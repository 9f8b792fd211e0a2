from collections.abc import Callable

from .._arrays import Array
from .._native.pool import ThreadPool
from .rows import Rows

class PrecomputedRows(Rows):
    values: Array
    rounding: float
    def __init__(self, values: Array, magnitudes: Array) -> None: ...

class CallableRows(Rows):
    rounding: float
    def __init__(self, evaluate: Callable[[Array, Array], Array], magnitudes: Array) -> None: ...

def asymmetry(values: Array, pool: ThreadPool) -> float: ...
