"""Exact distances, and the searches on a sample that rest on them.

Rows lie in tiles, as tiles × columns × `LANES`, so that every loop runs across rows, however few
the columns. A cost is a squared Euclidean distance, or with `manhattan` a plain Manhattan one.
The searches are handed their scratch, since a kernel that allocates takes longer to compile.
"""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import bare_kernel, inner_kernel, kernel
from likelier.kernels.loading import aligned_zeros, load_tile

Flag = bool | None
"""True, or `None` for false, which numba settles before it compiles either branch."""

LANES = 64
"""Rows in a tile: several vectors' worth, while a tile of many columns still fits in cache."""
_SEED_TIE = 1e-12
"""Totals that differ by a smaller share are tied, so that rounding never chooses a seed."""
_LEAST_GAIN = 1e-9
"""A move must save this share of the row's cost, or rounding could move it back and forth."""
_LEAST_REST = 1e-9
"""A cluster left with less than this share of the leaving row's weight is empty, to rounding."""
_LEAST_SIZE = 1e-300
"""Avoids 0 / 0 for two empty clusters, and changes no other sum of sizes."""


def tiled(X: Array) -> Array:
    """The rows as tiles. The last tile is padded with copies of the first row."""
    (n, d), whole = X.shape, len(X) // LANES
    tiles = aligned_zeros(-(-n // LANES) * d, LANES).reshape(-1, d, LANES)
    tiles[:whole] = X[: whole * LANES].reshape(whole, LANES, d).mT
    if n % LANES:
        tiles[-1], tiles[-1, :, : n % LANES] = X[:1].T, X[whole * LANES :].T
    return tiles


@kernel
def tiled_in_bulk(X: Array) -> Array:
    """The same, a few times faster once it has been compiled."""
    (n, d), zero = X.shape, np.zeros(X.shape[1])
    tiles = aligned_zeros(-(-n // LANES) * d, LANES).reshape(-1, d, LANES)
    for t in range(len(tiles)):
        load_tile(X[t * LANES : (t + 1) * LANES], zero, tiles[t])
    for j in range(d):
        for i in range(n - (len(tiles) - 1) * LANES, LANES):
            tiles[-1, j, i] = X[0, j]
    return tiles


@inner_kernel
def _measure(tiles: Array, t: int, centres: Array, c: int, manhattan: Flag, cost: Array) -> None:
    d = tiles.shape[1]
    for i in range(LANES):
        cost[i] = 0.0
    # Four columns at a time spare three quarters of the loads and stores of `cost`.
    for four in range(d // 4):
        j = 4 * four
        p, q, r, s = centres[c, j], centres[c, j + 1], centres[c, j + 2], centres[c, j + 3]
        for i in range(LANES):
            e, f = tiles[t, j, i] - p, tiles[t, j + 1, i] - q
            g, h = tiles[t, j + 2, i] - r, tiles[t, j + 3, i] - s
            if manhattan is not None:
                cost[i] += abs(e) + abs(f) + abs(g) + abs(h)
            else:
                cost[i] += e * e + f * f + g * g + h * h
    for j in range(d - d % 4, d):
        p = centres[c, j]
        for i in range(LANES):
            e = tiles[t, j, i] - p
            cost[i] += e * e if manhattan is None else abs(e)


@kernel
def all_costs(tiles: Array, centres: Array, manhattan: Flag, out: Array) -> None:
    """Fill tiles × `LANES` × centres."""
    cost = np.empty(LANES)
    for t in range(len(tiles)):
        for c in range(len(centres)):
            _measure(tiles, t, centres, c, manhattan, cost)
            for i in range(LANES):
                out[t, i, c] = cost[i]


def least_costs(tiles: Array, centres: Array, manhattan: bool, labels: Index, least: Array) -> None:
    """Each row's nearest centre, and its cost, as tiles × `LANES`. Ties go to the first."""
    _least_costs(tiles, centres, manhattan or None, np.empty(LANES), labels, least)


@bare_kernel
def _least_costs(
    tiles: Array, centres: Array, manhattan: Flag, cost: Array, labels: Index, least: Array
) -> None:
    for t in range(len(tiles)):
        for i in range(LANES):
            labels[t, i], least[t, i] = 0, np.inf
        for c in range(len(centres)):
            _measure(tiles, t, centres, c, manhattan, cost)
            for i in range(LANES):
                closer = cost[i] < least[t, i]
                labels[t, i] = c if closer else labels[t, i]
                least[t, i] = cost[i] if closer else least[t, i]


def add_seeds(
    tiles: Array, w: Array, least: Array, uniforms: Array, manhattan: bool, seeds: Array
) -> int:
    """Greedy k-means++: each seed is the best of some rows, drawn in proportion to their cost.

    `least` holds the costs so far, and `uniforms` is seeds × trials. Returns the seeds found,
    which are fewer than asked for once every row lies on one.
    """
    trials, d = uniforms.shape[1], tiles.shape[1]
    scratch = np.empty(LANES), np.empty(len(tiles)), np.empty((trials, d)), np.empty(trials)
    return _add_seeds(tiles, w, least, uniforms, manhattan or None, *scratch, seeds)


@bare_kernel
def _add_seeds(
    tiles: Array,
    w: Array,
    least: Array,
    uniforms: Array,
    manhattan: Flag,
    cost: Array,
    mass: Array,
    drawn: Array,
    totals: Array,
    seeds: Array,
) -> int:
    count, (trials, d) = len(tiles), drawn.shape
    for s in range(len(seeds)):
        total = 0.0
        for t in range(count):
            for i in range(LANES):
                total += w[t, i] * least[t, i]
            mass[t] = total
        if total == 0:
            return s
        for trial in range(trials):
            wanted, t, lane = uniforms[s, trial] * total, 0, 0
            while mass[t] <= wanted and mass[t] < total:
                t += 1
            wanted -= mass[t - 1] if t else 0.0
            for i in range(LANES):
                if wanted >= 0 and w[t, i] * least[t, i] > 0:
                    lane, wanted = i, wanted - w[t, i] * least[t, i]
            totals[trial] = 0.0
            for j in range(d):
                drawn[trial, j] = tiles[t, j, lane]
        for t in range(count):
            for trial in range(trials):
                _measure(tiles, t, drawn, trial, manhattan, cost)
                total = 0.0
                for i in range(LANES):
                    total += w[t, i] * (cost[i] if cost[i] < least[t, i] else least[t, i])
                totals[trial] += total
        best = 0
        for trial in range(trials):
            best = trial if totals[trial] < totals[best] * (1 - _SEED_TIE) else best
        for j in range(d):
            seeds[s, j] = drawn[best, j]
        for t in range(count):
            _measure(tiles, t, seeds, s, manhattan, cost)
            for i in range(LANES):
                least[t, i] = cost[i] if cost[i] < least[t, i] else least[t, i]
    return len(seeds)


@bare_kernel
def _recentre(X: Array, w: Array, labels: Index, centres: Array, sums: Array, sizes: Array) -> None:
    for i in range(len(X)):
        own = np.uint32(labels[i])
        sizes[own] += w[i]
        for j in range(X.shape[1]):
            sums[own, j] += w[i] * (X[i, j] - centres[own, j])
    for c in range(len(sizes)):
        for j in range(X.shape[1]):
            centres[c, j] += sums[c, j] / sizes[c] if sizes[c] else 0.0


def transfer(
    X: Array,
    tiles: Array,
    w: Array,
    labels: Index,
    centres: Array,
    tol: float,
    most: int,
) -> int:
    """Hartigan's method: move a row wherever that lowers the inertia, counting both means' shifts.

    It escapes many of Lloyd's fixed points, and ends on one. It stops after `most` sweeps, or at
    one that gains no more than the share `tol` of the inertia. Returns the sweeps that gained more.
    """
    _recentre(
        X, w, labels.ravel(), centres, np.zeros(centres.shape), sizes := np.zeros(len(centres))
    )
    scratch = np.empty(LANES), np.empty(LANES), np.empty(LANES), np.empty(LANES, np.int64)
    return _transfer(X, tiles, w, labels, centres, sizes, tol, most, *scratch)


@bare_kernel
def _transfer(
    X: Array,
    tiles: Array,
    w: Array,
    labels: Index,
    centres: Array,
    sizes: Array,
    tol: float,
    most: int,
    cost: Array,
    own: Array,
    other: Array,
    rival: Index,
) -> int:
    (n, d), k, sweeps = X.shape, len(centres), 0
    while sweeps < most:
        sweeps, gained, inertia = sweeps + 1, 0.0, 0.0
        for t in range(len(tiles)):
            first, lightest = t * LANES, np.inf
            for i in range(first, min(first + LANES, n)):
                lightest = min(lightest, w[i])
            for i in range(LANES):
                other[i], own[i], rival[i] = np.inf, 0.0, 0
            for c in range(k):
                _measure(tiles, t, centres, c, None, cost)
                share = sizes[c] / (sizes[c] + lightest)
                for i in range(LANES):
                    mine, price = labels[t, i] == c, cost[i]
                    own[i] += price if mine else 0.0
                    cost[i] = np.inf if mine else price * share
                for i in range(LANES):
                    price, least, which = cost[i], other[i], rival[i]
                    rival[i] = c if price < least else which
                    other[i] = price if price < least else least
            for i in range(first, min(first + LANES, n)):
                a, b, weight = np.uint32(labels[t, i - first]), np.uint32(rival[i - first]), w[i]
                inertia += weight * own[i - first]
                rest = sizes[a] - weight
                if not own[i - first] * sizes[a] > other[i - first] * rest:
                    continue
                # Earlier rows of this tile may have moved the centres since they were measured.
                stay = leave = 0.0
                for j in range(d):
                    stay += (X[i, j] - centres[a, j]) ** 2
                    leave += (X[i, j] - centres[b, j]) ** 2
                saved = stay * (1 - _LEAST_GAIN) * sizes[a] / rest
                gain = saved - leave * sizes[b] / (sizes[b] + weight)
                if gain > 0 and rest > _LEAST_REST * weight:
                    gained, labels[t, i - first] = gained + weight * gain, b
                    sizes[a], sizes[b] = rest, sizes[b] + weight
                    push, pull = weight / rest, weight / sizes[b]
                    for j in range(d):
                        centres[a, j] -= push * (X[i, j] - centres[a, j])
                        centres[b, j] += pull * (X[i, j] - centres[b, j])
        if gained <= tol * inertia:
            return sweeps - 1
    return sweeps


@kernel
def to_medians(
    X: Array, order: Index, w: Array, labels: Index, centres: Array, sizes: Array
) -> None:
    """Move centres to their rows' lower medians. Each row of `order` sorts a column."""
    wanted = np.empty(len(centres))
    for j in range(X.shape[1]):
        for c in range(len(centres)):
            wanted[c] = sizes[c] / 2
        for i in order[j]:
            c = labels[i]
            if wanted[c] > 0:
                centres[c, j] = X[i, j]
                wanted[c] -= w[i]


@bare_kernel
def merge_closest(centres: Array, sizes: Array, merges: int) -> None:
    """Merge the pairs that raise the inertia least (Ward). The remaining centres come first."""
    for k in range(len(centres), len(centres) - merges, -1):
        keep, drop, least = 0, 1, np.inf
        for b in range(k):
            for a in range(b):
                squared = 0.0
                for j in range(centres.shape[1]):
                    squared += (centres[a, j] - centres[b, j]) ** 2
                rise = squared * sizes[a] * (sizes[b] / (sizes[a] + sizes[b] + _LEAST_SIZE))
                if rise < least:
                    keep, drop, least = a, b, rise
        share = sizes[drop] / (sizes[keep] + sizes[drop] + _LEAST_SIZE)
        sizes[keep], sizes[drop] = sizes[keep] + sizes[drop], sizes[k - 1]
        for j in range(centres.shape[1]):
            centres[keep, j] += share * (centres[drop, j] - centres[keep, j])
            centres[drop, j] = centres[k - 1, j]
