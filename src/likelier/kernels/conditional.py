"""A normal distribution's missing cells, given the rest of their row."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import inner_kernel, kernel
from likelier.kernels.simd import WIDTH, load, plus_times, repeated, store
from likelier.kernels.small import is_small

_LOG_2PI = float(np.log(2 * np.pi))
_CELLS_A_ROW = 512
"""In NumPy, inverting for one row takes at least as long as the arithmetic on this many cells."""


def are_few(rows: int, columns: int) -> bool:
    """Whether so few rows have gaps that NumPy will do."""
    return is_small(rows * max(columns**2, _CELLS_A_ROW))


def _condition_few(X: Array, means: Array, precisions: Array) -> tuple[Array, Array, Array]:
    """By group and row: x - mean with its gaps filled, their covariance, and half the
    log-determinant of its inverse."""
    absent = np.isnan(X)
    gaps, both = np.where(absent, 0, X - means[:, None]), absent[:, None] & absent[..., None]
    lacking = np.where(both, precisions[:, None], np.eye(X.shape[1]))
    covariances = np.linalg.inv(lacking) * both
    gaps -= np.vecdot(covariances, (gaps @ precisions)[:, :, None])
    return gaps, covariances, np.linalg.slogdet(lacking)[1] / 2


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
        (gaps,), (spreads,), half_log_det[rows] = _condition_few(
            own := X[rows], mean[None], precision[None]
        )
        X[rows] = np.where(np.isnan(own), mean + gaps, own)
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


def condition_groups(
    X: Array,
    rows: Index,
    means: Array,
    roots: Array,
    precisions: Array,
    log_peaks: Array,
    out: Array,
    grams: Array,
) -> None:
    """For the listed rows, what each group's normal makes of their observed cells.

    If `grams` is empty, `out`, which is groups × rows of `X`, gains each log density.
    Otherwise `out` holds weights, and `grams` is set to the weighted sums of the
    expected products of (1, x - mean).
    """
    if not are_few(len(rows), X.shape[1]):
        return _condition_groups(X, rows, means, roots, precisions, log_peaks, out, grams)
    with np.errstate(all="ignore"):
        gaps, spreads, half_log_dets = _condition_few(own := X[rows], means, precisions)
        if len(grams):
            Z, w = np.concatenate([np.ones_like(gaps[..., :1]), gaps], axis=2), out[:, rows]
            grams[:] = Z.mT * w[:, None] @ Z
            grams[:, 1:, 1:] += (w[..., None, None] * spreads).sum(axis=1)
            grams[:] = (grams + grams.mT) / 2
        else:
            peaks = log_peaks[:, None] + np.isnan(own).sum(axis=1) * (_LOG_2PI / 2) - half_log_dets
            out[:, rows] += peaks - np.square(gaps @ roots.mT).sum(axis=2) / 2
    return None


@kernel
def _condition_groups(
    X: Array,
    rows: Index,
    means: Array,
    roots: Array,
    precisions: Array,
    log_peaks: Array,
    out: Array,
    grams: Array,
) -> None:
    """Eight groups are worked at once, and neighbours in `rows` that lack the same cells share one
    inversion."""
    count, p = means.shape
    centre, gap, pull = np.empty((p, WIDTH)), np.ones((1 + p, WIDTH)), np.empty((p, WIDTH))
    root, precision = np.empty((p * p, WIDTH)), np.empty((p * p, WIDTH))
    inverse, one, own = np.empty((p * p, WIDTH)), np.empty((p, p)), np.zeros((2, WIDTH))
    absent, zero, minus = np.zeros(p, np.int64), repeated(0.0), repeated(-1.0)
    for first in range(0, count, WIDTH):
        lanes, sums, m = min(WIDTH, count - first), np.zeros(((1 + p) ** 2, WIDTH)), -1
        for lane in range(WIDTH):
            k = first + min(lane, lanes - 1)
            for a in range(p):
                centre[a, lane] = -means[k, a]
                for b in range(p):
                    root[a * p + b, lane] = roots[k % len(roots), a, b]
                    precision[a * p + b, lane] = precisions[k % len(roots), a, b]
        for i in rows:
            before, m, same = m, 0, True
            for j in range(p):
                if X[i, j] == X[i, j]:
                    store(gap, 1 + j, 0, plus_times(load(centre, j, 0), minus, repeated(-X[i, j])))
                else:
                    store(gap, 1 + j, 0, zero)
                    same, absent[m] = same and absent[m] == j, j
                    m += 1
            offset = 0.0
            for lane in range(0 if same and m == before else WIDTH):
                if lane < min(lanes, len(roots)):
                    for a in range(m):
                        for b in range(m):
                            one[a, b] = precision[absent[a] * p + absent[b], lane]
                    log_peak = log_peaks[(first + lane) % len(roots)]
                    offset = _invert(one, m) - m * _LOG_2PI - 2 * log_peak
                own[0, lane] = offset
                for a in range(m):
                    for b in range(m):
                        inverse[a * p + b, lane] = one[a, b]
            for a in range(m):
                total = zero
                for j in range(p):
                    row = load(precision, absent[a] * p + j, 0)
                    total = plus_times(total, row, load(gap, 1 + j, 0))
                store(pull, a, 0, plus_times(zero, minus, total))
            for a in range(m):
                total = zero
                for b in range(m):
                    total = plus_times(total, load(inverse, a * p + b, 0), load(pull, b, 0))
                store(gap, 1 + absent[a], 0, total)
            if not len(grams):
                squared = load(own, 0, 0)
                for a in range(p):
                    total = zero
                    for b in range(a + 1):
                        total = plus_times(total, load(root, a * p + b, 0), load(gap, 1 + b, 0))
                    squared = plus_times(squared, total, total)
                store(own, 1, 0, squared)
                for lane in range(lanes):
                    out[first + lane, i] -= 0.5 * own[1, lane]
                continue
            for lane in range(lanes):
                own[1, lane] = out[first + lane, i]
            w = load(own, 1, 0)
            for a in range(1 + p):
                total, at = plus_times(zero, w, load(gap, a, 0)), a * (1 + p)
                for b in range(a + 1):
                    store(
                        sums, at + b, 0, plus_times(load(sums, at + b, 0), total, load(gap, b, 0))
                    )
            for a in range(m):
                for b in range(a + 1):
                    at = (1 + absent[a]) * (1 + p) + 1 + absent[b]
                    store(
                        sums, at, 0, plus_times(load(sums, at, 0), w, load(inverse, a * p + b, 0))
                    )
        for lane in range(min(lanes, len(grams))):
            for a in range(1 + p):
                for b in range(a + 1):
                    grams[first + lane, a, b] = grams[first + lane, b, a] = sums[
                        a * (1 + p) + b, lane
                    ]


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
