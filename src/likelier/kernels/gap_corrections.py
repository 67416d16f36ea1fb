"""What missing cells change in many normal distributions' scores and sums.

Rows are first scored and summed as if each missing cell lay at one common centre, by the kernels
for complete rows. For a row that lacks m of its p cells, the correction costs only m p + m³.
"""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import inlined_kernel, kernel
from likelier.kernels.conditional import are_few, gap_covariances
from likelier.kernels.loading import aligned_zeros
from likelier.kernels.simd import WIDTH, load, plus_times, repeated, store

_LOG_2PI = float(np.log(2 * np.pi))


def correct_for_gaps(
    Z: Array, rows: Index, planes: Array, precisions: Array, out: Array, halves: Array
) -> None:
    """`Z` is the listed rows less the centre, and `planes` each log density's slope at the centre.

    If `halves` is empty, `out`, which is groups × all the rows, has its scores corrected. Otherwise
    `out` holds weights, and `halves`, which is groups × p × (1 + p), is filled. Its first column
    corrects the sums of z, and the rest plus its transpose corrects the sums of z z'.
    """
    if not are_few(*Z.shape):
        return _correct(Z, rows, planes, precisions, out, halves)
    with np.errstate(all="ignore"):
        Z = np.where(absent := np.isnan(Z), 0, Z)
        spreads, half_log_dets = gap_covariances(absent, precisions)
        slopes = planes[:, None] - Z @ precisions
        fills = np.vecdot(spreads, slopes[:, :, None])
        if len(halves):
            weighted = fills.mT * (w := out[:, rows])[:, None]
            halves[:, :, 0], halves[:, :, 1:] = weighted.sum(axis=2), weighted @ (Z + fills / 2)
            halves[:, :, 1:] += (w[..., None, None] * spreads).sum(axis=1) / 2
        else:
            rises = np.vecdot(fills, slopes) + absent.sum(axis=1) * _LOG_2PI
            out[:, rows] += rises / 2 - half_log_dets
    return None


@kernel
def _correct(
    Z: Array, rows: Index, planes: Array, precisions: Array, out: Array, halves: Array
) -> None:
    """Eight groups are worked at once, one in each lane. Neighbouring rows that lack the same cells
    share one inversion."""
    (count, p), zero = planes.shape, repeated(0.0)
    # Times a row (1, z), each 1 + p rows of this table give the slope along one column.
    table, inverse = aligned_zeros(p * (1 + p), WIDTH), aligned_zeros(p * p, WIDTH)
    slopes, fills = aligned_zeros(p, WIDTH), aligned_zeros(p, WIDTH)
    own, row, absent = aligned_zeros(2, WIDTH), np.ones(1 + p), np.zeros(1 + p, np.int64)
    for first in range(0, count, WIDTH):
        lanes, sums, m = min(WIDTH, count - first), aligned_zeros(p * (1 + p), WIDTH), 0
        for lane in range(WIDTH):
            k = first + min(lane, lanes - 1)
            for a in range(p):
                table[a * (1 + p), lane] = planes[k, a]
                for b in range(p):
                    table[a * (1 + p) + 1 + b, lane] = -precisions[k % len(precisions), a, b]
        for i in range(len(Z)):
            changed = False
            for j in range(p):
                changed |= (Z[i, j] == Z[i, j]) != (Z[max(i - 1, 0), j] == Z[max(i - 1, 0), j])
                row[1 + j] = Z[i, j] if Z[i, j] == Z[i, j] else 0.0
            if changed or not i:
                m = 0
                for j in range(p):
                    absent[m] = j
                    m += Z[i, j] != Z[i, j]
                for a in range(m):
                    for b in range(m):
                        cell = load(table, absent[a] * (1 + p) + 1 + absent[b], 0)
                        store(inverse, a * m + b, 0, plus_times(zero, repeated(-1.0), cell))
                _invert_lanes(inverse, m, fills)
                for lane in range(0 if len(halves) else lanes):
                    own[0, lane] = m * _LOG_2PI - _log_product(fills[:m, lane])
            for a in range(m):
                total, at = zero, absent[a] * (1 + p)
                for j in range(1 + p):
                    total = plus_times(total, load(table, at + j, 0), repeated(row[j]))
                store(slopes, a, 0, total)
            rise = load(own, 0, 0)
            for a in range(m):
                total = zero
                for b in range(m):
                    total = plus_times(total, load(inverse, a * m + b, 0), load(slopes, b, 0))
                store(fills, a, 0, total)
                rise = plus_times(rise, total, load(slopes, a, 0))
            if not len(halves):
                store(own, 1, 0, rise)
                for lane in range(lanes):
                    out[first + lane, rows[i]] += own[1, lane] / 2
                continue
            for lane in range(lanes):
                own[1, lane] = out[first + lane, rows[i]]
            w = load(own, 1, 0)
            half = plus_times(zero, w, repeated(0.5))
            for a in range(m):
                fill, at = load(fills, a, 0), absent[a] * (1 + p)
                weighted = plus_times(zero, w, fill)
                for j in range(1 + p):
                    total = plus_times(load(sums, at + j, 0), weighted, repeated(row[j]))
                    store(sums, at + j, 0, total)
                for b in range(m):
                    second = plus_times(load(inverse, a * m + b, 0), fill, load(fills, b, 0))
                    j = at + 1 + absent[b]
                    store(sums, j, 0, plus_times(load(sums, j, 0), half, second))
        for lane in range(min(lanes, len(halves))):
            for a in range(p):
                for b in range(1 + p):
                    halves[first + lane, a, b] = sums[a * (1 + p) + b, lane]


@inlined_kernel
def _invert_lanes(matrices: Array, m: int, pivots: Array) -> None:
    """Invert a positive definite matrix in each lane, whose cell (a, b) is in row a m + b."""
    zero, minus = repeated(0.0), repeated(-1.0)
    for k in range(m):
        store(pivots, k, 0, load(matrices, k * m + k, 0))
        for lane in range(WIDTH):
            matrices[k * m + k, lane] = 1 / pivots[k, lane]
        scale = load(matrices, k * m + k, 0)
        store(matrices, k * m + k, 0, repeated(1.0))
        for b in range(k * m, k * m + m):
            store(matrices, b, 0, plus_times(zero, scale, load(matrices, b, 0)))
        for a in range(m):
            if a != k:
                factor = plus_times(zero, minus, load(matrices, a * m + k, 0))
                store(matrices, a * m + k, 0, zero)
                for b in range(m):
                    cell, above = load(matrices, a * m + b, 0), load(matrices, k * m + b, 0)
                    store(matrices, a * m + b, 0, plus_times(cell, factor, above))


@inlined_kernel
def _log_product(values: Array) -> float:
    """Logs are slow, so one is taken only when the product is about to leave the safe range."""
    total, product = 0.0, 1.0
    for value in values:
        if 1e-250 < product * value < 1e250:
            product *= value
        else:
            total, product = total + np.log(product), value
    return float(total + np.log(product))
