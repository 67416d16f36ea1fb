"""The distribution of a target, from a model of some transform of it."""

from dataclasses import dataclass, replace
from typing import Self

from likelier.arrays import Array, Index
from likelier.decision.transforms import Transform
from likelier.distributions.base import Distribution


@dataclass(frozen=True, eq=False)
class Transformed:
    """As much of a distribution as a decision needs, in the target's units."""

    modelled: Distribution
    """On the formula's scale."""
    transform: Transform

    @property
    def shape(self) -> tuple[int, ...]:
        return self.modelled.shape

    def flattened(self, shape: tuple[int, ...]) -> Self:
        return replace(self, modelled=self.modelled.flattened(shape))

    def take(self, rows: Index) -> Self:
        return replace(self, modelled=self.modelled.take(rows))

    def quantile(self, q: Array) -> Array:
        return self.transform.undo(self.modelled.quantile(q if self.transform.rising else 1 - q))

    def interval(self, level: float) -> tuple[Array, Array]:
        low, high = map(self.transform.undo, self.modelled.interval(level))
        return (low, high) if self.transform.rising else (high, low)

    def cdf(self, y: Array) -> Array:
        """Under a falling transform, this leaves out any probability at `y` itself."""
        below = self.modelled.cdf(self.transform(y))
        return below if self.transform.rising else 1 - below
