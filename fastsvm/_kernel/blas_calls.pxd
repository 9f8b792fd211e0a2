from .crew cimport Crew, Task
from .loops cimport Index


# `Crew.run` for tasks that call BLAS, and that never raise.
cdef int run_blas(Crew crew, Task task, void* context, Index n_tasks, double work) except -1 nogil
# Around a single call, on a thread that has been through `run_blas`.
cdef void enter_blas() noexcept nogil
cdef void leave_blas() noexcept nogil
