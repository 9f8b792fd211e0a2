"""The way from compiled code into BLAS, which guards against three of its habits.

- Some libraries keep a thread limit for each thread, which a new helper has yet to set.
- OpenBLAS maps a buffer whenever more calls overlap than ever before. If that fails it exits or
  retries for ever. So the first buffer is mapped early, and calls take turns when memory is short.
- OpenBLAS guards its buffers with a lock that it does not reset in a forked child. So a fork waits
  for the calls in progress.
"""

from libc.stdint cimport intptr_t
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector
from scipy.linalg.cython_blas cimport dtrsm

import numpy as np


cdef extern from *:
    """
    #ifdef _WIN32
    static bool has_memory_limit() { return false; }
    static bool can_map(size_t) { return true; }
    #define pthread_atfork(before, in_parent, in_child)
    #else
    #include <pthread.h>
    #include <sys/mman.h>
    #include <sys/resource.h>
    static bool has_memory_limit() {
        rlimit space, data;
        getrlimit(RLIMIT_AS, &space), getrlimit(RLIMIT_DATA, &data);
        return space.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY;
    }
    static bool can_map(size_t size) {
        const int flags = MAP_PRIVATE | MAP_ANON | MAP_NORESERVE;
        void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
        return start != MAP_FAILED && munmap(start, size) == 0;
    }
    #endif
    """
    bint has_memory_limit() nogil
    bint can_map(size_t size) nogil
    void pthread_atfork(void (*)() noexcept nogil, void (*)() noexcept nogil, void (*)() noexcept nogil)


cdef extern from "<thread>" nogil:
    void yield_processor "std::this_thread::yield"()


ctypedef void (*SetThreads)(intptr_t n_threads) noexcept nogil

# OpenBLAS's default buffer on x86-64 is 128 MB and a page. Those of PyPI's builds are 32 MB.
cdef size_t BUFFER_BYTES = 130 << 20

cdef vector[SetThreads] thread_limits
cdef atomic[int] n_calls, n_forks
cdef atomic[bint] has_buffer


cdef struct Job:
    Task task
    void* context


def limit_helpers_with(addresses):
    """Name the C functions that set the calling thread's limit. Only the first call counts."""
    if thread_limits.empty():
        for address in addresses:
            thread_limits.push_back(<SetThreads><size_t>address)


cdef int run_blas(ThreadPool pool, Task task, void* context, Index n_tasks, double work) except -1 nogil:
    cdef Job job = Job(task, context)
    if pool.before_blas is not None:
        with gil:
            pool.before_blas()
            pool.before_blas = None
    if not has_buffer.load() and not _map_first_buffers():
        with gil:
            raise MemoryError("The process's memory limit leaves no room for BLAS's buffer.")
    # A helper's first call also allocates for the library's own use, and aborts if that fails.
    return pool.run(_perform, &job, n_tasks, work, 0, n_tasks > 1 and _has_room_for(1))


cdef int _perform(void* job, Index task, char* scratch) except -1 nogil:
    cdef SetThreads set_threads
    enter_blas()
    for set_threads in thread_limits:
        set_threads(1)
    (<Job*>job).task((<Job*>job).context, task, scratch)
    leave_blas()
    return 0


cdef void enter_blas() noexcept nogil:
    cdef int n_others
    while True:
        n_others = n_calls.load()
        if not n_forks.load() and _has_room_for(n_others) and n_calls.compare_exchange_strong(n_others, n_others + 1):
            if not n_forks.load():
                return
            leave_blas()
        yield_processor()


cdef void leave_blas() noexcept nogil:
    n_calls.fetch_sub(1)


cdef bint _has_room_for(int n_buffers) noexcept nogil:
    """Whether twice as many buffers would fit, since other threads go on allocating."""
    return n_buffers == 0 or not has_memory_limit() or can_map(2 * n_buffers * BUFFER_BYTES)


cdef bint _map_first_buffers() except -1 with gil:
    """Return whether there was room. NumPy may have its own copy of BLAS, which callable kernels use."""
    cdef int size = 1
    cdef double one = 1, value = 1
    if not can_map(BUFFER_BYTES):
        return False
    dtrsm("R", "L", "T", "N", &size, &size, &one, &one, &size, &value, &size)
    has_buffer.store(True)
    if can_map(BUFFER_BYTES):
        np.linalg.solve(np.ones((1, 1)), np.ones(1))
    return True


cdef void _before_fork() noexcept nogil:
    n_forks.fetch_add(1)
    while n_calls.load():
        yield_processor()


cdef void _after_fork_in_parent() noexcept nogil:
    n_forks.fetch_sub(1)


cdef void _after_fork_in_child() noexcept nogil:
    n_forks.store(0)
    n_calls.store(0)


pthread_atfork(_before_fork, _after_fork_in_parent, _after_fork_in_child)
_map_first_buffers()
