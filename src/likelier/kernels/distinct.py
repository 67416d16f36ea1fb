"""Which rows are the same as an earlier one, found with a hash table."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import bare_kernel, inlined_kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2^64 over the golden ratio, whose multiples spread evenly (Knuth's multiplicative hashing)."""


@inlined_kernel
def _mixed(state: np.uint64, value: float) -> np.uint64:
    state = (state ^ np.float64(value).view(np.uint64)) * _GOLDEN
    return state ^ (state >> np.uint64(32))


@bare_kernel
def number_distinct(
    X: Array,
    starts: Index,
    columns: Index,
    values: Array,
    table: Index,
    firsts: Index,
    numbers: Index,
) -> int:
    """Number the distinct rows of [X, CSR] as they first appear, and list those rows in `firsts`.

    Returns their count, or -1 as soon as `firsts` is too short. `table` starts as -1 throughout,
    and its length is a power of two above that of `firsts`.
    """
    count, mask = 0, np.uint64(len(table) - 1)
    for i in range(len(X)):
        state, start, stop = np.uint64(0), np.uint64(starts[i]), np.uint64(starts[i + 1])
        for j in range(X.shape[1]):
            state = _mixed(state, X[i, j])
        for a in range(start, stop):
            state = _mixed(state, values[a] + np.pi * columns[a])
        slot = _mixed(state, 0.0) & mask
        while table[slot] >= 0:
            other = np.uint64(firsts[np.uint32(table[slot])])
            theirs = np.uint64(starts[other])
            if np.uint64(starts[other + np.uint64(1)]) - theirs == stop - start:
                differences = 0
                for j in range(X.shape[1]):
                    differences += X[i, j] != X[other, j]
                for a in range(start, stop):
                    b = theirs + (a - start)
                    differences += (columns[a] != columns[b]) | (values[a] != values[b])
                if not differences:
                    break
            slot = (slot + np.uint64(1)) & mask
        if table[slot] < 0:
            if count == len(firsts):
                return -1
            table[slot], firsts[count] = count, i
            count += 1
        numbers[i] = table[slot]
    return count
