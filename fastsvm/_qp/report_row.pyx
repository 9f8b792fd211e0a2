"""One problem's report, as compiled code writes it."""

import numpy as np

from .._native.loops cimport Index
from .._native.memory cimport address

from .report_table import ROW

assert ROW.itemsize == sizeof(Row)


def summarise(rows):
    """One row with the sums of some, or the worst of them."""
    rows, summary = np.ascontiguousarray(rows), np.zeros(1, ROW)
    cdef const Row* each = <Row*>address(rows)
    cdef Row* total = <Row*>address(summary)
    cdef Row worst = each[0]
    cdef bint has_failed
    cdef Index k
    total.has_gap, total.n_moments = True, -1
    for k in range(len(rows)):
        has_failed = each[k].status != CONVERGED
        if has_failed if has_failed != (worst.status != CONVERGED) else each[k].violation > worst.violation:
            worst = each[k]
        total.n_steps += each[k].n_steps
        total.n_computed += each[k].n_computed
        total.n_reused += each[k].n_reused
        total.dual += each[k].dual
        total.gap += each[k].gap
        total.has_gap &= each[k].has_gap
        total.violation = max(each[k].violation, total.violation)
        total.bytes_held = max(total.bytes_held, each[k].bytes_held)
    total.status, total.method = worst.status, worst.method
    total.primal, total.has_primal = total.dual + total.gap, total.has_gap
    return summary
