"""Weighted sums of each column, in the loop order that suits the memory layout.

Both kernels fill `sums` with three rows: the weight of the missing cells, and the sum and the sum
of squares of the other cells about `shift`.
"""

import numpy as np

from likelier.arrays import Array
from likelier.kernels.compile import kernel
from likelier.kernels.loading import prefetch_rows


@kernel
def sum_along_rows(X: Array, w: Array, shift: Array, sums: Array) -> None:
    absent, total, squares = sums[0], sums[1], sums[2]
    for i in range(X.shape[0]):
        weight = w[i]
        prefetch_rows(X, i)
        for j in range(X.shape[1]):
            z = X[i, j] - shift[j]
            absent[j] += 0.0 if z == z else weight
            z = z if z == z else 0.0
            total[j] += weight * z
            squares[j] += weight * z * z


@kernel
def sum_down_columns(X: Array, w: Array, shift: Array, sums: Array) -> None:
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
