"""Outcomes that may be any number."""

import math
from dataclasses import dataclass, field, replace
from typing import final

import numpy as np

from likelier.arrays import Array
from likelier.distributions.base import Distribution
from likelier.distributions.continuous import LOG_2PI, Normal, StudentT
from likelier.outcomes.family import Family
from likelier.outcomes.predictive import ScoreMixture
from likelier.outcomes.target import ScoredRows, TargetSummary


@final
@dataclass(frozen=True)
class GaussianOutcome(Family):
    df: float = field(default=np.inf, repr=False)
    """Behind the estimate of the noise. Integrating that out makes the outcome Student's t."""
    name = "gaussian"
    default_link = canonical_link = "identity"
    has_dispersion = True

    @property
    def is_least_squares(self) -> bool:
        return self.canonical

    def variance(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def deviance(self, y: Array, mu: Array) -> Array:
        return (y - mu) ** 2

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        sd = np.sqrt(dispersion)
        return Normal(mu, sd) if self.df == np.inf else StudentT(self.df, mu, sd)

    def log_likelihood(self, deviance: float, target: TargetSummary, known: float | None) -> float:
        if not (variance := known or deviance / target.repeats):
            return math.inf
        spread = target.repeats * (LOG_2PI + math.log(variance)) - target.log_precision
        return -(spread + deviance / variance) / 2

    def _total_log_prob(self, rows: ScoredRows, eta: Array, dispersion: float) -> float:
        return math.nan

    def predictive(self, eta: Array, sd: Array, dispersion: Array, df: float) -> Distribution:
        uncertain = replace(self, df=df)
        if self.is_least_squares:
            return uncertain.at_mean(eta[0], sd**2 + dispersion)
        return ScoreMixture(uncertain, eta, sd, dispersion)
