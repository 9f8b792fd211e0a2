"""The least C at which an L1-penalised model has a weight that is not zero."""

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Matrix, csr, dense
from .._checks import as_features
from .._columns import in_columns, used_columns
from .._training.parameters import RULES, check_parameters, options
from .inputs import as_labels
from .linear import LinearSVC

_SLOPES = {"squared_hinge": 2.0, "log": 0.5}  # of each loss, at a score of zero


def l1_min_c(
    X: Matrix,
    y: ArrayLike,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """The largest C for which every weight of an L1-penalised classifier is zero.

    Parameters
    ----------
    X, y
        As for `LinearSVC.fit`. No weights are assumed.
    loss : {"squared_hinge", "log"}
        The second is for logistic regression.
    fit_intercept, intercept_scaling
        As for `LinearSVC`. The intercept counts as a weight.

    Raises
    ------
    ValueError
        If the weights are zero for every C.

    Examples
    --------
    >>> import fastsvm
    >>> fastsvm.l1_min_c([[-1.0], [1.0]], [0, 1])
    0.25
    """
    check_parameters("l1_min_c", locals(), RULES | {"loss": options(*_SLOPES)})
    rows = as_features(X)
    n = rows.shape[0]
    classes, labels = np.unique(as_labels(y, n, LinearSVC()), return_inverse=True)
    # A class pulls on a weight with the sum of its own rows' entries, less that of the others'.
    members = csr((np.ones(n), (labels, np.arange(n))), shape=(len(classes), n))
    columns = used_columns(rows)
    sums = dense(members @ (rows if columns is None else in_columns(rows, columns)))
    pull = float(np.abs(2 * sums - sums.sum(axis=0)).max())
    if fit_intercept:
        pull = max(pull, intercept_scaling * float(np.abs(2 * np.bincount(labels) - n).max()))
    if pull == 0:
        raise ValueError(
            "Ill-posed l1_min_c calculation: l1 will always select zero coefficients for this data"
        )
    return 1 / (_SLOPES[loss] * pull)
