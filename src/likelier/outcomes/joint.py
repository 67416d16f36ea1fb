"""Families with further scores, which are fitted jointly with the mean's by maximum likelihood."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, Self, TypeVar, final

import numpy as np
from scipy import special

from likelier.arrays import Array, Index, Mask
from likelier.distributions.amounts import WithZeros
from likelier.distributions.base import Distribution
from likelier.engine.source import Source
from likelier.outcomes.margins import FirstScore, Margins, Rivals
from likelier.outcomes.outcome import (
    Derivatives,
    Information,
    Natural,
    Outcome,
    ScoreSpread,
    output_pairs,
)
from likelier.outcomes.target import (
    FitSums,
    Noise,
    NullModel,
    Observed,
    Range,
    ScoredRows,
    TargetSummary,
)

if TYPE_CHECKING:
    from likelier.outcomes.family import DensityFamily, Family  # noqa: F401

_STARTING_ROWS = 2048
LARGEST_LOG = 200.0
"""Of a dispersion or shape. Three of them can be multiplied without overflow."""

Base = TypeVar("Base", bound=Outcome, covariant=True)
AFamily = TypeVar("AFamily", bound="Family", covariant=True)


def stand_in(first: Array) -> Array:
    """A curvature for the log of a parameter that may run to zero, from the loss's slope in it.

    The square has the expected information as its mean. The other part bounds a step at ten.
    """
    return first * first + np.abs(first) / 10


@dataclass(frozen=True)
class Extended(Outcome, Generic[Base]):
    """An outcome with more scores than its `base`, which still has the link and the first score."""

    base: Base

    @property
    def name(self) -> str:
        return self.base.name

    @property
    def title(self) -> str:
        return self.base.title

    @property
    def range(self) -> Range:
        return self.base.range

    @property
    def link_name(self) -> str | None:
        return self.base.link_name

    def linked(self, link: str | None) -> Self:
        return replace(self, base=self.base.linked(link))

    @property
    def takes_exposure(self) -> bool:
        return self.base.takes_exposure

    @property
    def _remedy(self) -> str:
        return self.base._remedy

    def null_model(self, target: TargetSummary) -> NullModel:
        """Its further scores are set by `started`."""
        null = self.base.null_model(target)
        return null._replace(scores=np.append(null.scores, np.zeros(self.outputs))[: self.outputs])

    def started(self, null: NullModel, rows: Source[Observed]) -> NullModel:
        sample = rows.sample(_STARTING_ROWS) or next(rows.map(lambda block: block))
        offset = sample.roles.get("offset", np.zeros((1, self.outputs)))
        eta = np.broadcast_to(null.scores + offset, (len(sample), self.outputs))
        with np.errstate(all="ignore"):
            null = self.moved_start(null, ScoredRows.of(sample, eta.T))
        return null._replace(typical_loss=1.0, least_deviance=1.0)

    @abstractmethod
    def moved_start(self, null: NullModel, sample: ScoredRows) -> NullModel:
        """From a sample that has the scores of `null`, in which the further ones are zero."""

    def averaged_scores(self, spread: ScoreSpread, eta: Array) -> Array:
        first = self.base.averaged_scores(spread, eta)[:1]
        return np.vstack([first, (eta + spread.shift)[1:]])

    def recession_direction(self, y: Array) -> Index:
        return self.base.recession_direction(y)

    def margins(self, y: Array) -> Margins:
        return FirstScore(Rivals(self.recession_direction(y)), self.outputs)

    @property
    def receding_outputs(self) -> slice:
        return slice(1)

    def allows(self, eta: Array, mean: Array | None = None) -> Mask:
        return self.base.allows(eta[: self.base.outputs])

    @property
    def quadrature_reach(self) -> float:
        return self.base.quadrature_reach

    def score_near(self, y: Array, dispersion: Array) -> Array:
        return self.base.score_near(y, dispersion)


@dataclass(frozen=True)
class Dispersed(Extended[AFamily]):
    """A family whose dispersion is multiplied by the exponential of a second score."""

    parameters = ("mean", "dispersion")

    def with_dispersion(self) -> Outcome:
        return self

    @property
    def precision_score(self) -> int | None:
        return 1

    def on_own_scale(self, parameter: str, score: float) -> Natural:
        return Natural("dispersion", value := float(bounded_exp(score)), value)

    def moved_start(self, null: NullModel, sample: ScoredRows) -> NullModel:
        eta = sample.scores.T
        half = self.base.derivatives(sample.target, eta[:1], Information.NONE).loss
        dispersion = np.average(2 * half * np.exp(-eta[1]), weights=sample.weight)
        dispersion = dispersion if 0 < dispersion < np.inf else 1.0
        scores = np.array([null.scores[0], math.log(dispersion)])
        return null._replace(scores=scores, information=null.information / dispersion)

    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution:
        return self.base.distribution(eta[:1], bounded_exp(eta[1]) * dispersion)

    def mean(self, eta: Array) -> Array:
        return self.base.mean_at(eta[:1], bounded_exp(eta[1]))

    def sharpness(self, eta: Array, dispersion: Array) -> Array:
        return self.base.sharpness(eta[:1], bounded_exp(eta[1]) * dispersion)

    def skew(self, eta: Array, variances: Array) -> Array:
        """A variance's posterior is an inverse gamma, which is unbiased for the precision."""
        return np.ones((1, 1))


