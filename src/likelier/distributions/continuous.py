"""Distributions of a real number."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self, final

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from likelier.arrays import Array
from likelier.distributions.base import Distribution, Reals
from likelier.distributions.exponential import ExponentialFamily, stacked, unstacked
from likelier.distributions.observed import Observed, require_rows
from likelier.errors import DataError

LOG_2PI = float(np.log(2 * np.pi))


@final
@dataclass(frozen=True, eq=False)
class Normal(Distribution, ExponentialFamily):
    """Its mean is `loc`, and its sd `scale`. T(y) is (y, y²).

    Examples
    --------
    >>> Normal.fit([1, 5])
    Normal(loc=3.0, scale=2.0)
    """

    loc: Reals = 0.0
    scale: Reals = 1.0
    _unsigned = ("scale",)

    @classmethod
    def fit(cls, x: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """The mean, and the variance with divisor n, down the first axis. NaN is left out."""
        observed = Observed.of(x, sample_weight)
        mean, scatter = _varying(observed)
        return cls(mean, np.sqrt(scatter / observed.weight))

    @classmethod
    def from_natural(cls, eta: ArrayLike) -> Self:
        linear, square = unstacked(eta)
        return cls(-linear / (2 * square), np.sqrt(-0.5 / square))

    @property
    def natural_parameters(self) -> Array:
        return stacked(self.loc / self.var(), -0.5 / self.var())

    @staticmethod
    def log_partition(eta: ArrayLike) -> Array:
        linear, square = unstacked(eta)
        return -(linear**2) / (4 * square) - 0.5 * np.log(-2 * square)

    def sufficient_statistics(self, y: ArrayLike) -> Array:
        return stacked(y, np.square(y, dtype=float))

    def log_base_measure(self, y: ArrayLike) -> Array:
        return np.full(np.shape(y), -0.5 * LOG_2PI)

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
    """Like a normal about `loc`, with tails that grow heavier as `df` falls."""

    df: Reals
    loc: Reals = 0.0
    scale: Reals = 1.0
    _unsigned = ("df", "scale")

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


@dataclass(frozen=True, eq=False)
class GammaShaped(Distribution):
    """The gamma density, which also serves the exponential and the priors on a rate."""

    concentration: Reals
    """Also called the shape."""
    rate: Reals = 1.0
    _unsigned = ("concentration", "rate")

    def log_mass(self) -> Array:
        """The log of the integral that the density is divided by."""
        return special.gammaln(self.concentration) - self.concentration * np.log(self.rate)

    def mean(self) -> Array:
        return np.divide(self.concentration, self.rate)

    def var(self) -> Array:
        return self.mean() / self.rate

    def log_prob(self, y: ArrayLike) -> Array:
        y = np.asarray(y, dtype=float)
        inside = special.xlogy(self.concentration - 1, np.abs(y)) - self._scaled(y)
        return np.where(y < 0, -np.inf, inside - self.log_mass())[()]

    def cdf(self, y: ArrayLike) -> Array:
        return special.gammainc(self.concentration, self._scaled(y))

    def _scaled(self, y: ArrayLike) -> Array:
        # Far in the tail, infinity gives the right limit.
        with np.errstate(over="ignore"):
            return np.maximum(y, 0) * self.rate

    def _quantile(self, q: Array) -> Array:
        return special.gammaincinv(self.concentration, q) / self.rate

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_gamma(self.concentration, shape) / self.rate


@final
@dataclass(frozen=True, eq=False)
class Gamma(GammaShaped, ExponentialFamily):
    """Its mean is `concentration` / `rate`. T(y) is (log y, y)."""

    @classmethod
    def fit(cls, x: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Maximum likelihood, down the first axis. NaN is left out."""
        observed = Observed.of(x, sample_weight)
        mean = _varying(observed.refusing(observed.values <= 0, "a gamma value is above zero"))[0]
        ratio = observed.values / mean
        # log(mean) - mean(log), in terms that are each positive and so cannot cancel.
        return cls.from_averages(mean, observed.average(ratio - 1 - np.log(ratio)))

    @classmethod
    def from_averages(cls, mean: Array, gap: Array) -> Self:
        """Maximum likelihood, where `gap` is the log of the mean less the mean of the logs."""
        a = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(5):
            # Newton's method in 1 / a (Minka, 2002). For a huge a the start is exact already.
            held = np.minimum(a, 1e5)
            slope = held - held**2 * special.polygamma(1, held)
            step = (np.log(held) - special.digamma(held) - gap) / slope
            a = 1 / (1 / a + np.where(a < 1e5, step, 0.0))
        return cls(a, a / mean)

    @classmethod
    def from_natural(cls, eta: ArrayLike) -> Self:
        power, linear = unstacked(eta)
        return cls(power + 1, -linear)

    @property
    def natural_parameters(self) -> Array:
        return stacked(self.concentration - 1.0, -self.rate)

    @classmethod
    def log_partition(cls, eta: ArrayLike) -> Array:
        return cls.from_natural(eta).log_mass()

    def sufficient_statistics(self, y: ArrayLike) -> Array:
        return stacked(np.log(y), y)


