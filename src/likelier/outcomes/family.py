"""A GLM's family: a variance function and a deviance, with a link for the mean."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol, Self, final, runtime_checkable

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Observations
from likelier.distributions.base import Distribution
from likelier.distributions.continuous import LOG_2PI
from likelier.engine.source import Source
from likelier.errors import DataError, listing
from likelier.optimize.few import minimise_few
from likelier.optimize.newton import Quadratic
from likelier.outcomes import misfit
from likelier.outcomes.belief import ScoreBelief
from likelier.outcomes.joint import Dispersed, JointDensity
from likelier.outcomes.links import LINKS, Link, ProbabilityLink
from likelier.outcomes.outcome import Derivatives, Information, Outcome, ScoreSpread
from likelier.outcomes.predictive import ScoreMixture
from likelier.outcomes.target import (
    DispersionEstimate,
    FitSums,
    Noise,
    NullModel,
    Observed,
    Range,
    ScoredRows,
    TargetSummary,
)

_SHARPEST = 1e150
"""A sharpness whose square is still finite."""


@dataclass(frozen=True)
class Family(Outcome):
    """An exponential dispersion model. A subclass gives `variance`, `deviance` and `at_mean`."""

    chosen_link: str | None = field(default=None, kw_only=True, repr=False)
    reported_information = Information.EXPECTED

    @property
    def default_link(self) -> str:
        return "log"

    @property
    def canonical_link(self) -> str | None:
        return None

    @abstractmethod
    def variance(self, mu: Array) -> Array: ...

    @abstractmethod
    def deviance(self, y: Array, mu: Array) -> Array:
        """Each row's: twice its log-likelihood's shortfall from a perfect fit, at dispersion 1."""

    @abstractmethod
    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution: ...

    def linked(self, link: str | None) -> Self:
        if not (link is None or (isinstance(link, str) and link in LINKS)):
            raise ValueError(f"link must be one of {listing(LINKS)}, not {link!r}.")
        return replace(self, chosen_link=link)

    @property
    def link_name(self) -> str:
        return self.chosen_link or self.default_link

    @cached_property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def title(self) -> str:
        return f"{super().title}, {self.link_name} link"

    @property
    def canonical(self) -> bool:
        return self.link_name == self.canonical_link

    @property
    def takes_exposure(self) -> bool:
        return self.link.takes_exposure

    @property
    def quadrature_reach(self) -> float:
        return self.link.quadrature_reach

    @property
    def _remedy(self) -> str:
        zeros = ' For amounts with true zeros, use lk.Tweedie(), or add zeros="~ 1".'
        return super()._remedy + zeros * (not self.range.includes_low)

    def null_model(self, target: TargetSummary) -> NullModel:
        link, mean = self.link, np.array([[target.mean]])
        with np.errstate(all="ignore"):
            if not (self.link_name == "identity" or target.mean > 0):
                mean = np.array([[target.high / 2]])
            score = link.score(mean)
        if not (self.allows(score).all() and np.allclose(link.mean(score), mean, 1e-5, 0)):
            raise DataError(
                f"averages {target.mean:g}, which is no mean for the {self.name} family with the "
                f"{self.link_name} link, so no finite fit exists. Check the column, or choose "
                "another family or link."
            )
        variance = self.variance(mean).item()
        information = link.slopes(score, mean)[0].item() ** 2 / variance
        ends = np.array([target.low, target.high])
        return NullModel(
            score[0] - target.offset / target.weight,
            max(mean.item() ** 2, 1e-16 * target.high**2) / variance,
            information=information if link.has_units or self.has_dispersion else 1.0,
            can_separate=bool((self.recession_direction(ends) >= 0).any()),
            scores_have_units=link.has_units,
        )

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        clipped = self.link.clipped(scores := eta[0])
        mu = self.link.mean(clipped)
        if not self.range.low < mu.min() <= mu.max() < self.range.high:
            mu = np.where(self.range.surrounds(mu), mu, np.nan)
        (rate, second_ratio), variance = self.link.slopes(clipped, mu), self.variance(mu)
        factor = rate / variance
        loss, first = 0.5 * self.deviance(y, mu), (mu - y) * factor
        if clipped is not scores:
            # A far outlier may have a mean that no float holds. Its loss is by then linear.
            loss = loss + first * (scores - clipped)
        if information is Information.NONE:
            return Derivatives(loss, first[None])
        second = rate * factor
        if information is Information.OBSERVED and not self.canonical:
            step = 1e-6 * np.abs(mu) + 1e-300
            growth = (self.variance(mu + step) - self.variance(mu - step)) / (2 * step)
            second = second + first * (second_ratio - factor * growth)
        return Derivatives(loss, first[None], second[None])

    def recession_direction(self, y: Array) -> Index:
        low, high = self.link.ends
        rising = y <= high if high == 0 else y >= high
        return np.where(y <= low, 0, np.where(rising, 1, -1))

    def log_likelihood(self, deviance: float, target: TargetSummary, known: float | None) -> float:
        return math.nan

    @property
    def has_residuals(self) -> bool:
        return True

    def residual_sums(self, rows: ScoredRows, dispersion: float) -> tuple[float, float]:
        eta, w = rows.scores.T, rows.fit_weight
        _, first, second = self.derivatives(rows.target, eta, Information.EXPECTED)
        clipped = self.link.clipped(eta)
        beyond = 0.0 if clipped is eta else float(w @ (first * (eta - clipped))[0]) / dispersion
        pearson = np.nansum(w * first * (first / second))
        return float(pearson), self._total_log_prob(rows, clipped, dispersion) - beyond

    def _total_log_prob(self, rows: ScoredRows, eta: Array, dispersion: float) -> float:
        """By R's convention, in which a precision counts as repeats."""
        try:
            return float(self.distribution(eta, dispersion).log_prob(rows.target) @ rows.fit_weight)
        except NotImplementedError:
            return math.nan

    def log_prob(self, y: Array, eta: Array, dispersion: Array | float) -> Array:
        """Of the target as solvers see it, which for trials is a share."""
        return self.distribution(eta, dispersion).log_prob(y)

    def likeliest_dispersion(self, mean_deviance: Array) -> Array:
        """The maximum-likelihood estimate, which for most families is the mean deviance."""
        return mean_deviance

    def noise(self, rows: Source[Observed], fit: FitSums) -> tuple[Noise | None, float]:
        if not (estimate := self.estimated_dispersion(rows, fit)):
            return None, math.nan
        # Each coefficient takes half the variance off the log dispersion (Cox and Reid, 1987).
        spent = (fit.coefficients + len(self.shape)) * estimate.variance / 2
        bias = 1 / (1 - min(spent, max(1 - 1 / fit.bias, 0.5)))
        noise = Noise(bias * estimate.value / fit.dispersion, bias * estimate.variance)
        return noise, estimate.log_likelihood

    def estimated_dispersion(
        self, rows: Source[Observed], fit: FitSums
    ) -> DispersionEstimate | None:
        """By maximum likelihood, for a family that has one and can."""
        return None

    def predictive(self, belief: ScoreBelief, noise: Noise | None) -> Distribution:
        if noise is None:
            return ScoreMixture.of(self, belief)
        score = np.full(len(belief.dispersion), math.log(noise.factor))
        return ScoreMixture.of(Dispersed(self), belief.with_score(score, noise.variance))

    def averaged_scores(self, spread: ScoreSpread, eta: Array) -> Array:
        """Those of the average mean, where every score has a mean."""
        if self.link.has_units:
            return eta + spread.shift
        if not isinstance(link := self.link, ProbabilityLink):
            return spread.log_average(lambda scores: scores, eta)
        chance = np.exp(spread.log_average(lambda scores: link.log_tails(scores[0])[0][None], eta))
        return link.score(chance)

    def score_near(self, y: Array, dispersion: Array) -> Array:
        return self.link.score(np.maximum(y, self.range.low + 1e-300))

    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution:
        return self.at_mean(self.link.mean(eta[0]), dispersion)

    def mean(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.link.mean(eta[0])

    def mean_at(self, eta: Array, dispersion: Array | float) -> Array:
        """For a family whose mean depends on its dispersion."""
        return self.mean(eta)

    def allows(self, eta: Array, mean: Array | None = None) -> Mask:
        if isinstance(self.link, ProbabilityLink):
            return np.isfinite(eta[0])
        return self.range.surrounds(self.mean(eta) if mean is None else mean)

    def sharpness(self, eta: Array, dispersion: Array) -> Array:
        with np.errstate(all="ignore"):
            mu = self.link.mean(eta[0])
            rate, second_ratio = self.link.slopes(eta[0], mu)
            own = np.abs(rate) / np.sqrt(self.variance(mu) * dispersion)
        of_link = 1.0 if isinstance(self.link, ProbabilityLink) else np.abs(second_ratio)
        return np.fmax(np.where(own < _SHARPEST, own, 0), of_link).clip(0, _SHARPEST)


class DensityFamily(Family):
    """A family whose log density is minus its deviance / (2 dispersion), less a `normaliser`."""

    has_dispersion = True

    @abstractmethod
    def normaliser(self, y: Array, log_dispersion: Array) -> Array:
        """3 × rows: with its first and second derivatives in the log of the dispersion."""

    def with_dispersion(self) -> Outcome:
        return JointDensity(self)

    def with_zeros(self) -> Outcome:
        return super().with_zeros() if self.range.includes_low else JointDensity(self).with_zeros()

    def estimated_dispersion(
        self, rows: Source[Observed], fit: FitSums
    ) -> DispersionEstimate | None:
        """The mean deviance, which is right where the normaliser is linear in the log."""
        return DispersionEstimate(fit.deviance / fit.target.repeats, 2 / fit.target.repeats)

    def _searched_dispersion(self, rows: Source[Observed], fit: FitSums) -> DispersionEstimate:
        def sums(score: float, block: Observations) -> Array:
            each = score - np.log(block.fit_weight / block.weight)
            return self.normaliser(block.target, each) @ block.weight

        def loss(point: Array) -> Quadratic:
            value, slope, bend = rows.reduce(partial(sums, point[0]))
            misfit = fit.deviance / 2 * np.exp(-point[0])
            return Quadratic(
                value + misfit, np.array([slope - misfit]), np.array([[bend + misfit]])
            )

        start = np.log([fit.deviance / fit.target.repeats])
        found = minimise_few(loss, start, 1e-10 * fit.target.repeats)
        assert found.last.hessian is not None
        variance = 1 / float(found.last.hessian.trace())
        return DispersionEstimate(math.exp(found.point[0]), variance, -found.history[-1])

    def misfits(self, sample: ScoredRows, spent: float) -> list[str]:
        """Deviance residuals are all alike, and normal or nearly so."""
        with np.errstate(all="ignore"):
            squares = self.deviance(sample.target, self.link.mean(sample.scores[:, 0]))
        return misfit.of_spread(sample, squares, spent, self.for_heavy_tails)

    @property
    def is_checked(self) -> bool:
        return True

    @property
    def for_heavy_tails(self) -> str:
        return 'Use family="student_t", with log() around the target in the formula'


def normal_normaliser(log_dispersion: Array, constant: Array | float) -> Array:
    """That of a normal density, plus a constant."""
    value = (log_dispersion + LOG_2PI) / 2 + constant
    return np.array([value, np.full(len(value), 0.5), np.zeros(len(value))])


@runtime_checkable
class VarianceAndDeviance(Protocol):
    """The least that a user's own family has."""

    def variance(self, mu: Array) -> Array: ...

    def deviance(self, y: Array, mu: Array) -> Array: ...


@final
@dataclass(frozen=True)
class OwnFamily(Family):
    """A user's family, with defaults for all that it leaves out but `variance` and `deviance`."""

    given: VarianceAndDeviance

    @property
    def name(self) -> str:
        return getattr(self.given, "name", type(self.given).__name__)

    @property
    def default_link(self) -> str:
        return getattr(self.given, "default_link", "log")

    @property
    def range(self) -> Range:
        return Range(*getattr(self.given, "range", (0, np.inf)))

    @property
    def has_dispersion(self) -> bool:
        return getattr(self.given, "has_dispersion", True)

    def variance(self, mu: Array) -> Array:
        return self.given.variance(mu)

    def deviance(self, y: Array, mu: Array) -> Array:
        return self.given.deviance(y, mu)

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        if not hasattr(self.given, "outcome"):
            raise NotImplementedError(f"To predict a distribution, {self.name} needs `outcome`.")
        return self.given.outcome(mu, dispersion)
