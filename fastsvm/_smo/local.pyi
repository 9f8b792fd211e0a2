from .._kernel.matrix import KernelMatrix
from .variables import Variables

class LocalVariables(Variables):
    def __init__(self, matrix: KernelMatrix) -> None: ...
