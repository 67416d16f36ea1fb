"""Weighted sums of each column, dense or sparse."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import kernel
from likelier.kernels.simd import WIDTH, load, plus_times, prefetch, repeated, store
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
    z = np.subtract(X.T, shift[:, None], order="C")
    z[absent := np.isnan(z)] = 0
    sums[:] = absent @ w, z @ w, (z * z) @ w


@unless_small(_sum_few)
@kernel
def sum_down_columns(X: Array, w: Array, shift: Array, sums: Array) -> None:
    """Fill `sums` with three rows: the weight of the missing cells, and the sum and the sum of
    squares of the other cells about `shift`."""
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


@unless_small(_sum_few)
@kernel
def sum_along_rows(X: Array, w: Array, shift: Array, sums: Array) -> None:
    """`sum_down_columns` for contiguous rows of `WIDTH` cells or more. A NaN makes its sums NaN."""
    (n, d), zero, minus = X.shape, repeated(0.0), repeated(-1.0)
    # The last strip of columns overlaps the one before, so each has sums of its own.
    strips, middle = np.zeros((-(-d // WIDTH), 2 * WIDTH)), shift.reshape(1, d)
    for start in range(0, n, _TILE):
        for s in range(len(strips)):
            j = min(s * WIDTH, d - WIDTH)
            total, squares = load(strips, s, 0), load(strips, s, WIDTH)
            for i in range(start, min(start + _TILE, n)):
                prefetch(np.int64(X.ctypes.data) + (i + _TILE) * X.strides[0] + j * X.itemsize)
                z = plus_times(load(X, i, j), minus, load(middle, 0, j))
                weighted = plus_times(zero, z, repeated(w[np.uint64(i)]))
                total = plus_times(total, weighted, repeated(1.0))
                squares = plus_times(squares, weighted, z)
            store(strips, s, 0, total)
            store(strips, s, WIDTH, squares)
    for s in range(len(strips)):
        j = min(s * WIDTH, d - WIDTH)
        store(sums, 1, j, load(strips, s, 0))
        store(sums, 2, j, load(strips, s, WIDTH))


@kernel
def sum_entries(starts: Index, columns: Index, values: Array, w: Array, sums: Array) -> None:
    """Add each column's sum and sum of squares to its row of `sums`."""
    for i in range(len(w)):
        for at in range(starts[i], starts[i + 1]):
            weighted = w[i] * values[at]
            sums[columns[at], 0] += weighted
            sums[columns[at], 1] += weighted * values[at]
