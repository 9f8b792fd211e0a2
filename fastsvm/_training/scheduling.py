"""Runs many jobs side by side with a share of the threads each, or a few in turn on all of them."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._kernel.gram import GramMatrix
from .._native.blas import BlasLimit
from .._native.pool import ThreadPool
from .._native.resources import affordable_threads
from .backend import Backend
from .local import LocalBackend
from .monitor import Abandoned, Monitor

# Nominal nanoseconds. The Python around a batch takes about the first. A batch of the second
# has at most 32,000 variables, and so bounds the memory in use.
_LEAST_BATCH_WORK, _MOST_BATCH_WORK = 150e3, 8e6
# With less in all, starting a thread costs more than it saves. A problem of less than the second
# gains little from having several threads.
_THREADED_WORK, _SHARED_WORK = 500e3, 1e6
_JOBS_PER_THREAD = 1.5  # in units of the largest job; with fewer, threads would stand idle


class Job(NamedTuple):
    """Some work on a backend's rows."""

    backend: Backend
    run: Callable[[Any], Any]  # takes that backend, or its variant on another thread
    work: float  # nominal nanoseconds
    n_problems: int = 1


def batches(numbers: Array, works: Array) -> list[tuple[Array, float]]:
    """Runs of these problems with about equal work, whatever the number of threads.

    Their number balances the Python around each against the threads that wait for the last.
    """
    if not len(numbers):
        return []
    sums = np.minimum(works, _MOST_BATCH_WORK).cumsum()
    count = 2 ** int(0.5 * math.log2(max(sums[-1] / _LEAST_BATCH_WORK, 1)))
    count = min(max(count, math.ceil(sums[-1] / _MOST_BATCH_WORK)), len(numbers))
    if count == 1:
        return [(numbers, float(sums[-1]))]
    ends = sums.searchsorted(np.arange(1, count) * (sums[-1] / count * (1 + 1e-9)), "right")
    cuts = sorted({0, *ends.tolist(), len(numbers)})
    return [(numbers[a:b], float(works[a:b].sum())) for a, b in pairwise(cuts)]


def run_jobs(jobs: Sequence[Job]) -> list[Any]:
    """The jobs' answers. Their backends may differ only in the kernel's parameters."""
    if len(jobs) > 1 and (count := _n_side_by_side(jobs)) > 1:
        return _run_side_by_side(jobs, count)
    answers = []
    for k, job in enumerate(jobs):
        if k and job.backend is not jobs[k - 1].backend:
            jobs[k - 1].backend.release()
        answers.append(job.run(job.backend))
    return answers


def _n_side_by_side(jobs: Sequence[Job]) -> int:
    """As many as there is work to keep busy."""
    backend, works = jobs[0].backend, [job.work for job in jobs]
    # On a cluster, each job has all the workers.
    if not isinstance(backend, LocalBackend) or backend.calls_python or sum(works) < _THREADED_WORK:
        return 1
    are_small = all(job.work < _SHARED_WORK * job.n_problems for job in jobs)
    count = len(jobs) if are_small else int(sum(works) / (_JOBS_PER_THREAD * max(works)))
    return min(count, backend.options.n_threads)


def _shares(n_threads: int, count: int) -> list[int]:
    return [(n_threads + k) // count for k in range(count)]


def _run_side_by_side(jobs: Sequence[Job], count: int) -> list[Any]:
    monitor = jobs[0].backend.monitor
    order: list[tuple[int, LocalBackend]] = []
    for backend, numbers in groupby(range(len(jobs)), lambda k: jobs[k].backend):
        assert isinstance(backend, LocalBackend)
        backend.hand_over_to_threads()
        order += [(k, backend) for k in sorted(numbers, key=lambda k: -jobs[k].work)]
    # Packing has taken memory since the threads were counted.
    n_threads = affordable_threads(jobs[0].backend.options.n_threads)
    n_serving = min(n_threads, count)
    queue, answers = iter(order), [None] * len(jobs)
    busy = [ThreadPool(share, monitor.heartbeat) for share in _shares(n_threads, n_serving)]
    lock = threading.Lock()

    def serve(pool: ThreadPool) -> None:
        last, variant, gram = None, None, GramMatrix()
        for k, backend in queue:
            monitor.heartbeat()
            if backend is not last:
                last, variant = backend, backend.for_thread(pool, 1 / n_serving, gram)
            answers[k] = jobs[k].run(variant)
        pool.stop_threads()
        with lock:  # the last jobs take over the cores of those that have ended
            busy.remove(pool)
            for other, share in zip(busy, _shares(n_threads, len(busy)), strict=True):
                other.resize(share)

    _run_on_threads(serve, list(busy), monitor, jobs[0].backend.blas_limit.may_wait)
    return answers


def _run_on_threads(
    serve: Callable[[ThreadPool], None], pools: list[ThreadPool], monitor: Monitor, may_wait: bool
) -> None:
    """Serve the first pool here, and each other on a thread of its own if the system allows.

    Unlike an executor's, these threads allocate nothing to report that memory has run out.
    """
    failure: BaseException | None = None
    starting, running = threading.Lock(), []

    def run(pool: ThreadPool, ended: threading.Lock) -> None:
        nonlocal failure
        try:
            with BlasLimit(pool, may_wait), pool:
                with starting:  # Python waits for ever for a thread that starts without memory
                    pass
                serve(pool)
        except BaseException as error:
            failure, monitor.abandoned = error if failure is None else failure, True
        finally:
            ended.release()

    try:
        with starting:
            for pool in pools[1:]:
                (ended := threading.Lock()).acquire()
                thread = threading.Thread(target=run, args=(pool, ended))
                try:
                    thread.start()
                except RuntimeError:  # the results do not depend on the number of threads
                    break
                running.append((thread, ended))
        # If another thread has failed, its error is the one to raise.
        with BlasLimit(pools[0], may_wait), pools[0], suppress(Abandoned):
            serve(pools[0])
        # Waiting in slices lets Ctrl-C through on every platform. An interrupted `join` would mark
        # its thread as ended, and then nothing could wait for it.
        for _, ended in running:
            while not ended.acquire(timeout=0.05):
                pass
    except BaseException:
        monitor.abandoned = True
        raise
    finally:
        for thread, _ in running:
            thread.join()
    if failure is not None:
        try:
            raise failure
        finally:
            failure = None  # its traceback refers back here, and holds the threads' caches
