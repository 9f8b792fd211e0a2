from libc.stdint cimport int64_t

from .slopes cimport MAX_GROUPS


cdef enum Status:  # places in WORDS of report_table.py
    RUNNING, CONVERGED, MAX_ITER, MAX_TIME, CALLBACK, PRECISION_LIMIT, STALLED, UNBOUNDED, IMPRECISE_ALPHA


cdef enum Method:  # likewise
    SMO = 9, NEWTON, COORDINATE


cdef struct Row:  # ROW of report_table.py
    int64_t n_steps
    double violation, primal, dual, gap, seconds
    int64_t n_computed, n_reused, bytes_held, n_moments
    unsigned char status, method, has_primal, has_gap


cdef struct Ending:  # the numbers of a `Result`
    double biases[MAX_GROUPS]
    double squared_norm, noise, tolerance, zero, work
