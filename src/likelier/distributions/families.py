"""Families of a GLM: how an outcome varies about its mean. A new family is a new class."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, final

import numpy as np
from scipy import special

from likelier.arrays import Array, Mask
from likelier.distributions import continuous, counts
from likelier.distributions.base import Distribution
from likelier.errors import listing


class Range(NamedTuple):
    """The outcomes that a family allows. Its means lie strictly between the ends."""

    low: float
    high: float = np.inf
    includes_low: bool = True

    def excludes(self, y: Array) -> Mask:
        return (y < self.low if self.includes_low else y <= self.low) | (y > self.high)

    def __str__(self) -> str:
        if self.high < np.inf:
            return f"from {self.low:g} to {self.high:g}"
        return f"of {self.low:g} or more" if self.includes_low else f"above {self.low:g}"


class Family(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def default_link(self) -> str: ...

    @property
    def canonical_link(self) -> str | None:
        """The link under which the observed and the expected information agree."""

    @property
    def range(self) -> Range: ...

    @property
    def has_dispersion(self) -> bool:
        """Whether the variance has a factor to estimate."""

    def variance(self, mu: Array) -> Array: ...

    def deviance(self, y: Array, mu: Array) -> Array:
        """Each row's: twice its log-likelihood's shortfall from a perfect fit, at dispersion 1."""

    def outcome(self, mu: Array, dispersion: Any) -> Distribution: ...


def _log1p(x: Array) -> Array:
    """Finite at -1, where it is always multiplied by zero or by next to nothing."""
    return np.log1p(np.maximum(x, 2**-53 - 1))


def _y_log_ratio(y: Array, mu: Array) -> Array:
    """y log(y / mu), which is 0 at y = 0, and keeps its digits where huge counts nearly agree."""
    return y * _log1p((y - mu) / mu)


@final
class Gaussian:
    name = "gaussian"
    default_link = canonical_link = "identity"
    range = Range(-np.inf)
    has_dispersion = True

    def variance(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def deviance(self, y: Array, mu: Array) -> Array:
        return (y - mu) ** 2

    def outcome(self, mu: Array, dispersion: Any) -> Distribution:
        return continuous.Normal(mu, np.sqrt(dispersion))


@final
class Binomial:
    """Its mean is a chance, its outcome a share of the trials, and its dispersion 1 / trials."""

    name = "binomial"
    default_link = canonical_link = "logit"
    range = Range(0, 1)
    has_dispersion = False

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu)

    def deviance(self, y: Array, mu: Array) -> Array:
        return 2 * (special.rel_entr(y, mu) + special.rel_entr(1 - y, 1 - mu))

    def outcome(self, mu: Array, dispersion: Any) -> Distribution:
        return counts.Binomial(np.rint(1 / dispersion), log_odds=special.logit(mu))


@final
class Poisson:
    name = "poisson"
    default_link = canonical_link = "log"
    range = Range(0)
    has_dispersion = False

    def variance(self, mu: Array) -> Array:
        return mu

    def deviance(self, y: Array, mu: Array) -> Array:
        return 2 * (_y_log_ratio(y, mu) - (y - mu))

    def outcome(self, mu: Array, dispersion: Any) -> Distribution:
        return counts.Poisson(mu)


@final
@dataclass(frozen=True)
class NegativeBinomial:
    """Counts with variance mu + mu² / theta. At an infinite theta they are Poisson's."""

    theta: float = np.inf
    name = "negative_binomial"
    default_link = "log"
    canonical_link = None
    range = Range(0)
    has_dispersion = False

    def variance(self, mu: Array) -> Array:
        return mu + mu * (mu / self.theta)

    def deviance(self, y: Array, mu: Array) -> Array:
        if self.theta == np.inf:
            return Poisson().deviance(y, mu)
        gap = (mu - y) / (y + self.theta)
        return 2 * (y * _log1p(-self.theta * gap / mu) + self.theta * _log1p(gap))

    def outcome(self, mu: Array, dispersion: Any) -> Distribution:
        return (
            counts.Poisson(mu) if self.theta == np.inf else counts.NegativeBinomial(mu, self.theta)
        )


