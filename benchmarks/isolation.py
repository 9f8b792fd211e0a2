"""Times one contender in a process of its own, which can be stopped and has its own memory."""

import multiprocessing
import time
import warnings
from typing import NamedTuple

import contenders
import memory
from threadpoolctl import threadpool_limits
from violation import Answer
from workload import Workload, miniature

# For the steps that are not timed, and for fastsvm itself.
PATIENCE = 300
MAX_ROUNDS = 500

if "forkserver" in multiprocessing.get_all_start_methods():
    # The server only imports, which spares each of its children a few seconds.
    _CONTEXT = multiprocessing.get_context("forkserver")
    _CONTEXT.set_forkserver_preload(
        ["pytest", *(contenders.MODULES[name] for name in contenders.INSTALLED)]
    )
else:
    _CONTEXT = multiprocessing.get_context("spawn")


class Measurement(NamedTuple):
    seconds: list[float]
    megabytes: float | None
    answer: Answer


def measure(library: str, work: Workload, limit: float, duration: float) -> Measurement | None:
    """Repeat the job for `duration` seconds. Return None if its first round outlasts `limit`."""
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    process = _CONTEXT.Process(target=_perform, args=(library, work, duration, sender))
    process.start()
    sender.close()

    def receive():
        if not receiver.poll(PATIENCE):
            raise ChildProcessError(f"{library} was silent for {PATIENCE} s")
        return receiver.recv()

    try:
        receive()
        if not receiver.poll(limit):
            return None
        receive()
        return receive()
    except EOFError:
        raise ChildProcessError(f"{library} ended without an answer") from None
    finally:
        process.kill()
        process.join()
        receiver.close()


def _perform(library: str, work: Workload, duration: float, sender) -> None:
    warnings.simplefilter("ignore")
    _job(library, miniature(work))[1]()
    if work.case.one_thread:
        threadpool_limits(1)
    contender, job = _job(library, work)

    def timed() -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    before = memory.restart_peak()
    sender.send("started")
    seconds = [timed()]
    megabytes = before and memory.peak_megabytes() - before
    sender.send("finished once")
    while sum(seconds) < duration and len(seconds) < MAX_ROUNDS:
        seconds.append(timed())
    sender.send(Measurement(seconds, megabytes, contender.answer()))


def _job(library: str, work: Workload):
    contender = contenders.enter(library, work)
    if work.case.job == "fit":
        return contender, contender.fit
    contender.fit()
    queries = work.X[:1] if work.case.job == "one row" else work.X
    return contender, lambda: contender.predict(queries)
