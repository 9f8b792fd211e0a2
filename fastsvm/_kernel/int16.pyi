from .._arrays import Array
from .._native.pool import ThreadPool
from .dense import DenseRows
from .transform import FeatureTransform

INTEGER_SHARE: float
STEEPEST_SLOPE: float

class Int16Rows(DenseRows):
    all_fit: bool
    distances: Array
    step: float
    def __init__(
        self,
        X: Array,
        transform: FeatureTransform,
        pool: ThreadPool,
        step: float,
        is_rounded: bool = False,
    ) -> None: ...

def common_step(sample: Array, shift: Array) -> float: ...
