from .._kernel.crew import Crew
from .._kernel.rows import Rows
from .variables import Variables

class Shard(Variables):
    def __init__(self, rows: Rows, crew: Crew, cache_bytes: int) -> None: ...