def bounded_exp(score: Array | float) -> Array:
    return np.exp(np.clip(score, -LARGEST_LOG, LARGEST_LOG))


@final
@dataclass(frozen=True)
class JointDensity(Dispersed["DensityFamily"]):
    def with_zeros(self) -> Outcome:
        return self.base.with_zeros() if self.range.includes_low else ExtraZeros(self)

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        unit, precision = self.base.derivatives(y, eta[:1], information), np.exp(-eta[1])
        value, slope, bend = self.base.normaliser(y, eta[1])
        misfit, pull = unit.loss * precision, unit.first[0] * precision
        found = Derivatives(misfit + value, np.array([pull, slope - misfit]))
        if information is Information.NONE:
            return found
        if information is Information.OBSERVED:
            further = -pull, misfit + bend
        else:
            # The normaliser's slope is the expected misfit.
            further = np.zeros(len(y)), np.maximum(np.maximum(slope, misfit) + bend, slope / 10)
        return found._replace(second=np.array([unit.second[0] * precision, *further]))

    @property
    def shape(self) -> dict[str, float]:
        return self.base.shape

    @property
    def shape_errors(self) -> dict[str, float]:
        return self.base.shape_errors

    def with_shape(self, **shape: float) -> Self:
        return replace(self, base=self.base.with_shape(**shape))

    def refitted(self, rows: Source[ScoredRows]) -> tuple[Self, bool]:
        base, moved = self.base.refitted(rows)
        return replace(self, base=base), moved

    def remarks(self) -> list[str]:
        return self.base.remarks()


