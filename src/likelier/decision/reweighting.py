"""How many of the world's rows each row of a table stands for, by its weight and the base rate."""

import math
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Block
from likelier.data.cells import Level
from likelier.data.layout import recode
from likelier.data.names import Matcher
from likelier.data.weights import kish_factor
from likelier.errors import DataError, listing

_SUM_ROUNDING = 1e-12
"""Sums of equal weights miss their exact value by less than this share."""


class WeightTotals(NamedTuple):
    """The weights of some rows, summed in each stratum."""

    rows: int
    weight: Array
    squares: Array
    fractional: int
    """The count of weights that are not whole numbers."""

    @classmethod
    def of(cls, w: Array, strata: Index | None = None, count: int = 1) -> Self:
        fractional = int(np.count_nonzero(w != np.rint(w)))
        if strata is None:
            return cls(len(w), np.array([w.sum()]), np.array([w @ w]), fractional)
        weight, squares = (np.bincount(strata, v, count).astype(float) for v in (w, w * w))
        return cls(len(w), weight, squares, fractional)

    @property
    def size(self) -> float:
        """The rows that the table stands for."""
        return float(self.weight.sum() * kish_factor(self.weight.sum(), self.squares.sum()))

    def sizes(self, strata: Mask) -> Array:
        """The rows that each of these strata would stand for by itself."""
        pairs = zip(self.weight[strata], self.squares[strata])
        return np.array([weight * kish_factor(weight, squares) for weight, squares in pairs])

    @property
    def counts_once(self) -> bool:
        """Whether the weights are equal, and stand for no more rows than there are."""
        kish = self.weight.sum() ** 2 / self.squares.sum()
        return all(
            math.isclose(size, self.rows, rel_tol=_SUM_ROUNDING) for size in (self.size, kish)
        )

    def factors(self, base_rate: Array | None, states: tuple[Level, ...]) -> Array:
        """For each stratum, the world's rows for one unit of weight. They add up to `size`."""
        if base_rate is None:
            return np.full(len(self.weight), self.size / self.weight.sum())
        if absent := [s for s, w, share in zip(states, self.weight, base_rate) if share and not w]:
            raise DataError(
                f"No row is in the state {listing(absent)}, so these rows cannot be reweighted to "
                "the base rate. Use more rows."
            )
        return self.size * base_rate / np.where(self.weight > 0, self.weight, 1)


def true_states(block: Block, states: tuple[Level, ...]) -> Index:
    """Each row's target, as a position among `states`."""
    found = recode(block.target, Matcher(states).places(block.own_levels[-1]))
    if (found < 0).any():
        at = int(found.argmin())
        label = block.own_levels[-1][block.target[at]]
        raise DataError(
            f"The target has {label!r} in {block.where(at)}, which "
            f"is not among the states {listing(states)}. Correct it, or drop the row."
        )
    return found
