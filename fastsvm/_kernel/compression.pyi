from .._arrays import Array
from .._native.pool import ThreadPool

def compress(X: Array, pool: ThreadPool) -> tuple[Array, Array, Array]: ...
