from .._arrays import Matrix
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
