cimport cython
from libcpp.atomic cimport atomic

from .loops cimport Index
from .memory cimport Buffer


cdef extern from "team.hpp" namespace "fastsvm" nogil:
    double seconds_now()

    cdef cppclass Team:
        void run(void (*)(void*, Index, int) noexcept nogil, void*, Index, int)
        void dismiss()


# Only a task that runs unshared may raise.
ctypedef int (*Task)(void* context, Index task, char* scratch) except -1 nogil


@cython.final
cdef class Crew:
    cdef Team team
    cdef readonly int n_threads
    cdef atomic[int] offered_threads
    cdef public object heartbeat
    cdef readonly double work
    cdef double foreseen_work, next_heartbeat
    cdef Buffer scratch
    cdef Task task
    cdef void* context
    cdef Index first_task, scratch_stride
    cdef bint has_few_tasks

    cdef void foresee(self, double work) noexcept nogil
    cdef int run(
        self, Task task, void* context, Index n_tasks, double work, Index scratch_bytes, bint shared=*
    ) except -1 nogil
    cdef int spend(self, double work) except -1 nogil
    cdef int _beat(self) except -1 with gil
