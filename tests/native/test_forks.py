"""A child can fit and predict, whatever the parent's other threads were doing at the fork."""

import os

import pytest
from processes import run_python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import os, signal, threading, time, warnings
import numpy as np, fastsvm
warnings.simplefilter("ignore")
X = np.random.default_rng(0).normal(size=(300, 4))
y = np.where(X[:, 0] + X[:, 1] ** 2 > 1, 1, -1)
reached, forked = threading.Event(), threading.Event()

def pause():
    '''Keep the first thread that gets here until the fork, unless the fork waits for it.'''
    if not reached.is_set():
        reached.set()
        forked.wait(0.5)

def in_child(work):
    if not (child := os.fork()):
        signal.alarm(20)
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    forked.set()
    assert os.waitpid(child, 0)[1] == 0

def fork_at_pause(work, child_work=None):
    threading.Thread(target=work).start()
    assert reached.wait(60)
    in_child(child_work or work)
"""


def test_a_fork_while_rows_are_packed():
    run_python(PRELUDE, """
        def kernel(A, B):
            pause()
            return A @ B.T
        fork_at_pause(lambda: fastsvm.SVC(kernel=kernel).fit(X, y))
    """)  # fmt: skip


@pytest.mark.parametrize(
    ("module", "work"),
    [
        ("fastsvm._training.local", "fastsvm.solve(X, y)"),
        ("threadpoolctl", "fastsvm.solve(X, y, kernel=lambda A, B: A @ B.T)"),
        ("joblib", "fastsvm.solve(X, y)"),
        ("sklearn.exceptions", "fastsvm.solve(X, y, max_iter=1)"),
        ("tqdm.auto", "fastsvm.solve(X, y, verbose=True)"),
    ],
)
def test_a_fork_during_a_late_import(module, work):
    run_python(PRELUDE, f"""
        # Finders run under the global import lock, which a fork waits for. Loaders do not.
        from importlib.machinery import SourceFileLoader
        execute = SourceFileLoader.exec_module
        def execute_slowly(loader, module):
            if module.__name__ == {module!r}:
                pause()
            execute(loader, module)
        SourceFileLoader.exec_module = execute_slowly
        fork_at_pause(lambda: {work})
    """)  # fmt: skip


def test_a_fork_while_the_bar_is_drawn():
    run_python(PRELUDE, """
        import io
        class Screen(io.StringIO):
            def write(self, text):
                pause()
        sys.stderr = Screen()
        fork_at_pause(lambda: fastsvm.solve(X, y, verbose=True))
    """)  # fmt: skip


def test_a_child_gets_back_the_blas_threads_that_another_threads_fit_took():
    run_python(PRELUDE, """
        import scipy.linalg
        from threadpoolctl import threadpool_info
        limits = lambda: [library["num_threads"] for library in threadpool_info()]
        before = limits()
        def check():
            assert limits() == before
        fork_at_pause(lambda: fastsvm.solve(X, y, callback=lambda report: pause()), check)
    """, OPENBLAS_NUM_THREADS="2")  # fmt: skip


def test_a_fork_waits_for_the_blas_call_in_progress():
    """Otherwise the child might inherit OpenBLAS's lock on its buffers."""
    run_python(PRELUDE, """
        import ctypes
        from fastsvm._native.blas_calls import limit_helpers_with
        # A call begins by passing 1 to each of these. They need no GIL, which the fork holds.
        libc = ctypes.CDLL(None)
        steps = libc.close, libc.sleep, libc.umask
        limit_helpers_with([ctypes.cast(step, ctypes.c_void_p).value for step in steps])
        os.umask(0)
        threading.Thread(target=fastsvm.LinearSVC().fit, args=(X, y), daemon=True).start()
        while os.path.exists("/dev/fd/1"):
            time.sleep(0.01)
        def check():
            assert os.umask(0) == 1
        in_child(check)
        os._exit(0)
    """)  # fmt: skip
