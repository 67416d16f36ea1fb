"""Weighted sums of each column, dense or sparse, and the extremes that the same pass finds."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import kernel
from likelier.kernels.simd import (
    WIDTH,
    greater,
    lesser,
    load,
    plus_times,
    prefetch,
    repeated,
    store,
)
from likelier.kernels.small import is_small, unless_small

_TILE = 32
"""Rows at a time, so that they stay in cache while each strip of columns is summed."""


def summed_rows(w: Array, X: Array) -> Array:
    """w @ X, without holding Python's lock, as `@` does wherever the result has few entries."""
    if X.flags.forc:
        return np.asarray(np.dot(w, X))
    # `dot` would copy some rows of a frame's columns.
    if is_small(X.size) or w.size > len(X) or X.strides[0] != X.itemsize:
        return w @ X
    _dot_columns(X, w.ravel(), sums := np.empty(X.shape[1]))
    return sums.reshape(*w.shape[:-1], -1)


@kernel
def _dot_columns(X: Array, w: Array, sums: Array) -> None:
    for j in range(X.shape[1]):
        column, total = np.ascontiguousarray(X[:, j]), 0.0
        for i in range(column.size):
            total += w[i] * column[i]
        sums[j] = total


def _sum_few(X: Array, w: Array, shift: Array, sums: Array) -> None:
    z = np.array(X.T, float, order="C")
    np.fmin.reduce(z, 1, out=sums[3], initial=np.inf)
    np.fmax.reduce(z, 1, out=sums[4], initial=-np.inf)
    z -= shift[:, None]
    if np.count_nonzero(absent := np.isnan(z)):
        sums[0], z[absent] = absent @ w, 0
    sums[1], sums[2] = z.dot(w), (z * z).dot(w)


@unless_small(_sum_few)
@kernel
def sum_down_columns(X: Array, w: Array, shift: Array, sums: Array) -> None:
    """Fill `sums` with five rows: the weight of the missing cells; the sum and the sum of squares
    of the other cells about `shift`; and the least and the greatest of those."""
    ends = np.empty((2, WIDTH))
    for j in range(X.shape[1]):
        column = np.ascontiguousarray(X[:, j])
        absent = total = squares = 0.0
        for i in range(column.size):
            z = column[i] - shift[j]
            absent += 0.0 if z == z else w[i]
            z = z if z == z else 0.0
            total += w[i] * z
            squares += w[i] * z * z
        sums[0, j], sums[1, j], sums[2, j] = absent, total, squares
        low, high, whole = repeated(np.inf), repeated(-np.inf), column.size - column.size % WIDTH
        for i in range(0, whole, WIDTH):
            low, high = lesser(low, load(column, i, 0)), greater(high, load(column, i, 0))
        for i in range(whole, column.size):
            low, high = lesser(low, repeated(column[i])), greater(high, repeated(column[i]))
        store(ends, 0, 0, low)
        store(ends, 1, 0, high)
        sums[3, j], sums[4, j] = np.inf, -np.inf
        for lane in range(WIDTH):
            sums[3, j], sums[4, j] = min(sums[3, j], ends[0, lane]), max(sums[4, j], ends[1, lane])


@unless_small(_sum_few)
@kernel
def sum_along_rows(X: Array, w: Array, shift: Array, sums: Array) -> None:
    """`sum_down_columns` for contiguous rows of `WIDTH` cells or more. A NaN makes its sums NaN."""
    (n, d), zero, minus = X.shape, repeated(0.0), repeated(-1.0)
    # The last strip of columns overlaps the one before, so each has sums of its own.
    strips, middle = np.zeros((-(-d // WIDTH), 4 * WIDTH)), shift.reshape(1, d)
    for s in range(len(strips)):
        store(strips, s, 2 * WIDTH, repeated(np.inf))
        store(strips, s, 3 * WIDTH, repeated(-np.inf))
    for start in range(0, n, _TILE):
        for s in range(len(strips)):
            j = min(s * WIDTH, d - WIDTH)
            total, squares = load(strips, s, 0), load(strips, s, WIDTH)
            low, high = load(strips, s, 2 * WIDTH), load(strips, s, 3 * WIDTH)
            for i in range(start, min(start + _TILE, n)):
                prefetch(np.int64(X.ctypes.data) + (i + _TILE) * X.strides[0] + j * X.itemsize)
                x = load(X, i, j)
                low, high = lesser(low, x), greater(high, x)
                z = plus_times(x, minus, load(middle, 0, j))
                weighted = plus_times(zero, z, repeated(w[np.uint64(i)]))
                total = plus_times(total, weighted, repeated(1.0))
                squares = plus_times(squares, weighted, z)
            store(strips, s, 0, total)
            store(strips, s, WIDTH, squares)
            store(strips, s, 2 * WIDTH, low)
            store(strips, s, 3 * WIDTH, high)
    for s in range(len(strips)):
        j = min(s * WIDTH, d - WIDTH)
        for row in range(4):
            store(sums, 1 + row, j, load(strips, s, row * WIDTH))


@kernel
def sum_entries(starts: Index, columns: Index, values: Array, w: Array, sums: Array) -> None:
    """Add each column's sum and sum of squares to its row of `sums`."""
    for i in range(len(w)):
        for at in range(starts[i], starts[i + 1]):
            weighted = w[i] * values[at]
            sums[columns[at], 0] += weighted
            sums[columns[at], 1] += weighted * values[at]


def _total_few(codes: Index, w: Array, totals: Array) -> None:
    totals += np.bincount(codes + 1, w, len(totals))


@unless_small(_total_few)
@kernel
def total_by_code(codes: Index, w: Array, totals: Array) -> None:
    """Add each row's weight to `totals` at its code plus one, so that -1 comes first."""
    for i in range(len(codes)):
        totals[np.uint32(codes[i] + 1)] += w[i]
