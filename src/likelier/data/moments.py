"""The one Gaussian summary: weight, mean and scatter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likelier.arrays import Array
from likelier.kernels.gram import weighted_grams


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
