"""The negative binomial's shape, by maximum likelihood at known means."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from likelier.arrays import Array
from likelier.data.linear.design import Design
from likelier.distributions.likelihoods import held_scores
from likelier.distributions.links import Link
from likelier.engine.source import Source

LARGEST = 1e7
"""Past this, counts cannot be told from Poisson's, and the score is all rounding."""


def best_shape(
    designs: Source[Design], link: Link, scores: Callable[[Design], Array], start: float
) -> tuple[float, float]:
    """theta and its standard error. It is infinite if the counts vary no more than Poisson's."""
    rows = designs.derive(partial(_rows, link, scores)).kept()
    if start == np.inf:
        excess, size = rows.reduce(lambda r: (r[2] @ ((r[0] - r[1]) ** 2 - r[0]), r[2] @ r[1] ** 2))
        if excess * LARGEST <= size:
            return np.inf, np.nan
        start = size / excess
    theta, low, high = start, 0.0, np.inf
    for _ in range(100):
        score, information = rows.reduce(partial(_derivatives, theta))
        low, high = (theta, high) if score > 0 else (low, theta)
        # Newton's step in log theta, kept inside the bracket.
        curvature = theta * information - score
        step = np.clip(score / curvature, -2, 2) if curvature > 0 else np.sign(score)
        theta *= np.exp(step)
        if theta > LARGEST:
            return np.inf, np.nan
        if abs(step) < 1e-6 or high < low * (1 + 1e-9):
            break
        if not low < theta < high:
            theta = np.sqrt(low * high)
    return float(theta), float(information**-0.5) if information > 0 else np.nan


def _rows(link: Link, scores: Callable[[Design], Array], design: Design) -> Array:
    """The counts, means and weights, and how far each log mean lies above where it is held."""
    held = held_scores(link, eta := scores(design))
    return np.array([design.target, link.mean(held), design.fit_weight, np.maximum(eta - held, 0)])


def _derivatives(theta: float, rows: Array) -> tuple[float, float]:
    """The log-likelihood's slope in theta, and minus its second derivative."""
    y, mu, w, beyond = rows
    counts, mass = y, w
    if y.max() < len(y) and (y == np.rint(y)).all():
        # The special functions are the cost, and need each distinct count only once.
        mass = np.bincount(y.astype(np.intp), w)
        counts = np.arange(len(mass), dtype=float)
    score = mass @ (special.digamma(counts + theta) - special.digamma(theta))
    information = mass @ (special.zeta(2, theta) - special.zeta(2, counts + theta))
    ratio = (mu - y) / (mu + theta)
    score += w @ (ratio - np.log1p(mu / theta) - beyond)
    information += w @ ((ratio - mu / theta) / (mu + theta))
    return float(score), float(information)
