"""Outcomes that are amounts: never negative, with a spread that grows with their size."""

import math
from dataclasses import dataclass, field, replace
from typing import Self, final

import numpy as np

from likelier.arrays import Array, Mask, Matrix
from likelier.distributions import continuous
from likelier.distributions.amounts import LogNormal
from likelier.distributions.base import Distribution
from likelier.engine.source import Source
from likelier.kernels.series import stirling_remainder
from likelier.outcomes.column_family import ColumnFamily
from likelier.outcomes.family import DensityFamily, normal_normaliser
from likelier.outcomes.outcome import Derivatives, Information, ScoreSpread
from likelier.outcomes.real import GaussianOutcome
from likelier.outcomes.target import (
    DispersionEstimate,
    FitSums,
    Observed,
    Range,
    ScoredRows,
    TargetSummary,
)


@final
class GammaOutcome(DensityFamily, ColumnFamily):
    name = "gamma"
    canonical_link = "inverse"
    range = Range(0, includes_low=False)
    for_heavy_tails = 'Use family="lognormal"'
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

    def normaliser(self, y: Array, log_dispersion: Array) -> Array:
        shape, terms = np.exp(-log_dispersion), normal_normaliser(log_dispersion, np.log(y))
        value, first, second = stirling_remainder(shape)
        return terms + np.array([value, -shape * first, shape * (first + shape * second)])

    def estimated_dispersion(self, rows: Source[Observed], fit: FitSums) -> DispersionEstimate:
        target = fit.target
        if target.log_precision or target.weight != target.repeats:
            return self._searched_dispersion(rows, fit)._replace(log_likelihood=math.nan)
        dispersion = self.likeliest_dispersion(np.array([fit.deviance / target.repeats]))
        _, slope, bend = self.normaliser(np.ones(1), np.log(dispersion))[:, 0]
        return DispersionEstimate(dispersion.item(), 1 / (target.repeats * (slope + bend)))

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
class InverseGaussianOutcome(DensityFamily):
    name = "inverse_gaussian"
    canonical_link = "inverse_squared"
    range = Range(0, includes_low=False)

    def variance(self, mu: Array) -> Array:
        return mu * mu * mu

    def deviance(self, y: Array, mu: Array) -> Array:
        return (y / mu - 1) ** 2 / y

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        return continuous.InverseGaussian(mu, dispersion)

    def normaliser(self, y: Array, log_dispersion: Array) -> Array:
        return normal_normaliser(log_dispersion, 1.5 * np.log(y))


@final
@dataclass(frozen=True)
class LogNormalOutcome(DensityFamily):
    """The score is the mean of the target's log, and the dispersion the variance of that log."""

    log_variance: float = field(default=0.0, repr=False)
    """By half of this, the log of the mean lies above the score."""
    name = "lognormal"
    canonical_link = "log"
    range = Range(0, includes_low=False)

    def linked(self, link: str | None) -> Self:
        if link not in (None, "log"):
            raise ValueError(f"The lognormal family has only the log link, not {link!r}.")
        return self

    def variance(self, mu: Array) -> Array:
        return mu * mu

    def deviance(self, y: Array, mu: Array) -> Array:
        return np.log(y / mu) ** 2

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        first = eta - np.log(y)
        found = Derivatives(first[0] ** 2 / 2, first)
        return (
            found if information is Information.NONE else found._replace(second=np.ones_like(eta))
        )

    def normaliser(self, y: Array, log_dispersion: Array) -> Array:
        return normal_normaliser(log_dispersion, np.log(y))

    def _total_log_prob(self, rows: ScoredRows, eta: Array, dispersion: float) -> float:
        """Only the part that changes the log's density into the target's."""
        return -float(rows.weight @ np.log(rows.target))

    def total_log_likelihood(self, summed: float, deviance: float, target: TargetSummary) -> float:
        return summed + GaussianOutcome().log_likelihood(deviance, target, None)

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        """`mu` is the median."""
        return LogNormal(np.log(mu), np.sqrt(dispersion))

    def averaged_scores(self, spread: ScoreSpread, eta: Array) -> Array:
        return eta + spread.shift

    def given_dispersion(self, dispersion: float) -> Self:
        return replace(self, log_variance=dispersion if dispersion > 0 else 0.0)

    def mean(self, eta: Array) -> Array:
        return self.mean_at(eta, self.log_variance)

    def mean_at(self, eta: Array, dispersion: Array | float) -> Array:
        return super().mean(eta + dispersion / 2)
