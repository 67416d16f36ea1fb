"""The two halves of a Lloyd step on one block: each row's nearest centre, and each centre's sums.

A row stands for `X[i] * stretch[i]`, or for `X[i]` where `stretch` is `None`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from likelier.arrays import Array, Index
from likelier.kernels.compile import inner_kernel, kernel
from likelier.kernels.simd import CACHE_LINE, prefetch

Singles = NDArray[np.float32]

TILE = 256
"""Rows screened by one matrix product, whose scores then stay in cache."""
_ROUNDOFF = 2.0**-24
"""The largest relative error of one rounding in float32."""
_UP, _DOWN = 1 + 16 * _ROUNDOFF, 1 - 16 * _ROUNDOFF
"""Factors that widen a bound by more than its own few roundings, so that it stays a bound."""
_UNDERFLOW = 1e-30
"""An absolute error allowed in a float32 square, since relative bounds fail near underflow."""
_FARTHEST = 3e38
"""Near float32's largest value. It starts a search for a minimum, and keeps differences finite."""
_FEW_COLUMNS = 8
"""Shorter rows do not fill a vector, so they are copied column by column."""
_ROWS_AHEAD, _MOST_BYTES_AHEAD = 16, 512
"""Scattered rows are prefetched this early. The processor fetches the rest of a long row itself."""


