from .._native.pool import ThreadPool
from .gram import GramMatrix
from .matrix import KernelMatrix
from .rows import Rows

class SmallMatrix(KernelMatrix):
    def __init__(self, rows: Rows, pool: ThreadPool, gram: GramMatrix | None) -> None: ...
