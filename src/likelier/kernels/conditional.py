"""A normal distribution's missing cells, given the rest of their row."""

import numpy as np

from likelier.arrays import Array, Mask
from likelier.kernels.compile import inner_kernel, kernel
from likelier.kernels.small import is_small

_CELLS_A_ROW = 512
"""In NumPy, inverting for one row takes at least as long as the arithmetic on this many cells."""


def are_few(rows: int, columns: int) -> bool:
    """Whether so few rows have gaps that NumPy will do."""
    return is_small(rows * max(columns**2, _CELLS_A_ROW))


def gap_covariances(absent: Mask, precisions: Array) -> tuple[Array, Array]:
    """By group and row: the covariance of the missing cells given the others, and half the
    log-determinant of its inverse."""
    both = absent[:, None] & absent[..., None]
    lacking = np.where(both, precisions[:, None], np.eye(absent.shape[1]))
    return np.linalg.inv(lacking) * both, np.linalg.slogdet(lacking)[1] / 2


def fill_missing(
    X: Array, w: Array, mean: Array, precision: Array, covariance: Array, half_log_det: Array
) -> None:
    """Replace each NaN of `X` by its conditional mean.

    Adds the weighted conditional covariances to `covariance`, and sets `half_log_det` to half the
    log-determinant of each row's missing part of `precision`, which the density of its observed
    cells needs. A row that lacks m of its p cells costs m p + m³.
    """
    # Counting the gaps of a large block would take as long as filling them.
    rows = np.flatnonzero(np.isnan(X).any(axis=1)) if is_small(X.size) else None
    if rows is None or not are_few(len(rows), len(mean)):
        return _fill_missing(X, w, mean, precision, covariance, half_log_det)
    half_log_det[:] = 0
    with np.errstate(all="ignore"):
        absent = np.isnan(own := X[rows])
        (spreads,), half_log_det[rows] = gap_covariances(absent, precision[None])
        slopes = np.where(absent, 0, own - mean) @ precision
        X[rows] = np.where(absent, mean - np.vecdot(spreads, slopes[:, None]), own)
        covariance += np.einsum("i,iab->ab", w[rows], spreads)
    return None


@kernel
def _fill_missing(
    X: Array, w: Array, mean: Array, precision: Array, covariance: Array, half_log_det: Array
) -> None:
    p = X.shape[1]
    absent, gap = np.empty(p, np.int64), np.empty(p)
    gradient, inverse = np.empty(p), np.empty((p, p))
    for i in range(len(X)):
        m = 0
        for j in range(p):
            # A branch here would be mispredicted at every gap.
            apart = X[i, j] - mean[j]
            absent[m], gap[j] = j, apart if apart == apart else 0.0
            m += apart != apart
        for a in range(m):
            total, row = 0.0, precision[absent[a]]
            for j in range(p):
                total += row[j] * gap[j]
            gradient[a] = total
            for b in range(m):
                inverse[a, b] = row[absent[b]]
        half_log_det[i] = 0.5 * _invert(inverse, m)
        for a in range(m):
            value = mean[absent[a]]
            for b in range(m):
                value -= inverse[a, b] * gradient[b]
                covariance[absent[a], absent[b]] += w[i] * inverse[a, b]
            X[i, absent[a]] = value


@inner_kernel
def _invert(matrix: Array, m: int) -> float:
    """Invert the positive definite top-left m × m in place, and return its log-determinant."""
    log_det = 0.0
    for k in range(m):
        pivot = matrix[k, k]
        log_det += np.log(pivot)
        matrix[k, k] = 1.0
        for b in range(m):
            matrix[k, b] /= pivot
        for a in range(m):
            if a != k:
                factor, matrix[a, k] = matrix[a, k], 0.0
                for b in range(m):
                    matrix[a, b] -= factor * matrix[k, b]
    return log_det
