"""A histogram for every cluster and column at once."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import kernel


@kernel
def add_to_bins(X: Array, w: Array, labels: Index, low: Array, high: Array, bins: Array) -> None:
    """`bins` is clusters × columns × bins × (weight, least value, greatest value).

    The first bin takes what lies below `low`, and the last what lies above `high`.
    """
    last = bins.shape[2] - 1
    for j in range(X.shape[1]):
        for i in range(len(X)):
            c, x = np.uint32(labels[i]), X[i, j]
            share = (x - low[c, j]) / (high[c, j] - low[c, j] + 5e-324)
            inside = np.uint32(1 + min(max(share, 0.0), 1.0) * (last - 2))
            at = np.uint32(0 if x < low[c, j] else last if x > high[c, j] else inside)
            bins[c, j, at, 0] += w[i]
            bins[c, j, at, 1] = min(bins[c, j, at, 1], x)
            bins[c, j, at, 2] = max(bins[c, j, at, 2], x)
