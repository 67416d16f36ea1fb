"""Links: how a linear score `eta` gives a mean `mu`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, final

import numpy as np
from scipy import special

from likelier.arrays import Array
from likelier.distributions.continuous import LOG_2PI

LinkName = Literal[
    "identity", "log", "logit", "probit", "cloglog", "inverse", "inverse_squared", "sqrt"
]


class Link(ABC):
    has_units = False
    """Whether a score changes its size with the target's units."""
    takes_exposure = False
    """Whether a score is the log of a rate, so that the log of an exposure adds to it."""
    quadrature_reach = 8.0
    """How many sds of an uncertain score matter to the moments of the mean."""

    @property
    def ends(self) -> tuple[float, float]:
        """The finite means that a score tends to at -inf and +inf, or NaN where there is none."""
        return np.nan, np.nan

    @abstractmethod
    def score(self, mu: Array) -> Array: ...

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """NaN where a score has no mean."""

    @abstractmethod
    def slopes(self, eta: Array, mu: Array) -> tuple[Array, Array]:
        """The mean's derivative in the score, and the ratio of its second derivative to that."""

    def clipped(self, eta: Array) -> Array:
        """Scores whose means can be computed with; `eta` itself if they all are."""
        return eta

    def above_underflow(self, eta: Array) -> Array:
        """Raise, in place, any score whose mean would be too near zero to square."""
        return eta


class ProbabilityLink(Link):
    """A link whose mean is a probability, and which knows both tails in logs."""

    ends = (0.0, 1.0)

    @abstractmethod
    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        """log mu and log(1 - mu)."""

    @abstractmethod
    def log_density(self, eta: Array) -> Array: ...


@final
class Identity(Link):
    has_units = True

    def score(self, mu: Array) -> Array:
        return mu

    def mean(self, eta: Array) -> Array:
        return eta

    def slopes(self, eta: Array, mu: Array) -> tuple[Array, Array]:
        return np.ones_like(eta), np.zeros_like(eta)


@final
class Log(Link):
    ends = (0.0, np.nan)
    takes_exposure = True
    quadrature_reach = 30.0
    _LARGEST = 236.0
    """The largest score whose mean can be cubed, as a variance may need."""

    def score(self, mu: Array) -> Array:
        return np.log(mu)

    def mean(self, eta: Array) -> Array:
        # A mean of exactly zero is outside most families.
        return np.exp(np.maximum(eta, -700))

    def slopes(self, eta: Array, mu: Array) -> tuple[Array, Array]:
        return mu, np.ones(())

    def clipped(self, eta: Array) -> Array:
        inside = -self._LARGEST <= eta.min() <= eta.max() <= self._LARGEST
        return eta if inside else eta.clip(-self._LARGEST, self._LARGEST)

    def above_underflow(self, eta: Array) -> Array:
        return np.maximum(eta, -300.0, out=eta)


@final
@dataclass(frozen=True)
class Power(Link):
    """eta = mu ** exponent, for positive means."""

    exponent: float
    has_units = True

    @property
    def ends(self) -> tuple[float, float]:
        return np.nan, 0.0 if self.exponent < 0 else np.nan

    def score(self, mu: Array) -> Array:
        return np.power(mu, self.exponent)

    def mean(self, eta: Array) -> Array:
        return np.where(eta > 0, eta, np.nan) ** (1 / self.exponent)

    def slopes(self, eta: Array, mu: Array) -> tuple[Array, Array]:
        return mu / (self.exponent * eta), (1 / self.exponent - 1) / eta


@final
class Logit(ProbabilityLink):
    def score(self, mu: Array) -> Array:
        return special.logit(mu)

    def mean(self, eta: Array) -> Array:
        return special.expit(eta)

    def slopes(self, eta: Array, mu: Array) -> tuple[Array, Array]:
        return mu * special.expit(-eta), 1 - 2 * mu

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        shared = np.log1p(np.exp(-np.abs(eta)))
        return np.minimum(eta, 0) - shared, -np.maximum(eta, 0) - shared

    def log_density(self, eta: Array) -> Array:
        return np.add(*self.log_tails(eta))


@final
class Probit(ProbabilityLink):
    def score(self, mu: Array) -> Array:
        return special.ndtri(mu)

    def mean(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def slopes(self, eta: Array, mu: Array) -> tuple[Array, Array]:
        return np.exp(self.log_density(eta)), -eta

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        far = special.log_ndtr(-np.abs(eta))
        near = np.log1p(-np.exp(far))
        return np.where(eta < 0, far, near), np.where(eta < 0, near, far)

    def log_density(self, eta: Array) -> Array:
        return -0.5 * (eta**2 + LOG_2PI)


@final
class ComplementaryLogLog(ProbabilityLink):
    takes_exposure = True

    def score(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def mean(self, eta: Array) -> Array:
        return -np.expm1(-self._hazard(eta))

    def slopes(self, eta: Array, mu: Array) -> tuple[Array, Array]:
        return np.exp(self.log_density(eta)), 1 - self._hazard(eta)

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        return np.log(self.mean(np.maximum(eta, -40))) + np.minimum(eta + 40, 0), -self._hazard(eta)

    def log_density(self, eta: Array) -> Array:
        return np.minimum(eta, 300) - self._hazard(eta)

    def _hazard(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 300))


LINKS: dict[str, Link] = {
    "identity": Identity(),
    "log": Log(),
    "logit": Logit(),
    "probit": Probit(),
    "cloglog": ComplementaryLogLog(),
    "inverse": Power(-1.0),
    "inverse_squared": Power(-2.0),
    "sqrt": Power(0.5),
}
