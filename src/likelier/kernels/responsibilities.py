"""Bayes' rule over groups × rows of log scores."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import bare_kernel, kernel
from likelier.kernels.elementary import decay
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
    scores[scores < least] = -np.inf
    mass = np.exp(scores, out=scores).sum(axis=0)
    scores *= w / mass
    return top + np.log(mass)


def to_responsibilities_by_run(scores: Array, bounds: Index, w: Array, least: float) -> Array:
    """The same for several mixtures, whose groups lie between two `bounds`. Returns runs × rows."""
    top, mass = np.empty((2, len(bounds) - 1, len(w)))
    _share_out(scores, bounds, w, least, np.empty(len(w)), top, mass)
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
def _share_out(
    scores: Array, bounds: Index, w: Array, least: float, factor: Array, top: Array, mass: Array
) -> None:
    for run in range(len(top)):
        for start in range(0, len(w), TILE):
            rows = range(np.uint64(start), np.uint64(min(start + TILE, len(w))))
            groups = range(np.uint64(bounds[run]), np.uint64(bounds[run + 1]))
            for i in rows:
                top[run, i], mass[run, i] = -np.inf, 0.0
            for k in groups:
                for i in rows:
                    top[run, i] = scores[k, i] if scores[k, i] > top[run, i] else top[run, i]
            for k in groups:
                for i in rows:
                    # Subnormal numbers are slow, so none may be made.
                    gap = top[run, i] - scores[k, i]
                    share = decay(-least if gap > -least else gap)
                    scores[k, i] = share = 0.0 if gap > -least else share
                    mass[run, i] += share
            for i in rows:
                factor[i] = w[i] / mass[run, i]
            for k in groups:
                for i in rows:
                    scores[k, i] *= factor[i]
