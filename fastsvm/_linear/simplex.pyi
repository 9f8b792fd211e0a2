from .._arrays import Array
from .._native.pool import ThreadPool
from .design import Design

def project(values: Array, labels: Array, bounds: Array) -> Array: ...
def descend_jointly(
    design: Design,
    pool: ThreadPool,
    ids: Array,
    labels: Array,
    bounds: Array,
    squared_norms: Array,
    beta: Array,
    weights: Array,
    goal: float,
    max_passes: float,
    max_seconds: float,
    seed: int,
) -> float: ...
