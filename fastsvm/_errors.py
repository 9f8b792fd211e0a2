"""The package's own exceptions."""

from typing import Any

from ._arrays import Array


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. Like scikit-learn's, it is both kinds of error."""


class NotSeparableError(ValueError):
    """The hard margin is zero, or too small for float64 to resolve.

    Attributes
    ----------
    delta : float
        An upper bound on the margin: the distance, in the kernel's feature space, between a point
        of each class's convex hull.
    weights : ndarray of shape (n_samples,)
        The proof. Within each class the weights sum to 1, and those two averages are the points.
    rows : ndarray
        The rows with a positive weight, heaviest first.
    """

    def __init__(self, delta: float, weights: Array) -> None:
        self.delta, self.weights = delta, weights
        self.rows = (-weights).argsort(kind="stable")[: (weights > 0).sum()]
        named = ", ".join(map(str, self.rows[:10]))
        if len(self.rows) > 10:
            named += f" and {len(self.rows) - 10} more"
        super().__init__(
            f"The classes are not separable with C=inf: the margin is at most {delta:.2g}, too "
            f"small to resolve. A weighted average of each class's rows among {named} comes that "
            "close to the other's. Use a finite C."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.delta, self.weights)
