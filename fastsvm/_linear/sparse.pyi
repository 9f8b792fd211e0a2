from .._arrays import Array, Matrix
from .design import Design

class SparseDesign(Design):
    def __init__(self, X: Matrix, shift: Array, intercept: float) -> None: ...
