from .._arrays import Array
from .._native.pool import ThreadPool
from .rows import Rows

class GramMatrix:
    bytes_held: int
    def release(self) -> None: ...
    def share(self, rows: Rows, ids: Array, pool: ThreadPool, keeps_arguments: bool) -> float: ...
    def expansions(
        self,
        ids: Array,
        weights: Array,
        ends: Array,
        index: Array,
        queries: Array,
        query_ends: Array,
        gamma_factors: Array,
        shift_products: Array | None,
    ) -> Array: ...