@final
@dataclass(frozen=True)
class ExtraZeros(Extended[Outcome]):
    """A zero with some chance, and otherwise the `base`: a hurdle, if that has no zeros itself."""

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        return *self.base.parameters, "zeros"

    @property
    def title(self) -> str:
        return f"{self.base.title}, with {'a hurdle' if self._is_hurdle else 'extra zeros'}"

    @property
    def range(self) -> Range:
        return Range(0)

    @property
    def _remedy(self) -> str:
        return "Correct it, or leave it empty if it stands for a missing value."

    @property
    def _is_hurdle(self) -> bool:
        return not self.base.range.includes_low

    @property
    def precision_score(self) -> int | None:
        return self.base.precision_score

    def on_own_scale(self, parameter: str, score: float) -> Natural:
        if parameter != "zeros":
            return self.base.on_own_scale(parameter, score)
        chance = float(special.expit(score))
        return Natural("zero_probability", chance, chance * (1 - chance))

    def null_model(self, target: TargetSummary) -> NullModel:
        null = super().null_model(target)
        return null._replace(can_separate=null.can_separate or target.low == 0)

    @property
    def separated_step(self) -> float:
        """A hurdle's zeros say nothing of the mean, so a term that has only zeros never moves."""
        return 0.0 if self._is_hurdle else super().separated_step

    def moved_start(self, null: NullModel, sample: ScoredRows) -> NullModel:
        positive, scores = sample.target > 0, null.scores[:-1].copy()
        share = (sample.weight @ ~positive + 0.5) / (sample.weight.sum() + 1)
        share /= 1 if self._is_hurdle else 2
        if self.link_name == "log":
            scores[0] -= math.log1p(-share)
        inner = null._replace(scores=scores)
        if isinstance(self.base, Extended) and positive.any():
            kept = sample.take(np.flatnonzero(positive | (not self._is_hurdle)))
            moved = kept.scores[:, :-1] + (scores - null.scores[:-1])
            inner = self.base.moved_start(inner, ScoredRows.of(kept, moved.T))
        return inner._replace(scores=np.append(inner.scores, special.logit(share)))

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        zero, odds = y == 0, eta[-1]
        # Any amount can stand in for a hurdle's zero, since its part is multiplied by nothing.
        amounts = np.where(zero, y.max() or 1.0, y) if self._is_hurdle else y
        inner = self.base.derivatives(amounts, eta[:-1], information)
        loss = inner.loss + self.base.saturated_loss(y)
        # The chance that a row is an extra zero, given its outcome.
        extra, at = np.zeros(len(y)), np.flatnonzero(zero)
        if self._is_hurdle:
            extra[at], loss[at] = 1, -odds[at]
        else:
            extra[at] = special.expit(odds[at] + loss[at])
            loss[at] = -np.logaddexp(odds[at], -loss[at])
        chance, kept = special.expit(odds), 1 - extra
        if not self._is_hurdle:
            kept[at] = special.expit(-odds[at] - inner.loss[at])
        first = np.vstack([inner.first * kept, chance - extra])
        loss += np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))
        if information is Information.NONE:
            return Derivatives(loss, first)
        left, right = output_pairs(len(eta))
        second = np.zeros((len(left), len(y)))
        second[right < len(eta) - 1] = inner.second * kept
        if information is Information.EXPECTED:
            second[-1] = first[-1] ** 2 + chance * (1 - chance) / 10
            return Derivatives(loss, first, second)
        second[-1] = chance * (1 - chance)
        if not self._is_hurdle:
            slopes = np.vstack([inner.first[:, at], np.ones(len(at))])
            second[:, at] -= slopes[left] * slopes[right] * (extra[at] * kept[at])
        return Derivatives(loss, first, second)

    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution:
        return WithZeros(eta[-1], self.base.distribution(eta[:-1], dispersion))

    def mean(self, eta: Array) -> Array:
        return special.expit(-eta[-1]) * self.base.mean(eta[:-1])

    def sharpness(self, eta: Array, dispersion: Array) -> Array:
        return self.base.sharpness(eta[:-1], dispersion)

    def noise(self, rows: Source[Observed], fit: FitSums) -> tuple[Noise | None, float]:
        """The zeros say little or nothing of the dispersion."""
        positive = rows.reduce(lambda block: float(block.weight @ (block.target > 0)))
        return super().noise(rows, fit._replace(target=fit.target._replace(repeats=positive)))

    def skew(self, eta: Array, variances: Array) -> Array:
        """That which keeps the chance of a zero at its estimate."""
        others = np.broadcast_to(self.base.skew(eta[:-1], variances[:-1]), eta[1:-1].shape)
        return np.vstack([others, np.tanh(eta[-1] / 2)])
