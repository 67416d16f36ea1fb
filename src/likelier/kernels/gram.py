"""Weighted cross-products of dense columns: the cost of every Hessian and covariance.

Rows are copied a tile at a time, centred and transposed, while the next tile is fetched from
memory. At a few dozen columns this is about twice as fast as BLAS's own routine.
"""

import numpy as np

from likelier.arrays import Array
from likelier.kernels.compile import bare_kernel, inlined_kernel, inner_kernel
from likelier.kernels.loading import aligned_zeros, load_tile
from likelier.kernels.simd import CACHE_LINE, prefetch
from likelier.kernels.small import is_small

TILE = 160
"""Rows copied at a time: few enough that a tile of a few dozen columns stays in cache."""
_FEW_COLUMNS = 16
"""With more, even a small block is worth the tiles."""
_BELOW = np.tri(TILE, k=-1, dtype=bool)


def weighted_grams(
    X: Array, centre: Array, weights: Array, last: Array | None = None, *, single: bool = False
) -> Array:
    """Z' diag(w) Z for each row w of `weights`, where Z is [1, X - centre] and then `last`.

    Weights may be negative. `X` may have any layout, and be float32. In `single` precision
    each tile's products are rounded to float32, which is twice as fast.
    """
    extra = np.empty((0, len(X))) if last is None else last[None]
    width = 1 + X.shape[1] + len(extra)
    if is_small(X.size) and width <= _FEW_COLUMNS:
        # Such a block is its own tile, and a plain loop over it compiles in a sixth of the time.
        Z, grams = np.empty((width, len(X))), np.empty((len(weights), width, width))
        Z[0], Z[1 : 1 + len(centre)], Z[1 + len(centre) :] = 1, X.T, extra
        _fill_few(Z, centre, np.ascontiguousarray(weights), grams)
        return grams
    # The last strip of three columns may reach past the last strip of four.
    padded = -(-width // 4) * 4 + 2
    grams = np.zeros((len(weights), padded, padded))
    extra, weights = np.ascontiguousarray(extra), np.ascontiguousarray(weights)
    room = aligned_zeros(padded + 5, TILE).view("f4" if single else "f8")
    _accumulate(X, centre, extra, weights, room, grams)
    return grams[:, :width, :width]


@bare_kernel
def _fill_few(Z: Array, centre: Array, weights: Array, grams: Array) -> None:
    for j in range(len(centre)):
        for i in range(Z.shape[1]):
            Z[1 + j, i] -= centre[j]
    for k in range(len(weights)):
        for a in range(len(Z)):
            for b in range(a + 1):
                total = 0.0
                for i in range(Z.shape[1]):
                    total += weights[k, i] * Z[a, i] * Z[b, i]
                grams[k, a, b] = grams[k, b, a] = total


@bare_kernel
def _accumulate(
    X: Array, centre: Array, extra: Array, weights: Array, room: Array, grams: Array
) -> None:
    (n, p), padded, size = X.shape, grams.shape[1], room.shape[1]
    tile, scaled, w = room[:padded], room[padded:-1], room[-1]
    # The next tile is prefetched in contiguous strips: its rows, or its columns, as X is stored.
    by_rows = X.strides[0] >= X.strides[1]
    gap, length = (X.strides[0], p) if by_rows else (X.strides[1], size)
    for i in range(size):
        tile[0, i] = 1.0
    for start in range(0, n, size):
        m = min(size, n - start)
        load_tile(X[start : start + m], centre, tile[1:])
        for j in range(len(extra)):
            _copy_padded(extra[j, start : start + m], tile[1 + p + j])
        ahead = np.int64(X.ctypes.data) + (start + size) * X.strides[0]
        strips = size if by_rows else p
        for k in range(len(weights)):
            _copy_padded(weights[k, start : start + m], w)
            _add_tile(tile, w, scaled, grams[k], ahead, strips, gap, length * X.itemsize)
            strips = 0
    for k in range(len(weights)):
        for a in range(padded):
            for b in range(a):
                grams[k, b, a] = grams[k, a, b]


@inlined_kernel
def _copy_padded(values: Array, out: Array) -> None:
    for i in range(len(values)):
        out[i] = values[i]
    for i in range(len(values), len(out)):
        out[i] = 0.0


def mirrored(upper: Array) -> Array:
    """The same array, with its upper triangle copied over its lower one."""
    for start in range(0, len(upper), TILE):
        stop = start + TILE
        corner = upper[start:stop, start:stop]
        np.copyto(corner, corner.T, where=_BELOW[: len(corner), : len(corner)])
        upper[stop:, start:stop] = upper[start:stop, stop:].T
    return upper


@inner_kernel
def _add_tile(
    tile: Array,
    w: Array,
    scaled: Array,
    gram: Array,
    ahead: np.int64,
    strips: int,
    gap: int,
    size: int,
) -> None:
    """Add the lower triangle, four columns by three: the most sums that fit in AVX2's registers."""
    padded, m = len(tile) - 2, tile.shape[1]
    zero: float = tile.dtype.type(0)
    fetched, each = 0, -(-strips // max(padded * padded // 24, 1))
    for a in range(0, padded, 4):
        for r in range(4):
            for i in range(m):
                scaled[r, i] = tile[a + r, i] * w[i]
        for b in range(0, a + 4, 3):
            for strip in range(fetched, min(fetched + each, strips)):
                for line in range(0, size, CACHE_LINE):
                    prefetch(ahead + strip * gap + line)
            fetched += each
            s0 = s1 = s2 = s3 = (zero, zero, zero)
            for i in range(m):
                x = (tile[b, i], tile[b + 1, i], tile[b + 2, i])
                s0, s1 = _add_times(s0, scaled[0, i], x), _add_times(s1, scaled[1, i], x)
                s2, s3 = _add_times(s2, scaled[2, i], x), _add_times(s3, scaled[3, i], x)
            for c in range(3):
                gram[a, b + c] += s0[c]
                gram[a + 1, b + c] += s1[c]
                gram[a + 2, b + c] += s2[c]
                gram[a + 3, b + c] += s3[c]


Three = tuple[float, float, float]


@inner_kernel
def _add_times(s: Three, factor: float, x: Three) -> Three:
    return s[0] + factor * x[0], s[1] + factor * x[1], s[2] + factor * x[2]
