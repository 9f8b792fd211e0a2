from .._native.pool import ThreadPool
from .gram import GramMatrix
from .rows import Rows

class KernelMatrix:
    def __init__(self, rows: Rows, pool: ThreadPool) -> None: ...

class CachedMatrix(KernelMatrix):
    def __init__(self, rows: Rows, pool: ThreadPool, budget_bytes: int) -> None: ...

class StoredMatrix(CachedMatrix):
    precomputes: bool
    def __init__(
        self, rows: Rows, pool: ThreadPool, budget_bytes: int, gram: GramMatrix
    ) -> None: ...

def kernel_matrix(rows: Rows, pool: ThreadPool, budget_bytes: int) -> KernelMatrix: ...
