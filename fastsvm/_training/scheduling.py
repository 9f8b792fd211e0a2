"""Runs many jobs side by side on one thread each, or a few in turn on all the threads."""

import threading
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from .._kernel.gram import GramMatrix
from .._native.blas import serial_blas
from .._native.pool import ThreadPool
from .._native.resources import affordable_threads
from .backend import Backend
from .local import LocalBackend
from .monitor import Monitor

# Problems with fewer kernel values than this mostly hold the GIL, so threads would only contend.
_THREADED_VALUES, _JOBS_PER_SHARE = 2e6, 8  # for each so many jobs, and that many times at least
_FUNCTION_WIDTH, _SUPPLIED_WIDTH = 10, 30  # what a value costs besides its features, in features
_JOBS_PER_THREAD = 1.5  # in units of the largest job; with fewer, threads would stand idle


class Job(NamedTuple):
    """Some work on a backend's rows, about as costly as one problem with `n_rows`."""

    backend: Backend
    run: Callable[[Any], Any]  # takes that backend, or its variant on another thread
    n_rows: float


def run_jobs(jobs: Sequence[Job]) -> list[Any]:
    """The jobs' answers. Their backends may differ only in the kernel's parameters."""
    if len(jobs) > 1 and _suit_threads(jobs):
        return _run_side_by_side(jobs)
    answers = []
    for k, job in enumerate(jobs):
        if k and job.backend is not jobs[k - 1].backend:
            jobs[k - 1].backend.release()
        answers.append(job.run(job.backend))
    return answers


def _suit_threads(jobs: Sequence[Job]) -> bool:
    backend, costs = jobs[0].backend, [job.n_rows**2 for job in jobs]
    n_threads = backend.options.n_threads
    width = (backend.n_features or 0) + _FUNCTION_WIDTH
    width = width if backend.kernel.type.has_features else _SUPPLIED_WIDTH
    return (
        n_threads > 1
        and isinstance(backend, LocalBackend)  # on a cluster, each job has all the workers
        and not backend.kernel.type.is_callable
        and max(costs) * n_threads * _JOBS_PER_THREAD <= sum(costs)
        and sum(costs) * width
        > _THREADED_VALUES * max(len(jobs) / _JOBS_PER_SHARE, _JOBS_PER_SHARE)
    )


def _run_side_by_side(jobs: Sequence[Job]) -> list[Any]:
    monitor = jobs[0].backend.monitor
    order: list[tuple[int, LocalBackend]] = []
    for backend, numbers in groupby(range(len(jobs)), lambda k: jobs[k].backend):
        assert isinstance(backend, LocalBackend)
        backend.hand_over_to_threads()
        order += [(k, backend) for k in sorted(numbers, key=lambda k: -jobs[k].n_rows)]
    # Packing has taken memory since the threads were counted.
    n_threads = affordable_threads(jobs[0].backend.options.n_threads)
    queue, answers = iter(order), [None] * len(jobs)
    busy, lock = [ThreadPool(1, monitor.heartbeat) for _ in range(n_threads)], threading.Lock()

    def serve(pool: ThreadPool) -> None:
        last, variant, gram = None, None, GramMatrix()
        for k, backend in queue:
            monitor.heartbeat()
            if backend is not last:
                last, variant = backend, backend.for_thread(pool, 1 / n_threads, gram)
            answers[k] = jobs[k].run(variant)
        pool.stop_threads()
        with lock:  # the last jobs take over the cores of those that have ended
            busy.remove(pool)
            for other in busy:
                other.resize(n_threads // len(busy))

    _run_on_threads(serve, list(busy), monitor)
    return answers


def _run_on_threads(
    serve: Callable[[ThreadPool], None], pools: list[ThreadPool], monitor: Monitor
) -> None:
    """Serve each pool on a thread of its own, or as many of them as the system allows.

    Unlike an executor's, these threads allocate nothing to report that memory has run out.
    """
    failure: BaseException | None = None
    starting, running = threading.Lock(), []

    def run(pool: ThreadPool, ended: threading.Lock) -> None:
        nonlocal failure
        try:
            with serial_blas, pool:
                with starting:  # Python waits for ever for a thread that starts without memory
                    pass
                serve(pool)
        except BaseException as error:
            failure, monitor.abandoned = error if failure is None else failure, True
        finally:
            ended.release()

    try:
        with starting:
            for pool in pools if len(pools) > 1 else ():
                (ended := threading.Lock()).acquire()
                thread = threading.Thread(target=run, args=(pool, ended))
                try:
                    thread.start()
                except RuntimeError:  # the results do not depend on the number of threads
                    break
                running.append((thread, ended))
        if not running:
            with pools[0]:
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
