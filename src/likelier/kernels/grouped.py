"""Sums of rows by group. Unsigned indices spare numba its test for negative ones."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import kernel


@kernel
def copy_rows(X: Array, rows: Index, out: Array) -> None:
    """NumPy's `take` would first copy the whole of a block that is not in row order."""
    if X.strides[0] >= X.strides[1]:
        for i in range(len(rows)):
            row = X[np.uint64(rows[i])]
            for j in range(X.shape[1]):
                out[i, j] = row[j]
    else:
        for j in range(X.shape[1]):
            for i in range(len(rows)):
                out[i, j] = X[np.uint64(rows[i]), j]


@kernel
def sum_columns_by_group(X: Array, groups: Index, w: Array, shift: Array, sums: Array) -> None:
    """Fill `sums` (groups × 4 × columns): the weights of the observed and of the missing cells,
    and the sum and sum of squares about `shift`, in which NaN becomes the group's first value."""
    for i in range(len(X)):
        k, weight = np.uint64(groups[i]), w[i]
        first, seen, absent = shift[k], sums[k, 0], sums[k, 1]
        total, squares = sums[k, 2], sums[k, 3]
        for j in range(X.shape[1]):
            x, middle = np.float64(X[i, j]), first[j]
            middle = middle if middle == middle else x
            z = x - middle if x == x else 0.0
            first[j] = middle
            seen[j] += weight if x == x else 0.0
            absent[j] += 0.0 if x == x else weight
            total[j] += weight * z
            squares[j] += weight * z * z


@kernel
def sum_sparse_by_group(
    starts: Index, columns: Index, values: Array, groups: Index, w: Array, sums: Array
) -> None:
    for i in range(len(w)):
        row, weight = sums[np.uint64(groups[i])], w[i]
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            row[np.uint64(columns[at])] += weight * values[at]


@kernel
def add_sparse_scores(
    starts: Index, columns: Index, values: Array, table: Array, scores: Array
) -> None:
    """Add a CSR matrix times `table` (columns × groups, padded to fours) to groups × rows."""
    flat, width = table.ravel(), np.uint64(table.shape[1])
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for i in range(scores.shape[1]):
        first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        for k in range(0, len(scores), 4):
            a = b = c = d = 0.0
            for at in range(first, stop):
                j, value = np.uint64(columns[at]) * width + np.uint64(k), values[at]
                a, b = a + value * flat[j], b + value * flat[j + one]
                c, d = c + value * flat[j + two], d + value * flat[j + three]
            sums = a, b, c, d
            for lane in range(min(4, len(scores) - k)):
                scores[k + lane, i] += sums[lane]


@kernel
def count_levels_by_group(codes: Index, firsts: Index, groups: Index, w: Array, out: Array) -> None:
    """Column j's levels start at `firsts[j]` in `out` (groups × levels). Negative codes skip."""
    for j in range(codes.shape[1]):
        for i in range(len(w)):
            if codes[i, j] >= 0:
                out[np.uint64(groups[i]), np.uint64(firsts[j] + codes[i, j])] += w[i]


@kernel
def count_levels_by_share(codes: Index, firsts: Index, shares: Array, out: Array) -> None:
    """The same, where each row is shared among the groups. Here `out` is levels × groups."""
    row = np.empty(len(shares))
    for i in range(len(codes)):
        for k in range(len(row)):
            row[k] = shares[k, i]
        for j in range(codes.shape[1]):
            if codes[i, j] >= 0:
                at = np.uint64(firsts[j] + codes[i, j])
                for k in range(len(row)):
                    out[at, k] += row[k]


@kernel
def add_level_scores(codes: Index, firsts: Index, table: Array, scores: Array) -> None:
    """Add each row's entries of `table` (levels × groups) to `scores` (groups × rows)."""
    row = np.empty(len(scores))
    for i in range(len(codes)):
        for k in range(len(row)):
            row[k] = scores[k, i]
        for j in range(codes.shape[1]):
            if codes[i, j] >= 0:
                at = np.uint64(firsts[j] + codes[i, j])
                for k in range(len(row)):
                    row[k] += table[at, k]
        for k in range(len(row)):
            scores[k, i] = row[k]
