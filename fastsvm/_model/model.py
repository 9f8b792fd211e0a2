"""A fitted kernel model, laid out as scikit-learn's public attributes are."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array, Matrix, csr, dense, is_sparse, n_rows
from .._checks import checked_sparse
from .._columns import from_columns, in_columns, used_columns
from .._kernel.kernel import Kernel


@dataclass(slots=True)
class Model:
    """Scores are Σ dual_coef · K(x, vector) + intercept.

    With more than two classes there is a score for each pair, positive for its first class. The
    vectors are grouped by class, and in the pair (i, j) class i uses row j − 1 and class j row i.
    With two classes, the one score is positive for the second. The sigmoids always give the
    probability of a pair's first class, from a score that is positive for that class.
    """

    kernel: Kernel
    n_features: int | None  # under a precomputed kernel, the number of training rows
    support: Array
    vectors: Any  # rows, a callable kernel's objects, or nothing if the kernel is precomputed
    n_support: Array
    dual_coef: Matrix
    intercept: Array
    # Under the linear kernel, w for each score, unless the vectors give it to within rounding.
    coef: Matrix | None = None
    sigmoids: tuple[Array, Array] | None = None  # Platt's A and B for each pair
    is_zero: Array | None = None  # whether each score's optimum is w = 0, if that is so for any
    # If the model is a fit to a sample: the support and dual_coef at which the solver was stopped.
    iterate: tuple[Array, Array] | None = None

    @property
    def n_classes(self) -> int:
        """The number of classes, or one for regression and one-class models."""
        return len(self.n_support)

    def without_noise(self) -> Model:
        """The model without the coefficients of the scores whose w is zero: they sum to noise."""
        if self.is_zero is None:
            return self
        dual_coef, is_zero = dense(self.dual_coef), self.is_zero
        if self.n_classes > 2:
            is_zero = np.repeat(is_zero[pair_outputs(self.n_classes)], self.n_support, axis=0).T
        return replace(self, dual_coef=np.where(is_zero, 0.0, dual_coef), is_zero=None)

    def weight_vectors(self) -> Matrix:
        """w for each score, under the linear kernel. It is sparse if the vectors are."""
        if self.coef is not None:
            return self.coef
        return linear_coefficients(self.without_noise().dual_coef, self.n_support, self.vectors)

    def check(self) -> None:
        """Raise ValueError unless the parts fit together and are finite."""
        if problem := self._inconsistency():
            raise altered(problem)

    def _inconsistency(self) -> str | None:
        for name in ("support", "n_support"):
            value = getattr(self, name)
            if not (isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iu"):
                return f"{name}_ is not a vector of integers"
            if value.min(initial=0) < 0:
                return f"{name}_ has a negative entry"
        n, k = len(self.support), self.n_classes
        if k == 0 or sum(self.n_support.tolist()) != n:
            return f"n_support_ does not add up to the {n} support vectors"
        if not isinstance(self.kernel, Kernel) or not self.kernel.is_valid:
            return "the kernel's parameters are invalid"

        n_scores = max(k * (k - 1) // 2, 1)
        shapes: dict[str, tuple[Any, tuple[int | None, ...]]] = {
            "dual_coef_": (self.dual_coef, (max(k - 1, 1), n)),
            "intercept_": (self.intercept, (n_scores,)),
        }
        if self.kernel.type.has_features:
            shapes["support_vectors_"] = self.vectors, (n, self.n_features)
        elif self.kernel.type.is_callable:
            if not hasattr(self.vectors, "__len__") or n_rows(self.vectors) != n:
                return f"there are not {n} support vectors"
        elif self.n_features is None or self.support.max(initial=-1) >= self.n_features:
            return "support_ points past the training rows"
        if self.coef is not None:
            shapes["coef_"] = self.coef, (n_scores, self.n_features)
        if self.sigmoids is not None:
            shapes["probA_"], shapes["probB_"] = ((each, (n_scores,)) for each in self.sigmoids)
        if (flags := self.is_zero) is not None and not (
            isinstance(flags, np.ndarray) and flags.dtype == bool and flags.shape == (n_scores,)
        ):
            return "is_zero does not have a flag for each score"
        return first_fault(shapes)


def altered(problem: str) -> ValueError:
    """The error for fitted attributes that do not fit together."""
    return ValueError(f"The model's internal representation was altered: {problem}.")


def first_fault(shapes: Mapping[str, tuple[Any, tuple[int | None, ...]]]) -> str | None:
    """What is wrong with the first of these named arrays that lacks its shape or is not finite."""
    for name, (value, shape) in shapes.items():
        if not (isinstance(value, np.ndarray) or is_sparse(value)) or value.shape != shape:
            return f"{name} is not an array of shape {shape}"
        if is_sparse(value):
            try:
                value = csr(checked_sparse(value, name)).data
            except ValueError as error:
                return str(error)
        if value.dtype.kind not in "fiu" or not np.isfinite(value).all():
            return f"{name} is not made of finite numbers"
    return None


def pair_outputs(n_classes: int) -> Array:
    """For each class and each row of dual_coef, the number of the pair that it serves."""
    pairs = np.zeros((n_classes, n_classes), np.intp)
    pairs[np.triu_indices(n_classes, 1)] = np.arange(n_classes * (n_classes - 1) // 2)
    return (pairs + pairs.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, n_classes - 1)


def linear_coefficients(dual_coef: Matrix, n_support: Array, vectors: Matrix) -> Matrix:
    """w = Σ coefficient · vector for each score; sparse if the vectors are."""
    if (columns := used_columns(vectors)) is not None:
        narrow = in_columns(csr(vectors), columns)
        return from_columns(_products(dual_coef, n_support, narrow), columns, vectors.shape[1])
    return _products(dual_coef, n_support, vectors)


def _products(dual_coef: Matrix, n_support: Array, vectors: Matrix) -> Matrix:
    dual_coef = dense(dual_coef)
    if len(n_support) <= 2 and not is_sparse(vectors):  # BLAS's sums would depend on its threads
        return np.einsum("sn,nd->sd", dual_coef, vectors)
    if len(n_support) <= 2:
        return (csr(dual_coef) @ vectors).sorted_indices()
    outputs = np.repeat(pair_outputs(len(n_support)), n_support, axis=0)
    columns = np.repeat(np.arange(len(outputs)), outputs.shape[1])
    shape = (len(n_support) * (len(n_support) - 1) // 2, len(outputs))
    coef = csr((dual_coef.T.ravel(), (outputs.ravel(), columns)), shape=shape) @ vectors
    return coef.sorted_indices() if is_sparse(coef) else coef
