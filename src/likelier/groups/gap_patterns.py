"""Rows in order of the cells that they lack, so that those alike can share their algebra."""

from functools import cache

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.conditional import are_few

_FEW_PRODUCTS = 30_000
"""So many products of two cells cost about as much as the calls that set some rows apart."""


def split_by_gaps(X: Array) -> tuple[Index, Index]:
    """The complete rows, if they are worth calls of their own; and the others, with those
    that lack the same cells side by side."""
    patterns = np.isnan(X) @ _pattern_keys(X.shape[1])
    whole = ~np.isnan(X @ np.ones(X.shape[1], X.dtype))
    count, d = int(np.count_nonzero(whole)), X.shape[1]
    whole &= count * d**2 > _FEW_PRODUCTS or are_few(len(X) - count, d)
    others = (~whole).nonzero()[0]
    return whole.nonzero()[0], others[patterns[others].argsort(kind="stable")]


@cache
def _pattern_keys(d: int) -> Index:
    """Patterns of gaps seldom share a sum of these, and it costs only time if they do."""
    return np.array([pow(2, j, 65_521) for j in range(d)], np.uint16)
