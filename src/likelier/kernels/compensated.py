"""Least-squares residuals in twice the working precision (Ogita, Rump and Oishi, 2005).

A number is a pair whose exact sum is its value.
"""

import numba
import numpy as np
from numba.core.types import Type

from likelier.arrays import Array, Index
from likelier.kernels.compile import strict_kernel
from likelier.kernels.simd import Definition, intrinsic

Pair = tuple[float, float]


@intrinsic
def _fused(_context: object, a: Type, b: Type, c: Type) -> Definition:
    """a × b + c, rounded once."""
    return numba.float64(a, b, c), lambda _context, builder, _signature, args: builder.fma(*args)


@strict_kernel
def _add(a: float, b: float) -> Pair:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@strict_kernel
def _add_product(total: Pair, a: Pair, b: Pair) -> Pair:
    product = a[0] * b[0]
    high, low = _add(total[0], product)
    lost: float = _fused(a[0], b[0], -product)
    return high, total[1] + (low + lost + a[0] * b[1] + a[1] * b[0])


@strict_kernel
def add_residual_products(
    X: Array,
    centre: Array,
    starts: Index,
    columns: Index,
    values: Array,
    y: Array,
    w: Array,
    coef: Array,
    out: Array,
) -> float:
    """Add Z' diag(w) (y - Z coef) to `out`, for Z = [1, X - centre, CSR]; return the squared error.

    `coef` and `out` are 2 × the columns of Z: the high parts, and the low.
    """
    p, squares = X.shape[1], 0.0
    high, low = np.ones(p + 1), np.zeros(p + 1)
    for i in range(len(y)):
        for j in range(p):
            high[j + 1], low[j + 1] = _add(X[i, j], -centre[j])
        r = (y[i], 0.0)
        for j in range(p + 1):
            r = _add_product(r, (-high[j], -low[j]), (coef[0, j], coef[1, j]))
        for a in range(starts[i], starts[i + 1]):
            j = p + 1 + columns[a]
            r = _add_product(r, (-values[a], 0.0), (coef[0, j], coef[1, j]))
        r = _add(r[0], r[1])
        squares += w[i] * r[0] * r[0]
        r = _add_product((0.0, 0.0), r, (w[i], 0.0))
        for j in range(p + 1):
            out[0, j], out[1, j] = _add_product((out[0, j], out[1, j]), (high[j], low[j]), r)
        for a in range(starts[i], starts[i + 1]):
            j = p + 1 + columns[a]
            out[0, j], out[1, j] = _add_product((out[0, j], out[1, j]), (values[a], 0.0), r)
    return squares
