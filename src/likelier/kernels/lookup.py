"""Loops over features that have been located on grids, with one row of the arrays a feature."""

from itertools import pairwise

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.kernels.compile import bare_kernel, kernel
from likelier.kernels.small import unless_small

_TILE = 128


def _plain_locate(x: Array, knots: Array, starts: Index, cells: Index, fractions: Array) -> None:
    at, first, counts = np.empty(x.shape, np.intp), starts[:-1, None], np.diff(starts)[:, None]
    for j, (start, stop) in enumerate(pairwise(starts.tolist())):
        at[j] = knots[start + 1 : stop - 1].searchsorted(x[j], "right")
    low, seen = knots[at + first], x == x
    cells[: len(x)] = np.where(seen, at, counts)
    fractions[: len(x)] = np.fmin(np.fmax((x - low) / (knots[at + first + 1] - low), 0), 1)


@unless_small(_plain_locate)
@kernel
def locate(x: Array, knots: Array, starts: Index, cells: Index, fractions: Array) -> None:
    """Find the last knot at or below each number, and the share of the way to the next.

    Numbers beyond the knots stop at the outer ones, and NaN gets the cell after the last.
    """
    for j in range(x.shape[0]):
        own, values, at = knots[starts[j] : starts[j + 1]], x[j], cells[j]
        for i in range(len(values)):
            at[i] = 0
        # All the rows take each step together, so that none waits for its last comparison.
        span = len(own) - 1
        while span > 1:
            half = span >> 1
            for i in range(len(values)):
                at[i] += half * (own[np.uint64(at[i] + half)] <= values[i])
            span -= half
        for i in range(len(values)):
            low, high, value = own[np.uint64(at[i])], own[np.uint64(at[i] + 1)], values[i]
            fractions[j, i] = (
                min(max((value - low) / (high - low), 0.0), 1.0) if value == value else 0.0
            )
            at[i] = at[i] if value == value else len(own)


def _plain_products(
    cells: Index,
    fractions: Array,
    owners: Index,
    starts: Index,
    values: Array,
    factors: Index,
    out: Array,
) -> None:
    at, read = starts[: len(owners), None] + cells[owners], np.ones((len(owners) + 1, out.shape[1]))
    low = values[at]
    read[:-1] = low + fractions[owners] * (values[at + 1] - low)
    out[:] = read[factors[:, 0]]
    for own in factors.T[1:]:
        if len(more := np.flatnonzero(own >= 0)):
            out[more] *= read[own[more]]


@unless_small(_plain_products)
@kernel
def fill_products(
    cells: Index,
    fractions: Array,
    owners: Index,
    starts: Index,
    values: Array,
    factors: Index,
    out: Array,
) -> None:
    """Fill `out`, columns × rows, with products of functions that are read from tables.

    Function k belongs to the feature `owners[k]`, and its table is at `starts[k]` in `values`.
    A column's `factors` end at the first negative one.
    """
    # The last row is what a factor of -1 reads.
    tile = np.ones((len(owners) + 1, _TILE))
    for begin in range(0, out.shape[1], _TILE):
        end = min(begin + _TILE, out.shape[1])
        for k in range(len(owners)):
            own, shares = cells[owners[k], begin:end], fractions[owners[k], begin:end]
            for i in range(end - begin):
                at = np.uint64(starts[k] + own[i])
                tile[k, i] = values[at] + shares[i] * (values[at + np.uint64(1)] - values[at])
        for c in range(len(factors)):
            column = out[c, begin:end]
            a, b = tile[factors[c, 0]], tile[factors[c, 1]]
            for i in range(end - begin):
                column[i] = a[i] * b[i]
            for k in factors[c, 2:]:
                if k < 0:
                    break
                for i in range(end - begin):
                    column[i] *= tile[k, i]


@bare_kernel
def share_out(cells: Index, fractions: Array, starts: Index, values: Array, sums: Array) -> None:
    """Add each row's value to its cell of each feature. A row between two knots is shared by them.

    `sums` needs one spare entry at its end.
    """
    for j in range(cells.shape[0]):
        for i in range(cells.shape[1]):
            at, upper = np.uint64(starts[j] + cells[j, i]), fractions[j, i] * values[i]
            sums[at] += values[i] - upper
            sums[at + np.uint64(1)] += upper


@kernel
def add_cell_sums(bins: Index, rows: Index, r: Array, w: Array, sums: Array) -> None:
    """Add each of the `rows`' r and w to its bins, of which it has one for each feature."""
    for i in rows:
        residual, weight = r[i], w[i]
        for j in range(bins.shape[1]):
            at = np.uint64(bins[i, j])
            sums[at, 0] += residual
            sums[at, 1] += weight


@kernel
def best_ranges(sums: Array, starts: Index, ordered: Mask, whole: float, best: Array) -> None:
    """For each feature, the cells whose rows' residuals are most surely not zero on average.

    A row of `best` gets the gain in log likelihood, the range of cells, and 1 if it is the rest
    that gains. The range is one cell or, in an `ordered` feature, all the numbers past a cut.
    A feature's last two bins are for empty cells and new levels. `whole` is the total weight,
    and each effect has a standard normal prior.
    """
    for j in range(len(ordered)):
        first, size = starts[j], starts[j + 1] - starts[j] - 2
        all_r = all_w = r = w = 0.0
        for cell in range(size + 1):
            all_r, all_w = all_r + sums[first + cell, 0], all_w + sums[first + cell, 1]
        best[j, 0] = 0.0
        for cell in range(size, -1, -1):
            alone = not ordered[j] or cell == size
            if alone or cell == size - 1:
                r = w = 0.0
            r, w = r + sums[first + cell, 0], w + sums[first + cell, 1]
            if sums[first + cell, 1] <= 0 or all_w - w <= 1e-9 * all_w:
                continue
            for rest in range(2):
                total, weight = (all_r - r, all_w - w) if rest else (r, w)
                gain = total * total / (2 * (weight * (1 - weight / whole) + 1))
                # Rounding must not choose between equals.
                if gain > best[j, 0] * (1 + 1e-9):
                    best[j, 0], best[j, 1], best[j, 3] = gain, cell, rest
                    best[j, 2] = cell + 1 if alone else size
