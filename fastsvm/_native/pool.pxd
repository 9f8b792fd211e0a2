cimport cython
from libcpp.atomic cimport atomic

from .loops cimport Index
from .memory cimport Buffer


cdef extern from "threads.hpp" namespace "fastsvm" nogil:
    double seconds_now()

    cdef cppclass Threads:
        void run(void (*)(void*, Index, int) noexcept nogil, void*, Index, int)
        void stop_threads()


# Only a task that runs unshared may raise.
ctypedef int (*Task)(void* context, Index task, char* scratch) except -1 nogil


@cython.final
cdef class ThreadPool:
    cdef Threads threads
    cdef readonly int n_threads
    cdef atomic[int] offered_threads
    cdef public object heartbeat, before_blas
    cdef readonly double work
    cdef double expected_work, next_look, next_heartbeat
    cdef Buffer scratch
    cdef Task task
    cdef void* context
    cdef Index first_task, scratch_stride
    cdef bint has_few_tasks

    cdef void expect_work(self, double work) noexcept nogil
    cdef int run(
        self, Task task, void* context, Index n_tasks, double work, Index scratch_bytes, bint shared=*
    ) except -1 nogil
    cdef int count_work(self, double work) except -1 nogil
    cdef int _beat(self) except -1 with gil
