"""How far to solve a problem, and with what."""

from __future__ import annotations

import math
from typing import NamedTuple

_ROUGH_TOL = 0.15
# The scores' scale, in mean absolute deviations. At the default `tol`, ten of them hold the
# violation to 1% of a typical difference between scores, and leave the stop alone on ordinary
# problems.
_DEVIATIONS, _ROUGH_DEVIATIONS = 10.0, 1.5


class Sizes(NamedTuple):
    """The numbers of rows at which a fit changes method. Tests lower them to reach every path."""

    # Up to here, going on from `tol` to the rounding floor takes about a millisecond. With more
    # problems than the second in one model, it would add half to the time of the whole fit.
    exact: int = 500
    exact_problems: int = 10
    # From here SMO solves a subsample first, and so does Newton's method if that is this large.
    smo_subsample: int = 4000
    newton_subsample: int = 500
    rows_per_feature: float = 15  # that Newton's subsample needs too, for its solution to help
    # From here, the ν models guess their support vectors from rough scores.
    guessed_support: int = 512
    # Under the linear kernel, SMO is the quickest method up to the first, and up to the second even
    # if C‖x‖² is huge. Up to the third it goes first on rows that are about as long as they are
    # many, and up to the last it may take over from coordinate descent.
    linear_smo: int = 256
    ill_scaled_smo: int = 128
    direct_linear_smo: int = 3000
    wide_linear_smo: int = 50_000
    # Up to here a problem is one working set, with its whole matrix in float64. So it is up to the
    # second if its rows are long, and up to the third if many problems share its rows.
    small: int = 512
    small_wide: int = 1500
    small_shared: int = 2048
    # From the first, a search may store the whole kernel matrix. So may one problem up to the
    # second, which fits in scikit-learn's default cache.
    stored_matrix: int = 400
    stored_alone: int = 7000


class Options(NamedTuple):
    """The first six are the user's."""

    tol: float = 1e-3
    max_iter: int = -1
    shrinking: bool = True
    cache_megabytes: float | None = None
    n_threads: int = 1
    method: str = "auto"
    sizes: Sizes = Sizes()
    polishes: bool = False  # whether to go on from `tol` to the rounding floor
    verifies: bool = True  # whether float64 has to confirm the violation, as for a final model
    is_rough: bool = False  # whether scores that are good to about a tenth will do
    stores_matrix: bool = False  # whether so many problems share these rows that all of K is kept
    # Coordinate descent yields to conjugate gradients if it would need more passes than this.
    descent_passes: float = 300
    keeps_history: bool = True
    steps_done: int = 0  # by an earlier solver; they count towards max_iter

    def rough(self) -> Options:
        """The options for a solution that only guides a choice, or calibrates one."""
        tol = max(self.tol, _ROUGH_TOL)
        return self._replace(tol=tol, polishes=False, verifies=False, is_rough=True)

    @property
    def n_deviations(self) -> float:
        """`tol` shrinks with this many mean absolute deviations of the scores."""
        return _ROUGH_DEVIATIONS if self.is_rough else _DEVIATIONS

    @property
    def max_active_set(self) -> int:
        """That method holds two float64 squares of this side: half of the cache, or 36 MB."""
        megabytes = math.inf if self.cache_megabytes is None else self.cache_megabytes
        return int(min(max(math.sqrt(megabytes * 2**20 / 32), 1536), 4096))
