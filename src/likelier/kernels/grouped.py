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
def deal_rows(X: Array, groups: Index, w: Array, ends: Index, out: Array, weights: Array) -> None:
    """Copy rows and their weights in order of group, reading memory straight through.

    `ends` comes in as where each group starts, and goes out as where it ends.
    """
    for i in range(len(X)):
        at = np.uint64(ends[np.uint64(groups[i])])
        ends[np.uint64(groups[i])] += 1
        row, place, weights[at] = X[i], out[at], w[i]
        for j in range(len(row)):
            place[j] = row[j]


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


def in_fours(table: Array) -> Array:
    """Groups × terms, as terms × fours × 4. Four groups' sums then stay in registers."""
    padded = np.zeros((table.shape[1], -(-len(table) // 4) * 4))
    padded[:, : len(table)] = table.T
    return padded.reshape(len(padded), -1, 4)


Four = tuple[float, float, float, float]


@kernel
def _plus(sums: Four, factor: float, fours: Array, term: int, four: int) -> Four:
    j, k = np.uint64(term), np.uint64(four)
    a, b, c, d = fours[j, k, 0], fours[j, k, 1], fours[j, k, 2], fours[j, k, 3]
    return sums[0] + factor * a, sums[1] + factor * b, sums[2] + factor * c, sums[3] + factor * d


@kernel
def add_level_scores(codes: Index, firsts: Index, fours: Array, scores: Array) -> None:
    """Add the entries of each row's levels to `scores` (groups × rows)."""
    for i in range(len(codes)):
        for four in range(fours.shape[1]):
            sums = 0.0, 0.0, 0.0, 0.0
            for j in range(codes.shape[1]):
                if codes[i, j] >= 0:
                    sums = _plus(sums, 1.0, fours, firsts[j] + codes[i, j], four)
            for lane in range(min(4, len(scores) - 4 * four)):
                scores[4 * four + lane, i] += sums[lane]


@kernel
def add_sparse_scores(
    starts: Index, columns: Index, values: Array, fours: Array, scores: Array
) -> None:
    """Add a CSR matrix's product with a table to `scores` (groups × rows)."""
    for i in range(scores.shape[1]):
        for four in range(fours.shape[1]):
            sums = 0.0, 0.0, 0.0, 0.0
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                sums = _plus(sums, values[at], fours, columns[at], four)
            for lane in range(min(4, len(scores) - 4 * four)):
                scores[4 * four + lane, i] += sums[lane]
