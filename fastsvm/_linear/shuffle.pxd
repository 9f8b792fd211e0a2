from libc.stdint cimport uint64_t

from .._native.loops cimport Index


cdef inline Index random_below(uint64_t* state, Index n) noexcept nogil:
    """The next of a seeded sequence, which is the same on every platform."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return <Index>((state[0] >> 11) * (1.0 / 9007199254740992.0) * n)
