"""How fits behave at the edges: many rows, a crowded machine, and Ctrl-C.

python benchmarks/limits.py
"""

import _thread
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context

import numpy as np
import scipy.sparse as sp
from memory import peak_megabytes, restart_peak
from sources import noise, rings, words

from fastsvm import SVC, SVCCV, LinearSVC


def tall(n):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 30))
    return X, X @ rng.normal(size=30) + 2 * rng.normal(size=n) > 0


def wide(n):
    return words(n, d=1_000_000, length=30)


GROWTH = [("rbf", rings, 1_000_000), ("linear", tall, 5_000_000), ("linear", wide, 1_000_000)]


def fit(kernel, make, n, start_at=0.0):
    X, y = make(n)
    SVC(kernel=kernel).fit(X[:200], y[:200])
    time.sleep(max(start_at - time.time(), 0))
    before, started = restart_peak(), time.perf_counter()
    model = SVC(kernel=kernel).fit(X, y)
    seconds = time.perf_counter() - started
    size = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
    return (
        seconds,
        size / 2**20,
        peak_megabytes() - before,
        len(model.support_),
        model.report_.status,
    )


def in_processes(count, *arguments):
    with ProcessPoolExecutor(count, get_context("spawn")) as pool:
        return [each.result() for each in [pool.submit(fit, *arguments) for _ in range(count)]]


def seconds_to_stop(work, delay):
    timer = threading.Timer(delay, _thread.interrupt_main)
    started = time.perf_counter()
    timer.start()
    with suppress(KeyboardInterrupt):
        work()
        timer.join()
    return time.perf_counter() - started - delay


def main():
    print("| Kernel, data | Rows | Seconds | Input, MB | More memory, MB | Support vectors |")
    for kernel, make, most in GROWTH:
        for n in (most // 10, most):
            ((seconds, size, peak, n_support, status),) = in_processes(1, kernel, make, n)
            cells = f"{n:,} | {seconds:.2f} | {size:.0f} | {peak:.0f} | {n_support:,}"
            print(f"| {kernel}, {make.__name__} | {cells} | {status}", flush=True)

    alone, together = (
        max(each[0] for each in in_processes(count, "rbf", noise, 30_000, time.time() + 5))
        for count in (1, 4)
    )
    print(f"Four processes at once take {together / alone:.1f} times as long as one alone.")

    (X, y), big, text = noise(40_000), tall(2_000_000), wide(300_000)
    model = SVC(gamma=1.0).fit(X[:10_000], y[:10_000])
    queries = np.tile(X, (50, 1))
    jobs = [
        lambda: SVC(C=1e7).fit(X, y),
        lambda: SVC(C=1e7).fit(X, np.arange(len(y)) % 5),
        lambda: SVCCV().fit(X, y),
        lambda: SVC(kernel="linear", tol=1e-9).fit(*big),
        lambda: LinearSVC(C=100).fit(*text),
        lambda: model.predict(queries),
    ]
    worst = [max(seconds_to_stop(job, delay) for delay in (0.3, 0.55, 0.8)) for job in jobs]
    print("Seconds from Ctrl-C to the end of each job, at worst:", np.round(worst, 3))


if __name__ == "__main__":
    main()
