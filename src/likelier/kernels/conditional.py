"""A normal distribution's missing cells, given the rest of their row."""

import numpy as np

from likelier.arrays import Array
from likelier.kernels.compile import kernel


@kernel
def fill_missing(
    X: Array, w: Array, mean: Array, precision: Array, covariance: Array, half_log_det: Array
) -> None:
    """Replace each NaN of `X` by its conditional mean.

    Adds the weighted conditional covariances to `covariance`, and sets `half_log_det` to half the
    log-determinant of each row's missing part of `precision`, which the density of its observed
    cells needs. A row that lacks m of its p cells costs m p + m³.
    """
    p = X.shape[1]
    absent, gap = np.empty(p, np.int64), np.empty(p)
    gradient, inverse = np.empty(p), np.empty((p, p))
    for i in range(len(X)):
        m = 0
        for j in range(p):
            gap[j] = X[i, j] - mean[j]
            if gap[j] != gap[j]:
                absent[m], gap[j] = j, 0.0
                m += 1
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


@kernel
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
