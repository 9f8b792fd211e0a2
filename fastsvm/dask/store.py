"""Rows that arrive in pieces."""

import numpy as np

from .._arrays import Array, Matrix, is_sparse, stack


class RowStore:
    """Rows numbered in the order of their arrival. `empty` has none, and sets their kind."""

    def __init__(self, empty: Matrix) -> None:
        self._rows, self.count = empty, 0

    def append(self, rows: Matrix) -> None:
        """Dense storage grows by halves, so that appending costs the same for every row."""
        end = self.count + rows.shape[0]
        if not is_sparse(rows):
            if end > len(self._rows):
                grown = np.empty((end + end // 2, rows.shape[1]), self._rows.dtype)
                grown[: self.count], self._rows = self._rows[: self.count], grown
            self._rows[self.count : end] = rows
        elif end > self.count:
            self._rows = stack([self._rows, rows])
        self.count = end

    def take(self, numbers: Array | None = None) -> Matrix:
        """Some of the rows, or all of them."""
        return self._rows[slice(self.count) if numbers is None else numbers]
