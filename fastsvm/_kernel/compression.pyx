"""Dense rows as CSR, some ten times sooner than SciPy finds it."""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from .._native.loops cimport Index, at, count_of, get, put
from .._native.memory cimport address, reals
from .._native.pool cimport ThreadPool

cdef Index TASK_BYTES = 1 << 20


cdef struct Compression:
    const char* source
    bint is_double
    Index n_rows, n_columns, task_rows, n_words
    uint64_t* marks  # for each row, a bit for each cache line that is not all zeros
    Index* starts
    int32_t* columns
    void* values


def compress(X, ThreadPool pool not None):
    """The CSR parts of a C-contiguous float array. Only its lines with a non-zero are read twice."""
    cdef Index n = X.shape[0], d = X.shape[1], row_bytes = d * X.itemsize, n_words = count_of(row_bytes, 64 * 64)
    starts, marks = np.zeros(n + 1, np.intp), np.zeros(n * n_words, np.uint64)
    cdef Compression job = Compression(
        reals(X, n * d), X.itemsize == 8, n, d, 1 + min(TASK_BYTES // row_bytes, 255), n_words,
        <uint64_t*>address(marks), <Index*>address(starts), NULL, NULL,
    )
    with nogil:
        pool.run(_count_some, &job, count_of(n, job.task_rows), 0.5 * n * d, 0)
    np.cumsum(starts, out=starts)
    values, columns = np.empty(starts[n], X.dtype), np.empty(starts[n], np.int32)
    job.columns, job.values = <int32_t*>address(columns), address(values)
    with nogil:
        pool.run(_copy_some, &job, count_of(n, job.task_rows), 5.0 * job.starts[n] + 0.1 * n * d, 4 * (d + 1))
    return values, columns, starts.astype(np.int32) if starts[n] < 2**31 else starts


cdef int _count_some(void* context, Index task, char* scratch) except -1 nogil:
    cdef Compression job = (<Compression*>context)[0]
    cdef Index width = 8 if job.is_double else 16, row, line, k, count
    cdef const char* values
    cdef uint64_t words[8]
    for row in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n_rows)):
        count, values = 0, at(job.source, row * job.n_columns, job.is_double)
        for line in range(count_of(job.n_columns, width)):
            if (line + 1) * width <= job.n_columns:
                memcpy(words, values + 64 * line, 64)
                if not (words[0] | words[1] | words[2] | words[3] | words[4] | words[5] | words[6] | words[7]):
                    continue
            job.marks[row * job.n_words + (line >> 6)] |= <uint64_t>1 << (line & 63)
            for k in range(line * width, min((line + 1) * width, job.n_columns)):
                count += get(values, k, job.is_double) != 0
        job.starts[row + 1] = count
    return 0


cdef int _copy_some(void* context, Index task, char* scratch) except -1 nogil:
    cdef Compression job = (<Compression*>context)[0]
    cdef Index width = 8 if job.is_double else 16, row, line, k, count
    cdef int32_t* found = <int32_t*>scratch
    cdef const char* values
    for row in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n_rows)):
        count, values = 0, at(job.source, row * job.n_columns, job.is_double)
        for line in range(count_of(job.n_columns, width)):
            if job.marks[row * job.n_words + (line >> 6)] >> (line & 63) & 1:
                for k in range(line * width, min((line + 1) * width, job.n_columns)):
                    found[count] = <int32_t>k
                    count += get(values, k, job.is_double) != 0
        for k in range(count):
            job.columns[job.starts[row] + k] = found[k]
            put(job.values, job.starts[row] + k, get(values, found[k], job.is_double), job.is_double)
    return 0
