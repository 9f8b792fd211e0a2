"""Memory stays within its budget, and running out of it is an ordinary error."""

import platform
import sys

import numpy as np
import pytest
from processes import run_python
from synthetic import many_classes

from fastsvm import SVC
from fastsvm._native import resources

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's memory counters")

PRELUDE = """
import numpy as np, resource
from fastsvm import *
def megabytes(field):
    lines = open("/proc/self/status")
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
rng = np.random.default_rng(0)
SVC().fit(rng.normal(size=(300, 70)), rng.integers(2, size=300))
"""


# So that freed memory leaves the process, and cannot hide a peak or satisfy a later request.
TIGHT_HEAP = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_ARENA_MAX": "1"}


def run(code):
    return run_python(PRELUDE, code, **TIGHT_HEAP)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_peak_use_is_the_cache_plus_the_documented_share(n_classes):
    peak, data = map(float, run(f"""
        X, y = rng.normal(size=(14_000, 80)), rng.integers({n_classes}, size=14_000)
        before = megabytes("VmRSS")
        SVC(cache_size=60, n_jobs=2).fit(X, y)
        print(megabytes("VmHWM") - before, X.nbytes / 2**20)
    """))  # fmt: skip
    # Unbounded, the cache would take 750 MB for two classes.
    assert peak <= 60 + 3 * data + 2 * 25


def test_the_cache_is_taken_only_as_needed():
    report = SVC(cache_size=1e6).fit(*many_classes(2000, 80, 2)).report_
    assert 0 < report.cache_bytes <= 2 * 4 * 2000**2


def test_prediction_needs_little_more_than_its_answer():
    (peak,) = run("""
        model = SVC().fit(rng.normal(size=(1500, 8)), rng.integers(12, size=1500))
        X = rng.normal(size=(400_000, 8))
        before = megabytes("VmRSS")
        model.predict(X)
        print(megabytes("VmHWM") - before)
    """)
    assert float(peak) < 60  # the pairs' scores alone would take 200 MB


@pytest.mark.parametrize(
    "model", ["SVC(C=1e5, max_iter=20000)", "NuSVR(max_iter=2000)", "LinearSVC()"]
)
def test_a_failed_allocation_is_a_memory_error(model):
    outcomes = run(f"""
        import warnings; warnings.simplefilter("ignore")
        X, y = rng.normal(size=(40_000, 70)), rng.integers(2, size=40_000)
        {model}.fit(X[:3000], y[:3000])
        X, y = np.tile(X, (3, 1)), np.tile(y, 3)
        _, most = resource.getrlimit(resource.RLIMIT_AS)
        for spare in (0, 4, 12, 20, 30, 50, 80):
            cap = int((megabytes("VmSize") + spare) * 2**20)
            resource.setrlimit(resource.RLIMIT_AS, (cap, most))
            try:
                {model}.set_params(max_time=0.3).fit(X, y)
                print("fitted")
            except MemoryError:
                print("refused")
            resource.setrlimit(resource.RLIMIT_AS, (most, most))
        print(SVC().fit(X[:200], y[:200]).report_.status)
    """)
    assert outcomes[0] == "refused"
    assert outcomes[-1] == "converged"


def test_every_vector_of_a_large_problem_can_fail_to_allocate():
    outcomes = run("""
        import warnings; warnings.simplefilter("ignore")
        X, y = rng.normal(size=(300_000, 2)), rng.integers(2, size=300_000)
        SVC(max_iter=1, n_jobs=1).fit(X[:999], y[:999])
        _, most = resource.getrlimit(resource.RLIMIT_AS)
        for spare in range(0, 120, 2):
            cap = int((megabytes("VmSize") + spare) * 2**20)
            resource.setrlimit(resource.RLIMIT_AS, (cap, most))
            try:
                print(SVC(max_iter=1, n_jobs=1).fit(X, y).report_.status)
            except MemoryError:
                print("refused")
            resource.setrlimit(resource.RLIMIT_AS, (most, most))
    """)
    assert set(outcomes) == {"refused", "max_iter"}


SWEEP = """
import warnings; warnings.simplefilter("ignore")
X = rng.normal(size=(2400, 60))
y = np.digitize(X[:, 0] + rng.normal(size=2400), [-1, 0, 1])
def sweep(kind, field, spares, work):
    usual = resource.getrlimit(kind)
    for spare in spares:
        resource.setrlimit(kind, (int((megabytes(field) + spare) * 2**20), usual[1]))
        try:
            found = work()
        except MemoryError:
            found = None
        resource.setrlimit(kind, usual)
        print("refused" if found is None else hash(found.tobytes()))
"""
by_limit = pytest.mark.parametrize(
    "limit", ["resource.RLIMIT_AS, 'VmSize'", "resource.RLIMIT_DATA, 'VmData'"], ids=["-v", "-d"]
)


