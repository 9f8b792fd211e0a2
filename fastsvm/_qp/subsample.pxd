from .._native.loops cimport Index


cdef enum:
    SUBSAMPLE_ONE_IN = 8  # enough rows to place the boundary, at a small share of the cost


cdef inline Index subsample_row(Index k) noexcept nogil:
    """One from each run of rows, at a varying place in it, so that no period in the data matters."""
    return k * SUBSAMPLE_ONE_IN + (k * 2654435761LL >> 16) % SUBSAMPLE_ONE_IN
