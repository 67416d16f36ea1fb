"""The one Gaussian summary: weight, mean and scatter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likelier.arrays import Array
from likelier.data.column_moments import ColumnMoments
from likelier.kernels.gram import weighted_grams

_TINY = 1e-300
"""Stands in for a weight of zero as a divisor."""
_ROUNDING = 2e-15
"""The relative error of a sum of squares."""


@dataclass(frozen=True, slots=True, eq=False)
class Moments:
    """Weighted mean of some complete rows, and their scatter about it."""

    weight: float
    mean: Array  # (p,)
    scatter: Array  # (p, p)

    @classmethod
    def empty(cls, columns: int) -> Self:
        return cls(0.0, np.zeros(columns), np.zeros((columns, columns)))

    @classmethod
    def of(cls, X: Array, w: Array) -> Self:
        if not w.any():
            return cls.empty(X.shape[1])
        # Raw sums of squares cancel when the mean dwarfs the spread; sums about a row do not.
        shift = X[w.argmax()].astype(np.float64)
        return cls.from_gram(weighted_grams(X, shift, w[None])[0], shift)

    @classmethod
    def from_gram(cls, gram: Array, shift: Array) -> Self:
        """From the weighted cross-products of [1, X - shift]."""
        weight, total = float(gram[0, 0]), gram[0, 1:]
        return cls(weight, shift + total / weight, gram[1:, 1:] - np.outer(total, total / weight))

    def merge(self, other: Self) -> Self:
        if not other.weight:
            return self
        weight = self.weight + other.weight
        share, gap = other.weight / weight, other.mean - self.mean
        between = np.outer(self.weight * share * gap, gap)
        return type(self)(weight, self.mean + share * gap, self.scatter + other.scatter + between)

    @property
    def covariance(self) -> Array:
        """The maximum-likelihood estimate, with divisor n."""
        return self.scatter / self.weight


@dataclass(frozen=True, slots=True, eq=False)
class GroupMoments:
    """The moments of each class or component, with as much of the scatter as its model needs."""

    weight: Array  # (groups,)
    mean: Array  # (groups, p)
    scatter: Array
    """groups × p × p; or its diagonals, groups × p; or its sum over the groups, 1 × p × p."""

    @classmethod
    def from_sums(cls, weight: Array, total: Array, squares: Array, shift: Array) -> Self:
        gap = total / np.maximum(weight, _TINY)[:, None]
        scatter = squares - _products(total, gap, squares)
        # In a very tight group the subtraction leaves only rounding, which must not be negative.
        diagonals(scatter)[:] += _ROUNDING * diagonals(squares)
        return cls(weight, shift + gap, scatter)

    def merge(self, other: Self) -> Self:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        step = (other.weight / np.maximum(weight, _TINY))[:, None] * gap
        between = _products(self.weight[:, None] * step, gap, self.scatter)
        mean = np.where(self.weight[:, None] > 0, self.mean + step, other.mean)
        return type(self)(weight, mean, self.scatter + other.scatter + between)

    def times(self, factor: float) -> Self:
        """As if every weight were multiplied."""
        if factor == 1:
            return self
        return type(self)(factor * self.weight, self.mean, factor * self.scatter)

    def overall(self) -> ColumnMoments:
        """Each column's, over the rows of every group."""
        # Gaps from one group's mean are exactly zero in a constant column.
        gaps, weight = self.mean - self.mean[0], self.weight.sum()
        shift = self.weight @ gaps / weight
        scatter = diagonals(self.scatter).sum(axis=0) + self.weight @ (gaps - shift) ** 2
        return ColumnMoments(np.full(len(shift), weight), self.mean[0] + shift, scatter, 0 * shift)

    def about(self, means: Array) -> Array:
        """The scatter about other means."""
        gap = self.mean - means
        return self.scatter + _products(self.weight[:, None] * gap, gap, self.scatter)


def diagonals(matrices: Array) -> Array:
    """A writable view of each matrix's diagonal. A stack with two axes holds nothing else."""
    if matrices.ndim == 2:
        return matrices
    view = matrices.diagonal(0, 1, 2)
    view.flags.writeable = matrices.flags.writeable
    return view


def _products(left: Array, right: Array, like: Array) -> Array:
    if like.ndim == 2:
        return left * right
    return left[:, :, None] * right[:, None] if len(like) == len(left) else (left.T @ right)[None]