@by_limit
@pytest.mark.parametrize(
    "fit",
    [
        "SVC(n_jobs=3).fit(X, y)",
        "SVC(C=1e5, gamma=0.1, n_jobs=3).fit(X[:900, :6], y[:900])",
        "LinearSVC(n_jobs=3).fit(X, y)",
        "LinearSVC(n_jobs=3).fit(X.reshape(-1, 240), y[:600] > 1)",
        "SVCCV(Cs=[1, 10], gammas=[0.01], cv=3, n_jobs=3).fit(X[:900], y[:900])",
    ],
)
def test_a_fit_under_any_limit_gives_the_same_bits_or_a_memory_error(limit, fit):
    outcomes = run_python(PRELUDE, SWEEP, f"""
        def work():
            model = {fit}
            return model.decision_function(X.reshape(-1, model.n_features_in_))
        sweep({limit}, [0, 0.5, 1, 2, 4, 8, 12, 17, 26, 30, 35, 45, 60, 90, 700, 1e5], work)
    """, **TIGHT_HEAP)  # fmt: skip
    assert outcomes[0] == "refused"
    assert set(outcomes) == {"refused", outcomes[-1]} != {"refused"}


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="glibc allocates at first use")
@pytest.mark.parametrize("first_use", ["exceptions()", "np.format_float_positional(0.25)"])
def test_a_thread_has_its_local_storage_before_memory_runs_out(first_use):
    outcomes = run_python(PRELUDE, SWEEP, f"""
        import ctypes, os
        malloc = ctypes.PyDLL(None).malloc
        exceptions = ctypes.PyDLL("libstdc++.so.6").__cxa_get_globals
        sizes = [2**k for k in range(26, 2, -1)]
        def exhaust(report):
            for size in sizes:
                while malloc(size):
                    pass
            try:
                {first_use}
            finally:
                os.write(1, b"survived"), os._exit(0)
        model = SVC(n_jobs=2, callback=exhaust)
        sweep(resource.RLIMIT_AS, "VmSize", [800], lambda: model.fit(X, y))
    """, **TIGHT_HEAP)  # fmt: skip
    assert outcomes == ["survived"]


@by_limit
def test_threads_take_turns_in_blas_when_memory_runs_short_after_they_start(limit):
    outcomes = run_python(PRELUDE, SWEEP, f"""
        X, y = rng.normal(size=(2400, 200)), rng.integers(4, size=2400)
        from threading import Barrier
        from fastsvm._training.backend import Backend
        solve, started = Backend.solve, Barrier(2)
        def solve_with_less(*arguments):
            if not tightened:  # to less than one of OpenBLAS's buffers
                started.wait()
                kind, field = {limit}
                resource.setrlimit(kind, (int((megabytes(field) + 25) * 2**20), -1))
                tightened.append(True)
            return solve(*arguments)
        Backend.solve = solve_with_less
        for tightened in [], [True]:
            sweep({limit}, [1e5], lambda: LinearSVC(n_jobs=2).fit(X, y).coef_)
    """, **TIGHT_HEAP)  # fmt: skip
    assert outcomes[0] == outcomes[1] != "refused"


@by_limit
def test_the_default_cache_and_the_threads_stay_within_a_limit(limit):
    cache, n_threads = run_python(PRELUDE, SWEEP, f"""
        from fastsvm._native.resources import count_threads
        from fastsvm._native.resources import default_cache_bytes
        def work():
            print(default_cache_bytes(1024) / 2**20, count_threads(64))
        sweep({limit}, [100], work)
    """)[:2]  # fmt: skip
    assert float(cache) == pytest.approx(50, abs=5)  # a stack counts as data in some counters
    assert n_threads == "1"


def test_fits_that_share_the_cores_share_the_default_cache(monkeypatch):
    monkeypatch.setattr(resources, "free_memory", lambda: 8000)
    monkeypatch.setattr(resources, "usable_cores", lambda: 4)
    np.testing.assert_array_equal(
        [resources.default_cache_bytes(n) for n in (1, 4, 9)], [1000, 4000, 4000]
    )
