cimport cython

from .loops cimport Index


@cython.final
@cython.no_gc
cdef class Buffer:
    cdef void* allocation
    cdef object array
    cdef char* data
    cdef Index capacity
    cdef bint may_grow

    cdef char* reserve(self, Index n_bytes) except NULL nogil
    cdef char* _allocate_large(self, Index n_bytes) except NULL with gil


# Where an array's elements start. The caller keeps the array alive.
cdef char* address(array) except? NULL
# The same for a contiguous array, after checking its type and that it has n elements. None is null.
cdef char* elements(array, Index n, str kinds, Index itemsize) except? NULL


cdef inline double* doubles(array, Index n) except? NULL:
    return <double*>elements(array, n, "d", 8)


cdef inline Index* indices(array, Index n) except? NULL:
    return <Index*>elements(array, n, "lqn", sizeof(Index))


cdef inline char* reals(array, Index n) except? NULL:
    return elements(array, n, "fd", array.itemsize)
