from .._arrays import Array
from .design import Design

class ContrastDesign(Design):
    weights: Array
    def __init__(self, base: Design, ids: Array, is_free: Array, penalties: Array) -> None: ...