@final
class Gamma:
    name = "gamma"
    default_link = "log"
    canonical_link = "inverse"
    range = Range(0, includes_low=False)
    has_dispersion = True

    def variance(self, mu: Array) -> Array:
        return mu * mu

    def deviance(self, y: Array, mu: Array) -> Array:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def outcome(self, mu: Array, dispersion: Any) -> Distribution:
        shape = 1 / dispersion
        return continuous.Gamma(shape, shape / np.maximum(mu, shape * 1e-308))


@final
class InverseGaussian:
    name = "inverse_gaussian"
    default_link = "log"
    canonical_link = "inverse_squared"
    range = Range(0, includes_low=False)
    has_dispersion = True

    def variance(self, mu: Array) -> Array:
        return mu * mu * mu

    def deviance(self, y: Array, mu: Array) -> Array:
        return (y / mu - 1) ** 2 / y

    def outcome(self, mu: Array, dispersion: Any) -> Distribution:
        return continuous.InverseGaussian(mu, dispersion)


@final
@dataclass(frozen=True)
class Tweedie:
    """Amounts whose variance is proportional to ``mu ** power``.

    A power between 1 and 2 allows exact zeros, as claims and rainfall have. Powers 0, 1, 2 and 3
    are the Gaussian, Poisson, gamma and inverse Gaussian families. Other powers above 2 can be
    fitted, but have no `predict_dist`.

    Examples
    --------
    >>> Tweedie(1.5).variance(np.array([4.0]))
    array([8.])
    """

    power: float = 1.5
    name = "tweedie"
    default_link = "log"
    canonical_link = None
    has_dispersion = True

    def __post_init__(self) -> None:
        if not (self.power == 0 or 1 <= self.power < np.inf):
            raise ValueError(f"A Tweedie power is 0, or at least 1, not {self.power}.")

    @property
    def range(self) -> Range:
        return Range(0, includes_low=self.power < 2)

    def variance(self, mu: Array) -> Array:
        return mu**self.power

    def deviance(self, y: Array, mu: Array) -> Array:
        one, two, ratio = 1 - self.power, 2 - self.power, y / mu
        return 2 * mu**two * ((ratio**two - 1) / two - (ratio - 1)) / one

    def outcome(self, mu: Array, dispersion: Any) -> Distribution:
        if self.power > 2:
            raise NotImplementedError(f"Tweedie({self.power}) has no distribution to predict with.")
        one, two = self.power - 1, 2 - self.power
        # Past a billion amounts the series loses its digits, and the spread is negligible anyway.
        dispersion = np.maximum(dispersion, mu**two / (1e9 * two))
        count, rate = mu**two / (dispersion * two), 1 / (dispersion * one * mu**one)
        return continuous.CompoundPoisson(count, two / one, rate)


@final
class OwnFamily:
    """A user's family, with defaults for all that it leaves out but `variance` and `deviance`."""

    canonical_link = None

    def __init__(self, given: Any) -> None:
        self.given = given
        self.name = getattr(given, "name", type(given).__name__)
        self.default_link = getattr(given, "default_link", "log")
        self.range = Range(*getattr(given, "range", (0, np.inf)))
        self.has_dispersion = getattr(given, "has_dispersion", True)

    def variance(self, mu: Array) -> Array:
        return self.given.variance(mu)

    def deviance(self, y: Array, mu: Array) -> Array:
        return self.given.deviance(y, mu)

    def outcome(self, mu: Array, dispersion: Any) -> Distribution:
        if not hasattr(self.given, "outcome"):
            raise NotImplementedError(f"To predict a distribution, {self.name} needs `outcome`.")
        return self.given.outcome(mu, dispersion)


_BY_POWER: dict[float, Family] = {0: Gaussian(), 1: Poisson(), 2: Gamma(), 3: InverseGaussian()}
FAMILIES = {f.name: f for f in (*_BY_POWER.values(), Binomial(), NegativeBinomial())}


def as_family(family: Any) -> Family:
    if isinstance(family, str) and family in FAMILIES:
        return FAMILIES[family]
    if isinstance(family, Tweedie):
        return _BY_POWER.get(family.power, family)
    if hasattr(family, "variance") and hasattr(family, "deviance"):
        return OwnFamily(family)
    raise ValueError(
        f"family must be one of {listing(FAMILIES)}, lk.Tweedie(power), or an object with "
        f"`variance` and `deviance`, not {family!r}."
    )
