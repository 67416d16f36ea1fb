"""Distributions of a real number."""

from dataclasses import dataclass
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from likelier.arrays import Array
from likelier.distributions.base import Distribution

LOG_2PI = float(np.log(2 * np.pi))


@final
@dataclass(frozen=True, eq=False)
class Normal(Distribution):
    loc: Any = 0.0
    scale: Any = 1.0

    @property
    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def mean(self) -> Array:
        return self.loc + np.zeros(self.shape)

    def var(self) -> Array:
        return np.square(self.scale) + np.zeros(self.shape)

    def log_prob(self, y: ArrayLike) -> Array:
        return -0.5 * (self._z(y) ** 2 + LOG_2PI) - np.log(self.scale)

    def cdf(self, y: ArrayLike) -> Array:
        return special.ndtr(self._z(y))

    def _quantile(self, q: Array) -> Array:
        return self.loc + self.scale * special.ndtri(q)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.normal(self.loc, self.scale, shape)

    def _z(self, y: ArrayLike) -> Array:
        return (np.asarray(y, dtype=float) - self.loc) / self.scale


@final
@dataclass(frozen=True, eq=False)
class StudentT(Distribution):
    df: Any
    loc: Any = 0.0
    scale: Any = 1.0

    @property
    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def mean(self) -> Array:
        """The centre, which is the mean wherever `df` is above 1."""
        return self.loc + np.zeros(self.shape)

    def var(self) -> Array:
        with np.errstate(divide="ignore"):
            inflation = self.df / np.maximum(np.subtract(self.df, 2), 0.0)
        return np.square(self.scale) * inflation + np.zeros(self.shape)

    def log_prob(self, y: ArrayLike) -> Array:
        constant = special.betaln(self.df / 2, 0.5) + 0.5 * np.log(self.df) + np.log(self.scale)
        return -(self.df + 1) / 2 * np.log1p(self._z(y) ** 2 / self.df) - constant

    def cdf(self, y: ArrayLike) -> Array:
        return special.stdtr(self.df, self._z(y))

    def _quantile(self, q: Array) -> Array:
        z = np.where(q == 0, -np.inf, np.where(q == 1, np.inf, special.stdtrit(self.df, q)))
        return self.loc + self.scale * z

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.loc + self.scale * rng.standard_t(self.df, shape)

    def _z(self, y: ArrayLike) -> Array:
        return (np.asarray(y, dtype=float) - self.loc) / self.scale


@final
@dataclass(frozen=True, eq=False)
class Gamma(Distribution):
    concentration: Any
    """Also called the shape."""
    rate: Any = 1.0

    def mean(self) -> Array:
        return np.divide(self.concentration, self.rate)

    def var(self) -> Array:
        return self.mean() / self.rate

    def log_prob(self, y: ArrayLike) -> Array:
        z = np.asarray(y, dtype=float) * self.rate
        inside = special.xlogy(self.concentration - 1, np.abs(z)) - z + np.log(self.rate)
        return np.where(z < 0, -np.inf, inside - special.gammaln(self.concentration))[()]

    def cdf(self, y: ArrayLike) -> Array:
        return special.gammainc(self.concentration, np.maximum(y, 0) * self.rate)

    def _quantile(self, q: Array) -> Array:
        return special.gammaincinv(self.concentration, q) / self.rate

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_gamma(self.concentration, shape) / self.rate


@final
@dataclass(frozen=True, eq=False)
class InverseGaussian(Distribution):
    """Its variance is `dispersion` times the cube of `loc`, its mean."""

    loc: Any
    dispersion: Any

    def mean(self) -> Array:
        return self.loc + np.zeros(self.shape)

    def var(self) -> Array:
        return self.dispersion * self.mean() ** 3

    def log_prob(self, y: ArrayLike) -> Array:
        y = np.asarray(y, dtype=float)
        with np.errstate(all="ignore"):
            squared = (y / self.loc - 1) ** 2 / (y * self.dispersion)
            inside = -0.5 * (squared + LOG_2PI + np.log(self.dispersion) + 3 * np.log(y))
        return np.where(y <= 0, -np.inf, inside)[()]

    def cdf(self, y: ArrayLike) -> Array:
        y = np.clip(y, 0, 1e300)
        with np.errstate(divide="ignore", over="ignore"):
            root, ratio = 1 / np.sqrt(y * self.dispersion), y / self.loc
            below, above = root * (ratio - 1), root * (ratio + 1)
            # The textbook's exp(2 / (mean × dispersion)) overflows; erfcx absorbs it.
            mirror = 0.5 * special.erfcx(above / np.sqrt(2)) * np.exp(-0.5 * below**2)
        return special.ndtr(below) + mirror

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.wald(self.loc, 1 / self.dispersion, shape)


@final
@dataclass(frozen=True, eq=False)
class CompoundPoisson(Distribution):
    """A Poisson count of gamma amounts, added up: Tweedie's distribution for powers from 1 to 2."""

    count: Any
    concentration: Any
    rate: Any

    def mean(self) -> Array:
        return np.multiply(self.count, self.concentration) / self.rate

    def var(self) -> Array:
        return self.mean() * (1 + self.concentration) / self.rate

    def log_prob(self, y: ArrayLike) -> Array:
        """At zero, the log probability of no amount at all."""
        y = np.asarray(y, dtype=float)
        positive, a = np.where(y > 0, y, 1 / self.rate), self.concentration
        # Only counts near the one that best explains y matter (Dunn and Smyth, 2005).
        peak = np.exp((np.log(self.count) + a * np.log(positive * self.rate / a)) / (1 + a))
        total = np.full(peak.shape, -np.inf)
        for n, log_chance in self._counts(peak, np.sqrt(peak / (1 + a))):
            total = np.logaddexp(total, log_chance + Gamma(n * a, self.rate).log_prob(positive))
        return np.where(y > 0, total, np.where(y == 0, -self.count, -np.inf))[()]

    def cdf(self, y: ArrayLike) -> Array:
        total = np.exp(-np.asarray(self.count))
        for n, log_chance in self._counts(self.count, np.sqrt(self.count)):
            total = total + np.exp(log_chance) * Gamma(n * self.concentration, self.rate).cdf(y)
        return np.where(np.asarray(y) < 0, 0.0, np.minimum(total, 1))[()]

    def _counts(self, centre: Array, width: Array) -> Any:
        """Counts near `centre`, and their log chances. Where terms vary slowly, a few serve."""
        stride = np.maximum(np.floor(width / (2 * np.sqrt(1 + self.concentration))), 1)
        first = np.maximum(np.floor(centre - 7 * width - 3), 1)
        for step in range(int(np.max((centre + 7 * width + 8 - first) / stride, initial=0)) + 1):
            n = first + step * stride
            yield n, n * np.log(self.count) - self.count - special.gammaln(n + 1) + np.log(stride)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_gamma(rng.poisson(self.count, shape) * self.concentration) / self.rate
