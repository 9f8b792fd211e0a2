"""Memory stays within its budget, and running out of it is an ordinary error."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from synthetic import many_classes

from fastsvm import SVC
from fastsvm._problems import resources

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


def run(code):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    # So that freed memory leaves the process, and cannot hide a peak or satisfy a later request.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_ARENA_MAX": "1"}
    finished = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=120, check=False
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.split()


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


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"memory.max": "8000000", "memory.current": "3000000"}, 5_000_000),
        (
            {"memory/memory.limit_in_bytes": "8000000", "memory/memory.usage_in_bytes": "7900000"},
            1_000_000,
        ),
    ],
)
def test_free_memory_respects_a_container(tmp_path, files, expected):
    (tmp_path / "memory").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert resources.free_memory(tmp_path) == expected


def test_fits_that_share_the_cores_share_the_default_cache(monkeypatch):
    monkeypatch.setattr(resources, "free_memory", lambda: 8000)
    monkeypatch.setattr(resources, "usable_cores", lambda: 4)
    np.testing.assert_array_equal(
        [resources.default_cache_bytes(n) for n in (1, 4, 9)], [1000, 4000, 4000]
    )
