from .._arrays import Array, Matrix
from .._native.pool import ThreadPool
from .rows import FeatureRows
from .transform import FeatureTransform

class SparseRows(FeatureRows):
    def __init__(
        self,
        X: Matrix,
        transform: FeatureTransform,
        pool: ThreadPool,
        largest_norm: float | None = None,
    ) -> None: ...

def compress(X: Array, pool: ThreadPool) -> tuple[Array, Array, Array]: ...
