"""Fast support vector machines with scikit-learn's interface and answers that can be checked."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._forks import import_late

__version__ = "0.1.0"

if TYPE_CHECKING:
    from . import dask as dask
    from . import plot as plot
    from ._dual.certificate import Certificate as Certificate
    from ._dual.certificate import bias as bias
    from ._dual.certificate import certify as certify
    from ._dual.hyperplane import margin as margin
    from ._dual.hyperplane import slack as slack
    from ._dual.hyperplane import weights as weights
    from ._dual.solve import Solution as Solution
    from ._dual.solve import solve as solve
    from ._errors import NotSeparableError as NotSeparableError
    from ._estimators.bounds import l1_min_c as l1_min_c
    from ._estimators.classifiers import SVC as SVC
    from ._estimators.classifiers import NuSVC as NuSVC
    from ._estimators.linear import LinearSVC as LinearSVC
    from ._estimators.linear import LinearSVR as LinearSVR
    from ._estimators.one_class import OneClassSVM as OneClassSVM
    from ._estimators.permutation import permutation_test_score as permutation_test_score
    from ._estimators.regressors import SVR as SVR
    from ._estimators.regressors import NuSVR as NuSVR
    from ._estimators.search import SVCCV as SVCCV
    from ._estimators.search import SVRCV as SVRCV
    from ._files.libsvm import load_libsvm as load_libsvm
    from ._files.libsvm import save_libsvm as save_libsvm
    from ._files.native import load as load
    from ._files.native import save as save
    from ._files.scikit import from_sklearn as from_sklearn
    from ._files.scikit import to_sklearn as to_sklearn
    from ._qp.report import Report as Report

# Each name loads at its first use, so that importing the package costs next to nothing.
_MODULES = {
    "._errors": ["NotSeparableError"],
    "._estimators.bounds": ["l1_min_c"],
    "._estimators.classifiers": ["SVC", "NuSVC"],
    "._estimators.linear": ["LinearSVC", "LinearSVR"],
    "._estimators.one_class": ["OneClassSVM"],
    "._estimators.permutation": ["permutation_test_score"],
    "._estimators.regressors": ["SVR", "NuSVR"],
    "._estimators.search": ["SVCCV", "SVRCV"],
    "._files.libsvm": ["load_libsvm", "save_libsvm"],
    "._files.native": ["load", "save"],
    "._files.scikit": ["from_sklearn", "to_sklearn"],
    "._dual.certificate": ["Certificate", "bias", "certify"],
    "._dual.hyperplane": ["margin", "slack", "weights"],
    "._dual.solve": ["Solution", "solve"],
    "._qp.report": ["Report"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)
# These need extras, so they stay out of `__all__` and `dir`, whose users load every name.
_SUBMODULES = ("dask", "plot")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_late(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_late(_HOMES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
