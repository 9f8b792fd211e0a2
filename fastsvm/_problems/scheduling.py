"""Runs many jobs side by side on one thread each, or a few in turn on all the threads."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from .._kernel.crew import Crew
from .._kernel.table import KernelTable
from .._solvers.blas import serial_blas
from .monitor import Monitor
from .resources import affordable_threads
from .worker import Worker

if TYPE_CHECKING:
    from .trainer import Trainer

# Problems with fewer kernel values than this mostly hold the GIL, so threads would only contend.
_THREADED_VALUES = 2e6


class Job(NamedTuple):
    """Some work on a trainer's rows, about as costly as one problem with `n_rows`."""

    trainer: Trainer
    run: Callable[[Worker], Any]
    n_rows: float


def run_jobs(jobs: Sequence[Job]) -> list[Any]:
    """The jobs' answers. Their trainers may differ only in the kernel's parameters."""
    if len(jobs) > 1 and _suit_threads(jobs):
        return _run_side_by_side(jobs)
    answers = []
    for k, job in enumerate(jobs):
        if k and job.trainer is not jobs[k - 1].trainer:
            jobs[k - 1].trainer.worker.release()
        answers.append(job.run(job.trainer.worker))
    return answers


def _suit_threads(jobs: Sequence[Job]) -> bool:
    trainer, costs = jobs[0].trainer, [job.n_rows**2 for job in jobs]
    n_threads = trainer.settings.n_threads
    width = trainer.X.shape[1] + 10 if trainer.kernel.has_features else 30
    return (
        n_threads > 1
        and trainer.kernel.name != "callable"
        and max(costs) * n_threads * 1.5 <= sum(costs)
        and sum(costs) * width > _THREADED_VALUES * max(len(jobs) / 8, 8)
    )


def _run_side_by_side(jobs: Sequence[Job]) -> list[Any]:
    monitor = jobs[0].trainer.monitor
    order: list[int] = []
    for trainer, numbers in groupby(range(len(jobs)), lambda k: jobs[k].trainer):
        if trainer.kernel.name != "linear":
            trainer.packed()
        trainer.worker.release()
        if trainer.worker.table is not None:  # the threads divide the whole budget
            trainer.worker.table.release()
        order += sorted(numbers, key=lambda k: -jobs[k].n_rows)
    # Packing has taken memory since the threads were counted.
    n_threads = affordable_threads(jobs[0].trainer.settings.n_threads)
    queue, answers = iter(order), [None] * len(jobs)
    busy, lock = [Crew(1, monitor.heartbeat) for _ in range(n_threads)], threading.Lock()

    def serve(crew: Crew) -> None:
        worker, table = None, KernelTable()
        for k in queue:
            monitor.heartbeat()
            if worker is None or worker.trainer is not jobs[k].trainer:
                worker = Worker(jobs[k].trainer, crew, 1 / n_threads, table)
            answers[k] = jobs[k].run(worker)
        crew.dismiss()
        with lock:  # the last jobs take over the cores of those that have ended
            busy.remove(crew)
            for other in busy:
                other.widen(n_threads // len(busy))

    _run_on_threads(serve, list(busy), monitor)
    return answers


def _run_on_threads(serve: Callable[[Crew], None], crews: list[Crew], monitor: Monitor) -> None:
    """Serve each crew on a thread of its own, or as many of them as the system allows.

    Unlike an executor's, these threads allocate nothing to report that memory has run out.
    """
    failure: BaseException | None = None
    starting, running = threading.Lock(), []

    def run(crew: Crew, ended: threading.Lock) -> None:
        nonlocal failure
        try:
            with serial_blas, crew:
                with starting:  # Python waits for ever for a thread that starts without memory
                    pass
                serve(crew)
        except BaseException as error:
            failure, monitor.abandoned = error if failure is None else failure, True
        finally:
            ended.release()

    try:
        with starting:
            for crew in crews if len(crews) > 1 else ():
                (ended := threading.Lock()).acquire()
                thread = threading.Thread(target=run, args=(crew, ended))
                try:
                    thread.start()
                except RuntimeError:  # the results do not depend on the number of threads
                    break
                running.append((thread, ended))
        if not running:
            with crews[0]:
                serve(crews[0])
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
