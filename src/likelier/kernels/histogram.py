"""A histogram for every cluster and column at once."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import kernel

_LEAST_WIDTH = 1e-307
"""Avoids 0 / 0 where `low` equals `high`. It is near the least float that is not subnormal."""


@kernel
def add_to_bins(X: Array, w: Array, labels: Index, low: Array, high: Array, bins: Array) -> None:
    """`bins` is clusters × columns × bins × (weight, least value, greatest value).

    The bins run from `low` to `high`, with one more at each end for all that lies beyond.
    """
    d, last = X.shape[1], bins.shape[2] - 1
    places = np.empty(d, np.uint32)
    for i in range(len(X)):
        c, weight = np.uint32(labels[i]), w[i]
        for j in range(d):
            place = 1 + (X[i, j] - low[c, j]) / (high[c, j] - low[c, j] + _LEAST_WIDTH) * (last - 2)
            places[j] = np.int32(0.0 if place < 0 else last if place > last else place)
        for j in range(d):
            x, at = X[i, j], places[j]
            least, greatest = bins[c, j, at, 1], bins[c, j, at, 2]
            bins[c, j, at, 0] += weight
            bins[c, j, at, 1] = x if x < least else least
            bins[c, j, at, 2] = x if x > greatest else greatest
