"""Outcomes that count events."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, final

import numpy as np
from scipy import special

from likelier.arrays import Array, Matrix
from likelier.distributions import counts
from likelier.distributions.base import Distribution
from likelier.engine.source import Source
from likelier.kernels.series import stirling_remainder
from likelier.outcomes import misfit
from likelier.outcomes.belief import ScoreBelief
from likelier.outcomes.column_family import NEVER, ColumnFamily, log_factorials
from likelier.outcomes.family import Family
from likelier.outcomes.joint import Dispersed, ExtraZeros, bounded_exp, stand_in
from likelier.outcomes.outcome import Derivatives, Information, Natural, Outcome
from likelier.outcomes.target import FitSums, Noise, NullModel, Observed, Range, ScoredRows

_LARGEST_THETA = 1e7
"""Past this, counts cannot be told from Poisson's, and the likelihood's slope is all rounding."""


def _log1p(x: Array) -> Array:
    """Finite at -1, where it is always multiplied by zero or by next to nothing."""
    return np.log1p(np.maximum(x, 2**-53 - 1))


class _Counts(Family):
    range = Range(0)

    def score_near(self, y: Array, dispersion: Array) -> Array:
        return self.link.score(np.maximum(y, 0) + 0.5)

    def _too_many_zeros(self, sample: ScoredRows, log_chances: Array) -> list[str]:
        """With precisions, the target is a rate, whose zeros the family does not describe."""
        return [] if "fit_weight" in sample.roles else misfit.of_zeros(sample, np.exp(log_chances))


class _PoissonShaped(_Counts):
    canonical_link = "log"

    def variance(self, mu: Array) -> Array:
        return mu

    def deviance(self, y: Array, mu: Array) -> Array:
        # This form of y log(y / mu) keeps its digits where huge counts nearly agree.
        return 2 * (y * _log1p((y - mu) / mu) - (y - mu))


@final
class QuasiPoissonOutcome(_PoissonShaped):
    """Poisson's estimates, with a variance that is Pearson's dispersion times the mean."""

    name = "quasi_poisson"
    has_dispersion = True

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        return counts.QuasiPoisson(mu, dispersion)

    def _total_log_prob(self, rows: ScoredRows, eta: Array, dispersion: float) -> float:
        return math.nan

    def noise(self, rows: Source[Observed], fit: FitSums) -> tuple[Noise | None, float]:
        return Noise(1.0, 2 * fit.bias / fit.target.repeats), math.nan


@final
class PoissonOutcome(_PoissonShaped, ColumnFamily):
    name = "poisson"
    is_checked = True

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        return counts.Poisson(mu)

    def with_zeros(self) -> Outcome:
        return ExtraZeros(self)

    def saturated_loss(self, y: Array) -> Array:
        return y - y * np.log(y + (y == 0)) + counts.log_factorial(y)

    def misfits(self, sample: ScoredRows, spent: float) -> list[str]:
        mu, precision = self.mean(sample.scores.T), sample.fit_weight / sample.weight
        squares, kurtosis = precision * (sample.target - mu) ** 2 / mu, 1 / (mu * precision)
        remedy = 'Use family="negative_binomial"'
        found = misfit.of_dispersion(sample, squares, kurtosis, spent, remedy)
        return found + self._too_many_zeros(sample, -mu)

    def from_averages(self, averages: Array) -> counts.Poisson:
        return counts.Poisson(np.maximum(averages[0], NEVER))

    def log_base(self, X: Matrix) -> Array:
        return -log_factorials(X)


@final
@dataclass(frozen=True)
class NegativeBinomialOutcome(_Counts):
    """Counts with variance mu + mu² / theta. At an infinite theta they are Poisson's."""

    theta: float = np.inf
    theta_se: float = np.nan
    name = "negative_binomial"
    is_checked = True

    def variance(self, mu: Array) -> Array:
        return mu + mu * (mu / self.theta)

    def deviance(self, y: Array, mu: Array) -> Array:
        if self.theta == np.inf:
            return PoissonOutcome().deviance(y, mu)
        gap = (mu - y) / (y + self.theta)
        return 2 * (y * _log1p(-self.theta * gap / mu) + self.theta * _log1p(gap))

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        if self.theta == np.inf:
            return counts.Poisson(mu)
        return counts.NegativeBinomial(mu, self.theta)

    def with_dispersion(self) -> Outcome:
        return JointNegativeBinomial(NegativeBinomialOutcome(chosen_link=self.chosen_link))

    def with_zeros(self) -> Outcome:
        return self.with_dispersion().with_zeros()

    def misfits(self, sample: ScoredRows, spent: float) -> list[str]:
        mu, theta = self.mean(sample.scores.T), min(self.theta, 1e300)
        return self._too_many_zeros(sample, -theta * np.log1p(mu / theta))

    def noise(self, rows: Source[Observed], fit: FitSums) -> tuple[Noise | None, float]:
        variance = (self.theta_se / self.theta) ** 2
        return (Noise(fit.bias, variance) if variance > 0 else None), math.nan

    def predictive(self, belief: ScoreBelief, noise: Noise | None) -> Distribution:
        if noise is None:
            return super().predictive(belief, None)
        score = np.full(len(belief.dispersion), -math.log(self.theta))
        return self.with_dispersion().predictive(belief.with_score(score, noise.variance), noise)

    def remarks(self) -> list[str]:
        plain = "The counts vary no more than Poisson's, so theta is infinite."
        return [plain] if self.theta == np.inf else []

    @property
    def shape(self) -> dict[str, float]:
        return {"theta": self.theta}

    @property
    def shape_errors(self) -> dict[str, float]:
        return {"theta": self.theta_se}

    def with_shape(self, **shape: float) -> Self:
        return replace(self, theta=shape["theta"], theta_se=shape.get("theta_se", np.nan))

    def refitted(self, rows: Source[ScoredRows]) -> tuple[Self, bool]:
        theta, se = _likeliest_theta(rows.derive(self._counts_and_means).cached(), self.theta)
        # The likelihood flattens as theta grows, so a large one is known to fewer digits.
        same = math.isclose(theta, self.theta, rel_tol=1e-7 * max(1, min(theta, 1e5)))
        return replace(self, theta=theta, theta_se=se), not same

    def _counts_and_means(self, rows: ScoredRows) -> Array:
        """With the weights, and how far each log mean lies above where it was clipped."""
        clipped = self.link.clipped(eta := rows.scores[:, 0])
        mu = self.link.mean(clipped)
        return np.array([rows.target, mu, rows.fit_weight, np.maximum(eta - clipped, 0)])


