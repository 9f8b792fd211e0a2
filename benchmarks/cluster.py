"""Two one-thread Dask workers beside a local fit on two threads, and a projection from them.

python benchmarks/cluster.py [ROWS]
"""

import sys
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from memory import peak_megabytes, restart_peak

import fastsvm

FEATURES, CACHE_MEGABYTES = 50, 200


def label(block):
    noise = np.sin(1e3 * block[:, -1])
    return np.sin(2 * block[:, 0]) + block[:, 1] * block[:, 2] + 2 * block[:, 3] + noise > 0


def timed_fit(model, X, y):
    started = time.perf_counter()
    return model.fit(X, y), time.perf_counter() - started


def main(n):
    X = da.random.default_rng(0).standard_normal((n, FEATURES), chunks=(n // 8, -1))
    rows = X.compute()
    y = label(rows)
    local, local_seconds = timed_fit(fastsvm.SVC(n_jobs=2, cache_size=2 * CACHE_MEGABYTES), rows, y)
    print(f"Local: {local_seconds:.1f} s, {len(local.support_):,} support vectors", flush=True)

    options = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        client.upload_file(sys.modules["memory"].__file__)
        fastsvm.dask.SVC().fit(X[:500], y[:500])
        before = client.run(restart_peak)
        model, seconds = timed_fit(fastsvm.dask.SVC(cache_size=CACHE_MEGABYTES), X, y)
        peaks = [
            round(peak - before[worker]) for worker, peak in client.run(peak_megabytes).items()
        ]
    traffic = model.traffic_
    print(f"Cluster: {seconds:.1f} s, {seconds / local_seconds:.2f} times the local fit")
    print(f"X has {rows.nbytes / 2**20:.0f} MB, and the workers grew by {peaks} MB. {traffic}")
    serial = seconds - traffic.worker_seconds
    print(f"Serial: {serial:.1f} s, or {serial / seconds:.0%}")
    print(f"Dual objective: {model.report_.dual / local.report_.dual:.7f} of the local one")
    for count in (8, 64):
        projected = serial + traffic.worker_seconds * 2 / count
        print(f"Projected for {count} such workers: {projected:.1f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300_000)
