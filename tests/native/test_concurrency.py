"""Fits and predictions give the same bits in threads, forked children and joblib's workers."""

import os
import pickle
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from processes import run_python
from sklearn.base import clone
from synthetic import many_classes, scores
from threadpoolctl import threadpool_info

from fastsvm import SVC, SVR, LinearSVC, NuSVC
from fastsvm._native.resources import count_threads, usable_cores

X, y = many_classes(2500, 12, 3)
MODELS = [
    SVC(probability=True, n_jobs=2),
    SVC(C=1e4),
    NuSVC(),
    SVR(n_jobs=3),
    LinearSVC(loss="hinge"),
]


def outputs(model):
    return scores(clone(model).fit(X, y), X).tobytes()


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_fits_on_many_threads(model):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(outputs, [model] * 8)) == {outputs(model)}


def test_one_model_predicts_on_many_threads():
    model = SVC(C=0.1).fit(X, y)
    batches = np.array_split(X, 50)
    with ThreadPoolExecutor(6) as pool:
        found = np.concatenate(list(pool.map(model.decision_function, batches)))
    np.testing.assert_array_equal(found, clone(model).fit(X, y).decision_function(X))


def test_overlapping_fits_give_blas_its_threads_back():
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(outputs, MODELS))
    assert [library["num_threads"] for library in threadpool_info()] == before


# The OpenMP library that scikit-learn loads stands in for a BLAS with a limit for each thread.
OPENMP_BLAS = """
import threading, time, threadpoolctl
from synthetic import *
(openmp, *_) = threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers
openmp.internal_api, openmp.threading_layer = "openblas", "openmp"
class Controller:
    lib_controllers = [openmp]
    def select(self, user_api):
        return self
threadpoolctl.ThreadpoolController = Controller
"""
needs_openmp = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's OpenMP")


@needs_openmp
def test_every_python_thread_of_a_fit_lowers_its_own_blas_limit():
    limits = run_python(OPENMP_BLAS, """
        def watch(report):
            if threading.current_thread() is not threading.main_thread():
                print(openmp.get_num_threads())
            time.sleep(0.002)  # so that the main thread leaves some pairs to the other
        SVC(n_jobs=2, callback=watch).fit(*many_classes(2500, 12, 5))
    """, OMP_NUM_THREADS="3")  # fmt: skip
    assert set(limits) == {"1"}


@needs_openmp
def test_a_small_fit_lowers_the_limit_only_once_it_needs_blas():
    limits = run_python(OPENMP_BLAS, """
        for n in 40, 400:  # nearly every variable is free, and a large factor goes to BLAS
            seen = []
            watch = lambda report: seen.append(openmp.get_num_threads())
            SVC(C=100, gamma=1, callback=watch).fit(*two_classes(n, 10))
            print(seen[-1], openmp.get_num_threads())
    """, OMP_NUM_THREADS="3")  # fmt: skip
    assert limits == ["3", "3", "1", "3"]


@needs_openmp
def test_overlapping_fits_each_lower_and_restore_their_own_blas_limit():
    limits = run_python(OPENMP_BLAS, """
        began, may_end = threading.Event(), threading.Event()
        def outlast(report):
            if not began.is_set():
                print(openmp.get_num_threads())
                began.set(), may_end.wait()
        def fit(callback):
            SVC(callback=callback).fit(*two_classes(600))
            print(openmp.get_num_threads())
        other = threading.Thread(target=fit, args=[outlast])
        def overlap(report):
            if not began.is_set():
                other.start(), began.wait()
        fit(overlap)
        may_end.set()
    """, OMP_NUM_THREADS="3")  # fmt: skip
    assert limits == ["1", "3", "3"]


