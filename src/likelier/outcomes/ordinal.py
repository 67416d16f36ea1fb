"""One of several ordered classes, given as codes: the cumulative logit.

The first score is the log-odds of being above the lowest class. Each other gives the gap between
two neighbouring thresholds, as log(1 + exp(score)). That keeps them in order, and is linear where
separation sends a gap far out.
"""

from dataclasses import dataclass
from typing import final

import numpy as np
from scipy import special

from likelier.arrays import Array, Mask
from likelier.distributions.base import Distribution
from likelier.distributions.quadrature import log_average, normal_rules
from likelier.outcomes.links import Logit
from likelier.outcomes.margins import Margins
from likelier.outcomes.outcome import Derivatives, Information, Outcome, output_pairs
from likelier.outcomes.target import NullModel, TargetSummary

_MOST_LOST = 5.0
"""In the log of a class's probability, by averaging over the scores."""


@final
@dataclass(frozen=True, eq=False)
class OrdinalOutcome(Outcome):
    shares: Array
    """Of each class among the training rows."""
    name = "ordinal"
    canonical = True
    """Its Hessian is that in the thresholds, where the loss is convex, carried over to the
    scores. At the maximum, that is the observed information."""
    has_amounts = False

    @property
    def outputs(self) -> int:
        return len(self.shares) - 1

    def null_model(self, target: TargetSummary) -> NullModel:
        above = np.cumsum(self.shares[::-1])[-2::-1]
        thresholds = np.log(np.cumsum(self.shares)[:-1] / above)
        gaps = np.maximum(np.diff(thresholds), 1e-12)
        return NullModel(
            np.append(-thresholds[0], gaps + np.log(-np.expm1(-gaps))), can_separate=True
        )

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        cuts, gaps = _Cuts(y, len(eta)), _gaps(eta)
        rates = special.expit(eta[1:])
        (over, under), gap = cuts.distances(eta[0], gaps)
        (log_over, _), (log_under, _) = Logit().log_tails(over), Logit().log_tails(under)
        loss = -log_over - log_under - np.log(-np.expm1(-gap))
        down, up, widen = -np.expm1(log_over), -np.expm1(log_under), 1 / np.expm1(gap)
        lower, upper, own = (
            cuts.lower * rates,
            cuts.upper * rates,
            (cuts.upper & ~cuts.lower) * rates,
        )
        first = np.vstack([up - down, down * lower - up * upper - widen * own])
        if information is Information.NONE:
            return Derivatives(loss, first)
        bend_down, bend_up = down * (1 - down), up * (1 - up)
        # A gap moves every threshold above it, so a pair curves as its higher gap does.
        shared = bend_down * lower + bend_up * upper
        second, at = np.empty((len(output_pairs(len(eta))[0]), len(y))), len(eta)
        second[0], second[1:at] = bend_down + bend_up, -shared
        for k in range(len(gaps)):
            np.multiply(rates[k], shared[k:], out=second[at : at + len(gaps) - k])
            second[at] += widen * own[k] * (1 + widen) * own[k]
            at += len(gaps) - k
        return Derivatives(loss, first, second)

    def margins(self, y: Array) -> Margins:
        return _Cuts(y, self.outputs)

    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution:
        raise NotImplementedError("Classes have probabilities: see `ordinal_log_probs`.")


@final
class _Cuts:
    """A row's two margins: over the threshold below its class, and under the one above.

    A direction moves the gaps themselves here, and not their scores.
    """

    def __init__(self, y: Array, outputs: int) -> None:
        gap = np.arange(1, outputs)[:, None]
        self.exists = np.array([y > 0, y < outputs])
        # Gaps × rows: those that add up to each of a row's thresholds.
        self.lower, self.upper = gap < y, (gap <= y) & self.exists[1]

    def distances(self, score: Array, gaps: Array) -> tuple[Array, Array]:
        """The two margins, and the gap between the thresholds. Infinite where one is absent."""
        over = score - (self.lower * gaps).sum(axis=0)
        gap = ((self.upper & ~self.lower) * gaps).sum(axis=0)
        both = np.where(self.exists, [over, gap - over], np.inf)
        return both, np.where(self.exists.all(axis=0), gap, np.inf)

    def _weights(self) -> Array:
        """margins × outputs × rows"""
        over, under = self.exists * 1.0
        return np.array([np.vstack([over, -over * self.lower]), np.vstack([-under, self.upper])])

    def constraints(self, eta: Array) -> Array:
        return np.einsum("mki,dki->dmi", self._weights(), eta).reshape(len(eta), -1)

    def unseparated(self, eta: Array) -> int:
        return int((self.distances(eta[0], _gaps(eta))[0] <= 0).any(axis=0).sum())

    def pulls(self, eta: Array, first: Array) -> Array:
        return special.expit(-self.distances(eta[0], _gaps(eta))[0])

    def tied_pairs(self, strong: Mask) -> Array:
        weights = self._weights() * strong[:, None]
        left, right = output_pairs(weights.shape[1])
        return (weights[:, left] * weights[:, right]).sum(axis=0)


def _gaps(eta: Array) -> Array:
    return np.logaddexp(0, np.maximum(eta[1:], -300))


def log_odds_above(eta: Array) -> Array:
    """Thresholds × ...: the log-odds of being above each."""
    return np.concatenate([eta[:1], eta[0] - np.cumsum(_gaps(eta), axis=0)])


def _between(log_above: Array, log_below: Array) -> Array:
    """Each class's log probability, by subtracting in whichever tail keeps more digits."""
    low_tail = log_below[1:] < log_above[:-1]
    larger = np.where(low_tail, log_below[1:], log_above[:-1])
    smaller = np.where(low_tail, log_below[:-1], log_above[1:])
    middle = larger + np.log(-np.expm1(np.minimum(smaller - larger, -1e-300)))
    return np.concatenate([log_below[:1], middle, log_above[-1:]])


def ordinal_log_probs(eta: Array) -> Array:
    """classes × ..."""
    return _between(*Logit().log_tails(log_odds_above(eta)))


def threshold_slopes(eta: Array) -> Array:
    """Thresholds × outputs × ...: how the log-odds of being above each moves with the scores."""
    slopes = np.concatenate([np.ones_like(eta[:1]), -special.expit(eta[1:])])
    return np.einsum("jk,k...->jk...", np.tri(len(eta)), slopes)


def mixed_ordinal_log_probs(eta: Array, covariance: Array) -> Array:
    """Classes × rows, averaged over normal scores whose covariance is rows × outputs × outputs."""
    slopes, above = threshold_slopes(eta).transpose(2, 0, 1), log_odds_above(eta)
    sd = np.sqrt(np.maximum(((slopes @ covariance) * slopes).sum(axis=2), 0)).T.ravel()
    tails = np.empty((2, above.size))
    for at, (nodes, weights) in normal_rules(sd):
        scores = above.ravel()[at] + nodes * sd[at]
        tails[:, at] = log_average(np.array(Logit().log_tails(scores)), weights)
    logs = _between(*np.minimum(tails, 0).reshape(2, *above.shape))
    # Thresholds that are unequally uncertain may cross far out in a tail, where a class that is
    # caught between them keeps a share of its plug-in probability.
    logs = np.maximum(logs, ordinal_log_probs(eta) - _MOST_LOST)
    return logs - special.logsumexp(logs, axis=0)
