"""Rows of any layout become a centred tile, columns × rows, over which loops vectorise."""

from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from likelier.arrays import Array
from likelier.kernels.compile import bare_kernel, kernel
from likelier.kernels.prefetch import CACHE_LINE

_SIDE = 8
_LANES = range(_SIDE)


@kernel
def aligned_zeros(rows: int, columns: int) -> Array:
    """A vector load that straddles two cache lines costs double."""
    room = np.zeros(rows * columns + 8)
    skip = -np.int64(room.ctypes.data) % CACHE_LINE // 8
    return room[skip : skip + rows * columns].reshape(rows, columns)


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, *at: Any) -> Any:
    """A pointer to the cell at some indices, and the seven that follow it in memory."""
    cell = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, array), at
    )
    return builder.bitcast(
        cell, ir.VectorType(context.get_data_type(kind.dtype), _SIDE).as_pointer()
    )


def _shuffled(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), _SIDE)(lanes))


def _transposed(builder: Any, square: list[Any]) -> list[Any]:
    for bit in (1, 2, 4):
        upper = [c - bit + _SIDE if c & bit else c for c in _LANES]
        lower = [c + _SIDE if c & bit else c + bit for c in _LANES]
        square = [
            _shuffled(builder, square[r & ~bit], square[r | bit], lower if r & bit else upper)
            for r in _LANES
        ]
    return square


def _loader(by_rows: bool) -> Any:
    """Fills the tile from eight rows: of eight columns if rows are contiguous, and else of one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, centre, tile = (
            partial(_vector_at, context, builder, *each)
            for each in zip(signature.args, arguments[:3])
        )
        i, j = arguments[3:]
        if by_rows:
            middle = builder.load(centre(j), align=8)
        else:
            one = builder.load(builder.bitcast(centre(j), ir.DoubleType().as_pointer()))
            lone = builder.insert_element(ir.VectorType(one.type, _SIDE)(None), one, j.type(0))
            middle = _shuffled(builder, lone, lone, [0] * _SIDE)
        cells = [rows(builder.add(i, i.type(r)), j) for r in (_LANES if by_rows else [0])]
        lines = [builder.fpext(builder.load(at, align=1), middle.type) for at in cells]
        lines = [builder.fsub(line, middle) for line in lines]
        for c, column in enumerate(_transposed(builder, lines) if by_rows else lines):
            builder.store(column, tile(builder.add(j, j.type(c)), i), align=8)

    def typed(_context: Any, rows: Any, centre: Any, tile: Any, i: Any, j: Any) -> Any:
        return numba.void(rows, centre, tile, numba.intp, numba.intp), generate

    return intrinsic(typed)


_load_square, _load_strip = _loader(by_rows=True), _loader(by_rows=False)


@bare_kernel
def load_tile(rows: Array, centre: Array, tile: Array) -> None:
    """Past the last row and column, the tile stays as it is."""
    m, d = rows.shape
    whole = m - m % _SIDE
    if rows.strides[0] == rows.itemsize:
        for j in range(d):
            for i in range(0, whole, _SIDE):
                _load_strip(rows, centre, tile, i, j)
    elif rows.strides[1] == rows.itemsize and centre.strides[0] == 8 and d >= _SIDE:
        for i in range(0, whole, _SIDE):
            for j in range(0, d, _SIDE):
                _load_square(rows, centre, tile, i, min(j, d - _SIDE))
    else:
        whole = 0
    for j in range(d if whole < m else 0):
        middle = centre[j]
        for i in range(np.uint64(whole), np.uint64(m)):
            tile[j, i] = rows[i, j] - middle
