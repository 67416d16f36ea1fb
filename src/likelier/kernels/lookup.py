"""Loops over features that have been located on grids, with one row of the arrays a feature."""

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.kernels.compile import kernel
from likelier.kernels.small import unless_small

_TILE = 128


def _locate_few(x: Array, knots: Array, starts: Index, cells: Index, fractions: Array) -> None:
    cells, fractions = cells[: len(x)], fractions[: len(x)]
    for j, values in enumerate(x):
        cells[j] = knots[starts[j] + 1 : starts[j + 1] - 1].searchsorted(values, "right")
    at, absent = cells + starts[: len(x), None], np.isnan(x)
    fractions[:] = ((x - knots[at]) / (knots[at + 1] - knots[at])).clip(0, 1)
    fractions[absent], cells[absent] = 0, np.diff(starts)[absent.nonzero()[0]]


@unless_small(_locate_few)
@kernel
def locate(x: Array, knots: Array, starts: Index, cells: Index, fractions: Array) -> None:
    """Find the last knot at or below each number, and the share of the way to the next.

    Numbers beyond the knots stop at the outer ones, and NaN gets the cell after the last.
    """
    for j in range(x.shape[0]):
        first, count = np.uint64(starts[j]), np.uint64(starts[j + 1] - starts[j])
        for i in range(x.shape[1]):
            value, at, span = x[j, i], first, count - np.uint64(1)
            while span > 1:
                half = span >> np.uint64(1)
                at += half * np.uint64(knots[at + half] <= value)
                span -= half
            share = (value - knots[at]) / (knots[at + np.uint64(1)] - knots[at])
            cells[j, i] = at - first if value == value else count
            fractions[j, i] = min(max(share, 0.0), 1.0) if value == value else 0.0


def _multiply_few(
    cells: Index,
    fractions: Array,
    owners: Index,
    starts: Index,
    values: Array,
    factors: Index,
    out: Array,
) -> None:
    at = starts[: len(owners), None] + cells[owners]
    # The last row stands for no factor.
    functions = np.ones((len(owners) + 1, out.shape[1]))
    functions[:-1] = values[at] + fractions[owners] * (values[at + 1] - values[at])
    functions[np.where(np.logical_and.accumulate(factors >= 0, 1), factors, -1)].prod(1, out=out)


@unless_small(_multiply_few)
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
    tile = np.empty((len(owners), _TILE))
    for begin in range(0, out.shape[1], _TILE):
        end = min(begin + _TILE, out.shape[1])
        for k in range(len(owners)):
            own, shares = cells[owners[k], begin:end], fractions[owners[k], begin:end]
            for i in range(end - begin):
                at = np.uint64(starts[k] + own[i])
                tile[k, i] = values[at] + shares[i] * (values[at + np.uint64(1)] - values[at])
        for c in range(len(factors)):
            column = out[c, begin:end]
            for i in range(end - begin):
                column[i] = 1.0
            for k in factors[c]:
                if k < 0:
                    break
                for i in range(end - begin):
                    column[i] *= tile[k, i]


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
