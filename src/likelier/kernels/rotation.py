"""The axes that several scatter matrices share (Flury and Gautschi, 1986)."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import inner_kernel, kernel


@kernel
def rotate_pairs(scatter: Array, variances: Array, axes: Array, bounds: Index) -> float:
    """A sweep for each run, whose groups lie between two `bounds`. Returns the largest angle."""
    largest = 0.0
    for run in range(len(axes)):
        first, stop = bounds[run], min(bounds[run + 1], len(scatter))
        angle = _sweep(scatter[first:stop], variances[first:stop], axes[run])
        largest = angle if angle > largest else largest
    return largest


@inner_kernel
def _sweep(scatter: Array, variances: Array, axes: Array) -> float:
    """Turn each pair of axes to lower the sum of diag(scatter) / variances, over all groups.

    `scatter` is in the coordinates of `axes`, and turns with them. Returns the largest angle.
    """
    largest, d = 0.0, len(axes)
    for a in range(d):
        for b in range(a):
            p = q = 0.0
            for k in range(len(scatter)):
                contrast = 1 / variances[k, b] - 1 / variances[k, a]
                p += contrast * (scatter[k, a, a] - scatter[k, b, b]) / 2
                q += contrast * scatter[k, a, b]
            angle = np.arctan2(q, p) / 2
            cos, sin, largest = np.cos(angle), np.sin(angle), max(largest, abs(angle))
            for j in range(d):
                x, y = axes[j, a], axes[j, b]
                axes[j, a], axes[j, b] = cos * x + sin * y, cos * y - sin * x
            for k in range(len(scatter)):
                for j in range(d):
                    x, y = scatter[k, j, a], scatter[k, j, b]
                    scatter[k, j, a], scatter[k, j, b] = cos * x + sin * y, cos * y - sin * x
                for j in range(d):
                    x, y = scatter[k, a, j], scatter[k, b, j]
                    scatter[k, a, j], scatter[k, b, j] = cos * x + sin * y, cos * y - sin * x
    return largest
