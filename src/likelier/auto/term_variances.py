"""How much variance each term's prior should have, averaged over what the evidence allows.

The likeliest variance would overfit where terms are many and rows are few. So the variance has a
prior of its own, on a grid, which terms of one kind share and learn together (Stephens, 2017).
Where nearly all of a kind are useless, that prior says so, and a term must then prove more.

Throughout, `x` is a prior variance times the information about its coefficient. The coefficient
then keeps the share x / (1 + x) of its own estimate, which is also its degree of freedom.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from likelier.arrays import Array, Index
from likelier.kernels.bayes_factors import average_variance, fill_log_factors, revise_smoothness


class TermKind(IntEnum):
    LINE = 0
    CURVE = 1
    LEVELS = 2
    CONTRAST = 3
    PAIR = 4
    RULE = 5
    FAR_LINE = 6
    PRODUCT = 7


GRID = np.append(81 / 3.0 ** np.arange(36), 0.0)
"""The variances that a term may have, on the scale of log-odds or of a standardised target."""
_STRENGTH = 3.0
"""The number of terms that the first guess at a kind's prior is worth."""
_USELESS = {
    TermKind.CONTRAST: 0.8,
    TermKind.PAIR: 0.6,
    TermKind.RULE: 0.0,
    TermKind.FAR_LINE: 0.8,
}
"""The first guess at the share of a kind's terms that have no effect."""
_USEFUL = 25
_LEAST_SIGNAL = 0.02
_FIRST_RULE, _MANY_RULES = 0.05, 4.0
_ROUNDS = 8
_BLUR = np.exp(-(np.subtract.outer(*np.indices((2, len(GRID)))[1]) ** 2) / 1.3)
"""One term's variance is evidence for its neighbours on the grid too. Zero has none."""
_BLUR[-1, :-1] = _BLUR[:-1, -1] = 0
_BLUR /= _BLUR.sum(axis=1, keepdims=True)


def detectable(information: float) -> int:
    """How many of the grid's variances this much information can tell from zero."""
    return max(int(np.count_nonzero(GRID * information > 0.3)), 6)


def log_bayes_factors(x: Array, squared_z: Array, starts: Index, grid: Array) -> Array:
    """Terms × grid, against a variance of zero. Each term's columns lie between two `starts`."""
    fill_log_factors(x, squared_z, starts, grid, found := np.empty((len(starts) - 1, len(grid))))
    return found


def likelihoods(log_factors: Array) -> Array:
    """Terms × grid, each with a largest of 1, from the log Bayes factors of the first few."""
    whole = np.zeros((len(log_factors), len(GRID)))
    whole[:, : log_factors.shape[1]] = log_factors
    return np.exp(np.maximum(whole - whole.max(axis=1, keepdims=True), -600))


def first_guess(kind: TermKind, information: float, count: int = 1) -> Array:
    """For one of `count` terms. However many there are, only a few are expected to matter."""
    useless = max(_USELESS.get(kind, 0.2), 1 - _USEFUL / count)
    # An effect much larger than 1 is rare.
    weights = (np.arange(len(GRID)) < detectable(information)) / (1 + GRID)
    return (1 - useless) * weights / weights.sum() + useless * (GRID == 0)


def normalised(weights: Array) -> Array:
    return weights / weights.sum(axis=-1, keepdims=True)


def shared_priors(kind: TermKind, likelihood: Array, information: float, signal: float) -> Array:
    """Terms × grid: the prior that each term gets from the others of its kind."""
    prior = guess = _STRENGTH * first_guess(kind, information, len(likelihood))
    for _ in range(_ROUNDS):
        prior = guess + prior * np.reciprocal(likelihood.dot(prior)).dot(likelihood)
    own = normalised(likelihood * prior) @ _BLUR
    return _if_any(normalised(guess + np.maximum(own.sum(axis=0) - own, 0)), signal)


def _if_any(priors: Array, signal: float) -> Array:
    return signal * priors + (1 - signal) * (GRID == 0)


def chance_of_signal(likelihoods: Mapping[TermKind, Array], information: float) -> float:
    """That any column matters at all, from each term's evidence when it is alone.

    Beforehand it is even. It stays high enough for a strong interaction to be found.
    """
    support = sum(
        np.log(own @ first_guess(kind, information, len(own)) / own[:, -1]).sum()
        for kind, own in likelihoods.items()
    )
    return max(float(special.expit(support)), _LEAST_SIGNAL)


def rule_priors(handicaps: Array, likelihood: Array, information: float, signal: float) -> Array:
    """Rules × grid. Most tables have no rules, but each one that is proved makes more likely."""
    priors = first_guess(TermKind.RULE, information) * signal * np.exp(-handicaps)[:, None]
    support = _FIRST_RULE * (priors * likelihood).sum(axis=1)
    proved = support / (support + likelihood[:, -1])
    priors *= np.minimum(_FIRST_RULE + proved.sum() - proved, _MANY_RULES)[:, None]
    priors[:, -1] = 1
    return priors


def matching_variance(posterior: Array, slopes: Array) -> Array:
    """The one variance that shrinks a term as its whole posterior would.

    `slopes` are its degrees of freedom at each variance of the grid, over that variance.
    """
    weights = posterior * slopes
    return weights @ GRID / weights.sum(axis=-1)


class Revision(NamedTuple):
    variance: float
    smoothness: float
    likelihood: Array
    shrinkage: Array
    """Each column's degree of freedom."""


def revised(
    covariance: Array,
    mean: Array,
    variance: float,
    smoothness: float,
    log_decay: Array,
    prior: Array,
    sharing: float,
    most_growth: float,
) -> Revision:
    """From the posterior of a term's coefficients, each in units of its prior sd.

    A greater `smoothness` lowers each column's variance by a power of its decay. Where scores
    compete, as classes' do, each sees only a part of an effect, for which `sharing` makes up.
    """
    left, axes, _ = lapack.dsyevd(covariance)
    left, likelihood = np.minimum(np.maximum(left, 1e-14), 1 - 1e-9), np.empty(len(GRID))
    x, score = 1 / left - 1, mean.dot(axes) / left
    new = average_variance(x / variance, score * score / x * sharing, GRID, prior, likelihood)
    growth = min(max(new / variance, 1e-3 * min(1, 1 / x.sum())), most_growth)
    new, left = growth * variance, 1 / (1 + growth * x)
    shrinkage = (axes * axes).dot(1 - left)
    if log_decay[-1] < log_decay[0]:
        squares = axes.dot(left * score) ** 2 * (growth * sharing)
        smoothness, factor = revise_smoothness(shrinkage, squares, log_decay, smoothness)
        new *= factor
    return Revision(new, smoothness, likelihood, shrinkage)


def level_variance(information: Array, score: Array, start: float) -> float:
    """The likeliest variance of a category's many levels, by MacKay's steps."""
    # From next to zero, the steps would take too long to rise.
    variance = max(start, 0.1 / max(information.max(), 1e-9))
    for _ in range(10):
        shrunk = variance / (1 + variance * information)
        variance = max(np.square(shrunk * score).sum() / max(shrunk @ information, 1e-300), 1e-12)
    return float(variance)
