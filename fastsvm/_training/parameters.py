"""The valid values of every public parameter, by name."""

import math
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._errors import InvalidParameterError
from .._kernel.kernel import KERNELS
from .._native.resources import count_threads
from .._qp.options import Options

Rule = tuple[Callable[[Any], Any], str]


def _is_real(value: Any) -> bool:
    return type(value) is float or isinstance(value, Real)


def _is_integer(value: Any) -> bool:
    return type(value) is int or isinstance(value, Integral)


def options(*names: str) -> Rule:
    """One of these strings."""
    return (
        lambda v: isinstance(v, str) and v in names,
        f"a str among {{{str(names)[1:-1].rstrip(',')}}}",
    )


def either(*rules: Rule) -> Rule:
    """Whatever any of these rules allows."""
    return lambda v: any(test(v) for test, _ in rules), " or ".join(text for _, text in rules)


NONE: Rule = (lambda v: v is None, "None")
POSITIVE: Rule = (lambda v: _is_real(v) and 0 < v < math.inf, "a float in the range (0.0, inf)")
_POSITIVE_OR_INF: Rule = (lambda v: _is_real(v) and v > 0, "a float in the range (0.0, inf]")
_NOT_NEGATIVE: Rule = (
    lambda v: _is_real(v) and 0 <= v < math.inf,
    "a float in the range [0.0, inf)",
)
_BOOLEAN: Rule = (lambda v: isinstance(v, bool | np.bool_), "an instance of 'bool'")
_CALLABLE: Rule = (callable, "a callable")
SCORING = either(NONE, (lambda v: isinstance(v, str) or callable(v), "a str or a callable"))

RULES: dict[str, Rule] = {
    "C": _POSITIVE_OR_INF,
    "nu": (lambda v: _is_real(v) and 0 < v <= 1, "a float in the range (0.0, 1.0]"),
    "epsilon": _NOT_NEGATIVE,
    "kernel": either(options(*KERNELS), _CALLABLE),
    "degree": (lambda v: _is_integer(v) and 0 <= v < 2**31, "an int in the range [0, 2**31)"),
    "gamma": either(options("scale", "auto"), _NOT_NEGATIVE),
    "coef0": (lambda v: _is_real(v) and math.isfinite(v), "a finite float"),
    "tol": POSITIVE,
    "method": options("auto", "smo"),
    "cache_size": either(NONE, POSITIVE),
    "shrinking": _BOOLEAN,
    "probability": either(_BOOLEAN, options("deprecated")),
    "class_weight": either(NONE, options("balanced"), (lambda v: isinstance(v, Mapping), "a dict")),
    "decision_function_shape": options("ovr", "ovo"),
    "break_ties": _BOOLEAN,
    "random_state": either(
        NONE,
        (lambda v: _is_integer(v) and 0 <= v < 2**32, "an int in the range [0, 2**32 - 1]"),
        (lambda v: isinstance(v, np.random.RandomState), "an instance of 'RandomState'"),
    ),
    "verbose": either(
        _BOOLEAN, (lambda v: _is_integer(v) and v >= 0, "an int in the range [0, inf)")
    ),
    "max_iter": (lambda v: _is_integer(v) and v >= -1, "an int in the range [-1, inf)"),
    "max_time": either(NONE, _POSITIVE_OR_INF),
    "callback": either(NONE, _CALLABLE),
    "n_jobs": either(NONE, (lambda v: _is_integer(v) and v != 0, "an int other than 0")),
    "warm_start": _BOOLEAN,
    "fit_intercept": _BOOLEAN,
    "intercept_scaling": POSITIVE,
    "dual": either(_BOOLEAN, options("auto")),
}


def solver_options(
    tol: float,
    max_iter: int,
    shrinking: bool,
    cache_size: float | None,
    n_jobs: int | None,
    method: str = "auto",
) -> Options:
    """Valid parameters as plain numbers, since NumPy's narrow scalars round and overflow."""
    max_iter = int(max_iter) if int(max_iter) < sys.maxsize // 2 else -1
    cache_size = None if cache_size is None else float(cache_size)
    return Options(float(tol), max_iter, shrinking, cache_size, count_threads(n_jobs), method)


def check_parameters(
    owner: str, values: Mapping[str, Any], rules: Mapping[str, Rule] = RULES
) -> None:
    """Raise InvalidParameterError for the first value that breaks the rule of its name."""
    for name, value in values.items():
        if name in rules and not rules[name][0](value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {rules[name][1]}. "
                f"Got {value!r} instead."
            )
