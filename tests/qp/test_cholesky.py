"""Deleting rows from a Cholesky factor gives the factor of the smaller matrix."""

import numpy as np
import pytest

from fastsvm._qp.cholesky import factor_without


@pytest.mark.parametrize("n", [2, 7, 97, 300])
@pytest.mark.parametrize("where", [0.0, 0.4, 1.0])
def test_deleted_rows_leave_the_factor_of_the_rest(n, where):
    rows = np.random.default_rng(n).normal(size=(n, n + 5))
    matrix, kept = rows @ rows.T, list(range(n))
    places = [round(where * (size - 1)) for size in range(n, n // 2, -1)]
    for place in places:
        del kept[place]
    expected = np.linalg.cholesky(matrix[np.ix_(kept, kept)])
    np.testing.assert_allclose(factor_without(matrix, places), expected, atol=1e-10)
