"""Finds the rows that repeat an earlier one, byte for byte."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp
from libcpp.vector cimport vector

import numpy as np

from .._native.loops cimport Index, count_of
from .._native.memory cimport address, indices, reals
from .._native.pool cimport ThreadPool

cdef Index TASK_ROWS = 512
cdef uint64_t MIXER = 0x9E3779B97F4A7C15ULL  # 2⁶⁴ over the golden ratio
cdef Index MOST_PROBES = 64  # so that rows with equal hashes cannot take quadratic time; they stay apart


cdef struct Table:
    Index n_rows, width
    const Index* starts  # of sparse rows; null if they are dense
    const char* arrays[2]  # the values, and the columns of sparse rows
    Index itemsizes[2]
    uint64_t* hashes


def first_copies(X, ThreadPool pool not None):
    """For each row of a contiguous array or of canonical CSR, the number of the first that equals it."""
    cdef Index n = X.shape[0], row, other, _
    cdef bint is_dense = isinstance(X, np.ndarray)
    values, starts = (X, None) if is_dense else (X.data, np.asarray(X.indptr, np.intp))
    hashes, firsts = np.empty(n, np.uint64), np.arange(n, dtype=np.intp)
    cdef Table table = Table(
        n, X.shape[1], indices(starts, n + 1), [reals(values, values.size), NULL], [values.itemsize, 0],
        <uint64_t*>address(hashes),
    )
    if not is_dense:
        table.arrays[1], table.itemsizes[1] = address(X.indices), X.indices.itemsize
    cdef Index* first = indices(firsts, n)
    cdef int bits = (2 * int(n)).bit_length()
    cdef uint64_t slot, mask = (1ULL << bits) - 1
    cdef vector[Index] slots
    cdef double work = 5.0 * n + 0.1 * values.nbytes
    with nogil:
        pool.run(_hash_some, &table, count_of(n, TASK_ROWS), work, 0)
        slots.resize(mask + 1, -1)
        for row in range(n):
            slot = table.hashes[row] >> (64 - bits)
            for _ in range(MOST_PROBES):
                other = slots[slot]
                if other < 0 or table.hashes[other] == table.hashes[row] and _are_equal(&table, row, other):
                    slots[slot] = first[row] = row if other < 0 else other
                    break
                slot = (slot + 1) & mask
    return firsts


cdef inline Index _start(const Table* table, Index row) noexcept nogil:
    return table.starts[row] if table.starts else row * table.width


cdef bint _are_equal(const Table* table, Index a, Index b) noexcept nogil:
    cdef Index n = _start(table, a + 1) - _start(table, a), size
    cdef bint are_equal = n == _start(table, b + 1) - _start(table, b)
    cdef int k
    for k in range(2 if table.starts else 1):
        size = table.itemsizes[k]
        are_equal = are_equal and not memcmp(
            table.arrays[k] + size * _start(table, a), table.arrays[k] + size * _start(table, b), size * n
        )
    return are_equal


cdef int _hash_some(void* context, Index task, char* scratch) except -1 nogil:
    cdef const Table* table = <Table*>context
    cdef const uint32_t* words
    cdef uint64_t total, term
    cdef Index row, k
    cdef int part
    for row in range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, table.n_rows)):
        total = 0
        for part in range(2 if table.starts else 1):
            words = <const uint32_t*>(table.arrays[part] + table.itemsizes[part] * _start(table, row))
            # Each word is mixed with its place on its own, so that none waits for the last.
            for k in range((_start(table, row + 1) - _start(table, row)) * table.itemsizes[part] // 4):
                term = (words[k] + (<uint64_t>k << 32)) * MIXER
                total += (term ^ (term >> 32)) * MIXER
        table.hashes[row] = (total ^ (total >> 32)) * MIXER
    return 0
