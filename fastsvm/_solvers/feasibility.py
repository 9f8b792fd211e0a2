"""Makes a β feasible."""

from __future__ import annotations

import numpy as np

from .._arrays import Array


def restore_sum(beta: Array, low: Array, high: Array, total: float = 0.0) -> None:
    """Change β, which is within its bounds, in place so that it sums to `total`.

    The free variables absorb the difference if they can, then the other non-zero ones, then all.
    """
    movable = np.flatnonzero((low < beta) & (beta < high) & (beta != 0))
    for widening in range(3):
        excess = beta.sum() - total
        values = beta[movable]
        limits = (low if excess > 0 else high)[movable]
        # Until the last resort no variable crosses zero, or more than doubles.
        reach = np.abs(values) if widening < 2 else abs(excess)
        room = np.minimum(np.abs(limits - values), reach)
        if widening < 2 and total == 0 and abs(excess) > 0.01 * room.sum():
            room *= values * excess > 0
        available = room.sum()
        if available > 0:
            values -= np.sign(excess) * min(abs(excess) / available, 1) * room
            beta[movable] = values.clip(low[movable], high[movable])
        if available >= abs(excess) or abs(excess) <= 4e-16 * np.abs(beta).sum():
            return
        movable = np.flatnonzero(beta if widening == 0 else high > low)
