"""Raw memory: buffers of our own, and checked pointers into arrays.

Typed memoryviews would cost a microsecond each, which shows in a fit of thousands of small problems.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_FillInfo, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
)
from libc.stdlib cimport free, malloc
from libc.string cimport strlen

import numpy as np

from .loops cimport round_up


cdef extern from *:
    """
    #ifndef __SANITIZE_ADDRESS__
    #define __SANITIZE_ADDRESS__ 0
    #endif
    """
    const bint IS_SANITIZED "__SANITIZE_ADDRESS__"

cdef Index CACHE_LINE = 64, HUGE_PAGE = 2 << 20
# The system zeroes each new page, which can take as long as a small fit. So freed buffers of up to this many
# bytes in all are kept for the next.
cdef Index SPARE_BYTES = 64 << 20

spares = []  # the oldest first


@cython.final
@cython.no_gc
cdef class Buffer:
    """Aligned memory that only grows. Growing discards the contents."""

    def __cinit__(self, bint may_grow=True):
        self.may_grow = may_grow

    def __dealloc__(self):
        free(self.allocation)
        _keep_spare(self.array)

    def __getbuffer__(self, Py_buffer* view, int flags):
        """The view is valid until the buffer next grows."""
        PyBuffer_FillInfo(view, self, self.data, self.capacity, False, flags)

    cdef char* reserve(self, Index n_bytes) except NULL nogil:
        cdef char* start = NULL
        if n_bytes <= self.capacity and self.data != NULL:
            return self.data
        free(self.allocation)
        self.allocation = NULL
        self.data = NULL
        # Room to spare saves growing again, but would hide overruns from AddressSanitizer.
        self.capacity = n_bytes + (n_bytes // 2 if self.may_grow and not IS_SANITIZED else 0)
        if n_bytes < HUGE_PAGE // 2 or IS_SANITIZED:
            start = <char*>malloc(self.capacity + CACHE_LINE)
            self.allocation = start
        if start == NULL:
            self.capacity = round_up(self.capacity, HUGE_PAGE)
            start = self._allocate_large(self.capacity)
        self.data = <char*>round_up(<Index>start, CACHE_LINE)
        return self.data

    cdef char* _allocate_large(self, Index n_bytes) except NULL with gil:
        """NumPy asks the system for huge pages, which spares most page faults."""
        _keep_spare(self.array)
        self.array = None
        self.array = _take_array(n_bytes + HUGE_PAGE)
        return <char*>round_up(<Index>address(self.array), HUGE_PAGE)


cdef int _keep_spare(array) except -1:
    if array is None or len(array) > SPARE_BYTES // 2:
        return 0
    with cython.critical_section(spares):
        spares.append(array)
        while sum(map(len, spares)) > SPARE_BYTES:
            del spares[0]
    return 0


cdef _take_array(Index n_bytes):
    cdef Index k
    with cython.critical_section(spares):
        for k in range(len(spares) - 1, -1, -1):
            if len(spares[k]) == n_bytes:
                return spares.pop(k)
    try:
        return np.empty(n_bytes, np.uint8)
    except MemoryError:
        spares.clear()
        return np.empty(n_bytes, np.uint8)


cdef char* address(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef char* start = <char*>view.buf
    PyBuffer_Release(&view)
    return start


cdef char* elements(array, Index n, str kinds, Index itemsize) except? NULL:
    if array is None:
        return NULL
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES | PyBUF_FORMAT)
    cdef char* start = <char*>view.buf
    cdef Py_UCS4 kind = view.format[strlen(view.format) - 1]
    cdef bint fits = (
        view.itemsize == itemsize and view.len == n * itemsize and kind in kinds
        and view.format[0] != b">" and PyBuffer_IsContiguous(&view, b"C")
    )
    PyBuffer_Release(&view)
    if not fits:
        raise ValueError(f"Expected a contiguous array of {n} elements of type {kinds!r}.")
    return start
