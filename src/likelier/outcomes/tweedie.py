"""Tweedie's amounts, which may be exactly zero, with their likelihood and an estimated power."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, final

import numpy as np

from likelier.arrays import Array
from likelier.distributions.amounts import CompoundPoisson
from likelier.distributions.base import Distribution
from likelier.distributions.continuous import LOG_2PI
from likelier.engine.source import Source
from likelier.kernels.series import tweedie_sums
from likelier.optimize.arrowhead import in_full
from likelier.optimize.few import minimise_few
from likelier.optimize.newton import Quadratic
from likelier.outcomes.family import DensityFamily, Family
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.target import DispersionEstimate, FitSums, Observed, Range, ScoredRows

_MOST_AMOUNTS = 1e9
"""Past this many in a sum, the cdf's series loses its digits, and the spread is negligible."""
_MIDDLE, _REACH = 1.5, 0.49
"""An estimated power stays this near the middle. At 1, whole numbers have an infinite density."""
_STEP = 1e-4


@dataclass(frozen=True)
class Tweedie(DensityFamily):
    """Amounts whose variance is proportional to ``mu ** power``.

    A power between 1 and 2 allows exact zeros, as claims and rainfall have. With no `power`, a fit
    estimates one in that range, as `power_`. Powers 0, 1, 2 and 3 are the Gaussian, Poisson, gamma
    and inverse Gaussian families. Other powers above 2 can be fitted, but have no likelihood and
    no `predict_dist`.

    Examples
    --------
    >>> Tweedie(1.5).variance(np.array([4.0]))
    array([8.])
    """

    power: float | None = None
    name = "tweedie"
    is_checked = False

    def __post_init__(self) -> None:
        if not (self._power == 0 or 1 <= self._power < np.inf):
            raise ValueError(f"A Tweedie power is 0, or at least 1, not {self.power}.")

    @property
    def _power(self) -> float:
        return _MIDDLE if self.power is None else self.power

    @property
    def range(self) -> Range:
        return Range(0, includes_low=self._power < 2)

    def variance(self, mu: Array) -> Array:
        return mu**self._power

    def deviance(self, y: Array, mu: Array) -> Array:
        one, two, ratio = 1 - self._power, 2 - self._power, y / mu
        return 2 * mu**two * ((ratio**two - 1) / two - (ratio - 1)) / one

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        if self._power > 2:
            raise NotImplementedError(f"Tweedie({self.power}) has no distribution to predict with.")
        one, two = self._power - 1, 2 - self._power
        size = mu**two
        dispersion = np.maximum(dispersion, size / (_MOST_AMOUNTS * two))
        return CompoundPoisson(size / (dispersion * two), two / one, size / (dispersion * one * mu))

    def with_dispersion(self) -> Outcome:
        return super().with_dispersion() if self._power < 2 else Family.with_dispersion(self)

    def with_zeros(self) -> Outcome:
        return Family.with_zeros(self)

    def normaliser(self, y: Array, log_dispersion: Array) -> Array:
        terms, positive = np.zeros((3, len(y))), np.flatnonzero(y)
        terms[:, positive] = _normaliser(y[positive], log_dispersion[positive], self._power)[:3]
        return terms

    def estimated_dispersion(
        self, rows: Source[Observed], fit: FitSums
    ) -> DispersionEstimate | None:
        return self._searched_dispersion(rows, fit) if self._power < 2 else None

    def _total_log_prob(self, rows: ScoredRows, eta: Array, dispersion: float) -> float:
        """It comes with the estimate of the dispersion."""
        return math.nan


