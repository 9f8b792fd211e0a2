from .._arrays import Array
from .crew import Crew
from .dense import DenseRows
from .frame import Frame

INTEGER_SHARE: float

class LatticeRows(DenseRows):
    all_fit: bool
    def __init__(self, X: Array, frame: Frame, crew: Crew, step: float) -> None: ...

def common_step(sample: Array, shift: Array) -> float: ...
