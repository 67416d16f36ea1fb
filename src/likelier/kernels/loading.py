"""Rows of any layout become a centred tile, columns × rows, over which loops vectorise."""

import numpy as np

from likelier.arrays import Array
from likelier.kernels.compile import inlined_kernel, inner_kernel
from likelier.kernels.simd import CACHE_LINE, WIDTH, load, plus_times, repeated, store, transposed


@inner_kernel
def aligned_zeros(rows: int, columns: int) -> Array:
    """Zeros that start on a cache line, since a load that straddles two lines costs double."""
    room = np.zeros(rows * columns + WIDTH)
    skip = -np.int64(room.ctypes.data) % CACHE_LINE // room.itemsize
    return room[skip : skip + rows * columns].reshape(rows, columns)


@inlined_kernel
def _load_square(rows: Array, centre: Array, tile: Array, i: int, j: int) -> None:
    upper = load(rows, i, j), load(rows, i + 1, j), load(rows, i + 2, j), load(rows, i + 3, j)
    lower = load(rows, i + 4, j), load(rows, i + 5, j), load(rows, i + 6, j), load(rows, i + 7, j)
    columns = transposed(upper + lower)
    for c in range(WIDTH):
        middle = repeated(centre[np.uint64(j + c)])
        store(tile, j + c, i, plus_times(columns[c], repeated(-1.0), middle))


@inlined_kernel
def load_tile(rows: Array, centre: Array, tile: Array) -> None:
    """Write (rows - centre)' into the top left of `tile`, and leave the rest of it unchanged."""
    m, d = rows.shape
    whole = m - m % WIDTH
    if rows.strides[0] == rows.itemsize:
        for j in range(d):
            middle = repeated(centre[j])
            for i in range(0, whole, WIDTH):
                store(tile, j, i, plus_times(load(rows, i, j), repeated(-1.0), middle))
    elif rows.strides[1] == rows.itemsize and d >= WIDTH:
        for i in range(0, whole, WIDTH):
            for j in range(0, d, WIDTH):
                _load_square(rows, centre, tile, i, min(j, d - WIDTH))
    else:
        whole = 0
    for j in range(d if whole < m else 0):
        middle = centre[j]
        for i in range(np.uint64(whole), np.uint64(m)):
            tile[j, i] = rows[i, j] - middle
