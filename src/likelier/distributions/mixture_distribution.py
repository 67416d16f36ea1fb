"""A mixture of distributions of one number."""

from dataclasses import dataclass
from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike

from likelier.arrays import Array, Index
from likelier.distributions.base import Distribution


@final
@dataclass(frozen=True, eq=False)
class MixtureDistribution(Distribution):
    """The components are of one family, and each has an entry for every row."""

    weights: Array
    components: list[Distribution]

    def __post_init__(self) -> None:
        """The components have checked themselves, and are no array to convert."""

    @property
    def discrete(self) -> bool:
        return self.components[0].discrete

    @property
    def support(self) -> tuple[ArrayLike, ArrayLike]:
        return self.components[0].support

    @property
    def shape(self) -> tuple[int, ...]:
        return self.components[0].shape

    def flattened(self, shape: tuple[int, ...]) -> Self:
        return type(self)(self.weights, [each.flattened(shape) for each in self.components])

    def take(self, rows: Index) -> Self:
        return type(self)(self.weights, [each.take(rows) for each in self.components])

    def _average(self, values: list[Array]) -> Array:
        return np.tensordot(self.weights, values, 1)[()]

    def mean(self) -> Array:
        return self._average([each.mean() for each in self.components])

    def var(self) -> Array:
        mean = self.mean()
        return self._average([each.var() + (each.mean() - mean) ** 2 for each in self.components])

    def cdf(self, y: ArrayLike) -> Array:
        return np.minimum(self._average([each.cdf(y) for each in self.components]), 1)

    def log_prob(self, y: ArrayLike) -> Array:
        terms = [np.log(w) + each.log_prob(y) for w, each in zip(self.weights, self.components)]
        return np.logaddexp.reduce(terms)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        chosen = rng.choice(len(self.weights), (1, *shape), p=self.weights)
        draws = np.array([each.draw(rng, shape) for each in self.components])
        return np.take_along_axis(draws, chosen, 0)[0]
