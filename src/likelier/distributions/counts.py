"""Distributions of a count."""

from dataclasses import dataclass
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from likelier.arrays import Array
from likelier.distributions.base import Distribution


class Count(Distribution):
    """`log_prob` extends to fractions through the gamma function, as a quasi-likelihood does."""

    @property
    def discrete(self) -> bool:
        return True

    def _within(self, y: ArrayLike) -> tuple[Array, Array]:
        """y held inside the support, and 0 or -inf to add to its log probability."""
        held = np.clip(np.asarray(y, dtype=float), *self.support)
        return held, np.where(np.less(y, held) | np.greater(y, held), -np.inf, 0.0)


@final
@dataclass(frozen=True, eq=False)
class Poisson(Count):
    rate: Any

    def mean(self) -> Array:
        return self.rate + np.zeros(self.shape)

    def var(self) -> Array:
        return self.mean()

    def log_prob(self, y: ArrayLike) -> Array:
        y, outside = self._within(y)
        return special.xlogy(y, self.rate) - self.rate - (special.gammaln(y + 1) - outside)

    def cdf(self, y: ArrayLike) -> Array:
        return np.where(np.less(y, 0), 0.0, special.pdtr(np.floor(y), self.rate))[()]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.poisson(np.minimum(self.rate, 1e18), shape)


@final
@dataclass(frozen=True, eq=False)
class NegativeBinomial(Count):
    """Its mean is `loc`, and its variance `loc + loc**2 / theta`."""

    loc: Any
    theta: Any

    def mean(self) -> Array:
        return self.loc + np.zeros(self.shape)

    def var(self) -> Array:
        return self.loc + np.square(self.loc) / self.theta

    def log_prob(self, y: ArrayLike) -> Array:
        y, outside = self._within(y)
        ways = outside - special.betaln(y + 1, self.theta) - np.log(y + self.theta)
        failures = special.xlogy(y, self.loc / (self.loc + self.theta))
        return ways + failures - self.theta * np.log1p(self.loc / self.theta)

    def cdf(self, y: ArrayLike) -> Array:
        count = np.floor(np.clip(y, 0, 1e300)) + 1
        inside = special.betainc(self.theta, count, self.theta / (self.theta + self.loc))
        return np.where(np.less(y, 0), 0.0, inside)[()]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return Poisson(rng.gamma(self.theta, self.loc / self.theta, shape)).draw(rng, shape)


@final
@dataclass(frozen=True, eq=False)
class Binomial(Count):
    trials: Any
    log_odds: Any
    """Held in place of the chance, which rounds to 1 long before the tail ends."""

    @property
    def p(self) -> Array:
        return special.expit(self.log_odds)

    @property
    def support(self) -> tuple[ArrayLike, ArrayLike]:
        return 0.0, self.trials

    def mean(self) -> Array:
        return self.trials * self.p

    def var(self) -> Array:
        return self.mean() * special.expit(np.negative(self.log_odds))

    def log_prob(self, y: ArrayLike) -> Array:
        y, outside = self._within(y)
        odds = np.clip(self.log_odds, -1e300, 1e300)
        chance = y * special.log_expit(odds) + (self.trials - y) * special.log_expit(-odds)
        return chance + log_choose(self.trials, y) + outside

    def cdf(self, y: ArrayLike) -> Array:
        k = np.floor(np.clip(y, 0, self.trials))
        failure = special.expit(np.negative(self.log_odds))
        inside = special.betainc(np.maximum(self.trials - k, 1e-300), k + 1, failure)
        return np.where(np.less(y, 0), 0.0, np.where(k >= self.trials, 1.0, inside))[()]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.binomial(np.rint(self.trials).astype(np.int64), self.p, shape)


def log_choose(n: Array, k: Array) -> Array:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
