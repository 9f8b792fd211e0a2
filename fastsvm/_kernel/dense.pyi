from .._arrays import Array
from .crew import Crew
from .frame import Frame
from .rows import FeatureRows

class DenseRows(FeatureRows):
    def __init__(
        self,
        X: Array,
        frame: Frame,
        crew: Crew,
        largest_norm: float | None = None,
        keeps_single: bool = True,
    ) -> None: ...
