"""Bayes' rule over groups × rows of log scores. NumPy's `exp` runs between the two kernels."""

import math

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import kernel

TILE = 256
"""Rows at a time, so that their scores are still in cache for a second loop over the groups."""


def to_responsibilities(scores: Array, w: Array, least: float) -> Array:
    """Turn each row's scores into shares of its weight, in place, and return its log evidence.

    A score that trails the best by more than `-least` gets a share of exactly zero.
    """
    top, mass = np.empty(len(w)), np.empty(len(w))
    _subtract_largest(scores, least - 1, top)
    np.exp(scores, out=scores)
    _divide_by_sum(scores, w, math.exp(least), mass)
    top += np.log(mass, out=mass)
    return top


def to_responsibilities_by_run(scores: Array, bounds: Index, w: Array, least: float) -> Array:
    """The same for several mixtures, whose groups lie between two `bounds`. Returns runs × rows."""
    top, mass = np.empty((2, len(bounds) - 1, len(w)))
    _subtract_by_run(scores, bounds, least - 1, top)
    np.exp(scores, out=scores)
    _divide_by_run(scores, bounds, w, math.exp(least), mass)
    top += np.log(mass, out=mass)
    return top


@kernel
def _subtract_by_run(scores: Array, bounds: Index, floor: float, top: Array) -> None:
    for run in range(len(top)):
        _subtract_largest(scores[bounds[run] : bounds[run + 1]], floor, top[run])


@kernel
def _divide_by_run(scores: Array, bounds: Index, w: Array, least: float, mass: Array) -> None:
    for run in range(len(mass)):
        _divide_by_sum(scores[bounds[run] : bounds[run + 1]], w, least, mass[run])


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


@kernel
def _subtract_largest(scores: Array, floor: float, top: Array) -> None:
    for start in range(0, len(top), TILE):
        best = top[start : start + TILE]
        for i in range(len(best)):
            best[i] = -np.inf
        for k in range(len(scores)):
            row = scores[k, start : start + TILE]
            for i in range(len(best)):
                best[i] = row[i] if row[i] > best[i] else best[i]
        for k in range(len(scores)):
            row = scores[k, start : start + TILE]
            for i in range(len(best)):
                # Subnormal numbers are slow, so `exp` must not make any.
                gap = row[i] - best[i]
                row[i] = floor if gap < floor else gap


@kernel
def _divide_by_sum(responsibilities: Array, w: Array, least: float, mass: Array) -> None:
    factor = np.empty(TILE)
    for start in range(0, len(mass), TILE):
        total, weight = mass[start : start + TILE], w[start : start + TILE]
        for i in range(len(total)):
            total[i] = 0.0
        for k in range(len(responsibilities)):
            row = responsibilities[k, start : start + TILE]
            for i in range(len(total)):
                total[i] += row[i]
        for i in range(len(total)):
            factor[i] = weight[i] / total[i]
        for k in range(len(responsibilities)):
            row = responsibilities[k, start : start + TILE]
            for i in range(len(total)):
                row[i] = 0.0 if row[i] < least else row[i] * factor[i]
