from collections.abc import Iterable

from .._arrays import Array

def factor_without(matrix: Array, places: Iterable[int]) -> Array: ...
