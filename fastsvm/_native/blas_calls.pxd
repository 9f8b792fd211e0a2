from .loops cimport Index
from .pool cimport Task, ThreadPool

# `ThreadPool.run` for tasks that call BLAS, and that never raise.
cdef int run_blas(ThreadPool pool, Task task, void* context, Index n_tasks, double work) except -1 nogil
# Around a single call, on a thread that has been through `run_blas`.
cdef void enter_blas() noexcept nogil
cdef void leave_blas() noexcept nogil
