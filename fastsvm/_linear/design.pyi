from .._arrays import Array, Matrix
from .._native.pool import ThreadPool

class Design:
    n_rows: int
    n_features: int
    intercept: float
    density: float
    squared_shift: float
    shift: Array
    row_cost: float
    outer_cost: float
    def multiply(self, ids: Array, vector: Array, pool: ThreadPool) -> Array: ...
    def transposed(self, ids: Array, factors: Array, columns: Array) -> Matrix: ...
    def column_squares(self, ids: Array, weights: Array) -> Array: ...
    def combine(self, ids: Array, weights: Array, pool: ThreadPool) -> Array: ...
    def squared_norms(self, pool: ThreadPool) -> Array: ...
