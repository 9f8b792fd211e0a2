from .._arrays import Array
from .._native.pool import ThreadPool
from .rows import Rows

class Expansion:
    n_outputs: int
    def __init__(
        self, vectors: Rows, ids: Array, coefficients: Array, is_float64: bool, pool: ThreadPool
    ) -> None: ...
    def evaluate(self, queries: Rows, ids: Array | None, pool: ThreadPool) -> Array: ...

class GroupedExpansion(Expansion):
    def __init__(
        self,
        vectors: Rows,
        ids: Array,
        coefficients: Array,
        sizes: list[int],
        outputs: Array,
        is_float64: bool,
        pool: ThreadPool,
    ) -> None: ...

def linear_products(X: Array, weights: Array, pool: ThreadPool) -> Array: ...
