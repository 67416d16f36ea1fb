"""The least and the greatest value of each column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likelier.arrays import Array, Matrix

_RUN = 1024
"""NumPy is quick only along runs of about this many cells, so short rows are joined end to end."""


@dataclass(frozen=True, slots=True, eq=False)
class ColumnRanges:
    """NaN where a column has no value, or was not measured, as a sparse one is not."""

    low: Array
    high: Array

    @classmethod
    def of(cls, X: Matrix) -> Self:
        if not isinstance(X, np.ndarray) or not X.size:
            return cls.unknown(X.shape[1])
        return cls(_reduced(np.fmin, X), _reduced(np.fmax, X))

    @classmethod
    def unknown(cls, columns: int) -> Self:
        return cls(*np.full((2, columns), np.nan))

    def merge(self, other: Self) -> Self:
        return type(self)(np.fmin(self.low, other.low), np.fmax(self.high, other.high))


def _reduced(extreme: np.ufunc, X: Array) -> Array:
    rows, columns = X.shape
    if X.flags.c_contiguous and 1 < (joined := _RUN // columns) <= rows // 4:
        whole = rows - rows % joined
        runs = extreme.reduce(X[:whole].reshape(-1, joined * columns))
        X = np.vstack([runs.reshape(joined, columns), X[whole:]])
    return extreme.reduce(X).astype(float, copy=False)
