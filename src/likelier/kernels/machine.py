"""What numba cannot say in Python: prefetching, and vectors of eight numbers in a register.

LLVM lowers these for any processor. Cells that are loaded or stored must be adjacent in memory.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic as untyped_intrinsic
from numba.extending import models, register_model

intrinsic: Any = untyped_intrinsic
CACHE_LINE, WIDTH = 64, 8
_LANES, _DOUBLES = range(WIDTH), ir.VectorType(ir.DoubleType(), WIDTH)


class _VectorType(numba.types.Type):
    pass


_VECTOR = _VectorType("vector")
_SQUARE = numba.types.UniTuple(_VECTOR, WIDTH)
register_model(_VectorType)(lambda owner, kind: models.PrimitiveModel(owner, kind, _DOUBLES))


def _cells(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, arguments[1 : 1 + kind.ndim])
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(kind.dtype), WIDTH).as_pointer()
    )


def _shuffled(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), WIDTH)(lanes))


@intrinsic
def prefetch(_context: Any, address: Any) -> Any:
    """Ask the processor to start loading an address. It has no effect on any result."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(0), flag(2), flag(1)])

    return numba.void(address), emit


@intrinsic
def load(_context: Any, matrix: Any, i: Any, j: Any) -> Any:
    """The cell (i, j), of float32 or float64, and the seven that follow it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = builder.load(_cells(context, builder, signature, arguments), align=1)
        return builder.fpext(cells, _DOUBLES)

    return _VECTOR(matrix, numba.intp, numba.intp), emit


@intrinsic
def store(_context: Any, matrix: Any, i: Any, j: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _cells(context, builder, signature, arguments), align=1)

    return numba.void(matrix, numba.intp, numba.intp, _VECTOR), emit


@intrinsic
def repeated(_context: Any, number: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_DOUBLES(None), arguments[0], ir.IntType(32)(0))
        return _shuffled(builder, first, first, [0] * WIDTH)

    return _VECTOR(numba.float64), emit


@intrinsic
def plus_times(_context: Any, total: Any, a: Any, b: Any) -> Any:
    """total + a × b, lane by lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(*arguments[1:]))

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), emit


@intrinsic
def transposed(_context: Any, square: Any) -> Any:
    """Of a tuple of eight vectors."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, arguments[0])
        for bit in (1, 2, 4):
            upper = [c - bit + WIDTH if c & bit else c for c in _LANES]
            lower = [c + WIDTH if c & bit else c + bit for c in _LANES]
            rows = [
                _shuffled(builder, rows[r & ~bit], rows[r | bit], lower if r & bit else upper)
                for r in _LANES
            ]
        return context.make_tuple(builder, _SQUARE, rows)

    return _SQUARE(_SQUARE), emit
