"""Conjugate priors for normal data, in one dimension and in many.

Each has `update(x)`, the posterior; `predictive()`, the distribution of the next value;
`log_evidence(x)`, the log density of all of `x` before any of it is seen; and `sample(n)`, draws
of the parameters. Weights count repeats. The priors on vectors also take `Moments` for rows.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self, final

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from likelier.arrays import Array
from likelier.data.moments import Moments
from likelier.distributions.base import Parameters
from likelier.distributions.continuous import LOG_2PI, Gamma, Normal, StudentT
from likelier.distributions.multivariate import (
    MultivariateNormal,
    MultivariateStudentT,
    Root,
    hold_vector_and_matrices,
)
from likelier.distributions.observed import Observed, observed_moments
from likelier.inputs import Seed


class Draws(NamedTuple):
    mean: Array
    variance: Array
    """For vectors, a covariance matrix a draw."""


@final
@dataclass(frozen=True, eq=False)
class NormalMean(Parameters):
    """The mean is Normal(`loc`, `scale`), and values vary about it with the known sd `noise`.

    Examples
    --------
    >>> posterior = NormalMean(loc=0, scale=1, noise=1).update([3, 4, 5])
    >>> posterior
    NormalMean(loc=3.0, scale=0.5, noise=1)
    """

    loc: float | Array = 0.0
    scale: float | Array = 1.0
    noise: float | Array = 1.0
    _positive = ("scale", "noise")

    def update(self, x: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        observed = Observed.of(x, sample_weight)
        mean, n = observed.mean_and_scatter()[0], observed.weight
        count = (self.noise / self.scale) ** 2 + n
        loc = self.loc + n / count * (mean - self.loc)
        return type(self)(loc, self.noise / np.sqrt(count), self.noise)

    def predictive(self) -> Normal:
        return Normal(self.loc, np.hypot(self.noise, self.scale))

    def log_evidence(self, x: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
        observed = Observed.of(x, sample_weight)
        (mean, scatter), n = observed.mean_and_scatter(), observed.weight
        ratio = n * (self.scale / self.noise) ** 2
        squares = (scatter + n * (mean - self.loc) ** 2 / (1 + ratio)) / self.noise**2
        return -0.5 * (n * LOG_2PI + np.log1p(ratio) + squares) - n * np.log(self.noise)

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        return Normal(self.loc, self.scale).sample(n, random_state)


@final
@dataclass(frozen=True, eq=False)
class MultivariateNormalMean:
    """The mean is normal with `loc` and `covariance`. `noise` is the rows' known covariance."""

    loc: Array
    covariance: Array
    noise: Array

    def __post_init__(self) -> None:
        hold_vector_and_matrices(self, "covariance", "noise")

    def update(self, X: ArrayLike | Moments, sample_weight: ArrayLike | None = None) -> Self:
        seen = observed_moments(X, sample_weight, len(self.loc))
        gain = Root.of(self.noise + seen.weight * self.covariance).solve(self.covariance).T
        # As a product, unlike the usual difference, it cannot cancel under a vague prior.
        covariance = gain @ self.noise
        loc = self.loc + seen.weight * gain @ (seen.mean - self.loc)
        return type(self)(loc, (covariance + covariance.T) / 2, self.noise)

    def predictive(self) -> MultivariateNormal:
        return MultivariateNormal(self.loc, self.noise + self.covariance)

    def log_evidence(self, X: ArrayLike | Moments, sample_weight: ArrayLike | None = None) -> float:
        seen, noise = observed_moments(X, sample_weight, len(self.loc)), Root.of(self.noise)
        n, both = seen.weight, Root.of(self.noise + seen.weight * self.covariance)
        squares = np.trace(noise.solve(seen.scatter))
        squares += n * both.squared_length(seen.mean - self.loc)
        volume = (n - 1) * noise.log_determinant + both.log_determinant
        return float(-0.5 * (n * len(self.loc) * LOG_2PI + volume + squares))

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        return MultivariateNormal(self.loc, self.covariance).sample(n, random_state)


