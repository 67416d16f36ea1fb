"""Successes out of some trials. The mean is a chance, and solvers see the share of successes."""

from typing import final

import numpy as np
from scipy import special

from likelier.arrays import Array, Matrix
from likelier.data.block import Observations
from likelier.distributions import counts
from likelier.distributions.base import Distribution
from likelier.kernels.logit import fill_logit_terms
from likelier.outcomes import misfit
from likelier.outcomes.column_family import ColumnFamily
from likelier.outcomes.family import Family
from likelier.outcomes.links import ProbabilityLink
from likelier.outcomes.outcome import Derivatives, Information
from likelier.outcomes.target import Range, ScoredRows

_WORST_LOSS = 1e10
"""No fit is this bad, and by here a tail's hazard has lost its digits."""


@final
class BinomialOutcome(Family, ColumnFamily):
    """Its dispersion is 1 / trials. As a column's family, any count above zero is a success."""

    name = "binomial"
    default_link = canonical_link = "logit"
    range = Range(0, 1)
    takes_trials = is_checked = True
    largest_average = 1.0
    _remedy = "If it counts successes, pass trials=."

    @property
    def separated_step(self) -> float:
        """In the thinner tails of the probit and cloglog, a step moves a score far less."""
        thin = isinstance(self.link, ProbabilityLink) and not self.canonical
        return 0.005 if thin else super().separated_step

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu)

    def deviance(self, y: Array, mu: Array) -> Array:
        return 2 * (special.rel_entr(y, mu) + special.rel_entr(1 - y, 1 - mu))

    def check_target(self, rows: Observations, column: str) -> None:
        if "trials" not in rows.roles:
            return super().check_target(rows, column)
        y = rows.target
        problem = "successes must lie between 0 and the row's trials. Correct it, or the trials."
        return rows.refuse((y < 0) | (y > rows.roles["trials"]), y, column, problem)

    def derivatives(self, y: Array, eta: Array, information: Information) -> Derivatives:
        if self.canonical:
            return logit_derivatives(y, eta[0], information)
        if isinstance(self.link, ProbabilityLink):
            return _tail_derivatives(self.link, y, eta[0], information)
        return super().derivatives(y, eta, information)

    def at_mean(self, mu: Array, dispersion: Array | float) -> Distribution:
        return counts.Binomial(np.rint(1 / dispersion), log_odds=special.logit(mu))

    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution:
        if not isinstance(self.link, ProbabilityLink):
            return super().distribution(eta, dispersion)
        log_odds = np.subtract(*self.link.log_tails(eta[0]))
        return counts.Binomial(np.rint(1 / dispersion), log_odds=log_odds)

    def log_prob(self, y: Array, eta: Array, dispersion: Array | float) -> Array:
        return self.distribution(eta, dispersion).log_prob(np.rint(y / dispersion))

    def _total_log_prob(self, rows: ScoredRows, eta: Array, dispersion: float) -> float:
        trials = rows.roles.get("trials", rows.fit_weight / rows.weight)
        each = self.distribution(eta, 1 / trials).log_prob(rows.target * np.rint(trials))
        return float(each @ (rows.fit_weight / trials))

    def score_near(self, y: Array, dispersion: Array) -> Array:
        return self.link.score((np.clip(y, 0, 1 / dispersion) + 0.5) / (1 / dispersion + 1))

    def misfits(self, sample: ScoredRows, spent: float) -> list[str]:
        if "fit_weight" not in sample.roles:
            return []
        mu, trials = self.mean(sample.scores.T), sample.fit_weight / sample.weight
        variance = np.maximum(self.variance(mu), 1e-300)
        squares, kurtosis = (
            trials * (sample.target - mu) ** 2 / variance,
            (1 / variance - 6) / trials,
        )
        remedy = (
            'Use family="negative_binomial", with the trials as exposure, if successes are rare; '
            "otherwise HC3 errors"
        )
        return misfit.of_dispersion(sample, squares, kurtosis, spent, remedy)

    def statistics(self, X: Matrix) -> list[Matrix]:
        return [np.sign(X) if isinstance(X, np.ndarray) else X.sign()]

    def pseudo_counts(self, pooled: Array) -> tuple[float, float]:
        return 1.0, 2.0

    def from_averages(self, averages: Array) -> counts.Bernoulli:
        return counts.Bernoulli(np.clip(averages[0], 2.0**-52, 1 - 2.0**-52))


def logit_derivatives(y: Array, eta: Array, information: Information) -> Derivatives:
    if y.shape != eta.shape:
        y, eta = np.broadcast_arrays(y, eta)
    terms = np.empty((3, *eta.shape))
    fill_logit_terms(y.ravel(), eta.ravel(), terms.reshape(3, -1))
    loss = terms[0] - _saturated(y) if y.dtype.kind == "f" else terms[0]
    if information is Information.NONE:
        return Derivatives(loss, terms[1:2])
    return Derivatives(loss, terms[1:2], terms[2:])


def _tail_derivatives(
    link: ProbabilityLink, y: Array, eta: Array, information: Information
) -> Derivatives:
    """Computed in logs, so that no tail rounds to 0 or 1."""
    (log_yes, log_no), density = link.log_tails(eta), link.log_density(eta)
    up, down = np.exp(density - log_yes), np.exp(density - log_no)
    loss, first = -y * log_yes - (1 - y) * log_no - _saturated(y), (1 - y) * down - y * up
    loss[loss > _WORST_LOSS] = np.inf
    if information is Information.NONE:
        return Derivatives(loss, first[None])
    if information is Information.EXPECTED:
        return Derivatives(loss, first[None], (up * down)[None])
    ratio = link.slopes(eta, np.exp(log_yes))[1]
    second = y * up * (up - ratio) + (1 - y) * down * (down + ratio)
    return Derivatives(loss, first[None], second[None])


def _saturated(y: Array) -> Array | float:
    """The least possible cross-entropy, which is zero for outcomes of 0 and 1."""
    if y.dtype.kind != "f" or not (y * (1 - y)).any():
        return 0.0
    return special.entr(y) + special.entr(1 - y)
