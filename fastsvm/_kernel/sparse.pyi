from .._arrays import Array, Matrix
from .crew import Crew
from .frame import Frame
from .rows import FeatureRows

class SparseRows(FeatureRows):
    def __init__(
        self, X: Matrix, frame: Frame, crew: Crew, largest_norm: float | None = None
    ) -> None: ...

def compress(X: Array, crew: Crew) -> tuple[Array, Array, Array]: ...
