"""Each row's loss as a function of its linear score: all that a solver knows of a model."""

from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import NamedTuple, Protocol, final

import numpy as np
from scipy import special

from likelier.arrays import Array, Index
from likelier.distributions.families import Binomial, Family
from likelier.distributions.links import LINKS, Link, Log, Logit, TailLink, has_tails


class Curvature(Enum):
    NONE = "none"
    OBSERVED = "observed"
    EXPECTED = "expected"


class RowTerms(NamedTuple):
    loss: Array
    """(rows,): half the deviance, and not finite where the score is outside the model."""
    slope: Array
    """(outputs, rows)"""
    curvature: Array = np.empty((0, 0))
    """(pairs, rows), for the pairs of outputs that `output_pairs` lists. Empty unless asked for."""


@cache
def output_pairs(outputs: int) -> tuple[Index, Index]:
    first, second = np.triu_indices(outputs)
    return first, second


class Likelihood(Protocol):
    @property
    def outputs(self) -> int:
        """Scores a row."""

    @property
    def canonical(self) -> bool:
        """Whether the observed curvature is the expected one."""

    def terms(self, y: Array, eta: Array, curvature: Curvature) -> RowTerms:
        """`eta` is outputs × rows."""

    def favoured(self, y: Array) -> Index:
        """The output that each row would send to infinity, counted from 1.

        0 stands for a baseline of zero, which a row favours by sending its scores down, and -1
        for a row that is best served by finite scores.
        """


def _favoured(y: Array, link: Link) -> Index:
    low, high = link.ends
    rising = y <= high if high == 0 else y >= high
    return np.where(y <= low, 0, np.where(rising, 1, -1))


def held_scores(link: Link, eta: Array) -> Array:
    """Scores whose means can be computed with; `eta` itself if they all are.

    At the best fit, a row with a far outlier may have a mean that no float holds. Its loss is then
    a straight line in the score, and so goes on from where the score is held.
    """
    low, high = Log.WORKABLE
    if isinstance(link, Log) and not low <= eta.min() <= eta.max() <= high:
        return eta.clip(low, high)
    return eta


@final
@dataclass(frozen=True, slots=True)
class FamilyLikelihood:
    family: Family
    link: Link
    canonical: bool
    outputs = 1

    def terms(self, y: Array, eta: Array, curvature: Curvature) -> RowTerms:
        family, held = self.family, held_scores(self.link, scores := eta[0])
        mu = self.link.mean(held)
        if not family.range.low < mu.min() <= mu.max() < family.range.high:
            mu = np.where((family.range.low < mu) & (mu < family.range.high), mu, np.nan)
        (rate, bend), variance = self.link.slopes(held, mu), family.variance(mu)
        gain = rate / variance
        loss, slope = 0.5 * family.deviance(y, mu), (mu - y) * gain
        if held is not scores:
            loss = loss + slope * (scores - held)
        if curvature is Curvature.NONE:
            return RowTerms(loss, slope[None])
        second = rate * gain
        if curvature is Curvature.OBSERVED and not self.canonical:
            # Only the speed of convergence depends on this difference quotient.
            step = 1e-6 * np.abs(mu) + 1e-300
            growth = (family.variance(mu + step) - family.variance(mu - step)) / (2 * step)
            second = second + slope * (bend - gain * growth)
        return RowTerms(loss, slope[None], second[None])

    def favoured(self, y: Array) -> Index:
        return _favoured(y, self.link)


def _saturated(y: Array) -> Array | float:
    """The least possible cross-entropy, which is zero for outcomes of 0 and 1."""
    if y.dtype.kind != "f" or not (y * (1 - y)).any():
        return 0.0
    return special.entr(y) + special.entr(1 - y)


