"""The threads and scratch memory of one fit or prediction, and its checks for Ctrl-C."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals

import threading
import numpy as np

from .costs cimport SHARED_JOB, UNINTERRUPTED_WORK, WORK_PER_THREAD
from .loops cimport round_up


cdef extern from "<exception>":
    int uncaught_exceptions "std::uncaught_exceptions"()


cdef Index CACHE_LINE = 64
cdef double HEARTBEAT_SECONDS = 0.04
cdef double WORK_PER_LOOK = 5e3  # at the clock, which takes some 30 nanoseconds
# Several times the thread-local storage of NumPy and the C++ library, which is about 50 kB.
cdef Index THREAD_LOCAL_BYTES = 256 << 10

cdef object this_thread = threading.local()


cdef int _allocate_thread_locals() except -1:
    """glibc allocates a library's thread-local storage at its first use, and aborts if it cannot.

    The C++ library's first use is an exception, which is thrown just when memory has run out.
    """
    if not hasattr(this_thread, "n_exceptions"):
        np.empty(THREAD_LOCAL_BYTES, np.uint8)  # raises MemoryError in place of that abort
        np.format_float_positional(0.5)
        this_thread.n_exceptions = uncaught_exceptions()  # kept, or the compiler would drop the call
    return 0


cdef void _perform(void* pool, Index task, int thread) noexcept nogil:
    cdef Index slot = task if (<ThreadPool>pool).has_few_tasks else thread
    cdef char* scratch = (<ThreadPool>pool).scratch.data + slot * (<ThreadPool>pool).scratch_stride
    (<ThreadPool>pool).task((<ThreadPool>pool).context, (<ThreadPool>pool).first_task + task, scratch)


@cython.final
cdef class ThreadPool:
    """Runs jobs on up to `n_threads` threads. Leaving its `with` block ends them.

    `heartbeat`, if given, is called about every 40 ms of work and may raise to abandon that work.
    `before_blas`, if it is set, is called once before the first job that uses BLAS.
    """

    def __init__(self, int n_threads=1, heartbeat=None):
        _allocate_thread_locals()
        self.n_threads = max(n_threads, 1)
        self.offered_threads.store(self.n_threads)
        self.heartbeat = heartbeat
        self.scratch = Buffer()
        self.next_heartbeat = seconds_now() + HEARTBEAT_SECONDS

    def __enter__(self):
        _allocate_thread_locals()
        return self

    def __exit__(self, *_):
        self.stop_threads()

    def stop_threads(self):
        """End the helpers. A later job starts new ones."""
        self.threads.stop_threads()

    def resize(self, int n_threads):
        """From any thread: let later jobs run on this many threads."""
        self.offered_threads.store(n_threads)

    cdef void expect_work(self, double work) noexcept nogil:
        """Announce work to come in small jobs, so that helpers start with the first of them."""
        self.expected_work = max(self.expected_work, self.work + work)

    cdef int run(
        self, Task task, void* context, Index n_tasks, double work, Index scratch_bytes, bint shared=True
    ) except -1 nogil:
        """Call `task` for each number below n_tasks, with scratch memory of its thread's own."""
        if n_tasks == 0:
            return 0
        self.n_threads = self.offered_threads.load()
        self.expect_work(work)
        cdef int affordable = <int>min(self.n_threads, 1 + self.expected_work / WORK_PER_THREAD)
        cdef int n_working = <int>min(affordable, n_tasks) if shared and work >= SHARED_JOB else 1
        self.scratch_stride = round_up(scratch_bytes, CACHE_LINE)
        self.scratch.reserve(n_working * self.scratch_stride)
        # Any helper may take a task. If there are fewer tasks than threads, the scratch is the task's.
        self.task, self.context, self.has_few_tasks = task, context, n_tasks < affordable

        cdef double task_work = work / n_tasks
        cdef Index batch = n_working * <Index>(1 + UNINTERRUPTED_WORK / (task_work + 1)), first = 0, count, k
        while first < n_tasks:
            count = min(batch, n_tasks - first)
            if n_working > 1:
                self.first_task = first
                self.threads.run(_perform, <void*>self, count, n_working)
            else:
                for k in range(first, first + count):
                    task(context, k, self.scratch.data)
            first += count
            self.count_work(count * task_work)
        return 0

    cdef int count_work(self, double work) except -1 nogil:
        """Count work done, and give signals and the heartbeat their turn when it is due."""
        self.work += work
        if self.work < self.next_look:
            return 0
        self.next_look = self.work + WORK_PER_LOOK
        if seconds_now() >= self.next_heartbeat:
            self._beat()
            self.next_heartbeat = seconds_now() + HEARTBEAT_SECONDS
        return 0

    cdef int _beat(self) except -1 with gil:
        PyErr_CheckSignals()
        if self.heartbeat is not None:
            self.heartbeat()
        return 0
