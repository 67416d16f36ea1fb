"""Outcomes that may be any number."""

import math
from dataclasses import dataclass, field, replace
from typing import final

import numpy as np

from likelier.arrays import Array
from likelier.distributions.base import Distribution
from likelier.distributions.continuous import LOG_2PI, Normal, StudentT
from likelier.engine.source import Source
from likelier.kernels.series import stirling_remainder
from likelier.outcomes.belief import ScoreBelief, least_squares_predictive
from likelier.outcomes.family import DensityFamily, normal_normaliser
from likelier.outcomes.joint import Extended, bounded_exp, stand_in
from likelier.outcomes.outcome import Derivatives, Information, Natural, Outcome
from likelier.outcomes.predictive import ScoreMixture
from likelier.outcomes.target import FitSums, Noise, NullModel, Observed, ScoredRows, TargetSummary

_FIRST_DF = 6.0
_LARGEST_DF = 1e7
"""Past this, no table could tell the tails from a normal's."""


@final
@dataclass(frozen=True)
class GaussianOutcome(DensityFamily):
    df: float = field(default=np.inf, repr=False)
    """Behind the estimate of the noise. Integrating that out makes the outcome Student's t."""
    name = "gaussian"
    default_link = canonical_link = "identity"
    for_heavy_tails = 'Use lk.GLM("student_t")'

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

    def normaliser(self, y: Array, log_dispersion: Array) -> Array:
        return normal_normaliser(log_dispersion, 0.0)

    def noise(self, rows: Source[Observed], fit: FitSums) -> tuple[Noise | None, float]:
        return (None, math.nan) if self.is_least_squares else super().noise(rows, fit)

    def predictive(self, belief: ScoreBelief, noise: Noise | None) -> Distribution:
        if self.is_least_squares:
            return least_squares_predictive(belief)
        if noise:
            return super().predictive(belief, noise)
        return ScoreMixture.of(replace(self, df=belief.df), belief)


@final
@dataclass(frozen=True)
class StudentTOutcome(Extended[GaussianOutcome]):
    """The dispersion is the square of the scale. The last score is the log of 1 / (df - 1).

    With fewer degrees of freedom than 1, the scale could collapse onto a few rows.
    """

    base: GaussianOutcome = field(default=GaussianOutcome(), repr=False)
    name = "student_t"
    parameters = ("mean", "dispersion", "tails")
    precision_score = 1

    @property
    def title(self) -> str:
        return f"Student t family, {self.link_name} link"

    def with_dispersion(self) -> Outcome:
        return self

    def on_own_scale(self, parameter: str, score: float) -> Natural:
        if parameter == "dispersion":
            return Natural("scale", scale := float(bounded_exp(score / 2)), scale / 2)
        df = 1 + float(bounded_exp(-score))
        return Natural("df", *((df, df - 1) if df < _LARGEST_DF else (np.inf, np.nan)))

    def moved_start(self, null: NullModel, sample: ScoredRows) -> NullModel:
        """Medians, since the tails may drag a mean anywhere."""
        eta, link, first = sample.scores.T, self.base.link, null.scores[0]
        shift = np.nan_to_num(np.nanmedian(link.score(sample.target) - eta[0]), neginf=0)
        sizes = np.abs(sample.target - link.mean(eta[0] + shift)) * np.exp(-eta[1] / 2)
        variance = (np.median(sizes) or sizes.mean() or 1.0) ** 2 * 2
        scores = np.array([first + shift, np.log(variance), -math.log(_FIRST_DF - 1)])
        return null._replace(scores=scores, information=null.information / variance)

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        link, precision, df = self.base.link, np.exp(-eta[1]), 1 + bounded_exp(-eta[2])
        mu = link.mean(eta[0])
        (rate, second_ratio), residual = link.slopes(eta[0], mu), y - mu
        ratio = residual * residual * precision / df
        log, share, weight = np.log1p(ratio), ratio / (1 + ratio), (1 + 1 / df) / (1 + ratio)
        constant, slope, bend = _student_constant(df)
        pull, misfit = weight * residual * precision * rate, (df + 1) / 2 * share
        loss = (df + 1) / 2 * log + eta[1] / 2 + constant
        # The slope in minus the log of df, and that log's own slope in the score.
        in_log, turn = share / 2 - df / 2 * (log - share) + slope, 1 - 1 / df
        in_tails = in_log * turn
        found = Derivatives(loss, np.array([-pull, 0.5 - misfit, in_tails]))
        if information is Information.NONE:
            return found
        sharp, none = weight * precision * rate * rate, np.zeros(len(y))
        if information is Information.EXPECTED:
            # The weights of iteratively reweighted least squares, whose steps never overshoot.
            second = (
                sharp,
                none,
                none,
                np.maximum(misfit, df / (2 * df + 6)),
                none,
                stand_in(in_tails),
            )
        else:
            rest, tilt = 1 - share, share - 1 / (df + 1)
            in_both = df / 2 * (log - share - share * share) + share * rest / 2 + bend
            in_both, tilt = in_both * turn**2 - in_tails / df, tilt * turn
            by_mean = sharp * (rest - share) - pull * second_ratio, pull * rest, pull * tilt
            second = *by_mean, misfit * rest, misfit * tilt, in_both
        return found._replace(second=np.array(second))

    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution:
        df = np.minimum(1 + bounded_exp(-eta[2]), _LARGEST_DF)
        return StudentT(df, self.base.link.mean(eta[0]), np.sqrt(np.exp(eta[1]) * dispersion))

    def mean(self, eta: Array) -> Array:
        return self.base.mean(eta)

    def sharpness(self, eta: Array, dispersion: Array) -> Array:
        return self.base.sharpness(eta, np.exp(eta[1]) * dispersion)

    def skew(self, eta: Array, variances: Array) -> Array:
        return np.array([[1.0], [-1.0]])


def _student_constant(df: Array) -> Array:
    """Minus the log density at zero, and its two derivatives in the log of 1 / df."""
    half = df[:1] / 2 if df.min() == df.max() else df / 2
    rest, log = stirling_remainder(half) - stirling_remainder(half + 0.5), np.log1p(0.5 / half)
    value = (LOG_2PI + 1) / 2 - half * log + rest[0]
    first = rest[1] - log + 0.5 / (half + 0.5)
    second = rest[2] + 0.25 / (half * (half + 0.5) ** 2)
    return np.array([value, -half * first, half * (first + half * second)])
