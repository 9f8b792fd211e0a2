"""Linear scores of sparse rows, at the cost of their non-zeros: the weights are read where they lie."""

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t

import numpy as np

from .._native.loops cimport Index, count_of, get
from .._native.memory cimport address, doubles, elements, reals
from .._native.pool cimport ThreadPool

cdef Index TASK_ROWS = 256


cdef struct Products:
    const char* values
    const char* columns
    const char* starts
    bint is_double, is_wide  # whether the values, and the indices, have 64 bits
    const char* weights
    Index score_stride, column_stride  # of the weights, in bytes
    Index n_rows, n_columns, n_entries, n_scores
    double* out


def sparse_products(X, weights, ThreadPool pool not None):
    """X @ weights.T for float64 weights, or None unless X is plain CSR.

    X needs no checks first, which would take longer than one row's scores. A row with an index out of range
    gets NaN.
    """
    cdef Index n = X.shape[0], n_scores = weights.shape[0]
    cdef Products job
    if X.format != "csr" or X.ndim != 2 or X.shape[1] != weights.shape[1] or n == 0:
        return None
    values, columns, starts = X.data, X.indices, X.indptr
    try:
        job = Products(
            reals(values, len(values)), elements(columns, len(values), "ilq", starts.itemsize),
            elements(starts, n + 1, "ilq", starts.itemsize), values.itemsize == 8, starts.itemsize == 8,
            address(weights), weights.strides[0], weights.strides[1], n, X.shape[1], len(values), n_scores, NULL,
        )
    except ValueError:
        return None
    scores = np.zeros((n, n_scores))
    job.out = doubles(scores, n * n_scores)
    with nogil:
        pool.run(_multiply, &job, count_of(n, TASK_ROWS), (1 + 0.5 * n_scores) * job.n_entries, 0)
    return scores


cdef inline Index _index(const char* array, Index k, bint is_wide) noexcept nogil:
    return (<const int64_t*>array)[k] if is_wide else (<const int32_t*>array)[k]


cdef int _multiply(void* context, Index task, char* scratch) except -1 nogil:
    cdef Products job = (<Products*>context)[0]
    cdef Index row, first, end, k, column, score
    cdef const char* weights
    cdef double* out
    cdef double value
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, job.n_rows)):
        first, end = _index(job.starts, row, job.is_wide), _index(job.starts, row + 1, job.is_wide)
        out = job.out + row * job.n_scores
        if not 0 <= first <= end <= job.n_entries:
            out[0], end = NAN, first
        for k in range(first, end):
            column, value = _index(job.columns, k, job.is_wide), get(job.values, k, job.is_double)
            if not 0 <= column < job.n_columns:
                out[0] = NAN
                break
            weights = job.weights + column * job.column_stride
            for score in range(job.n_scores):
                out[score] += value * (<const double*>(weights + score * job.score_stride))[0]
    return 0
