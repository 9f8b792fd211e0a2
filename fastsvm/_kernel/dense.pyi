from .._arrays import Array
from .._native.pool import ThreadPool
from .rows import FeatureRows
from .transform import FeatureTransform

class DenseRows(FeatureRows):
    def __init__(
        self,
        X: Array,
        transform: FeatureTransform,
        pool: ThreadPool,
        largest_norm: float | None = None,
        keeps_float32: bool = True,
    ) -> None: ...

def median(sample: Array) -> Array: ...