@final
@dataclass(frozen=True, slots=True)
class TailLikelihood:
    """Shares of successes, computed in logs so that no tail rounds to 0 or 1."""

    link: TailLink
    outputs = 1
    canonical = False

    def terms(self, y: Array, eta: Array, curvature: Curvature) -> RowTerms:
        (log_yes, log_no), density = self.link.log_tails(eta[0]), self.link.log_density(eta[0])
        up, down = np.exp(density - log_yes), np.exp(density - log_no)
        loss, slope = -y * log_yes - (1 - y) * log_no - _saturated(y), (1 - y) * down - y * up
        # No fit is this bad, and here `up` and `down` have lost their digits.
        loss[loss > 1e10] = np.inf
        if curvature is Curvature.NONE:
            return RowTerms(loss, slope[None])
        if curvature is Curvature.EXPECTED:
            return RowTerms(loss, slope[None], (up * down)[None])
        bend = self.link.slopes(eta[0], np.exp(log_yes))[1]
        second = y * up * (up - bend) + (1 - y) * down * (down + bend)
        return RowTerms(loss, slope[None], second[None])

    def favoured(self, y: Array) -> Index:
        return _favoured(y, self.link)


@final
class LogitLikelihood:
    """The logit's closed form, which needs one exponential and one logarithm a row."""

    outputs = 1
    canonical = True

    def terms(self, y: Array, eta: Array, curvature: Curvature) -> RowTerms:
        side = np.copysign(1.0, eta[0])
        size = side * eta[0]
        odds = np.exp(-size)
        unlikely = odds / (1 + odds)
        # The share of outcomes on the less likely side: 0 or 1 for single trials.
        surprise = 0.5 + side * (0.5 - y)
        loss = np.log1p(odds) + surprise * size - _saturated(y)
        slope = ((surprise - unlikely) * side)[None]
        if curvature is Curvature.NONE:
            return RowTerms(loss, slope)
        return RowTerms(loss, slope, (unlikely * (1 - unlikely))[None])

    def favoured(self, y: Array) -> Index:
        return _favoured(y, Logit())


@final
@dataclass(frozen=True, slots=True)
class SoftmaxLikelihood:
    """Classes as codes. Class 0 scores zero, and each other class has an output."""

    outputs: int
    canonical = True

    def terms(self, y: Array, eta: Array, curvature: Curvature) -> RowTerms:
        shares = below_largest(eta)
        own = y.astype(np.intp) * len(y) + np.arange(len(y))
        loss = -shares.take(own)
        total = np.exp(shares, out=shares).sum(axis=0)
        shares *= 1 / total
        second = np.empty((0, 0))
        if curvature is not Curvature.NONE:
            second, at = np.empty((len(output_pairs(self.outputs)[0]), len(y))), 0
            for k in range(1, self.outputs + 1):
                np.multiply(shares[k:], -shares[k], out=second[at : at + len(shares) - k])
                second[at] += shares[k]
                at += len(shares) - k
        shares.ravel()[own] -= 1
        return RowTerms(loss + np.log(total), shares[1:], second)

    def favoured(self, y: Array) -> Index:
        return y


def below_largest(eta: Array) -> Array:
    """Every class's score, the baseline's zero first, less the largest in its row."""
    scores = np.empty((len(eta) + 1, *eta.shape[1:]))
    np.negative(eta.max(axis=0, initial=0.0), out=scores[0])
    np.add(eta, scores[0], out=scores[1:])
    return scores


def softmax(eta: Array) -> Array:
    """Classes × rows, from the scores of all but the baseline."""
    shares = below_largest(eta)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=0)
    return shares


def log_softmax(eta: Array) -> Array:
    if len(eta) == 1:
        return np.array(Logit().log_tails(eta[0])[::-1])
    scores = below_largest(eta)
    scores -= np.log(np.exp(scores).sum(axis=0))
    return scores


def likelihood_of(family: Family, link_name: str) -> Likelihood:
    link = LINKS[link_name]
    if isinstance(family, Binomial) and has_tails(link):
        return LogitLikelihood() if isinstance(link, Logit) else TailLikelihood(link)
    return FamilyLikelihood(family, link, link_name == family.canonical_link)
