"""The least and the greatest value of each column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likelier.arrays import Array


@dataclass(frozen=True, slots=True, eq=False)
class ColumnRanges:
    """NaN where a column has no value, or was not measured, as a sparse one is not."""

    low: Array
    high: Array

    @classmethod
    def unknown(cls, columns: int) -> Self:
        return cls(*np.full((2, columns), np.nan))

    def merge(self, other: Self) -> Self:
        return type(self)(np.fmin(self.low, other.low), np.fmax(self.high, other.high))