@final
@dataclass(frozen=True)
class JointNegativeBinomial(Dispersed[NegativeBinomialOutcome]):
    """Its second score is the log of 1 / theta. A precision multiplies a row's loss, as in R."""

    precision_score = None

    def with_zeros(self) -> Outcome:
        return ExtraZeros(self)

    def on_own_scale(self, parameter: str, score: float) -> Natural:
        theta = float(bounded_exp(-score))
        return Natural("theta", *((theta, theta) if theta < _LARGEST_THETA else (np.inf, np.nan)))

    def moved_start(self, null: NullModel, sample: ScoredRows) -> NullModel:
        y, mu, w = sample.target, self.base.mean(sample.scores.T), sample.fit_weight
        excess = np.nan_to_num(w @ ((y - mu) ** 2 - y) / (w @ mu**2))
        return null._replace(scores=np.array([null.scores[0], np.log(np.clip(excess, 0.1, 3))]))

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        link, theta = self.base.link, bounded_exp(-eta[1])
        mu = link.mean(eta[0])
        mu = np.where(mu > 0, mu, np.nan)
        (rate, second_ratio), total, pooled = link.slopes(eta[0], mu), y + theta, mu + theta
        gap, rest = (y - mu) / pooled, stirling_remainder(total) - stirling_remainder(theta)
        log_ratio = np.where(gap > -0.5, np.log1p(gap), np.log(total / pooled))
        loss = y - total * log_ratio + np.log1p(y / theta) / 2 - y * np.log(mu) - rest[0]
        in_mean = -gap * theta / mu
        in_score = theta * (log_ratio - gap + rest[1]) + y / total / 2
        found = Derivatives(loss + counts.log_factorial(y), np.array([in_mean * rate, in_score]))
        if information is Information.NONE:
            return found
        if information is Information.EXPECTED:
            second = rate * (rate / mu) * theta / pooled, np.zeros(len(y)), stand_in(in_score)
        else:
            bend = theta / pooled * (y / mu + gap) * (rate / mu) * rate
            curve = theta**2 * (gap * gap / total + rest[2]) - y * (total + theta) / total**2 / 2
            cross = gap * rate * theta / pooled
            second = bend + found.first[0] * second_ratio, cross, -curve - in_score
        return found._replace(second=np.array(second))

    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution:
        return counts.NegativeBinomial(self.base.link.mean(eta[0]), bounded_exp(-eta[1]))

    def sharpness(self, eta: Array, dispersion: Array) -> Array:
        with np.errstate(over="ignore"):
            inflation = 1 + self.base.mean(eta) * bounded_exp(eta[1])
        return self.base.sharpness(eta[:1], np.where(dispersion < np.inf, inflation, np.inf))

    def skew(self, eta: Array, variances: Array) -> Array:
        """A variance's where theta is well known, and the reverse where it may be infinite."""
        return (1 - variances[1:]) / (1 + variances[1:])


def _likeliest_theta(rows: Source[Array], theta: float) -> tuple[float, float]:
    """With its standard error, by Newton's steps in log theta that stay inside a bracket."""
    if theta == np.inf:
        excess, size = rows.reduce(lambda r: (r[2] @ ((r[0] - r[1]) ** 2 - r[0]), r[2] @ r[1] ** 2))
        if excess * _LARGEST_THETA <= size:
            return np.inf, np.nan
        theta = size / excess
    low, high = 0.0, np.inf
    for _ in range(100):
        score, information = rows.reduce(partial(_theta_derivatives, theta))
        low, high = (theta, high) if score > 0 else (low, theta)
        curvature = theta * information - score
        step = np.clip(score / curvature, -2, 2) if curvature > 0 else np.sign(score)
        theta *= np.exp(step)
        if theta > _LARGEST_THETA:
            return np.inf, np.nan
        if abs(step) < 1e-6 or high < low * (1 + 1e-9):
            break
        if not low < theta < high:
            theta = np.sqrt(low * high)
    return float(theta), float(information**-0.5) if information > 0 else np.nan


def _theta_derivatives(theta: float, rows: Array) -> tuple[float, float]:
    """The log-likelihood's slope in theta, and minus its second derivative."""
    y, mu, w, beyond = rows
    values, mass = y, w
    if y.max() < len(y) and (y == np.rint(y)).all():
        # The special functions are the cost, and need each distinct count only once.
        mass = np.bincount(y.astype(np.intp), w)
        values = np.arange(len(mass), dtype=float)
    score = mass @ (special.digamma(values + theta) - special.digamma(theta))
    information = mass @ (special.zeta(2, theta) - special.zeta(2, values + theta))
    ratio = (mu - y) / (mu + theta)
    score += w @ (ratio - np.log1p(mu / theta) - beyond)
    information += w @ ((ratio - mu / theta) / (mu + theta))
    return float(score), float(information)
