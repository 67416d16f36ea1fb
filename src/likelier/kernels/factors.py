"""The algebra of many small covariances. Call by call in NumPy, it would be most of a small fit."""

from contextlib import suppress

import numpy as np

from likelier.arrays import Array
from likelier.kernels.compile import bare_kernel
from likelier.kernels.small import is_small

_LEAST_PIVOT = 1e-300
"""The inverse of a smaller pivot could overflow, so it counts as zero."""
_CELLS_A_MATRIX = 256
"""A call to LAPACK takes as long as the arithmetic on this many cells."""


def invert_small(covariances: Array, often: bool) -> tuple[Array, Array]:
    """The inverses of the lower Cholesky factors, and root' root for each of those roots.

    Both are NaN for a matrix that is not positive definite. A search that calls `often` makes up
    for compiling the kernel, however few its matrices.
    """
    if not often and is_small(len(covariances) * _CELLS_A_MATRIX):
        # NumPy refuses the whole stack if one matrix fails, which the kernel can then mark.
        with suppress(np.linalg.LinAlgError):
            upper = np.linalg.cholesky(covariances).mT
            if upper.diagonal(axis1=1, axis2=2).min() > _LEAST_PIVOT**0.5:
                roots = np.linalg.inv(upper).mT.copy()
                return roots, roots.mT @ roots
    roots, precisions = np.zeros((2, *covariances.shape))
    _invert_each(covariances, np.empty(covariances.shape[1]), roots, precisions)
    return roots, precisions


@bare_kernel
def _invert_each(covariances: Array, lower: Array, roots: Array, precisions: Array) -> None:
    d = covariances.shape[1]
    for k in range(len(covariances)):
        for a in range(d):
            # Row a of the factor is the inverse so far, times the covariances with column a.
            pivot = covariances[k, a, a]
            for b in range(a):
                total = 0.0
                for j in range(b + 1):
                    total += roots[k, b, j] * covariances[k, a, j]
                lower[b] = total
                pivot -= total * total
            scale = 1 / np.sqrt(pivot) if pivot > _LEAST_PIVOT else np.nan
            roots[k, a, a] = scale
            for b in range(a):
                for j in range(b + 1):
                    roots[k, a, j] -= scale * lower[b] * roots[k, b, j]
            for b in range(d):
                for j in range(d):
                    precisions[k, b, j] += roots[k, a, b] * roots[k, a, j]
