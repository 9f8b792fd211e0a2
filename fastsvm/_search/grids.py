"""Default grids, placed by the data's own scales so that no unit of X or y matters."""

from typing import Any

import numpy as np

from .._arrays import Array, is_sparse, scatter, take
from .._kernel.kernel import kernel_type

_SAMPLE_ROWS = 64
_STEPS = {"C": 10, "gamma": 4, "epsilon": 10}
# A gain is worth more and slower fits if it is above these shares of the deviation between the
# folds' scores, and of the best point's lead over a middling one.
_NOISE_SHARE, _LEAD_SHARE = 0.05, 1e-3
_MOST_GROWTH = 8  # values on each axis; by then float64 or the kernel has nothing more to give


def default_gammas(X: Any, weights: Array, kernel: str) -> list[float]:
    """Values around the γ that gives a typical pair an exponent of 2, or a product of 1."""
    kind = kernel_type(kernel)
    factors = 4.0 ** np.array(kind.gamma_powers)
    if kind.distance:
        return _rounded(2 / _typical_distance(X, weights, kind.distance) * factors)
    return _rounded(factors / _middle(_row_sums(_sample(X, weights), 2)))


def default_penalties(X: Any, weights: Array, kernel: Any, targets: Array | None) -> list[float]:
    """Powers of ten, in units of the targets' spread over the kernel's and the weights' size."""
    powers, size = np.arange(-1.0, 4), 1.0
    if kernel_type(kernel).is_linear:
        powers, size = np.arange(-1.0, 5), _typical_distance(X, weights, 2) / 2
    elif kernel_type(kernel).is_precomputed:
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


def next_value(name: str, values: list[float], scores: Array, first_length: int) -> float | None:
    """A default axis's next value, if its best point is at an end and the score still gains.

    `scores` has this axis first, then the other axes, then the folds.
    """
    scores = scores.reshape(len(values), -1, scores.shape[-1])
    means = np.nan_to_num(scores.mean(axis=2), nan=-np.inf)
    best = means.max(axis=1)
    end = int(best.argmax())
    if (
        best[end] == -np.inf
        or end not in (0, len(values) - 1)
        or len(values) >= first_length + _MOST_GROWTH
    ):
        return None
    if name == "epsilon" and end:  # a wider tube would hold nearly all the targets
        return None
    inner = end - 1 if end else 1
    noise = scores[end, means[end].argmax()].std()
    lead = best[end] - np.median(means[np.isfinite(means)])
    if not best[end] > best[inner] + max(_NOISE_SHARE * noise, _LEAD_SHARE * lead):
        return None
    step = _STEPS[name]
    return _rounded(np.array([values[end] * step if end else values[end] / step]))[0]
