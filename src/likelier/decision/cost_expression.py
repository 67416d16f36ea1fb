"""A cost: a number, or arithmetic over columns in which infinity rules an action out."""

import ast
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import MISSING, Labels, Level
from likelier.data.expressions import QUOTED, Expression, Step, dotted_name, parse
from likelier.errors import DataError

_WORDS = re.compile(rf"{QUOTED}|[\w.]+")
_INFINITY = {"inf", "Inf", "np.inf", "math.inf"}


class CostExpression(Expression):
    """It may also use `inf` and `where(condition, a, b)`. Infinity times zero is zero.

    >>> CostExpression("25 + inf * (age < 18)")({"age": np.array([16.0, 40.0])})
    array([inf, 25.])
    """

    def __init__(self, text: str, tree: ast.expr | None = None) -> None:
        self.infinities = _INFINITY.intersection(_WORDS.findall(text))
        """The words that it reads as infinity. Between backticks, they would be columns."""
        spelled = _WORDS.sub(lambda word: "1e999" if word[0] in _INFINITY else word[0], text)
        super().__init__(text, tree or parse(spelled))

    @property
    def compared_texts(self) -> list[tuple[str, str]]:
        """Each column that is compared with text, and that text."""
        pairs = self._compared.items()
        return [(name, text) for name, values in pairs for text in values if isinstance(text, str)]

    def _compile(self, node: ast.expr) -> Step:
        match node:
            case ast.Constant(value=float() as value) if value == np.inf:
                return lambda _: np.float64(np.inf)
            case ast.BinOp(op=ast.Mult(), left=left, right=right):
                function, operands = _times, [left, right]
            case ast.Call(func=called, args=[_, _, _] as operands, keywords=[]) if dotted_name(
                called
            ) in ("where", "np.where", "ifelse"):
                function = _where
            case _:
                return super()._compile(node)
        steps = [self._compile(operand) for operand in operands]
        return lambda columns: function(*(step(columns) for step in steps))


def _times(*factors: Array) -> Array:
    left, right = factors
    product = left * right
    if not np.isnan(product).any():
        return product
    return np.where(np.isnan(product) & ~np.isnan(left) & ~np.isnan(right), 0.0, product)


def _where(*operands: Array) -> Array:
    condition, if_true, if_false = operands
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, if_true, if_false))


Cost: TypeAlias = float | CostExpression


def read_cost(cost: object, title: str) -> Cost:
    if isinstance(cost, str):
        expression = CostExpression(cost)
        if expression.columns:
            return expression
        cost = float(expression({}))
    if not isinstance(cost, int | float | np.number) or not (
        -1e308 <= cost <= 1e308 or cost == np.inf
    ):
        raise DataError(f"{title} must be a number or arithmetic over columns, not {cost!r}.")
    return float(cost)


class UsedColumns(NamedTuple):
    """The columns that some costs use. A block of cases holds them in this order."""

    numeric: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    compared: tuple[tuple[str, Level], ...] = ()
    """Each column of `text`, with each label that a cost compares it with."""
    infinities: tuple[str, ...] = ()

    @classmethod
    def of(cls, costs: Iterable[Cost]) -> Self:
        each = [cost for cost in costs if isinstance(cost, CostExpression)]
        compared = dict.fromkeys(pair for cost in each for pair in cost.compared_texts)
        text = dict.fromkeys(name for name, _ in compared)
        numeric = dict.fromkeys(name for cost in each for name in cost.columns if name not in text)
        infinities = sorted({word for cost in each for word in cost.infinities})
        return cls(tuple(numeric), tuple(text), tuple(compared), tuple(infinities))

    @property
    def names(self) -> tuple[str, ...]:
        return self.numeric + self.text

    def values(self, cost: Cost, block: Block, *, finite: bool = False) -> Array:
        """Each row's cost, which may be infinite unless it must be `finite`."""
        if not isinstance(cost, CostExpression):
            return np.full(len(block), cost)
        cells = {name: self._cells(name, block) for name in cost.columns}
        values = cost(cells)
        if not (valid := np.isfinite(values) if finite else values > -np.inf).all():
            _refuse(cost, cells, block, int(valid.argmin()), values)
        return values

    def _cells(self, name: str, block: Block) -> Array | Labels:
        if name in self.text:
            j = self.text.index(name)
            return Labels(block.codes[:, j], list(block.own_levels[j]))
        return block.numbers[:, self.numeric.index(name)].astype(float, copy=False)


def _refuse(
    cost: CostExpression, cells: Mapping[str, Any], block: Block, at: int, values: Array
) -> None:
    for name, own in cells.items():
        if own.codes[at] == MISSING if isinstance(own, Labels) else np.isnan(own[at]):
            raise DataError(
                f"Column {name!r} has no value in {block.where(at)}, but the cost {cost.text!r} "
                "needs one on every row. Fill it in."
            )
    numbers = {name: own[at] for name, own in cells.items() if not isinstance(own, Labels)}
    given = "".join(f", where {name!r} is {value:g}" for name, value in numbers.items())
    raise DataError(
        f"The cost {cost.text!r} comes to {values[at]:g} in {block.where(at)}{given}, and cannot "
        "be compared with other costs. Correct the cost, or that row."
    )
