from .._arrays import Array, Matrix
from .crew import Crew

class Design:
    n_rows: int
    n_features: int
    intercept: float
    density: float
    shift: Array
    row_cost: float
    outer_cost: float
    def multiply(self, ids: Array, vector: Array, crew: Crew) -> Array: ...
    def combine(self, ids: Array, weights: Array, crew: Crew) -> Array: ...
    def squared_norms(self, crew: Crew) -> Array: ...

class DenseDesign(Design):
    def __init__(self, X: Array, shift: Array, intercept: float) -> None: ...

class SparseDesign(Design):
    def __init__(self, X: Matrix, shift: Array, intercept: float) -> None: ...

def dense_products(X: Array, planes: Array, crew: Crew) -> Array: ...
