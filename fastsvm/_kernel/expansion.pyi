from .._arrays import Array
from .crew import Crew
from .rows import FeatureRows, Rows

class Expansion:
    n_outputs: int
    def __init__(
        self, vectors: Rows, ids: Array, coefficients: Array, precise: bool, crew: Crew
    ) -> None: ...
    def evaluate(self, queries: Rows, ids: Array | None, crew: Crew) -> Array: ...

class GroupedExpansion(Expansion):
    def __init__(
        self,
        vectors: Rows,
        ids: Array,
        coefficients: Array,
        sizes: list[int],
        outputs: Array,
        precise: bool,
        crew: Crew,
    ) -> None: ...

def exposures(rows: Rows) -> Array: ...
def error_factors(queries: FeatureRows) -> Array: ...
def error_sizes(vectors: FeatureRows) -> Array: ...
