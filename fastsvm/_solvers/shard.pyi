from .._kernel.crew import Crew
from .._kernel.rows import Rows
from .._kernel.table import KernelTable
from .variables import Variables

class Shard(Variables):
    def __init__(
        self, rows: Rows, crew: Crew, cache_bytes: int, table: KernelTable | None = None
    ) -> None: ...
