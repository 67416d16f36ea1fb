"""The mean and spread of each column on its own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likelier.arrays import Array, Matrix
from likelier.data.column_ranges import ColumnRanges
from likelier.kernels.column_sums import sum_along_rows, sum_down_columns, sum_entries
from likelier.kernels.simd import WIDTH


@dataclass(frozen=True, slots=True, eq=False)
class ColumnMoments:
    """Each column's observed cells. A constant column has a scatter of exactly zero."""

    weight: Array
    mean: Array
    scatter: Array
    absent: Array
    """The weight of the missing cells."""

    @classmethod
    def of(cls, X: Matrix, w: Array) -> Self:
        """`X` is dense or CSR. An infinite or huge cell makes its column's scatter not finite."""
        return cls.with_ranges(X, w)[0]

    @classmethod
    def with_ranges(cls, X: Matrix, w: Array) -> tuple[Self, ColumnRanges]:
        sums = np.zeros((5, X.shape[1]))
        if isinstance(X, np.ndarray):
            shift = _first_observed(X)
            if by_rows := X.flags.c_contiguous and X.shape[1] >= WIDTH:
                sum_along_rows(X, w, shift, sums)
            if not by_rows or np.isnan(sums).any():
                sum_down_columns(X, w, shift, sums)
        else:
            shift, pairs = np.zeros(X.shape[1]), np.zeros((X.shape[1], 2))
            sum_entries(X.indptr, X.indices, X.data, w, pairs)
            sums[1:3], sums[3:] = pairs.T, np.nan
        absent, total, squares, low, high = sums
        sums[3:, low > high] = np.nan
        weight = w.sum() - absent
        if absent.any():
            weight = w @ ~np.isnan(X)
        return cls.from_sums(weight, absent, total, squares, shift), ColumnRanges(low, high)

    @classmethod
    def from_sums(
        cls, weight: Array, absent: Array, total: Array, squares: Array, shift: Array
    ) -> Self:
        """From the weighted sums of x - shift, and of its square."""
        with np.errstate(all="ignore"):
            gap = np.where(weight > 0, total / weight, 0.0)
            return cls(weight, shift + gap, np.maximum(squares - gap * total, 0), absent)

    @classmethod
    def zero(cls, columns: int) -> Self:
        return cls(*np.zeros((4, columns)))

    def merge(self, other: Self) -> Self:
        weight = self.weight + other.weight
        share, gap = other.weight / np.where(weight > 0, weight, 1), other.mean - self.mean
        with np.errstate(over="ignore", invalid="ignore"):
            scatter = self.scatter + other.scatter + self.weight * share * gap * gap
        return type(self)(weight, self.mean + share * gap, scatter, self.absent + other.absent)

    def times(self, factor: float) -> Self:
        """As if every weight were multiplied."""
        return type(self)(
            factor * self.weight, self.mean, factor * self.scatter, factor * self.absent
        )

    @property
    def sd(self) -> Array:
        """With divisor n."""
        return np.sqrt(self.scatter / np.where(self.weight > 0, self.weight, 1))


def _first_observed(X: Array) -> Array:
    """Sums about one of a column's own values do not cancel, however far it lies from zero."""
    first = X[0].astype(np.float64)
    if not np.isfinite(first).all():
        for j in np.flatnonzero(~np.isfinite(first)):
            observed = X[np.isfinite(X[:, j]), j]
            first[j] = observed[0] if observed.size else 0.0
    return first
