"""Undoing the arithmetic on a formula's left, such as the log of `log(sold) ~ price`."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.expressions import Expression, dotted_name
from likelier.errors import DataError


class Inverse(NamedTuple):
    """The inverse of one operation. A value past the operation's range goes to the nearer end."""

    undo: Callable[[Array], Array]
    rising: bool = True
    linear: bool = False


def _root(power: float, z: Array) -> Array:
    if power > 0 and power % 2 == 1:
        return np.sign(z) * np.abs(z) ** (1 / power)
    return np.maximum(z, 0) ** (1 / power)


def _log(base: float, z: Array) -> Array:
    return np.log(np.maximum(z, 0)) / np.log(base)


def _linear(slope: float, shift: float = 0.0) -> Inverse:
    """Undoes `slope * y + shift`."""
    return Inverse(lambda z: (z - shift) / slope, slope > 0, linear=True)


_FUNCTIONS = {
    "I": _linear(1),
    "log": Inverse(np.exp),
    "log2": Inverse(np.exp2),
    "log10": Inverse(partial(np.power, 10.0)),
    "log1p": Inverse(np.expm1),
    "sqrt": Inverse(partial(_root, 0.5)),
    "exp": Inverse(partial(_log, np.e)),
    "expm1": Inverse(lambda z: np.log1p(np.maximum(z, -1))),
    "tanh": Inverse(lambda z: np.arctanh(np.clip(z, -1, 1))),
}


@dataclass(frozen=True, eq=False)
class Transform:
    """A monotone function of one column. A divisor, or a negative power's base, is above zero."""

    expression: Expression
    steps: tuple[Inverse, ...]
    """From the outermost operation inwards."""

    @classmethod
    def of(cls, expression: Expression) -> Self:
        node, steps = expression._tree, []
        while not dotted_name(node):
            if (peeled := _peel(node)) is None:
                raise DataError(
                    f"The formula's target {expression.text!r} cannot be undone, so amounts cannot "
                    f"be given in the units of {expression.columns[0]!r}. Use the column once, "
                    "under logs, roots and arithmetic with numbers. To decide in the formula's "
                    "own units, add its target to the table as a column."
                )
            node, step = peeled
            steps.append(step)
        return cls(expression, tuple(steps))

    @property
    def rising(self) -> bool:
        return sum(not step.rising for step in self.steps) % 2 == 0

    @property
    def linear(self) -> bool:
        return all(step.linear for step in self.steps)

    def __call__(self, y: Array) -> Array:
        return self.expression({self.expression.columns[0]: y})

    def undo(self, z: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            for step in self.steps:
                z = step.undo(z)
        return z


def _number(node: ast.expr) -> float | None:
    expression = Expression(ast.unparse(node), node)
    return None if expression.columns else float(expression({}))


def _peel(node: ast.expr) -> tuple[ast.expr, Inverse] | None:
    """The operand that holds the column, and the step back to it, if there is one."""
    match node:
        case ast.Call(func=called, args=[operand]):
            step = _FUNCTIONS.get((dotted_name(called) or "").removeprefix("np."))
            return step and (operand, step)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return operand, _linear(-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(op=op, left=left, right=right):
            if (c := _number(right)) is not None:
                step = _number_on_right(op, c)
                return step and (left, step)
            if (c := _number(left)) is not None:
                step = _number_on_left(op, c)
                return step and (right, step)
    return None


def _number_on_right(op: ast.operator, c: float) -> Inverse | None:
    match op:
        case ast.Add():
            return _linear(1, c)
        case ast.Sub():
            return _linear(1, -c)
        case ast.Mult() if c:
            return _linear(c)
        case ast.Div() if c:
            return Inverse(partial(np.multiply, c), c > 0, linear=True)
        # An even power loses the sign.
        case ast.Pow() if c % 2:
            return Inverse(partial(_root, c), c > 0)
    return None


def _number_on_left(op: ast.operator, c: float) -> Inverse | None:
    match op:
        case ast.Add() | ast.Mult():
            return _number_on_right(op, c)
        case ast.Sub():
            return _linear(-1, c)
        case ast.Div() if c:
            return Inverse(lambda z: _root(-1, z / c), c < 0)
        case ast.Pow() if 0 < c != 1:
            return Inverse(partial(_log, c), c > 1)
    return None
