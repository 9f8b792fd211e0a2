"""Chooses the instruction set of the vector loops, once, at import."""

import os

cdef const Loops* tables = NULL


cdef const Loops* loops(bint is_float64) noexcept nogil:
    return tables + (1 if is_float64 else 0)


cdef int _best_level(tuple names) except -1:
    cap = os.environ.get("FASTSVM_SIMD") or names[len(names) - 1]
    if cap not in names:
        raise ValueError(f"FASTSVM_SIMD must be one of {', '.join(names)}; got {cap!r}.")
    cdef int level = names.index(cap)
    while loops_at_level(level) == NULL:
        level -= 1
    return level


cdef tuple NAMES = ("baseline", "avx2", "avx512")
cdef int chosen = _best_level(NAMES)
tables = loops_at_level(chosen)

INSTRUCTION_SET = NAMES[chosen]
AVAILABLE_SETS = tuple([name for k, name in enumerate(NAMES) if loops_at_level(k) != NULL])
