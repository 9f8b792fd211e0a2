from .._arrays import Array
from .transform import FeatureTransform

class Rows:
    n_rows: int
    cost: float
    has_float32: bool
    worth_caching: bool
    def typical_value(self) -> float: ...
    def typical_error(self) -> float: ...

class FeatureRows(Rows):
    transform: FeatureTransform
    largest_norm: float
    def error_sizes(self) -> Array: ...
    def error_factors(self) -> Array: ...
    def choose_arithmetic(self, largest_norm: float) -> None: ...
