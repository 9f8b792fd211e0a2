from .frame import Frame

class Rows:
    n_rows: int
    cost: float
    has_single: bool
    worth_caching: bool
    def typical_value(self) -> float: ...

class FeatureRows(Rows):
    frame: Frame
    largest_norm: float
    def choose_arithmetic(self, largest_norm: float) -> None: ...
