"""Distributions of amounts that only a regression predicts: skewed, or with true zeros."""

from dataclasses import dataclass
from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from likelier.arrays import Array, Index
from likelier.distributions.base import Distribution, Reals
from likelier.distributions.continuous import LOG_2PI, Normal
from likelier.kernels.series import tweedie_sums


@final
@dataclass(frozen=True, eq=False)
class LogNormal(Distribution):
    """Its log is normal, with the mean `loc` and the sd `scale`."""

    loc: Reals
    scale: Reals

    def mean(self) -> Array:
        return np.exp(self.loc + np.square(self.scale) / 2)

    def var(self) -> Array:
        return self.mean() ** 2 * np.expm1(np.square(self.scale))

    def log_prob(self, y: ArrayLike) -> Array:
        log = np.log(np.where(np.less_equal(y, 0), 1.0, y))
        inside = Normal(self.loc, self.scale).log_prob(log) - log
        return np.where(np.less_equal(y, 0), -np.inf, inside)[()]

    def cdf(self, y: ArrayLike) -> Array:
        with np.errstate(divide="ignore"):
            return special.ndtr((np.log(np.maximum(y, 0)) - self.loc) / self.scale)

    def _quantile(self, q: Array) -> Array:
        return np.exp(self.loc + self.scale * special.ndtri(q))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.lognormal(self.loc, self.scale, shape)


@final
@dataclass(frozen=True, eq=False)
class CompoundPoisson(Distribution):
    """A Poisson count of gamma amounts, added up: Tweedie's distribution for powers from 1 to 2."""

    count: Reals
    concentration: Reals
    rate: Reals

    @property
    def has_atom(self) -> bool:
        return True

    def mean(self) -> Array:
        return np.multiply(self.count, self.concentration) / self.rate

    def var(self) -> Array:
        return self.mean() * (1 + self.concentration) / self.rate

    def log_prob(self, y: ArrayLike) -> Array:
        """At zero, the log probability of no amount at all."""
        y, count, shape, rate = np.broadcast_arrays(y, self.count, self.concentration, self.rate)
        result, inside = np.where(y == 0, -count, -np.inf), (y > 0) & (y < np.inf)
        for a in np.unique(self.concentration).tolist():
            rows = inside & (shape == a)
            expected, needed = count[rows], y[rows] * rate[rows] / a
            log_peak = (np.log(expected) + a * np.log(needed)) / (1 + a)
            shortfall = expected + a * needed - (1 + a) * np.exp(log_peak)
            constant = np.log(a) / 2 - LOG_2PI - np.log(y[rows])
            result[rows] = tweedie_sums(log_peak, a)[0] - shortfall + constant
        return result[()]

    def cdf(self, y: ArrayLike) -> Array:
        y, count, shape, rate = np.broadcast_arrays(y, self.count, self.concentration, self.rate)
        result, inside = np.where(y < 0, 0.0, np.exp(-count)), y > 0
        with np.errstate(over="ignore"):
            scaled = y[inside] * rate[inside]
        result[inside] += _below(scaled, count[inside], shape[inside])
        return np.minimum(result, 1)[()]

    def _features(self) -> Array | None:
        return np.log(np.array([self.count, self.concentration, self.rate]))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_gamma(rng.poisson(self.count, shape) * self.concentration) / self.rate


def _below(scaled: Array, count: Array, shape: Array) -> Array:
    """The chance of one amount or more, whose sum at rate 1 is at most `scaled`."""
    width, total = np.sqrt(count), np.zeros(len(count))
    # Where terms vary slowly, a few serve.
    stride = np.maximum(np.floor(width / (2 * np.sqrt(1 + shape))), 1)
    n, rows = np.maximum(np.floor(count - 7 * width - 3), 1), np.arange(len(count))
    while rows.size:
        at, mean = n[rows], count[rows]
        chance = np.exp(special.xlogy(at, mean) - mean - special.gammaln(at + 1)) * stride[rows]
        within = special.gammainc(at * shape[rows], scaled[rows])
        total[rows] += chance * within
        n[rows] += stride[rows]
        # `within` only falls as the count rises, and so does the chance once past its mean.
        rows = rows[np.where(at > mean, chance, 1) * within > 1e-13 * total[rows] + 1e-300]
    return total


@final
@dataclass(frozen=True, eq=False)
class WithZeros(Distribution):
    """Zero with the chance that `log_odds` gives, and otherwise a draw from `rest`."""

    log_odds: Reals
    rest: Distribution

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(np.shape(self.log_odds), self.rest.shape)

    @property
    def discrete(self) -> bool:
        return self.rest.discrete

    @property
    def has_atom(self) -> bool:
        return not self.discrete

    def flattened(self, shape: tuple[int, ...]) -> Self:
        return type(self)(np.broadcast_to(self.log_odds, shape).ravel(), self.rest.flattened(shape))

    def take(self, rows: Index) -> Self:
        return type(self)(np.asarray(self.log_odds)[rows], self.rest.take(rows))

    @property
    def _kept(self) -> Array:
        return special.expit(np.negative(self.log_odds))

    def mean(self) -> Array:
        return self._kept * self.rest.mean()

    def var(self) -> Array:
        return self._kept * (self.rest.var() + special.expit(self.log_odds) * self.rest.mean() ** 2)

    def log_prob(self, y: ArrayLike) -> Array:
        """At zero, the log of a probability, even if `rest` has a density."""
        rest = self.rest.log_prob(y)
        at_zero = np.logaddexp(self.log_odds, rest if self.discrete else -np.inf)
        return (np.where(np.equal(y, 0), at_zero, rest) - np.logaddexp(0, self.log_odds))[()]

    def cdf(self, y: ArrayLike) -> Array:
        inside = np.minimum(special.expit(self.log_odds) + self._kept * self.rest.cdf(y), 1)
        return np.where(np.less(y, 0), 0.0, inside)[()]

    def _quantile(self, q: Array) -> Array:
        beyond = 1 - (1 - q) / np.maximum(self._kept, 1e-300)
        return np.where(beyond > 0, self.rest.quantile(np.maximum(beyond, 0)), 0.0)[()]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.where(rng.random(shape) < self._kept, self.rest.draw(rng, shape), 0)
