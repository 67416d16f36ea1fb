"""Outcomes that are amounts: never negative, with a spread that grows with their size."""

import math
from dataclasses import dataclass
from typing import final

import numpy as np

from likelier.arrays import Array, Mask, Matrix
from likelier.distributions import continuous
from likelier.distributions.base import Distribution
from likelier.outcomes.column_family import ColumnFamily
from likelier.outcomes.family import Family
from likelier.outcomes.target import Range, ScoredRows

_MOST_AMOUNTS = 1e9
"""Past this many in a sum, Tweedie's series loses its digits, and the spread is negligible."""


@final
class GammaOutcome(Family, ColumnFamily):
    name = "gamma"
    canonical_link = "inverse"
    range = Range(0, includes_low=False)
    has_dispersion = True
    column_rule = "a gamma value must be above zero"
    n_statistics = 2
    takes_sparse = False

    def variance(self, mu: Array) -> Array:
        return mu * mu

    def deviance(self, y: Array, mu: Array) -> Array:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        shape = 1 / dispersion
        return continuous.Gamma(shape, shape / np.maximum(mu, shape * 1e-308))

    def likeliest_dispersion(self, mean_deviance: Array) -> Array:
        gap = mean_deviance / 2
        return np.reciprocal(continuous.Gamma.from_averages(gap, gap).concentration)

    def excludes(self, values: Array) -> Mask:
        return values <= 0

    def statistics(self, X: Matrix) -> list[Matrix]:
        return [X, np.log(X, out=np.zeros(X.shape), where=X > 0)]

    def is_sound(self, averages: Array) -> bool:
        return bool((np.log(averages[0]) - averages[1] > 1e-10).all())

    def from_averages(self, averages: Array) -> continuous.Gamma:
        return continuous.Gamma.from_averages(averages[0], np.log(averages[0]) - averages[1])

    def natural(self, averages: Array) -> tuple[Array, Array]:
        gamma = self.from_averages(averages)
        return np.array([-gamma.rate, gamma.concentration - 1]), gamma.log_mass()


@final
class InverseGaussianOutcome(Family):
    name = "inverse_gaussian"
    canonical_link = "inverse_squared"
    range = Range(0, includes_low=False)
    has_dispersion = True

    def variance(self, mu: Array) -> Array:
        return mu * mu * mu

    def deviance(self, y: Array, mu: Array) -> Array:
        return (y / mu - 1) ** 2 / y

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        return continuous.InverseGaussian(mu, dispersion)


@final
@dataclass(frozen=True)
class Tweedie(Family):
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

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        if self.power > 2:
            raise NotImplementedError(f"Tweedie({self.power}) has no distribution to predict with.")
        one, two = self.power - 1, 2 - self.power
        dispersion = np.maximum(dispersion, mu**two / (_MOST_AMOUNTS * two))
        count, rate = mu**two / (dispersion * two), 1 / (dispersion * one * mu**one)
        return continuous.CompoundPoisson(count, two / one, rate)

    def _total_log_prob(self, rows: ScoredRows, eta: Array, dispersion: float) -> float:
        """R gives none, since the density is a series."""
        return math.nan
