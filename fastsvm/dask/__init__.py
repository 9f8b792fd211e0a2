"""Exact training on a Dask cluster. Fitting needs the extra "dask"."""

from .estimators import SVC, SVR

__all__ = ["SVC", "SVR"]
