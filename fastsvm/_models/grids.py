"""Default grids, placed by the data's own scales so that no unit of X or y matters."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._arrays import Array, is_sparse, scatter, take

_SAMPLE_ROWS = 64
_GAMMA_FACTORS = {"rbf": 4.0 ** np.arange(-3, 3), "laplacian": 4.0 ** np.arange(-2, 3)}
_DOT_GAMMA_FACTORS = 4.0 ** np.arange(-2, 2)


def default_gammas(X: Any, weights: Array, kernel: str) -> list[float]:
    """Around the γ at which a typical pair of rows has an exponent of 2, or a product of 1."""
    if kernel in _GAMMA_FACTORS:
        centre = 2 / _typical_distance(X, weights, 1 if kernel == "laplacian" else 2)
        return _rounded(centre * _GAMMA_FACTORS[kernel])
    return _rounded(_DOT_GAMMA_FACTORS / _middle(_row_sums(_sample(X, weights), 2)))


def default_penalties(X: Any, weights: Array, kernel: Any, targets: Array | None) -> list[float]:
    """Powers of ten, in units of the targets' spread over the kernel's and the weights' size."""
    powers, size = np.arange(-1.0, 4), 1.0
    if kernel == "linear":
        powers, size = np.arange(-1.0, 5), _typical_distance(X, weights, 2) / 2
    elif kernel == "precomputed":
        size = _middle(np.abs(X.diagonal()[weights > 0]))
    if targets is not None:
        powers, size = powers[:-1], size / _spread(targets, weights)
    return _rounded(10**powers / size / min(float(weights[weights > 0].mean()), 1.0))


def default_epsilons(targets: Array, weights: Array) -> list[float]:
    """A narrow tube and a wide one."""
    return _rounded(_spread(targets, weights) * np.array([0.02, 0.2]))


def _spread(targets: Array, weights: Array) -> float:
    return float(targets[weights > 0].std()) or 1.0


def _sample(X: Any, weights: Array) -> Any:
    rows = np.flatnonzero(weights)
    return take(X, rows[np.argsort(scatter(len(rows)))[:_SAMPLE_ROWS]]).astype(np.float64)


def _typical_distance(X: Any, weights: Array, power: int) -> float:
    sample = _sample(X, weights)
    order = np.arange(sample.shape[0])
    gaps = [_row_sums(sample - sample[np.roll(order, step)], power) for step in range(1, 5)]
    return _middle(np.concatenate(gaps))


def _row_sums(rows: Any, power: int) -> Array:
    powers = abs(rows).power(power) if is_sparse(rows) else np.abs(rows) ** power
    return np.ravel(powers.sum(axis=1))


def _middle(sizes: Array) -> float:
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0


def _rounded(values: Array) -> list[float]:
    return [float(f"{value:.3g}") for value in values]
