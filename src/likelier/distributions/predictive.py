"""A GLM's outcome, mixed over the normal posterior of its score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike

from likelier.arrays import Array, Mask
from likelier.distributions import continuous, counts
from likelier.distributions.base import Distribution
from likelier.distributions.families import Binomial, Family, Gaussian
from likelier.distributions.likelihoods import log_softmax, softmax
from likelier.distributions.links import Link, Log, has_tails
from likelier.distributions.quadrature import log_average, normal_rules, score_clouds


@dataclass(frozen=True, slots=True)
class Response:
    """The outcome's distribution at a known score."""

    family: Family
    link: Link
    df: float = np.inf
    """The degrees of freedom behind a Gaussian's estimated noise."""

    def allows(self, eta: Array, mu: Array | None = None) -> Mask:
        """Whether a score has a mean that the family can have. Give the mean, if it is known."""
        if has_tails(self.link):
            return np.isfinite(eta)
        with np.errstate(over="ignore"):
            mu = self.link.mean(eta) if mu is None else mu
        return (self.family.range.low < mu) & (mu < self.family.range.high)

    def at(self, eta: Array, dispersion: Any) -> Distribution:
        if isinstance(self.family, Binomial) and has_tails(self.link):
            log_odds = np.subtract(*self.link.log_tails(eta))
            return counts.Binomial(np.rint(1 / dispersion), log_odds=log_odds)
        if isinstance(self.family, Gaussian) and self.df < np.inf:
            return continuous.StudentT(self.df, self.link.mean(eta), np.sqrt(dispersion))
        return self.family.outcome(self.link.mean(eta), dispersion)

    def sharpness(self, eta: Array, dispersion: Array) -> Array:
        """One over the change of score that visibly changes the outcome's distribution."""
        with np.errstate(all="ignore"):
            mu = self.link.mean(eta)
            rate, bend = self.link.slopes(eta, mu)
            own = np.abs(rate) / np.sqrt(self.family.variance(mu) * dispersion)
        curved = np.ones(()) if has_tails(self.link) else np.abs(bend)
        return np.fmax(np.where(own < 1e150, own, 0), curved).clip(0, 1e150)


@final
@dataclass(frozen=True, eq=False)
class ScoreMixture(Distribution):
    """Scores that have no valid mean are left out of the mixture."""

    response: Response
    eta: Array
    sd: Array
    dispersion: Any

    @property
    def discrete(self) -> bool:
        return self.response.at(self.eta[:1], 1.0).discrete

    @property
    def support(self) -> tuple[ArrayLike, ArrayLike]:
        return self.response.at(self.eta, self.dispersion).support

    def mean(self) -> Array:
        return self._moment(lambda outcome, _: outcome.mean(), 0.0)

    def var(self) -> Array:
        with np.errstate(invalid="ignore"):
            var = self._moment(lambda at, mean: at.var() + (at.mean() - mean) ** 2, self.mean())
        # A mean that overflows leaves infinity less infinity.
        return np.where(np.isnan(var), np.inf, var)

    def log_prob(self, y: ArrayLike) -> Array:
        return self._average(lambda outcome, y: outcome.log_prob(y), y, in_logs=True)

    def cdf(self, y: ArrayLike) -> Array:
        return np.minimum(self._average(lambda outcome, y: outcome.cdf(y), y), 1)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        eta = rng.normal(self.eta, self.sd, shape)
        while not (valid := self.response.allows(eta)).all():
            eta = np.where(valid, eta, rng.normal(self.eta, self.sd, shape))
        return self.response.at(eta, self.dispersion).draw(rng, shape)

    def _moment(self, function: Callable[[Distribution, Array], Array], y: ArrayLike) -> Array:
        # Under a log link, moments come from far out in the score's upper tail.
        with np.errstate(over="ignore", divide="ignore"):
            return self._average(
                function, y, reach=30.0 if isinstance(self.response.link, Log) else 8.0
            )

    def _average(
        self,
        function: Callable[[Distribution, Array], Array],
        y: ArrayLike,
        in_logs: bool = False,
        reach: float = 8.0,
    ) -> Array:
        shape = np.broadcast_shapes(np.shape(y), self.shape)
        flat, y = self.flattened(shape), np.broadcast_to(np.asarray(y, dtype=float), shape).ravel()
        around = flat.eta + np.array([[-2.0], [0.0], [2.0]]) * flat.sd
        sharpness = flat.sd * self.response.sharpness(around, flat.dispersion).max(axis=0)
        result = np.empty(len(y))
        for rows, rule in normal_rules(sharpness, reach):
            eta = flat.eta[rows] + rule.nodes * flat.sd[rows]
            valid = self.response.allows(eta)
            outcome = self.response.at(np.where(valid, eta, flat.eta[rows]), flat.dispersion[rows])
            values, mass = function(outcome, y[rows]), rule.weights @ valid
            if in_logs:
                result[rows] = log_average(np.where(valid, values, -np.inf), rule.weights) - np.log(
                    mass
                )
            else:
                result[rows] = rule.weights @ np.where(valid, values, 0.0) / mass
        return result.reshape(shape)


def mixed_log_softmax(eta: Array, covariance: Array) -> Array:
    """Classes × rows: the log of each class's probability, averaged over normal scores."""
    result = np.empty((len(eta) + 1, eta.shape[1]))
    for rows, scores, weights in score_clouds(eta, covariance):
        probs = weights @ softmax(scores)
        # Logs cost twice as much, and matter only where a probability would underflow.
        exact = probs.min() > 1e-290
        result[:, rows] = np.log(probs) if exact else log_average(log_softmax(scores), weights)
    return result
