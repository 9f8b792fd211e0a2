from .._arrays import Array, Matrix
from .._native.pool import ThreadPool

def sparse_products(X: Matrix, weights: Array, pool: ThreadPool) -> Array | None: ...
