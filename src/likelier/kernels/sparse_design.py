"""Loops over the sparse part of a design, which is in compressed rows."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import kernel


@kernel
def pack_rows(slots: Index, starts: Index, columns: Index) -> None:
    """Compress a table of column numbers, in which a negative number stands for no entry."""
    count = 0
    for i in range(slots.shape[0]):
        for j in range(slots.shape[1]):
            columns[count] = slots[i, j]
            count += slots[i, j] >= 0
        starts[i + 1] = count


@kernel
def add_sparse_gram(
    starts: Index,
    columns: Index,
    values: Array,
    X: Array,
    centre: Array,
    w: Array,
    cross: Array,
    square: Array,
) -> None:
    """Add S' diag(w) [1, X - centre] to `cross`, and the lower half of S' diag(w) S to `square`.

    Each row's columns must rise.
    """
    row = np.ones(X.shape[1] + 1)
    for i in range(len(w)):
        for j in range(X.shape[1]):
            row[j + 1] = X[i, j] - centre[j]
        # With unsigned indices, numba skips its test for negative ones.
        first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        for a in range(first, stop):
            at, factor = np.uint64(columns[a]), w[i] * values[a]
            for j in range(row.size):
                cross[at, j] += factor * row[j]
            for b in range(first, a + np.uint64(1)):
                square[at, np.uint64(columns[b])] += factor * values[b]


@kernel
def add_sparse_quadratic(
    starts: Index, columns: Index, values: Array, matrix: Array, out: Array
) -> None:
    """Add s' M s to each row's entry of `out`."""
    for i in range(len(out)):
        first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        for a in range(first, stop):
            at, total = np.uint64(columns[a]), 0.0
            for b in range(first, stop):
                total += matrix[at, np.uint64(columns[b])] * values[b]
            out[i] += values[a] * total
