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
from likelier.outcomes.column_family import NEVER, ColumnFamily, log_factorials
from likelier.outcomes.family import Family
from likelier.outcomes.target import Range, ScoredRows, TargetSummary

_LARGEST_THETA = 1e7
"""Past this, counts cannot be told from Poisson's, and the likelihood's slope is all rounding."""
_NOTABLE_DISPERSION, _BY_CHANCE = 1.2, 0.001
"""Overdispersion is reported where it widens errors by a tenth, and is too large for chance."""


def overdispersion(pearson: float, df: float, remedy: str) -> list[str]:
    if df <= 0 or pearson < _NOTABLE_DISPERSION * df or special.chdtrc(df, pearson) > _BY_CHANCE:
        return []
    return [
        f"The fit is overdispersed: Pearson's chi-square is {pearson / df:.3g} times its degrees "
        f"of freedom, so standard errors and intervals are too narrow. {remedy}."
    ]


def _log1p(x: Array) -> Array:
    """Finite at -1, where it is always multiplied by zero or by next to nothing."""
    return np.log1p(np.maximum(x, 2**-53 - 1))


@final
class PoissonOutcome(Family, ColumnFamily):
    name = "poisson"
    canonical_link = "log"
    range = Range(0)

    def variance(self, mu: Array) -> Array:
        return mu

    def deviance(self, y: Array, mu: Array) -> Array:
        # This form of y log(y / mu) keeps its digits where huge counts nearly agree.
        return 2 * (y * _log1p((y - mu) / mu) - (y - mu))

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        return counts.Poisson(mu)

    def diagnose(self, pearson: float, df: float, target: TargetSummary) -> list[str]:
        return overdispersion(pearson, df, 'Use family="negative_binomial"')

    def from_averages(self, averages: Array) -> counts.Poisson:
        return counts.Poisson(np.maximum(averages[0], NEVER))

    def log_base(self, X: Matrix) -> Array:
        return -log_factorials(X)


@final
@dataclass(frozen=True)
class NegativeBinomialOutcome(Family):
    """Counts with variance mu + mu² / theta. At an infinite theta they are Poisson's."""

    theta: float = np.inf
    theta_se: float = np.nan
    name = "negative_binomial"
    range = Range(0)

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

    def diagnose(self, pearson: float, df: float, target: TargetSummary) -> list[str]:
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
