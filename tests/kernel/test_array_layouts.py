"""Every layout of the same numbers gives the same bits, and is left as it was."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from synthetic import ESTIMATORS, data_for, scores, two_classes

import fastsvm


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "plain": np.copy,
    "read-only": read_only,
    "fortran": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "unaligned": unaligned,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimators(estimator, layout):
    originals = (*data_for(estimator), 1.0 + np.arange(60) % 3)
    given = [LAYOUTS[layout](array.copy()) for array in originals]
    found = scores(estimator().fit(*given), given[0])
    for array, original in zip(given, originals, strict=True):
        assert_array_equal(array, original)
    assert_array_equal(found, scores(estimator().fit(*originals), originals[0]))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("kernel", "n"), [("linear", 1100), ("rbf", 60), ("precomputed", 60)])
def test_solve_and_certify(kernel, n, layout):
    X, y = two_classes(n, 3)
    X, y, arrange = X @ X.T if kernel == "precomputed" else X, y.astype(float), LAYOUTS[layout]
    rows, signs = arrange(X.copy()), arrange(y.copy())
    alpha = fastsvm.solve(rows, signs, kernel=kernel).alpha
    certificate = fastsvm.certify(arrange(alpha), rows, signs, kernel=kernel)
    assert_array_equal(rows, X)
    assert_array_equal(signs, y)
    assert_array_equal(alpha, fastsvm.solve(X, y, kernel=kernel).alpha)
    assert certificate == fastsvm.certify(alpha, X, y, kernel=kernel)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.longdouble, object])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_other_dtypes(estimator, dtype):
    X, y = data_for(estimator, d=12)
    X = (X > 0).astype(float)
    found = scores(estimator().fit(X.astype(dtype), y), X.astype(dtype))
    assert_array_equal(found, scores(estimator().fit(X, y), X))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_model_does_not_share_the_training_rows(estimator):
    X, y = data_for(estimator)
    rows = X.copy()
    model = estimator().fit(rows, y)
    rows[:] = 0
    assert_array_equal(scores(model, X), scores(estimator().fit(X, y), X))
