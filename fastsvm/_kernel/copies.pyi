from .._arrays import Array, Matrix
from .._native.pool import ThreadPool

def first_copies(X: Matrix, pool: ThreadPool) -> Array: ...