@final
@dataclass(frozen=True, eq=False)
class Exponential(GammaShaped, ExponentialFamily):
    """A wait whose mean is 1 / `rate`."""

    concentration: ClassVar[float] = 1.0  # type: ignore[misc]

    @classmethod
    def fit(cls, x: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """One over the mean, down the first axis. NaN is left out."""
        mean = Observed.of(x, sample_weight).unsigned("a wait").average()
        if not np.all(mean):
            raise DataError("Every wait is zero, so the rate is infinite. Use GammaExponential.")
        return cls(1 / mean)

    @classmethod
    def from_natural(cls, eta: ArrayLike) -> Self:
        return cls(np.negative(eta))

    @property
    def natural_parameters(self) -> Array:
        return np.multiply(-1.0, self.rate)

    @staticmethod
    def log_partition(eta: ArrayLike) -> Array:
        return -np.log(np.negative(eta))


@final
@dataclass(frozen=True, eq=False)
class Lomax(Distribution):
    """An exponential wait whose rate is Gamma(`concentration`, `scale`)."""

    concentration: Reals
    scale: Reals = 1.0
    _positive = ("concentration", "scale")

    def mean(self) -> Array:
        with np.errstate(divide="ignore"):
            return self.scale / np.maximum(self.concentration - 1, 0.0)

    def var(self) -> Array:
        with np.errstate(divide="ignore"):
            return self.mean() ** 2 * self.concentration / np.maximum(self.concentration - 2, 0.0)

    def log_prob(self, y: ArrayLike) -> Array:
        inside = np.log(self.concentration / self.scale) - (self.concentration + 1) * self._log(y)
        return np.where(np.less(y, 0), -np.inf, inside)[()]

    def cdf(self, y: ArrayLike) -> Array:
        return -np.expm1(-self.concentration * self._log(y))

    def _quantile(self, q: Array) -> Array:
        return self.scale * np.expm1(-special.log1p(-q) / self.concentration)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.scale * rng.pareto(self.concentration, shape)

    def _log(self, y: ArrayLike) -> Array:
        return np.log1p(np.maximum(y, 0) / self.scale)


@final
@dataclass(frozen=True, eq=False)
class InverseGaussian(Distribution):
    """Its variance is `dispersion` times the cube of `loc`, its mean."""

    loc: Reals
    dispersion: Reals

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

    count: Reals
    concentration: Reals
    rate: Reals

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

    def _counts(self, centre: Reals, width: Reals) -> Iterator[tuple[Array, Array]]:
        """Counts near `centre`, and their log chances. Where terms vary slowly, a few serve."""
        stride = np.maximum(np.floor(width / (2 * np.sqrt(1 + self.concentration))), 1)
        first = np.maximum(np.floor(centre - 7 * width - 3), 1)
        for step in range(int(np.max((centre + 7 * width + 8 - first) / stride, initial=0)) + 1):
            n = first + step * stride
            yield n, n * np.log(self.count) - self.count - special.gammaln(n + 1) + np.log(stride)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_gamma(rng.poisson(self.count, shape) * self.concentration) / self.rate


def _varying(observed: Observed) -> tuple[Array, Array]:
    require_rows(observed.weight)
    mean, scatter = observed.mean_and_scatter()
    if not np.all(scatter):
        column = f" in column {scatter.argmin()}" if scatter.ndim else ""
        raise DataError(
            f"Every value{column} is the same, so the spread cannot be estimated. Give more rows, "
            "or update a conjugate prior."
        )
    return mean, scatter
