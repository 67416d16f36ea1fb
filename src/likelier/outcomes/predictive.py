"""An outcome's distribution, mixed over the normal posterior of its first score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self, final

import numpy as np
from numpy.typing import ArrayLike

from likelier.arrays import Array, Index, Mask
from likelier.distributions.base import Distribution
from likelier.distributions.quadrature import log_average, normal_rules


class Conditional(Protocol):
    """The part of an `Outcome` that a mixture needs."""

    @property
    def quadrature_reach(self) -> float: ...

    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution: ...

    def allows(self, eta: Array) -> Mask: ...

    def sharpness(self, eta: Array, dispersion: Array) -> Array: ...


@final
@dataclass(frozen=True, eq=False)
class ScoreMixture(Distribution):
    """Scores that have no valid mean are left out of the mixture."""

    outcome: Conditional
    eta: Array
    """outputs × rows"""
    sd: Array
    dispersion: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sd.shape

    def flattened(self, shape: tuple[int, ...]) -> Self:
        return self.take(np.broadcast_to(np.arange(len(self.sd)), shape).ravel())

    def take(self, rows: Index) -> Self:
        return replace(
            self, eta=self.eta[:, rows], sd=self.sd[rows], dispersion=self.dispersion[rows]
        )

    @property
    def discrete(self) -> bool:
        return self.outcome.distribution(self.eta[:, :1], 1.0).discrete

    @property
    def support(self) -> tuple[ArrayLike, ArrayLike]:
        return self.outcome.distribution(self.eta, self.dispersion).support

    def mean(self) -> Array:
        return self._moment(lambda outcome, _: outcome.mean(), 0.0)

    def var(self) -> Array:
        with np.errstate(invalid="ignore"):
            var = self._moment(lambda at, mean: at.var() + (at.mean() - mean) ** 2, self.mean())
        # A mean that overflows leaves infinity less infinity.
        return np.where(np.isnan(var), np.inf, var)

    def log_prob(self, y: ArrayLike) -> Array:
        return self._average(lambda outcome, y: outcome.log_prob(y), y, in_logs=True)

    def cdf(self, y: ArrayLike) -> Array:
        return np.minimum(self._average(lambda outcome, y: outcome.cdf(y), y), 1)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        eta = self._moved(rng.standard_normal(shape))
        while not (valid := self.outcome.allows(eta)).all():
            eta = np.where(valid, eta, self._moved(rng.standard_normal(shape)))
        return self.outcome.distribution(eta, self.dispersion).draw(rng, shape)

    def _moved(self, z: Array) -> Array:
        """outputs × ... × rows: the scores, with the first moved by `z` of its sds."""
        first = self.eta[0] + z * self.sd
        if len(self.eta) == 1:
            return first[None]
        return np.array(np.broadcast_arrays(first, *self.eta[1:]))

    def _moment(self, function: Callable[[Distribution, Array], Array], y: ArrayLike) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            return self._average(function, y, reach=self.outcome.quadrature_reach)

    def _average(
        self,
        function: Callable[[Distribution, Array], Array],
        y: ArrayLike,
        in_logs: bool = False,
        reach: float = 8.0,
    ) -> Array:
        shape = np.broadcast_shapes(np.shape(y), self.shape)
        flat = self if shape == self.shape else self.flattened(shape)
        y = np.broadcast_to(np.asarray(y, dtype=float), shape).ravel()
        around = flat._moved(np.array([[-2.0], [0.0], [2.0]]))
        sharpness = flat.sd * self.outcome.sharpness(around, flat.dispersion).max(axis=0)
        result = np.empty(len(y))
        for rows, (nodes, weights) in normal_rules(sharpness, reach):
            part = flat.take(rows)
            valid = self.outcome.allows(eta := part._moved(nodes))
            eta = np.where(valid, eta, part.eta[:, None])
            values = function(self.outcome.distribution(eta, part.dispersion), y[rows])
            if in_logs:
                total = log_average(np.where(valid, values, -np.inf), weights)
                result[rows] = total - np.log(weights @ valid)
            else:
                result[rows] = weights @ np.where(valid, values, 0.0) / (weights @ valid)
        return result.reshape(shape)
