"""Every instruction set keeps the promise, and the number of threads changes no bit."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import KERNELS, dense, expansion, kkt_violation
from sklearn.base import clone
from synthetic import curve, many_classes, pixels, scores, sparse_classes, two_classes

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM
from fastsvm._kernel.dense import DenseRows
from fastsvm._kernel.int16 import Int16Rows
from fastsvm._kernel.sparse import SparseRows
from fastsvm._native import loops
from fastsvm._qp.options import Options
from fastsvm._training.local import LocalBackend
from fastsvm._training.monitor import Monitor


def run_with_instruction_set(name, code):
    folders = [*Path(__file__).parents[:2], Path(fastsvm.__file__).parent.parent]
    environment = os.environ | {
        "FASTSVM_SIMD": name,
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
    }
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def check_every_loop():
    """Runs in a process of its own, since the instruction set is chosen at import."""
    data = [two_classes(n, d) for n, d in [(7, 1), (33, 17), (65, 3), (700, 70), (1700, 5)]]
    data += [sparse_classes(600, 1200, 0.01), sparse_classes(300, 40), many_classes(200, 9)]
    for X, y in data:
        for kernel in KERNELS:
            model = SVC(kernel=kernel, gamma=0.3 / X.shape[1], decision_function_shape="ovo")
            assert kkt_violation(model.fit(X, y), X, y) <= model.tol, (kernel, X.shape)
            expected = expansion(model, X[:37], X).squeeze()
            # A linear score comes from w, which may differ from Σβx by tol.
            accuracy = model.tol if kernel == "linear" else 1e-4
            assert_allclose(scores(model, X[:37]), expected, rtol=accuracy, atol=accuracy)
    X, y = pixels()
    assert kkt_violation(SVC(tol=1e-9).fit(X, y), X, y) <= 1e-9
    X, y = curve(1500, 5)
    for model in (SVR(epsilon=0.01), NuSVR(), OneClassSVM(tol=1e-9)):
        assert (
            kkt_violation(model.fit(X.astype(np.float32), y), X.astype(np.float32), y) <= model.tol
        )
    print(loops.INSTRUCTION_SET)


@pytest.mark.parametrize("name", loops.AVAILABLE_SETS)
def test_instruction_set(name):
    done = run_with_instruction_set(name, "import test_hardware; test_hardware.check_every_loop()")
    assert done.stdout.split() == [name], done.stderr


def test_an_unknown_instruction_set_is_refused():
    done = run_with_instruction_set("mmx", "from fastsvm import solve")
    assert "FASTSVM_SIMD must be one of" in done.stderr


def packed(model, X):
    with LocalBackend(X, model._kernel, Options(), Monitor(1.0)) as backend:
        return backend.packed().rows


def is_cached(model, X):
    return model.report_.cached_values > 0


def by_method(name):
    return lambda model, X: model.report_.method == name


def by_rows(kind):
    return lambda model, X: type(packed(model, X)) is kind


def by_tiles(model, X):
    return by_rows(DenseRows)(model, X) and model.report_.kernel_values and not is_cached(model, X)


def by_active_set(model, X):
    """Pair steps stop a little below `tol`, and only a factorisation goes far beyond it."""
    return model.report_.violation < 0.01 * model.tol


# Each is large enough for its threads to start, and comes with evidence that its path ran.
FITS = {
    "tiles": (SVC(), lambda: two_classes(5000, 12), by_tiles),
    "cache": (SVC(), lambda: two_classes(2000, 100), is_cached),
    "integers": (SVC(), pixels, by_rows(Int16Rows)),
    "active set": (SVC(C=1e3, tol=1e-8), lambda: two_classes(1500, 3), by_active_set),
    "pairs": (SVC(probability=True), lambda: many_classes(4000, 20, 5), by_tiles),
    "cached pairs": (SVC(), lambda: many_classes(3000, 80, 5), is_cached),
    "sparse": (SVC(), lambda: sparse_classes(2500, 3000, 0.01), by_rows(SparseRows)),
    "nu": (NuSVC(), lambda: two_classes(3000, 12), by_tiles),
    "regression": (SVR(), lambda: curve(3000, 8), by_tiles),
    "one class": (OneClassSVM(), lambda: curve(4000, 12), by_tiles),
    "newton": (SVC(kernel="linear"), lambda: two_classes(60_000, 20), by_method("newton")),
    "coordinate": (
        SVC(kernel="linear"),
        lambda: sparse_classes(20_000, 50_000, 4e-4),
        by_method("coordinate"),
    ),
    "one against the rest": (LinearSVC(), lambda: many_classes(10_000, 20, 5), by_method("newton")),
}


@pytest.mark.parametrize("case", FITS)
def test_any_number_of_threads_gives_the_same_bits(case):
    template, make, took_its_path = FITS[case]
    X, y = make()
    serial, *threaded = (clone(template).set_params(n_jobs=n).fit(X, y) for n in (1, 2, 3))
    assert took_its_path(serial, X)
    for model in threaded:
        for name in ("support_", "dual_coef_", "intercept_", "n_iter_", "probA_"):
            assert_array_equal(
                dense(getattr(model, name, 0)), dense(getattr(serial, name, 0)), name
            )
        assert_array_equal(scores(model, X), scores(serial, X))
