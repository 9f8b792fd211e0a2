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


@cython.final
cdef class Buffer:
    """Aligned memory that only grows. Growing discards the contents."""

    def __dealloc__(self):
        free(self.allocation)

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
        self.capacity = n_bytes if IS_SANITIZED else n_bytes + n_bytes // 2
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
        self.array = None
        self.array = np.empty(n_bytes + HUGE_PAGE, np.uint8)
        return <char*>round_up(<Index>address(self.array), HUGE_PAGE)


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
