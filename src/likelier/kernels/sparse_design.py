"""Loops over the sparse part of a design, which is in compressed rows."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import bare_kernel, kernel
from likelier.kernels.simd import add_four
from likelier.kernels.small import unless_small


def _pack_few(slots: Index, starts: Index, columns: Index) -> None:
    (filled := slots >= 0).sum(axis=1).cumsum(out=starts[1:])
    columns[: starts[-1]] = slots[filled]


@unless_small(_pack_few)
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
def split_rows(
    starts: Index,
    columns: Index,
    values: Array,
    rows: Index,
    group: Index,
    slot: Index,
    places: Index,
    width: int,
    blocks: Array,
    border_values: Array,
    border_columns: Index,
    border_starts: Index,
) -> None:
    """Share out the entries of some `rows` between their groups' blocks and a border of `width`.

    A column's place is ~slot if it is in a block, and past the border if it is to be left out.
    """
    count = 0
    for i in range(len(rows)):
        for a in range(starts[rows[i]], starts[rows[i] + 1]):
            place = places[columns[a]]
            if place < 0:
                blocks[group[i], slot[i], ~place] += values[a]
            elif place < width:
                border_columns[count], border_values[count] = place, values[a]
                count += 1
        border_starts[i + 1] = count


@bare_kernel
def add_weighted_rows(starts: Index, columns: Index, values: Array, w: Array, sums: Array) -> None:
    """Add w S to `sums`. SciPy would first build a transpose, and hold Python's lock to do so."""
    for i in range(len(w)):
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            sums[np.uint64(columns[a])] += w[i] * values[a]


@kernel
def add_sparse_gram(
    starts: Index,
    columns: Index,
    values: Array,
    runs: int,
    X: Array,
    centre: Array,
    w: Array,
    cross: Array,
    square: Array,
) -> None:
    """Add S' diag(w) [1, X - centre] to `cross`, and the upper half of S' diag(w) S to `square`.

    Each row's columns must rise. Its last `runs` of four are left to `add_run_gram`.
    """
    row = np.ones(X.shape[1] + 1)
    for i in range(len(w)):
        for j in range(X.shape[1]):
            row[j + 1] = X[i, j] - centre[j]
        # With unsigned indices, numba skips its test for negative ones.
        first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1] - 4 * runs)
        for a in range(first, stop):
            at, factor = np.uint64(columns[a]), w[i] * values[a]
            for j in range(row.size):
                cross[at, j] += factor * row[j]
            for b in range(a, stop):
                square[at, np.uint64(columns[b])] += factor * values[b]


@kernel
def add_column_sums(
    starts: Index, columns: Index, values: Array, X: Array, centre: Array, w: Array, sums: Array
) -> int:
    """Add S' diag(w) [1, X - centre] to `sums`, and last, the diagonal of S' diag(w) S.

    Returns the most entries that any row has.
    """
    count, widest = X.shape[1], 0
    for i in range(len(w)):
        widest = max(widest, starts[i + 1] - starts[i])
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            at, factor = np.uint64(columns[a]), w[i] * values[a]
            sums[at, 0] += factor
            for j in range(count):
                sums[at, j + 1] += factor * (X[i, j] - centre[j])
            sums[at, count + 1] += factor * values[a]
    return widest


@kernel
def add_run_gram(
    starts: Index,
    columns: Index,
    values: Array,
    runs: int,
    X: Array,
    centre: Array,
    w: Array,
    cross: Array,
    square: Array,
) -> None:
    """The same for the `runs` of four neighbouring columns in which each row ends, four at a time.

    Here `cross` is transposed, and some cells below the diagonal of `square` are spoilt.
    """
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    for i in range(len(w)):
        first, stop, weight = np.uint64(starts[i]), np.uint64(starts[i + 1]), w[i]
        tail = stop - four * np.uint64(runs)
        for b in range(tail, stop, four):
            to = columns[b]
            run = (
                weight * values[b],
                weight * values[b + one],
                weight * values[b + two],
                weight * values[b + three],
            )
            add_four(cross, 0, to, 1.0, run)
            for j in range(X.shape[1]):
                add_four(cross, j + 1, to, X[i, j] - centre[j], run)
            for a in range(first, tail):
                add_four(square, columns[a], to, values[a], run)
            for a in range(tail, b + one, four):
                at = columns[a]
                for r in range(4):
                    add_four(square, at + r, to, values[a + np.uint64(r)], run)


@kernel
def add_sparse_quadratic(
    starts: Index, columns: Index, values: Array, matrix: Array, out: Array
) -> None:
    """Add s' M s to each row's entry of `out`, where M is symmetric."""
    for i in range(len(out)):
        first, stop, form = np.uint64(starts[i]), np.uint64(starts[i + 1]), 0.0
        for a in range(first, stop):
            at, total = np.uint64(columns[a]), 0.0
            for b in range(first, a):
                total += matrix[at, np.uint64(columns[b])] * values[b]
            form += values[a] * (2 * total + matrix[at, at] * values[a])
        out[i] += form


@kernel
def add_loaded_quadratic(
    starts: Index,
    columns: Index,
    values: Array,
    loading_starts: Index,
    loading_columns: Index,
    loadings: Array,
    own: Array,
    matrix: Array,
    out: Array,
) -> None:
    """Add s' F M F' s to each row's entry of `out`, where F is sparse and `own` is diag(F M F').

    A row's heaviest column, its level of the largest category, costs only its cross terms.
    """
    total, used = np.zeros(len(matrix)), np.empty(len(matrix), np.uint64)
    seen = np.full(len(matrix), -1)
    for i in range(len(out)):
        heaviest, most, count = int(starts[i]), -1, 0
        for a in range(starts[i], starts[i + 1]):
            size = int(loading_starts[columns[a] + 1] - loading_starts[columns[a]])
            if size > most:
                heaviest, most = a, size
        if most < 0:
            continue
        for a in range(starts[i], starts[i + 1]):
            if a != heaviest:
                for b in range(loading_starts[columns[a]], loading_starts[columns[a] + 1]):
                    at = np.uint64(loading_columns[b])
                    if seen[at] != i:
                        seen[at], total[at], used[count] = i, 0.0, at
                        count += 1
                    total[at] += values[a] * loadings[b]
        column, value = columns[heaviest], values[heaviest]
        form = value * value * own[column]
        for k in range(count):
            row, cross, within = matrix[used[k]], 0.0, 0.0
            for b in range(
                np.uint64(loading_starts[column]), np.uint64(loading_starts[column + 1])
            ):
                cross += row[np.uint64(loading_columns[b])] * loadings[b]
            for j in range(count):
                within += row[used[j]] * total[used[j]]
            form += total[used[k]] * (2 * value * cross + within)
        out[i] += form