@final
@dataclass(frozen=True, eq=False)
class NormalInverseGamma(Parameters):
    """1 / variance is Gamma(`concentration`, `rate`); the mean is `loc`, as sure as `count` rows.

    Examples
    --------
    >>> float(NormalInverseGamma(0, 1, 1, 1).update([3, 4, 5]).predictive().df)
    5.0
    """

    loc: float | Array = 0.0
    count: float | Array = 1.0
    concentration: float | Array = 1.0
    rate: float | Array = 1.0
    _positive = ("count", "concentration", "rate")

    def update(self, x: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        observed = Observed.of(x, sample_weight)
        (mean, scatter), n = observed.mean_and_scatter(), observed.weight
        share, gap = n / (self.count + n), mean - self.loc
        rate = self.rate + (scatter + self.count * share * gap**2) / 2
        return type(self)(self.loc + share * gap, self.count + n, self.concentration + n / 2, rate)

    def predictive(self) -> StudentT:
        variance = self.rate / self.concentration * (1 + 1 / self.count)
        return StudentT(2 * self.concentration, self.loc, np.sqrt(variance))

    def log_evidence(self, x: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
        ratio = self.update(x, sample_weight)._log_normaliser() - self._log_normaliser()
        return ratio - Observed.of(x, sample_weight).weight * LOG_2PI / 2

    def sample(self, n: int = 1, random_state: Seed = None) -> Draws:
        rng, shape = np.random.default_rng(random_state), (n, *self.shape)
        variance = 1 / Gamma(self.concentration, self.rate).draw(rng, shape)
        return Draws(rng.normal(self.loc, np.sqrt(variance / self.count)), variance)

    def _log_normaliser(self) -> Array:
        a = self.concentration
        return special.gammaln(a) - a * np.log(self.rate) - np.log(self.count) / 2


@final
@dataclass(frozen=True, eq=False)
class NormalInverseWishart:
    """The covariance is inverse Wishart(`df`, `scale`); the mean is `loc`, as sure as `count` rows.

    Examples
    --------
    >>> NormalInverseWishart([0, 0], 1, 4, np.eye(2)).update([[3, 0], [3, 6]]).loc
    array([2., 2.])
    """

    loc: Array
    count: float
    df: float
    scale: Array

    def __post_init__(self) -> None:
        hold_vector_and_matrices(self, "scale")
        if not (self.count > 0 and self.df > len(self.loc) - 1):
            raise ValueError(f"count must be above 0, and df above {len(self.loc) - 1}.")

    def update(self, X: ArrayLike | Moments, sample_weight: ArrayLike | None = None) -> Self:
        seen = observed_moments(X, sample_weight, len(self.loc))
        both = Moments(self.count, self.loc, self.scale).merge(seen)
        return type(self)(both.mean, both.weight, self.df + seen.weight, both.scatter)

    def predictive(self) -> MultivariateStudentT:
        df = self.df - len(self.loc) + 1
        return MultivariateStudentT(df, self.loc, self.scale * (1 + 1 / self.count) / df)

    def log_evidence(self, X: ArrayLike | Moments, sample_weight: ArrayLike | None = None) -> float:
        seen = observed_moments(X, sample_weight, len(self.loc))
        ratio = self.update(seen)._log_normaliser() - self._log_normaliser()
        return float(ratio - seen.weight * len(self.loc) * np.log(np.pi) / 2)

    def sample(self, n: int = 1, random_state: Seed = None) -> Draws:
        from scipy.stats import invwishart

        rng, size = np.random.default_rng(random_state), len(self.loc)
        covariance = np.reshape(invwishart.rvs(self.df, self.scale, n, rng), (n, size, size))
        gaps = np.linalg.cholesky(covariance / self.count) @ rng.standard_normal((n, size, 1))
        return Draws(self.loc + gaps[..., 0], covariance)

    def _log_normaliser(self) -> float:
        size = len(self.loc)
        volume = self.df * Root.of(self.scale).log_determinant + size * np.log(self.count)
        return special.multigammaln(self.df / 2, size) - volume / 2