@pytest.mark.parametrize(
    "fit",
    [
        "LinearSVC(n_jobs=3).fit(*two_classes(3000, 330))",
        "SVC(C=1e5, gamma=0.1, n_jobs=3).fit(*two_classes(1800, 6))",
    ],
)
def test_compiled_helpers_lower_their_own_blas_limits(fit):
    (n_threads,) = run_python(f"""
        import ctypes, threading
        from synthetic import *
        from fastsvm._native.blas_calls import limit_helpers_with
        threads = set()
        @ctypes.CFUNCTYPE(None, ctypes.c_ssize_t)
        def record(n_threads):
            threads.add(threading.get_ident())
        limit_helpers_with([ctypes.cast(record, ctypes.c_void_p).value])
        {fit}
        print(len(threads))
    """)  # fmt: skip
    assert int(n_threads) > 1


@pytest.mark.parametrize("n_allowed", [0, 1])
def test_a_fit_goes_on_with_the_threads_that_it_can_start(monkeypatch, n_allowed):
    X, y = many_classes(2500, 12, 5)
    start, asked = threading.Thread.start, []

    def start_some(thread):
        asked.append(thread)
        if len(asked) > n_allowed:
            raise RuntimeError("can't start new thread")
        start(thread)

    expected = SVC(n_jobs=1).fit(X, y).dual_coef_
    monkeypatch.setattr(threading.Thread, "start", start_some)
    np.testing.assert_array_equal(SVC(n_jobs=3).fit(X, y).dual_coef_, expected)
    assert len(asked) > n_allowed


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_in_mid_fit_can_fit(tmp_path):
    expected = [outputs(model) for model in MODELS]
    with ThreadPoolExecutor(1) as pool, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork.*", DeprecationWarning)
        children = []

        def fork_once(_):
            if not children:
                children.append(pool.submit(fork_and_fit).result())

        def fork_and_fit():
            if child := os.fork():
                return child
            try:
                (tmp_path / "found").write_bytes(pickle.dumps([outputs(model) for model in MODELS]))
            finally:
                os._exit(0)

        SVR(n_jobs=2, callback=fork_once).fit(X, y)
    os.waitpid(children[0], 0)
    assert pickle.loads((tmp_path / "found").read_bytes()) == expected


def test_joblib_workers_agree_and_share_the_cores():
    with joblib.Parallel(n_jobs=2) as parallel:
        fitted = parallel(joblib.delayed(clone(model).fit)(X, y) for model in MODELS)
        limit, threads = parallel(
            [joblib.delayed(os.getenv)("OMP_NUM_THREADS"), joblib.delayed(count_threads)(None)]
        )
    assert [scores(model, X).tobytes() for model in fitted] == [outputs(model) for model in MODELS]
    # joblib gives each worker half of the cores, unless the variable is set already.
    assert int(limit) == int(os.environ.get("OMP_NUM_THREADS", max(usable_cores() // 2, 1)))
    assert threads == min(int(limit), usable_cores())


def test_default_threads_stay_within_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (count_threads(None), count_threads(3), count_threads(-1)) == (1, 3, usable_cores())


@pytest.mark.parametrize("d", [12, 300])
def test_more_threads_than_some_jobs_have_tasks(d):
    X, y = many_classes(1500, d, 2)
    X += 5 * np.random.default_rng(1).normal(size=X.shape)
    many, one = (SVC(C=100, tol=1e-8, n_jobs=n_jobs).fit(X, y) for n_jobs in (13, 1))
    np.testing.assert_array_equal(many.decision_function(X), one.decision_function(X))


def test_a_series_of_small_pairs_gives_the_bits_of_separate_ones():
    X, y = many_classes(900, 5, 12)
    series, watched = SVC().fit(X, y), SVC(callback=lambda report: False).fit(X, y)
    np.testing.assert_array_equal(series.dual_coef_, watched.dual_coef_)
    np.testing.assert_array_equal(series.intercept_, watched.intercept_)
    for name in ("iterations", "violation", "dual", "gap", "kernel_values"):
        assert getattr(series.report_, name) == getattr(watched.report_, name)
