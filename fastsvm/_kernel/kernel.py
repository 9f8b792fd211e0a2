"""The kernels. Each has one record here, and other code asks the record rather than the name."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

_LOG2_E = math.log2(math.e)  # the tiles compute powers of two


@dataclass(frozen=True)
class KernelType:
    """What is known of a kernel whatever its parameters."""

    parameters: tuple[str, ...] = ()  # those of gamma, degree and coef0 that it reads
    # The function that a tile applies to the sum over the features: a key of FORMS in rows.pyx.
    # None if the user supplies the values.
    tile: str | None = None
    scale: Callable[[float], float] = math.sqrt  # from γ, the factor that folds it into the rows
    # p for exp(−γ‖x − z‖ₚᵖ), whose rows may be shifted. The storage then chooses the tile's form.
    distance: int = 0
    is_bounded: bool = False  # whether its values lie within ±1
    is_semidefinite: Callable[[Kernel], bool] = lambda kernel: True  # assumed of supplied values
    float32_norm: float = 1e10  # the squared norm of a scaled row up to which float32 tiles serve
    gamma_powers: range = range(-2, 2)  # of 4, in a search's default grid
    libsvm_name: str | None = None  # None if neither LIBSVM nor scikit-learn has it
    is_linear: bool = False  # whether the model has an explicit w
    is_precomputed: bool = False
    is_callable: bool = False

    def __post_init__(self) -> None:
        assert bool(self.distance) == (self.tile == "exp"), "only exponentials have distance tiles"

    @property
    def has_features(self) -> bool:
        """Whether fastsvm computes the values itself."""
        return self.tile is not None


KERNELS = {
    "linear": KernelType(tile="dot", scale=lambda gamma: 1.0, libsvm_name="linear", is_linear=True),
    "poly": KernelType(
        ("gamma", "degree", "coef0"),
        "power",
        is_semidefinite=lambda kernel: kernel.coef0 >= 0 or kernel.degree <= 1,
        libsvm_name="polynomial",
    ),
    "rbf": KernelType(
        ("gamma",),
        "exp",
        scale=lambda gamma: math.sqrt(2 * _LOG2_E * gamma),
        distance=2,
        is_bounded=True,
        float32_norm=1e30,
        gamma_powers=range(-3, 3),
        libsvm_name="rbf",
    ),
    "sigmoid": KernelType(
        ("gamma", "coef0"),
        "tanh",
        is_bounded=True,
        is_semidefinite=lambda kernel: False,
        float32_norm=1e3,
        libsvm_name="sigmoid",
    ),
    "laplacian": KernelType(
        ("gamma",),
        "exp",
        scale=lambda gamma: _LOG2_E * gamma,
        distance=1,
        is_bounded=True,
        float32_norm=1e30,
        gamma_powers=range(-2, 3),
    ),
    "precomputed": KernelType(libsvm_name="precomputed", is_precomputed=True),
}
BUILT_IN_KERNELS = tuple(name for name, each in KERNELS.items() if each.has_features)
_CALLABLE_NAME = "callable"
_TYPES = KERNELS | {_CALLABLE_NAME: KernelType(is_callable=True)}


def kernel_type(parameter: Any) -> KernelType:
    """The record for an estimator's `kernel`. One that is invalid has no traits."""
    if callable(parameter):
        return _TYPES[_CALLABLE_NAME]
    return (isinstance(parameter, str) and KERNELS.get(parameter)) or KernelType()


@dataclass(frozen=True)
class Kernel:
    """A kernel whose parameters are all numbers."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Any, Any], Any] | None = None

    @classmethod
    def of_function(cls, function: Callable[[Any, Any], Any]) -> Kernel:
        """The kernel that a user's function computes."""
        return cls(_CALLABLE_NAME, 0.0, function=function)

    @property
    def type(self) -> KernelType:
        """The kernel's record."""
        return _TYPES[self.name]

    @property
    def is_valid(self) -> bool:
        """Whether the parameters are in range, as they may not be in a damaged model."""
        return (
            self.name in tuple(_TYPES)
            and (callable(self.function) or not self.type.is_callable)
            and isinstance(self.gamma, Real)
            and isinstance(self.coef0, Real)
            and 0 <= self.gamma < math.inf
            and math.isfinite(self.coef0)
            and isinstance(self.degree, Integral)
            and 0 <= self.degree < 2**31
        )

    @property
    def is_semidefinite(self) -> bool:
        """Whether the problem is convex."""
        return self.type.is_semidefinite(self)


LINEAR = Kernel("linear", 0.0)
