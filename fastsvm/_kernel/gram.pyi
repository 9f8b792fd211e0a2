from .._native.pool import ThreadPool
from .rows import Rows
from .supplied import PrecomputedRows

class GramMatrix:
    bytes_held: int
    def release(self) -> None: ...
    def as_rows(self, rows: Rows, pool: ThreadPool) -> PrecomputedRows: ...
