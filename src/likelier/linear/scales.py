"""The size of each term, from which priors take their units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likelier.arrays import Array, Mask, Matrix
from likelier.engine.source import Source
from likelier.terms.design import Design
from likelier.terms.terms import Terms

WEAK_SCALE = 2.5
"""The weak prior's sd, as Gelman, Jakulin, Pittau and Su (2008) scale it."""


@dataclass(frozen=True, slots=True, eq=False)
class Extremes:
    """The least and greatest value of each number, as solvers see it."""

    low: Array
    high: Array

    @classmethod
    def of(cls, design: Design, terms: Terms) -> Self:
        if design.sparse is None or not terms.schema.sparse:
            return cls(*(f(design.dense, axis=0) - design.centre for f in (np.min, np.max)))
        numbers = design.sparse[:, : terms.n_numbers]
        return cls(numbers.min(axis=0).toarray().ravel(), numbers.max(axis=0).toarray().ravel())

    def merge(self, other: Self) -> Self:
        return type(self)(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


@dataclass(frozen=True, slots=True, eq=False)
class Scales:
    """Of each design column. Without an intercept, a term's `sd` is its root mean square."""

    mean: Array
    sd: Array

    @classmethod
    def from_sums(cls, sums: Array, squares: Array, weight: float, intercept: bool) -> Self:
        mean = sums / weight
        variance = squares / weight - intercept * mean**2
        return cls(
            mean, np.where(variance > 1e-14 * squares / weight, np.sqrt(np.abs(variance)), 0.0)
        )

    @classmethod
    def from_gram(cls, gram: Matrix, intercept: bool) -> Self:
        sums = np.eye(1, gram.shape[0])[0] @ gram
        return cls.from_sums(sums, gram.diagonal(), sums[0], intercept)

    @classmethod
    def of(cls, designs: Source[Design], terms: Terms) -> Self:
        sums, squares = designs.reduce(lambda d: (d.project(d.fit_weight), d.squares(d.fit_weight)))
        return cls.from_sums(sums, squares, sums[0], terms.intercept)

    @property
    def unit(self) -> Array:
        """The sd, but 1 for a term that never varies, such as the intercept."""
        return np.where(self.sd > 0, self.sd, 1.0)

    def weak_ridge(self, terms: Terms, extremes: Extremes | None) -> Array:
        """A normal prior of sd 2.5 for each sd of a number, or each step of a two-valued term."""
        unit = np.where(terms.indicators, 1.0, self.unit)
        if extremes is not None:
            low, high = (terms.by_column(end, np.nan) for end in (extremes.low, extremes.high))
            variance = self.sd**2 - (not terms.intercept) * self.mean**2
            # Only a two-valued term reaches Bhatia and Davis's bound on the variance.
            two_valued: Mask = variance >= (1 - 1e-9) * (high - self.mean) * (self.mean - low)
            unit = np.where(two_valued & (high > low), high - low, unit)
        ridge = (unit / WEAK_SCALE) ** 2
        ridge[0] = 0
        return ridge
