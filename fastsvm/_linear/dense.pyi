from .._arrays import Array
from .design import Design

class DenseDesign(Design):
    def __init__(self, X: Array, shift: Array, intercept: float) -> None: ...
