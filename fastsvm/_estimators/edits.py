"""Keeps a packed predictor true to the arrays that it was packed from.

Comparing a whole model at each prediction would cost as much as scoring a row. So the large arrays
that fastsvm makes are read-only, and only the others, such as those a user assigns, are compared.
"""

import copy
import pickle
import zlib
from operator import attrgetter, is_not
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, is_sparse
from .._checks import checked_sparse

_csr_arrays = attrgetter("data", "indices", "indptr")


def frozen(value: Any, may_be_damaged: bool = False) -> Any:
    """A read-only view of an array or CSR matrix that nothing else will write to.

    Anything else comes back as it is.
    """
    if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "fiu":
        # Through a read-only buffer, so that `setflags(write=True)` is refused too.
        return value if _is_frozen(value) else np.asarray(value.data.toreadonly())
    if not (is_sparse(value) and value.format == "csr"):
        return value
    try:
        matrix = checked_sparse(value, "") if may_be_damaged else copy.copy(value)
    except ValueError:  # prediction names the fault
        return value
    if not matrix.has_canonical_format:  # SciPy sorts such a matrix in place, even to read it
        return value
    matrix.data, matrix.indices, matrix.indptr = map(frozen, _csr_arrays(matrix))
    return matrix


def _is_frozen(array: Array) -> bool:
    base: Any = array.base
    return isinstance(base, memoryview) and base.readonly


class Snapshot:
    """Tells whether any of some values has since been replaced or edited in place."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self._values = values
        matrices = [each for each in values if is_sparse(each) and each.format == "csr"]
        self._csr = [(each, each.shape, _csr_arrays(each)) for each in matrices]
        self._buffers: list[tuple[memoryview, bytearray]] = []
        self._pickles: list[tuple[Any, bytes]] = []
        for each in (*values, *(array for _, _, arrays in self._csr for array in arrays)):
            is_writable = (
                isinstance(each, np.ndarray) and each.dtype.kind in "fiu" and not _is_frozen(each)
            )
            if is_writable and each.flags.c_contiguous:
                # A bytearray compares itself with a contiguous buffer, without a copy.
                self._buffers.append((each.data, bytearray(each.data)))
            elif is_writable or (is_sparse(each) and each.format != "csr"):
                self._pickles.append((each, pickle.dumps(each)))

    def matches(self, values: tuple[Any, ...]) -> bool:
        """Whether these are the same objects, with the same contents."""
        if any(map(is_not, self._values, values)):
            return False
        for buffer, contents in self._buffers:
            if contents != buffer:
                return False
        for matrix, shape, arrays in self._csr:
            if matrix.shape != shape or any(map(is_not, arrays, _csr_arrays(matrix))):
                return False
        return not self._pickles or all(pickle.dumps(each) == old for each, old in self._pickles)


def checksum(matrix: Matrix) -> int:
    """A checksum of the values, however they are stored."""
    values = matrix.toarray() if is_sparse(matrix) else matrix
    return zlib.crc32((np.ascontiguousarray(values, "<f8") + 0.0).tobytes())
