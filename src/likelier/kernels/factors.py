"""The algebra of many small covariances. Call by call in NumPy, it would be most of a small fit."""

import numpy as np

from likelier.arrays import Array, Mask
from likelier.kernels.compile import kernel

_LEAST_PIVOT = 1e-300
"""The inverse of a smaller pivot could overflow, so it counts as zero."""


@kernel
def invert_small(covariances: Array, roots: Array, precisions: Array) -> None:
    """Fill zeroed `roots` with the inverses of the lower Cholesky factors, and `precisions` with
    root' root. Both are NaN for a matrix that is not positive definite."""
    d = covariances.shape[1]
    lower = np.empty(d)
    for k in range(len(covariances)):
        covariance, root, precision = covariances[k], roots[k], precisions[k]
        for a in range(d):
            # Row a of the factor is the inverse so far, times the covariances with column a.
            pivot = covariance[a, a]
            for b in range(a):
                total = 0.0
                for j in range(b + 1):
                    total += root[b, j] * covariance[a, j]
                lower[b] = total
                pivot -= total * total
            scale = 1 / np.sqrt(pivot) if pivot > _LEAST_PIVOT else np.nan
            root[a, a] = scale
            for b in range(a):
                for j in range(b + 1):
                    root[a, j] -= scale * lower[b] * root[b, j]
            for b in range(d):
                for j in range(d):
                    precision[b, j] += root[a, b] * root[a, j]


@kernel
def mark_degenerate(
    means: Array,
    variances: Array,
    precisions: Array,
    size: Array,
    limits: tuple[float, float],
    out: Mask,
) -> None:
    """Mark each group's columns whose conditional variance, 1 / precision, is only rounding.

    That is so if its root is at most `limits[0]` of the values' size, or if it is itself at most
    `limits[1]` of the column's variance.
    """
    for k in range(len(means)):
        own = k % len(variances)
        for j in range(means.shape[1]):
            rounding = limits[0] * (abs(means[k, j]) + size[j])
            out[k, j] = not precisions[own, j] * max(rounding**2, limits[1] * variances[own, j]) < 1


@kernel
def write_natural(offsets: Array, precisions: Array, log_peaks: Array, natural: Array) -> None:
    """The coefficients of 1, z and each z_a z_b in each group's log density."""
    d = offsets.shape[1]
    for k in range(len(offsets)):
        precision, constant, at = precisions[k % len(precisions)], 0.0, 1 + d
        for a in range(d):
            slope = 0.0
            for b in range(d):
                slope += precision[a, b] * offsets[k, b]
            natural[k, 1 + a] = slope
            constant -= 0.5 * slope * offsets[k, a]
            for b in range(a + 1):
                natural[k, at + b] = -precision[a, b] * (0.5 if a == b else 1.0)
            at += a + 1
        natural[k, 0] = constant + log_peaks[k % len(log_peaks)]
