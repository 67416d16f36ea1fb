"""The algebra of many small covariances. Call by call in NumPy, it would be most of a small fit."""

from contextlib import suppress

import numpy as np

from likelier.arrays import Array
from likelier.kernels.compile import kernel
from likelier.kernels.small import is_small

_LEAST_PIVOT = 1e-300
"""The inverse of a smaller pivot could overflow, so it counts as zero."""
_CELLS_A_MATRIX = 256
"""A call to LAPACK takes as long as the arithmetic on this many cells."""


def invert_small(covariances: Array) -> tuple[Array, Array]:
    """The inverses of the lower Cholesky factors, and root' root for each of those roots.

    Both are NaN for a matrix that is not positive definite.
    """
    if is_small(len(covariances) * _CELLS_A_MATRIX):
        # NumPy refuses the whole stack if one matrix fails, which the kernel can then mark.
        with suppress(np.linalg.LinAlgError):
            upper = np.linalg.cholesky(covariances).mT
            if upper.diagonal(axis1=1, axis2=2).min() > _LEAST_PIVOT**0.5:
                roots = np.linalg.inv(upper).mT.copy()
                return roots, roots.mT @ roots
    roots, precisions = np.zeros((2, *covariances.shape))
    _invert_each(covariances, roots, precisions)
    return roots, precisions


@kernel
def _invert_each(covariances: Array, roots: Array, precisions: Array) -> None:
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
