from typing import Any

import numpy as np

from .._arrays import Array
from .._kernel.crew import Crew
from .._kernel.rows import Rows
from .shard import Shard
from .variables import Variables

MEMBER: np.dtype[Any]

class RemoteVariables(Variables):
    def __init__(self, shards: Any, like: Rows, crew: Crew) -> None: ...

class ShardServer:
    shard: Shard
    def __init__(self, shard: Shard) -> None: ...
    def use_sources(self, sources: Rows, ids: Array) -> None: ...
    def survey(self, n_buckets: int) -> dict[str, Any]: ...
    def select(
        self, n_kept: int, n_new: int, greed: float, bottom: float, top: float
    ) -> tuple[Array, list[float]]: ...
    def move(
        self,
        variables: Array,
        betas: Array,
        sources: Array,
        weights: Array,
        precise: bool,
        distance: float,
    ) -> None: ...
    def shrink(self, below: float, above: float, share: float) -> bool: ...
    def thaw(self, allowance: float) -> None: ...
    def audit(self, bottom: float, top: float, scope: int) -> dict[str, Any]: ...
    def total(self, bias: float) -> dict[str, Any]: ...
    def spread(self, centre: float) -> dict[str, Any]: ...
