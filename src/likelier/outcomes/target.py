"""What is known of a target before a fit: its allowed range, its sums, and the null model."""

from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np

from likelier.arrays import Array, Mask
from likelier.data.block import Observations

Observed = TypeVar("Observed", bound=Observations)


class Range(NamedTuple):
    """The values that a family allows. Its means lie strictly between the ends."""

    low: float
    high: float = np.inf
    includes_low: bool = True
    includes_high: bool = True

    def excludes(self, y: Array) -> Mask:
        below = y < self.low if self.includes_low else y <= self.low
        return below | (y > self.high if self.includes_high else y >= self.high)

    def surrounds(self, mu: Array) -> Mask:
        return (self.low < mu) & (mu < self.high)

    def __str__(self) -> str:
        if self.high < np.inf:
            ends = {self.low: self.includes_low, self.high: self.includes_high}
            barred = " or ".join(f"{end:g}" for end, allowed in ends.items() if not allowed)
            return f"from {self.low:g} to {self.high:g}" + f" that are not {barred}" * bool(barred)
        return f"of {self.low:g} or more" if self.includes_low else f"above {self.low:g}"


class TargetSummary(NamedTuple):
    """Sums are weighted as the loss is."""

    rows: int
    repeats: float
    """The rows, counted by `sample_weight`."""
    weight: float
    total: float = 0.0
    offset: float = 0.0
    log_precision: float = 0.0
    low: float = 0.0
    high: float = 1.0
    lightest: float = 1.0

    @classmethod
    def of(cls, block: Observations) -> Self:
        y, w, roles = block.target, block.fit_weight, block.roles
        weighted = "fit_weight" in roles or "sample_weight" in roles
        return cls(
            len(block),
            float(block.weight.sum() if "sample_weight" in roles else len(block)),
            float(w.sum() if weighted else len(block)),
            float(y @ w),
            float(np.ravel(w @ roles["offset"])[0]) if "offset" in roles else 0.0,
            float(block.weight @ np.log(w / block.weight)) if "fit_weight" in roles else 0.0,
            float(y.min()),
            float(y.max()),
            float(w.min()) if weighted else 1.0,
        )

    def merge(self, other: "TargetSummary") -> "TargetSummary":
        sums = (a + b for a, b in zip(self[:6], other[:6]))
        ends = min(self.low, other.low), max(self.high, other.high)
        return TargetSummary._make([*sums, *ends, min(self.lightest, other.lightest)])

    def times(self, factor: float) -> "TargetSummary":
        """With every weight multiplied by this."""
        sums = (factor * total for total in self[1:6])
        return TargetSummary._make([self.rows, *sums, self.low, self.high, factor * self.lightest])

    @property
    def mean(self) -> float:
        return self.total / self.weight


class NullModel(NamedTuple):
    """The model with an intercept alone, which gives a fit its start and its units."""

    scores: Array
    typical_loss: float = 1.0
    """The deviance of one row whose prediction is off by as much as the target's mean."""
    least_deviance: float = 1e-8
    """The share of `typical_loss` below which a row's deviance no longer tightens the tolerance."""
    information: float = 1.0
    """What one row says of its score, where scores or the noise have units; otherwise 1."""
    can_separate: bool = False
    scores_have_units: bool = False


class Noise(NamedTuple):
    """What predictions take the dispersion to be, which is not what standard errors do."""

    factor: float
    """From the fit's own dispersion to the likelihood's, with its small-sample bias removed."""
    variance: float
    """Of its log. Zero where the dispersion is a score, which has its variance already."""


class FitSums(NamedTuple):
    """What an estimate of the noise needs to know of a fit."""

    target: TargetSummary
    deviance: float
    dispersion: float
    """The one behind the standard errors."""
    coefficients: float
    """The effective number in the first score."""

    @property
    def bias(self) -> float:
        """By this factor, maximum likelihood underestimates a normal variance."""
        return self.target.repeats / max(self.target.repeats - self.coefficients, 1)


class DispersionEstimate(NamedTuple):
    value: float
    variance: float
    """Of its log."""
    log_likelihood: float = np.nan


@dataclass(frozen=True, slots=True, eq=False)
class ScoredRows(Observations):
    """Rows with the scores that a fit gives them."""

    scores: Array
    """rows × outputs"""

    @classmethod
    def of(cls, block: Observations, eta: Array) -> Self:
        return cls(block.rows, block.roles, block.name_row, eta.T)
