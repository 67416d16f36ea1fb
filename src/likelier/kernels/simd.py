"""What numba cannot say in Python: prefetching, and vectors of eight numbers in a register.

LLVM lowers these for any processor. Cells that are loaded or stored must be adjacent in memory.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import intrinsic as untyped_intrinsic
from numba.extending import models, register_model

Values: TypeAlias = Sequence[ir.Value]
Definition: TypeAlias = tuple[Signature, Callable[..., ir.Value | None]]
"""What an intrinsic gives numba: its signature, and the function that emits its instructions."""

# An intrinsic is defined on types and called on values, which no annotation can express.
intrinsic: Callable[[Callable[..., Definition]], Callable[..., Any]] = untyped_intrinsic

CACHE_LINE = 64
"""Bytes that a processor loads from memory at once."""
WIDTH = 8
"""Numbers in a vector: one cache line of float64."""
_LANES, _DOUBLES = range(WIDTH), ir.VectorType(ir.DoubleType(), WIDTH)


class _VectorType(Type):
    pass


_VECTOR = _VectorType("vector")
_SQUARE = numba.types.UniTuple(_VECTOR, WIDTH)
register_model(_VectorType)(lambda owner, kind: models.PrimitiveModel(owner, kind, _DOUBLES))


def _cells(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
) -> ir.Value:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, arguments[1 : 1 + kind.ndim])
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(kind.dtype), WIDTH).as_pointer()
    )


def _shuffled(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), WIDTH)(lanes))


@intrinsic
def prefetch(_context: object, address: Type) -> Definition:
    """Ask the processor to start loading an address. It has no effect on any result."""

    def emit(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Values
    ) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        # The flags ask for a read, into the second-level cache, of data and not of instructions.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(0), flag(2), flag(1)])

    return numba.void(address), emit


@intrinsic
def load(_context: object, matrix: Type, i: Type, j: Type) -> Definition:
    """The cell (i, j), of float32 or float64, and the seven that follow it."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        cells = builder.load(_cells(context, builder, signature, arguments), align=1)
        return builder.fpext(cells, _DOUBLES)

    return _VECTOR(matrix, numba.intp, numba.intp), emit


@intrinsic
def store(_context: object, matrix: Type, i: Type, j: Type, vector: Type) -> Definition:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        cells = _cells(context, builder, signature, arguments)
        builder.store(builder.fptrunc(arguments[3], cells.type.pointee), cells, align=1)

    return numba.void(matrix, numba.intp, numba.intp, _VECTOR), emit


@intrinsic
def repeated(_context: object, number: Type) -> Definition:
    def emit(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Values
    ) -> ir.Value:
        first = builder.insert_element(_DOUBLES(None), arguments[0], ir.IntType(32)(0))
        return _shuffled(builder, first, first, [0] * WIDTH)

    return _VECTOR(numba.float64), emit


@intrinsic
def plus_times(_context: object, total: Type, a: Type, b: Type) -> Definition:
    """total + a × b, lane by lane."""

    def emit(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Values
    ) -> ir.Value:
        return builder.fadd(arguments[0], builder.fmul(*arguments[1:]))

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), emit


def _choice(operator: str) -> Definition:
    def emit(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Values
    ) -> ir.Value:
        held, new = arguments
        return builder.select(builder.fcmp_ordered(operator, new, held), new, held)

    return _VECTOR(_VECTOR, _VECTOR), emit


@intrinsic
def lesser(_context: object, held: Type, new: Type) -> Definition:
    """Lane by lane. A NaN in `new` is passed over."""
    return _choice("<")


@intrinsic
def greater(_context: object, held: Type, new: Type) -> Definition:
    """Lane by lane. A NaN in `new` is passed over."""
    return _choice(">")


@intrinsic
def add_four(
    _context: object, matrix: Type, i: Type, j: Type, factor: Type, four: Type
) -> Definition:
    """Add `factor` times a tuple of four numbers to the cell (i, j) and the three after it."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        kind = ir.VectorType(ir.DoubleType(), 4)
        left = right = kind(None)
        for at, number in enumerate(cgutils.unpack_tuple(builder, arguments[4])):
            left = builder.insert_element(left, arguments[3], ir.IntType(32)(at))
            right = builder.insert_element(right, number, ir.IntType(32)(at))
        cells = builder.bitcast(_cells(context, builder, signature, arguments), kind.as_pointer())
        product = builder.fmul(left, right)
        builder.store(builder.fadd(builder.load(cells, align=1), product), cells, align=1)

    return numba.void(matrix, numba.intp, numba.intp, numba.float64, four), emit


@intrinsic
def transposed(_context: object, square: Type) -> Definition:
    """The transpose of an 8 × 8 square, which is held as a tuple of eight vectors."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Values
    ) -> ir.Value:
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
