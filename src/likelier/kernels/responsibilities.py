"""Bayes' rule over groups × rows of log scores. NumPy's `exp` runs between the two kernels."""

import math

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import bare_kernel, kernel
from likelier.kernels.small import is_small, unless_small

TILE = 256
"""Rows at a time, so that their scores are still in cache for a second loop over the groups."""


def to_responsibilities(scores: Array, w: Array, least: float) -> Array:
    """Turn each row's scores into shares of its weight, in place, and return its log evidence.

    A score that trails the best by more than `-least` gets a share of exactly zero.
    """
    if not is_small(scores.size):
        return to_responsibilities_by_run(scores, np.array([0, len(scores)]), w, least)[0]
    with np.errstate(invalid="ignore"):
        scores -= (top := scores.max(axis=0))
    trailing = scores < least
    mass = np.exp(np.maximum(scores, least - 1, out=scores), out=scores).sum(axis=0)
    scores *= w / mass
    scores[trailing] = 0
    return top + np.log(mass)


def to_responsibilities_by_run(scores: Array, bounds: Index, w: Array, least: float) -> Array:
    """The same for several mixtures, whose groups lie between two `bounds`. Returns runs × rows."""
    top, mass = np.empty((2, len(bounds) - 1, len(w)))
    _subtract_largest(scores, bounds, least - 1, top)
    np.exp(scores, out=scores)
    _divide_by_sum(scores, bounds, w, math.exp(least), np.empty(TILE), mass)
    top += np.log(mass, out=mass)
    return top


def _largest_of_few(scores: Array) -> Index:
    return scores.argmax(axis=0).astype(np.int32)


@unless_small(_largest_of_few)
@kernel
def largest(scores: Array) -> Index:
    """Each row's best group. NumPy's `argmax` would transpose the scores first."""
    best, top = np.zeros(scores.shape[1], np.int32), scores[0].copy()
    for k in range(1, len(scores)):
        row = scores[k]
        for i in range(len(top)):
            best[i] = k if row[i] > top[i] else best[i]
            top[i] = row[i] if row[i] > top[i] else top[i]
    return best


@bare_kernel
def _subtract_largest(scores: Array, bounds: Index, floor: float, top: Array) -> None:
    for run in range(len(top)):
        for start in range(0, top.shape[1], TILE):
            best = top[run, start : start + TILE]
            for i in range(len(best)):
                best[i] = -np.inf
            for k in range(bounds[run], bounds[run + 1]):
                row = scores[k, start : start + TILE]
                for i in range(len(best)):
                    best[i] = row[i] if row[i] > best[i] else best[i]
            for k in range(bounds[run], bounds[run + 1]):
                row = scores[k, start : start + TILE]
                for i in range(len(best)):
                    # Subnormal numbers are slow, so `exp` must not make any.
                    gap = row[i] - best[i]
                    row[i] = floor if gap < floor else gap


@bare_kernel
def _divide_by_sum(
    responsibilities: Array, bounds: Index, w: Array, least: float, factor: Array, mass: Array
) -> None:
    for run in range(len(mass)):
        for start in range(0, len(w), TILE):
            total, weight = mass[run, start : start + TILE], w[start : start + TILE]
            for i in range(len(total)):
                total[i] = 0.0
            for k in range(bounds[run], bounds[run + 1]):
                row = responsibilities[k, start : start + TILE]
                for i in range(len(total)):
                    total[i] += row[i]
            for i in range(len(total)):
                factor[i] = weight[i] / total[i]
            for k in range(bounds[run], bounds[run + 1]):
                row = responsibilities[k, start : start + TILE]
                for i in range(len(total)):
                    row[i] = 0.0 if row[i] < least else row[i] * factor[i]
