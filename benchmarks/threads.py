"""The share of a fit that runs on one thread, from its times on one and on two.

python benchmarks/threads.py
"""

import timeit

from sources import blobs, clusters, noise, rings, words

from fastsvm import SVC

PROJECTED_CORES = 16
FITS = {
    "A million rows of 6 features": (lambda: rings(1_000_000), {"C": 10}),
    "Nearly all support vectors": (lambda: noise(50_000), {}),
    "Embeddings": (lambda: clusters(12_000, 384, 50), {"C": 10}),
    "Sparse text": (lambda: words(10_000), {}),
    "C = 1000 on overlapping classes": (lambda: noise(6000), {"C": 1000, "gamma": 0.02}),
    "Ten classes": (lambda: blobs(40_000, n_classes=10), {}),
}


def seconds(X, y, params, n_jobs):
    return timeit.timeit(lambda: SVC(n_jobs=n_jobs, **params).fit(X, y), number=1)


def main():
    print(f"| Fit | One thread | Two | Serial share | Projected on {PROJECTED_CORES} cores |")
    for name, (make, params) in FITS.items():
        X, y = make()
        y = y if name == "Ten classes" else y % 2
        runs = [[seconds(X, y, params, n_jobs) for n_jobs in (1, 2)] for _ in range(4)]
        one, two = map(min, zip(*runs, strict=True))
        share = max(2 * two / one - 1, 0)
        projected = 1 / (share + (1 - share) / PROJECTED_CORES)
        print(
            f"| {name} | {one:.2f} s | {two:.2f} s | {share:.0%} | {projected:.0f}× |", flush=True
        )


if __name__ == "__main__":
    main()
