"""Distributions of a count."""

from dataclasses import dataclass
from typing import ClassVar, Self, cast, final

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from likelier.arrays import Array
from likelier.distributions.base import Distribution, Reals
from likelier.distributions.exponential import ExponentialFamily
from likelier.distributions.observed import Observed, require_rows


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
class Poisson(Count, ExponentialFamily):
    """A count whose mean and variance are both `rate`.

    Examples
    --------
    >>> Poisson.fit([0, 2, 7])
    Poisson(rate=3.0)
    """

    rate: Reals
    _unsigned = ("rate",)

    @classmethod
    def fit(cls, counts: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """The mean, down the first axis. NaN is left out."""
        return cls(Observed.of(counts, sample_weight).unsigned("a count").average())

    @classmethod
    def from_natural(cls, eta: ArrayLike) -> Self:
        return cls(np.exp(eta))

    @property
    def natural_parameters(self) -> Array:
        return special.xlogy(1, self.rate)

    @staticmethod
    def log_partition(eta: ArrayLike) -> Array:
        return np.exp(eta)

    def log_base_measure(self, y: ArrayLike) -> Array:
        return -special.gammaln(np.add(y, 1))

    def mean(self) -> Array:
        return self.rate + np.zeros(self.shape)

    def var(self) -> Array:
        return self.mean()

    def log_prob(self, y: ArrayLike) -> Array:
        y, outside = self._within(y)
        with np.errstate(divide="ignore"):
            chance = y * np.log(np.where(y == 0, 1.0, self.rate))
        return chance - self.rate - (log_factorial(y) - outside)

    def cdf(self, y: ArrayLike) -> Array:
        return np.where(np.less(y, 0), 0.0, special.pdtr(np.floor(y), self.rate))[()]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return cast(Array, rng.poisson(np.minimum(self.rate, 1e18), shape))


@final
@dataclass(frozen=True, eq=False)
class NegativeBinomial(Count):
    """Its mean is `loc`, and its variance `loc + loc**2 / theta`."""

    loc: Reals
    theta: Reals
    _unsigned = ("loc", "theta")

    def mean(self) -> Array:
        return self.loc + np.zeros(self.shape)

    def var(self) -> Array:
        return self.loc + np.square(self.loc) / self.theta

    def log_prob(self, y: ArrayLike) -> Array:
        y, outside = self._within(y)
        theta = self._finite_theta
        ways = outside - special.betaln(y + 1, theta) - np.log(y + theta)
        failures = special.xlogy(y, self.loc / (self.loc + theta))
        return ways + failures - theta * np.log1p(self.loc / theta)

    @property
    def _finite_theta(self) -> Array:
        """A larger one changes the variance by under 1e-8 of itself, and rounds away the digits."""
        return np.minimum(self.theta, 1e8 * np.add(self.loc, 1))

    def cdf(self, y: ArrayLike) -> Array:
        count = np.floor(np.clip(y, 0, 1e300)) + 1
        theta = self._finite_theta
        inside = special.betainc(theta, count, theta / (theta + self.loc))
        return np.where(np.less(y, 0), 0.0, inside)[()]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return Poisson(rng.gamma(self.theta, self.loc / self.theta, shape)).draw(rng, shape)


@final
@dataclass(frozen=True, eq=False)
class QuasiPoisson(Count):
    """A count whose mean is `loc`, and whose variance is `dispersion` times that.

    Above a dispersion of 1 it is negative binomial. Below, it is the binomial of that mean which
    is just too narrow, mixed with enough of Poisson's to make up the variance. No count can be
    narrower than the two whole numbers around its mean.
    """

    loc: Reals
    dispersion: Reals

    def mean(self) -> Array:
        return self.loc + np.zeros(self.shape)

    def _wide(self) -> NegativeBinomial:
        excess = np.maximum(np.subtract(self.dispersion, 1), 1e-12)
        return NegativeBinomial(self.loc, self.loc / excess)

    def _narrow(self) -> tuple[Array, Array, "Binomial"]:
        """The narrow part's weight, its least value, and what is added to that."""
        mu, lack = self.mean(), np.maximum(np.subtract(1, self.dispersion), 0)
        trials = np.ceil(np.minimum(mu / np.maximum(lack, 1e-6), 1e15)) - 1
        least = np.where(trials > mu, 0, np.floor(mu))
        trials = np.where(trials > mu, trials, 1)
        saved = least + (mu - least) ** 2 / trials
        weight = np.minimum(lack * mu / np.maximum(saved, 1e-300), 1 - 1e-9)
        return weight, least, Binomial(trials, (mu - least) / trials)

    def var(self) -> Array:
        weight, _, narrow = self._narrow()
        return weight * narrow.var() + (1 - weight) * self.loc * np.maximum(self.dispersion, 1)

    def log_prob(self, y: ArrayLike) -> Array:
        weight, least, narrow = self._narrow()
        wide = np.where(weight > 0, Poisson(self.loc).log_prob(y), self._wide().log_prob(y))
        within = special.xlogy(1, weight) + narrow.log_prob(np.subtract(y, least))
        return np.logaddexp(within, np.log1p(-weight) + wide)

    def cdf(self, y: ArrayLike) -> Array:
        if np.all(np.greater(self.dispersion, 1)):
            return self._wide().cdf(y)
        weight, least, narrow = self._narrow()
        wide = np.where(weight > 0, Poisson(self.loc).cdf(y), self._wide().cdf(y))
        return weight * narrow.cdf(np.subtract(y, least)) + (1 - weight) * wide

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        weight, least, narrow = self._narrow()
        within = least.astype(np.int64) + narrow.draw(rng, shape)
        return np.where(rng.random(shape) < weight, within, self._wide().draw(rng, shape))


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Successes(Count, ExponentialFamily):
    trials: Reals
    log_odds: Reals
    """Held in place of the chance, which rounds to 1 long before the tail ends."""

    def __init__(self, p: ArrayLike | None, log_odds: ArrayLike | None) -> None:
        if (p is None) == (log_odds is None):
            raise TypeError("Give either p or log_odds.")
        if p is not None and np.any(np.less(p, 0) | np.greater(p, 1)):
            raise ValueError("p must lie between 0 and 1.")
        object.__setattr__(self, "log_odds", log_odds if p is None else special.logit(p))
        self.__post_init__()

    @property
    def natural_parameters(self) -> Array:
        return np.asarray(self.log_odds)[()]

    def log_base_measure(self, y: ArrayLike) -> Array:
        return log_choose(self.trials, np.asarray(y))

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
        # SciPy gives NaN for some tails of billions of trials that are too small for a float.
        inside = np.where(np.isnan(inside) & np.isfinite(k + failure), k >= self.mean(), inside)
        return np.where(np.less(y, 0), 0.0, np.where(k >= self.trials, 1.0, inside))[()]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return cast(Array, rng.binomial(np.rint(self.trials).astype(np.int64), self.p, shape))


@final
@dataclass(frozen=True, eq=False, init=False, repr=False)
class Binomial(Successes):
    """The successes in some `trials`, each of which has the chance `p`.

    Examples
    --------
    >>> Binomial.fit([1, 4], trials=5)
    Binomial(trials=5, p=0.5)
    """

    _unsigned = ("trials",)

    def __init__(
        self, trials: Reals, p: ArrayLike | None = None, *, log_odds: ArrayLike | None = None
    ) -> None:
        object.__setattr__(self, "trials", trials)
        Successes.__init__(self, p, log_odds)

    def __repr__(self) -> str:
        return f"Binomial(trials={self.trials}, p={self.p})"

    @classmethod
    def fit(
        cls, successes: ArrayLike, sample_weight: ArrayLike | None = None, *, trials: Reals
    ) -> Self:
        """The share of successes. `trials` is one number, or one for each row."""
        observed = Observed.of(successes, sample_weight).out_of(trials)
        require_rows(observed.total(trials))
        return cls(trials, observed.total() / observed.total(trials))

    @classmethod
    def from_natural(cls, eta: ArrayLike, trials: Reals) -> Self:
        return cls(trials, log_odds=eta)

    def log_partition(self, eta: ArrayLike) -> Array:
        return self.trials * Bernoulli.log_partition(eta)


@final
@dataclass(frozen=True, eq=False, init=False, repr=False)
class Bernoulli(Successes):
    """1 with the chance `p`, and otherwise 0."""

    trials: ClassVar[int] = 1  # type: ignore[misc]

    def __init__(self, p: ArrayLike | None = None, *, log_odds: ArrayLike | None = None) -> None:
        Successes.__init__(self, p, log_odds)

    def __repr__(self) -> str:
        return f"Bernoulli(p={self.p})"

    @classmethod
    def fit(cls, x: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """The share of ones, down the first axis. NaN is left out."""
        return cls(log_odds=Binomial.fit(x, sample_weight, trials=1).log_odds)

    @classmethod
    def from_natural(cls, eta: ArrayLike) -> Self:
        return cls(log_odds=eta)

    @staticmethod
    def log_partition(eta: ArrayLike) -> Array:
        return np.logaddexp(0, eta)


@final
@dataclass(frozen=True, eq=False)
class BetaBinomial(Count):
    """The successes in some `trials`, whose one chance is Beta(`a`, `b`)."""

    trials: Reals
    a: Reals
    b: Reals
    _positive = ("a", "b")
    _unsigned = ("trials",)

    @property
    def support(self) -> tuple[ArrayLike, ArrayLike]:
        return 0.0, self.trials

    def mean(self) -> Array:
        return self.trials * np.divide(self.a, self.a + self.b)

    def var(self) -> Array:
        total = self.a + self.b
        return self.mean() * self.b * (total + self.trials) / (total * (total + 1))

    def log_prob(self, y: ArrayLike) -> Array:
        y, outside = self._within(y)
        after = special.betaln(self.a + y, self.b + self.trials - y)
        return log_choose(self.trials, y) + after - special.betaln(self.a, self.b) + outside

    def cdf(self, y: ArrayLike) -> Array:
        from scipy.stats import betabinom

        return betabinom.cdf(y, self.trials, self.a, self.b)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return Binomial(self.trials, rng.beta(self.a, self.b, shape)).draw(rng, shape)


def log_factorial(y: Reals) -> Array:
    """Many small counts are looked up, at a tenth of the cost."""
    if (
        isinstance(y, np.ndarray)
        and y.size > 500
        and 0 <= y.min() <= (most := y.max()) < y.size / 8
    ):
        whole = y.astype(np.intp)
        if (whole == y).all():
            return special.gammaln(np.arange(most + 1.0) + 1).take(whole)
    return special.gammaln(y + 1)


def log_choose(n: Reals, k: Array) -> Array:
    return log_factorial(n) - log_factorial(k) - log_factorial(n - k)
