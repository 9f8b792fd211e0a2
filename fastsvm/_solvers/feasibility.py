"""Makes a β feasible."""

from __future__ import annotations

import numpy as np

from .._arrays import Array, scatter


def restore_sum(beta: Array, low: Array, high: Array, total: float = 0.0) -> None:
    """Change β, which is within its bounds, in place so that it sums to `total`.

    The free variables share the difference, if they can. The rest falls on as few variables as
    possible, non-zero ones first, since every one that leaves a bound is work for the solver.
    """
    free = np.flatnonzero((low < beta) & (beta < high) & (beta != 0))
    for stage in range(3):
        excess = beta.sum() - total
        if stage and abs(excess) <= 4e-16 * np.abs(beta).sum():
            return
        movable = (
            free if stage == 0 else np.flatnonzero(beta * excess > 0 if stage == 1 else high > low)
        )
        values = beta[movable]
        room = np.abs((low if excess > 0 else high)[movable] - values)
        # Until the last resort, no variable crosses zero or more than doubles.
        room = np.minimum(room, np.abs(values) if stage < 2 else abs(excess))
        if stage == 0:
            room *= min(abs(excess) / (room.sum() or 1.0), 1)
        else:
            room = fill(room, abs(excess), scatter(len(room)))
        beta[movable] = (values - np.sign(excess) * room).clip(low[movable], high[movable])


def fill(bounds: Array, total: float, keys: Array) -> Array:
    """Values that sum to `total`: each at its bound, in the order of the keys, while that lasts."""
    order = np.argsort(keys, kind="stable")
    filled, values = np.cumsum(bounds[order]), np.empty(len(bounds))
    fits = filled <= total * (1 + 1e-13)
    left = total - (filled - bounds[order])
    values[order] = np.where(fits, bounds[order], np.where(left > 1e-13 * total, left, 0))
    return values