@final
@dataclass(frozen=True)
class EstimatedTweedie(Tweedie):
    power: float = _MIDDLE
    power_se: float = np.nan
    last_dispersion: float | None = field(default=None, repr=False, compare=False)
    """Its log at the last estimate of the power, from which the next search starts."""

    @property
    def shape(self) -> dict[str, float]:
        return {"power": self.power}

    @property
    def shape_errors(self) -> dict[str, float]:
        return {"power": self.power_se}

    def with_shape(self, **shape: float) -> Self:
        return replace(self, power=shape["power"], power_se=shape.get("power_se", np.nan))

    def remarks(self) -> list[str]:
        if abs(self.power - _MIDDLE) < _REACH - _STEP:
            return []
        better = "gamma" if self.power > _MIDDLE else "quasi_poisson"
        return [f'The power is at the end of its range, so family="{better}" may suit better.']

    def refitted(self, rows: Source[ScoredRows]) -> tuple[Self, bool]:
        """The search is over the dispersion, and an angle that keeps the power in range."""
        held = rows.derive(self._needed).cached()
        deviance, weight, varies = held.reduce(self._start_sums)
        if not deviance > 0:
            return self, False

        def loss(point: Array) -> Quadratic:
            sine, slope = _REACH * math.sin(point[1]), _REACH * math.cos(point[1])
            value, s, ss, p, sp, pp = held.reduce(partial(_sums, point[0], _MIDDLE + sine))
            hessian = np.array([[ss, sp * slope], [sp * slope, pp * slope**2 - p * sine]])
            return Quadratic(value, np.array([s, p * slope]), hessian)

        # At the very end of the range, the angle has no slope to follow back.
        angle = math.asin(np.clip((self.power - _MIDDLE) / _REACH, -0.9999, 0.9999))
        score = (
            math.log(deviance / weight) if self.last_dispersion is None else self.last_dispersion
        )
        found = minimise_few(loss, np.array([0.0 if varies else score, angle]), 1e-10 * weight)
        (score, angle), hessian = found.point, found.last.hessian
        assert hessian is not None
        power, slope = _MIDDLE + _REACH * math.sin(angle), abs(_REACH * math.cos(angle))
        se = slope * math.sqrt(np.linalg.inv(in_full(hessian))[1, 1]) if slope > _STEP else math.nan
        moved = abs(power - self.power) > 1e-7
        return replace(self, power=power, power_se=se, last_dispersion=score), moved

    def _needed(self, rows: ScoredRows) -> Array:
        """The target, its mean, its repeats, and its log dispersion but for a constant."""
        eta = rows.scores.T
        relative = eta[1] if len(eta) > 1 else -np.log(rows.fit_weight / rows.weight)
        mu = self.link.mean(self.link.clipped(eta[0]))
        return np.array([rows.target, mu, rows.weight, relative, np.full(len(mu), len(eta) - 1)])

    def _start_sums(self, rows: Array) -> Array:
        y, mu, w, relative, is_score = rows
        return np.array([w @ (self.deviance(y, mu) * np.exp(-relative)), w.sum(), is_score[0]])


def _normaliser(y: Array, log_dispersion: Array, power: float) -> Array:
    """Of positive amounts, with derivatives in log dispersion and power: s, ss, p, sp and pp."""
    one, two, log_y = power - 1, 2 - power, np.log(y)
    shape = two / one
    value, n, a, nn, na, aa = tweedie_sums(two * log_y - log_dispersion - math.log(two), shape)
    a, aa = a + 0.5 / shape, aa - 0.5 / shape**2
    # How the log of the likeliest count, and the amounts' shape, move with the power.
    dn, da = 1 / two - log_y, -1 / one**2
    bend = nn * dn**2 + 2 * na * dn * da + aa * da**2 + n / two**2 + 2 * a / one**3
    value = LOG_2PI + log_y - math.log(shape) / 2 - value
    return np.array([value, n, -nn, -n * dn - a * da, nn * dn + na * da, -bend])


def _sums(score: float, power: float, rows: Array) -> Array:
    """Minus the log-likelihood, with the derivatives that `_normaliser` lists."""
    y, mu, w, relative, _ = rows
    with np.errstate(all="ignore"):
        scaled, positive = w * np.exp(-relative - score) / 2, np.flatnonzero(y)
        low, at, high = (scaled @ Tweedie(power + h).deviance(y, mu) for h in (-_STEP, 0, _STEP))
        slope, bend = (high - low) / (2 * _STEP), (high - 2 * at + low) / _STEP**2
        rest = _normaliser(y[positive], relative[positive] + score, power) @ w[positive]
    return rest + np.array([at, -at, at, slope, -slope, bend])
