from .._arrays import Array
from .._native.pool import ThreadPool
from .design import Design

def newton_step(
    design: Design, pool: ThreadPool, weights: Array, given: Array, is_factored: bool
) -> Array: ...
def gram_root(
    design: Design, pool: ThreadPool, ids: Array, weights: Array, columns: Array
) -> Array: ...
