"""Sums of rows by group. With unsigned indices, numba skips its test for negative ones."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import bare_kernel, kernel
from likelier.kernels.loading import aligned_zeros
from likelier.kernels.simd import CACHE_LINE, WIDTH, load, plus_times, prefetch, repeated, store
from likelier.kernels.small import is_small, unless_small

_BYTES_AHEAD = 8192
"""Two pages, since the processor's own prefetching stops at the end of each page."""


def _copy_few(X: Array, rows: Index, out: Array) -> None:
    out[:] = X[rows]


@unless_small(_copy_few)
@kernel
def copy_rows(X: Array, rows: Index, out: Array) -> None:
    """Copy some rows. NumPy's `take` would first copy all of a block that is not C-ordered."""
    if X.strides[0] >= X.strides[1]:
        for i in range(len(rows)):
            row = X[np.uint64(rows[i])]
            for j in range(X.shape[1]):
                out[i, j] = row[j]
    else:
        for j in range(X.shape[1]):
            for i in range(len(rows)):
                out[i, j] = X[np.uint64(rows[i]), j]


@bare_kernel
def deal_rows(X: Array, groups: Index, w: Array, ends: Index, out: Array, weights: Array) -> None:
    """Copy rows and their weights in order of group, reading memory straight through.

    `ends` comes in as where each group starts, and goes out as where it ends.
    """
    for i in range(len(X)):
        at = np.uint64(ends[np.uint64(groups[i])])
        ends[np.uint64(groups[i])] += 1
        row, place, weights[at] = X[i], out[at], w[i]
        for line in range(0, min(X.strides[0], X.shape[1] * X.itemsize), CACHE_LINE):
            prefetch(np.int64(X.ctypes.data) + i * X.strides[0] + _BYTES_AHEAD + line)
        for j in range(len(row)):
            place[j] = row[j]


@bare_kernel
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


@bare_kernel
def sum_sparse_by_group(
    starts: Index, columns: Index, values: Array, groups: Index, w: Array, sums: Array
) -> None:
    for i in range(len(w)):
        row, weight = sums[np.uint64(groups[i])], w[i]
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            row[np.uint64(columns[at])] += weight * values[at]


@bare_kernel
def count_levels_by_group(codes: Index, firsts: Index, groups: Index, w: Array, out: Array) -> None:
    """Column j's levels start at `firsts[j]` in `out` (groups × levels). Negative codes skip."""
    for j in range(codes.shape[1]):
        for i in range(len(w)):
            if codes[i, j] >= 0:
                out[np.uint64(groups[i]), np.uint64(firsts[j] + codes[i, j])] += w[i]


def count_levels_softly(codes: Index, firsts: Index, responsibilities: Array, out: Array) -> None:
    """Count levels where each row is shared among the groups. `out` has `by_term`'s layout."""
    if not is_small(len(codes) * len(out) // WIDTH):
        return _count_levels_softly(codes, firsts, responsibilities, out)
    # Missing cells go to a spare last row.
    indicators = np.zeros((len(out) + 1, len(codes)))
    indicators[np.where(codes < 0, -1, firsts[:-1] + codes), np.arange(len(codes))[:, None]] = 1
    out[:, : len(responsibilities)] += indicators[:-1] @ responsibilities.T
    return None


@kernel
def _count_levels_softly(codes: Index, firsts: Index, responsibilities: Array, out: Array) -> None:
    row, one = np.zeros((1, out.shape[1])), repeated(1.0)
    for i in range(len(codes)):
        for k in range(len(responsibilities)):
            row[0, k] = responsibilities[k, i]
        for k in range(0, len(responsibilities), WIDTH):
            own = load(row, 0, k)
            for j in range(codes.shape[1]):
                if codes[i, j] >= 0:
                    level = firsts[j] + codes[i, j]
                    store(out, level, k, plus_times(load(out, level, k), one, own))


def by_term(table: Array) -> Array:
    """Transpose groups × terms to terms × groups, and pad each row to whole vectors."""
    padded = aligned_zeros(table.shape[1], -(-len(table) // WIDTH) * WIDTH)
    padded[:, : len(table)] = table.T
    return padded


def _score_few_levels(codes: Index, firsts: Index, table: Array, scores: Array) -> None:
    entries = table.take(firsts[:-1, None] + np.maximum(codes.T, 0), axis=0)
    entries[codes.T < 0] = 0
    scores += entries.sum(axis=0).T[: len(scores)]


@unless_small(_score_few_levels)
@kernel
def add_level_scores(codes: Index, firsts: Index, table: Array, scores: Array) -> None:
    """Add the entries of each row's levels to `scores` (groups × rows). `table` is `by_term`."""
    row, one = np.empty((1, table.shape[1])), repeated(1.0)
    for i in range(len(codes)):
        for k in range(0, len(scores), WIDTH):
            sums = repeated(0.0)
            for j in range(codes.shape[1]):
                if codes[i, j] >= 0:
                    sums = plus_times(sums, one, load(table, firsts[j] + codes[i, j], k))
            store(row, 0, k, sums)
        for k in range(len(scores)):
            scores[k, i] += row[0, k]


@kernel
def add_sparse_scores(
    starts: Index, columns: Index, values: Array, table: Array, scores: Array
) -> None:
    """Add a CSR matrix's product with a table that is `by_term` to `scores` (groups × rows)."""
    row = np.empty((1, table.shape[1]))
    for i in range(scores.shape[1]):
        for k in range(0, len(scores), WIDTH):
            sums = repeated(0.0)
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                sums = plus_times(sums, repeated(values[at]), load(table, columns[at], k))
            store(row, 0, k, sums)
        for k in range(len(scores)):
            scores[k, i] += row[0, k]