class Screen(NamedTuple):
    """Centres in float32, as (centre - origin) × unit, for a fast first look at distances."""

    centres: Array
    origin: Array
    unit: float
    doubled: Array
    """The float32 centres times -2, as in |x - c|² = |x|² - 2 x·c + |c|²."""
    norms: Array
    """Their squared lengths, less their share of the slack."""
    slack: float
    """A float32 squared distance is off by less than this share of the two squared lengths."""

    @classmethod
    def of(cls, centres: Array) -> "Screen":
        # One wild centre must not drag the origin, or the unit, away from the others.
        origin = np.sort(centres, axis=0)[len(centres) // 2].copy()
        gaps = centres - origin
        typical = np.sort(np.abs(gaps).max(axis=1))[len(centres) // 2]
        unit = 1 / typical if typical else 1.0
        # Each column's term rounds twice, and the conversions and final sums a few times more.
        slack = (2 * centres.shape[1] + 12) * _ROUNDOFF
        with np.errstate(over="ignore"):
            doubled = (-2 * unit * gaps).astype(np.float32)
            norms = ((unit * gaps) ** 2).sum(axis=1) * (1 - slack)
            return cls(centres, origin, unit, doubled, norms.astype(np.float32), slack)


@kernel
def unsettled(
    centres: Array,
    before: Array,
    labels: Index,
    leads: Singles,
    rescale: float,
    unit: float,
    rows: Index,
) -> int:
    """List the rows whose nearest centre may have changed since `before` (Hamerly, 2010).

    A lead is a lower bound, in the screen's unit, on how much further the next centre is.
    """
    moved = np.empty(len(centres))
    most = next_most = 0.0
    for c in range(len(centres)):
        squared = 0.0
        for j in range(centres.shape[1]):
            squared += (centres[c, j] - before[c, j]) ** 2
        moved[c] = np.sqrt(squared) * unit * _UP
        most, next_most = max(most, moved[c]), max(next_most, min(most, moved[c]))
    for c in range(len(centres)):
        moved[c] += next_most if moved[c] == most else most
    count = 0
    for i in range(len(labels)):
        lead = leads[i] * (rescale * _DOWN) - moved[np.uint32(labels[i])]
        leads[i] = lead
        rows[np.uint32(count)] = i
        count += not lead > 0
    return count


@kernel
def assign(
    X: Array,
    stretch: Array | None,
    rows: Index,
    screen: Screen,
    labels: Index,
    leads: Singles,
    left: Index,
) -> int:
    """Give some rows the centre that float64 distances would. Ties go to the first.

    Returns how many changed. They move to the front of `rows`, with their old labels in `left`.
    """
    tile, squares = np.zeros((TILE, X.shape[1]), np.float32), np.zeros(TILE, np.float32)
    columns, scores = tile.reshape(-1, TILE), np.empty((len(screen.centres), TILE), np.float32)
    nearest, lead, changed = np.empty(TILE, np.int32), np.empty(TILE, np.float32), 0
    for start in range(0, len(rows), TILE):
        m = min(TILE, len(rows) - start)
        if X.strides[0] < X.strides[1] or X.shape[1] < _FEW_COLUMNS:
            _gather_columns(X, stretch, rows[start : start + m], screen, columns, squares)
            np.dot(screen.doubled, columns, scores)
        else:
            _gather_rows(X, stretch, rows[start:], screen, tile, squares)
            np.dot(screen.doubled, tile.T, scores)
        _rank(scores, screen.norms, squares, np.float32(screen.slack), nearest, lead)
        for r in range(m):
            i, new = np.uint32(rows[start + r]), nearest[r]
            leads[i] = lead[r]
            if not 0 < lead[r] < np.inf:
                leads[i] = 0
                new = _settle(X, stretch, i, screen, scores, r, new, squares[r])
            rows[changed], left[changed] = i, labels[i]
            changed += new != labels[i]
            labels[i] = new
    return changed


@inner_kernel
def _gather_columns(
    X: Array, stretch: Array | None, rows: Index, screen: Screen, columns: Singles, squares: Singles
) -> None:
    for r in range(TILE):
        squares[r] = 0
    for j in range(X.shape[1]):
        middle, unit = screen.origin[j], screen.unit
        for r in range(len(rows)):
            i = np.uint32(rows[r])
            x = X[i, j] if stretch is None else X[i, j] * stretch[i]
            columns[j, r] = (x - middle) * unit
        for r in range(TILE):
            squares[r] += columns[j, r] * columns[j, r]


@inner_kernel
def _gather_rows(
    X: Array, stretch: Array | None, rows: Index, screen: Screen, tile: Singles, squares: Singles
) -> None:
    d, origin, unit = X.shape[1], screen.origin, screen.unit
    base, size = np.int64(X.ctypes.data), min(d * X.itemsize, _MOST_BYTES_AHEAD)
    for r in range(min(TILE, len(rows))):
        ahead = base + rows[min(r + _ROWS_AHEAD, len(rows) - 1)] * X.strides[0]
        for line in range(0, size + CACHE_LINE - 1, CACHE_LINE):
            prefetch(ahead + line)
        i, square = np.uint32(rows[r]), np.float32(0)
        for j in range(d):
            x = X[i, j] if stretch is None else X[i, j] * stretch[i]
            tile[r, j] = value = np.float32((x - origin[j]) * unit)
            square += value * value
        squares[r] = square


@inner_kernel
def _rank(
    scores: Singles,
    norms: Array,
    squares: Singles,
    slack: np.float32,
    nearest: Index,
    lead: Singles,
) -> None:
    """Each row's nearest centre, and its lead, which is positive only if that centre is sure."""
    best, second = np.full(TILE, np.float32(_FARTHEST)), np.full(TILE, np.float32(_FARTHEST))
    for r in range(TILE):
        nearest[r] = 0
    for c in range(len(norms)):
        norm, number = norms[c], np.int32(c)
        for r in range(TILE):
            score, first, other = scores[c, r] + norm, best[r], second[r]
            closer = score < first
            second[r] = first if closer else (score if score < other else other)
            nearest[r] = number if closer else nearest[r]
            best[r] = score if closer else first
    for r in range(TILE):
        lead[r] = norms[np.uint32(nearest[r])]
    for r in range(TILE):
        doubt = slack * squares[r] + np.float32(_UNDERFLOW)
        upper = best[r] + squares[r] + doubt + np.float32(3) * slack * lead[r]
        lead[r] = np.sqrt(second[r] + squares[r] - doubt) * np.float32(_DOWN) - np.sqrt(upper)


@inner_kernel
def _settle(
    X: Array,
    stretch: Array | None,
    i: np.uint32,
    screen: Screen,
    scores: Singles,
    r: int,
    guess: int,
    square: float,
) -> int:
    """The nearest centre by float64 distance, among those that the screen cannot rule out."""
    centres, norms = screen.centres, screen.norms
    # Both the guess's score and a rival's may be off, so this allows more error than `_rank` does.
    limit = scores[guess, r] + norms[guess] + 4 * screen.slack * (square + norms[guess])
    limit += 10 * _UNDERFLOW
    nearest, least = guess, np.inf
    for c in range(len(centres)):
        if limit < scores[c, r] + norms[c] < np.inf and limit > -np.inf:
            continue
        squared = 0.0
        for j in range(X.shape[1]):
            x = X[i, j] if stretch is None else X[i, j] * stretch[i]
            squared += (x - centres[c, j]) ** 2
        if squared < least:
            nearest, least = c, squared
    return nearest


@kernel
def add_rows(
    X: Array,
    stretch: Array | None,
    w: Array,
    anchors: Array,
    scales: Array,
    rows: Index,
    labels: Index,
    sign: float,
    sums: Array,
) -> None:
    """Add rows to their clusters' sums, or take them out. `labels` has an entry for each of `rows`.

    `sums` is clusters × 2 × (the gaps from the anchor, their squared length, the weight). Each
    term is scaled, and cut into two whole numbers, so that no sum depends on the terms' order.
    """
    d = X.shape[1]
    for_gaps, for_squares, for_weights, fine = scales[0], scales[1], scales[2], scales[3]
    for r in range(len(rows)):
        i, c, squared = np.uint32(rows[r]), np.uint32(labels[r]), 0.0
        scale = w[i] * for_gaps
        for j in range(d):
            gap = (X[i, j] if stretch is None else X[i, j] * stretch[i]) - anchors[c, j]
            squared += gap * gap
            high, low = _cut(gap * scale, fine)
            sums[c, 0, j] += sign * high
            sums[c, 1, j] += sign * low
        for j, term in ((d, squared * (w[i] * for_squares)), (d + 1, w[i] * for_weights)):
            high, low = _cut(term, fine)
            sums[c, 0, j] += sign * high
            sums[c, 1, j] += sign * low


@inner_kernel
def _cut(term: float, fine: float) -> tuple[float, float]:
    """A whole part, and the rest in units of 1 / `fine`, rounded up lest a tiny term vanish."""
    high = np.rint(term)
    return high, np.ceil((term - high) * fine)


@kernel
def own_squares(X: Array, stretch: Array | None, centres: Array, labels: Index, out: Array) -> None:
    """Each row's squared distance to its own centre."""
    for i in range(len(X)):
        c, squared = np.uint32(labels[i]), 0.0
        for j in range(X.shape[1]):
            x = X[i, j] if stretch is None else X[i, j] * stretch[i]
            squared += (x - centres[c, j]) ** 2
        out[i] = squared
