"""Rows in order of the cells that they lack, so that those alike can share their algebra."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index


class GappedRows(NamedTuple):
    filled: Array
    """Every row, with each missing cell at a centre."""
    rows: Index
    """Those with gaps. Rows that lack the same cells are side by side."""
    gapped: Array
    """Those rows less the centre, with NaN for a missing cell."""

    @classmethod
    def of(cls, X: Array, centre: Array) -> Self:
        absent = np.isnan(filled := np.array(X, np.float64, order="C"))
        patterns = absent.astype(np.float32) @ _pattern_keys(len(centre))
        rows = patterns.nonzero()[0]
        rows = rows[patterns[rows].astype(np.uint32).astype(np.uint16).argsort(kind="stable")]
        gapped, cells = filled.take(rows, axis=0), np.flatnonzero(absent)
        gapped -= centre
        filled.ravel()[cells] = centre[cells % len(centre)]
        return cls(filled, rows, gapped)


@cache
def _pattern_keys(d: int) -> Array:
    """Patterns of gaps seldom share a sum of these, and it costs only time if they do."""
    return np.array([pow(2, j, 65_521) for j in range(d)], np.float32)
