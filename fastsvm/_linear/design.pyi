from .._arrays import Array, Matrix
from .._native.pool import ThreadPool

class Design:
    n_rows: int
    n_features: int
    intercept: float
    density: float
    shift: Array
    row_cost: float
    outer_cost: float
    def multiply(self, ids: Array, vector: Array, pool: ThreadPool) -> Array: ...
    def combine(self, ids: Array, weights: Array, pool: ThreadPool) -> Array: ...
    def squared_norms(self, pool: ThreadPool) -> Array: ...

class DenseDesign(Design):
    def __init__(self, X: Array, shift: Array, intercept: float) -> None: ...

class SparseDesign(Design):
    def __init__(self, X: Matrix, shift: Array, intercept: float) -> None: ...
