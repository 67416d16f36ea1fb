"""Arithmetic over columns, as in formulas and costs: parsed and vetted, never run as Python."""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from likelier.errors import DataError, listing

MAX_LENGTH = 2_000
MAX_DEPTH = 100

FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "cos": np.cos,
    "exp": np.exp,
    "expm1": np.expm1,
    "floor": np.floor,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "max": np.maximum,
    "maximum": np.maximum,
    "min": np.minimum,
    "minimum": np.minimum,
    "sin": np.sin,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "I": np.positive,
}
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}

Step = Callable[[Mapping[str, Any]], Any]


def parse(text: str) -> ast.expr:
    """The syntax tree, in which a name may be any text between backticks."""
    if len(text) > MAX_LENGTH:
        raise DataError(f"An expression may have {MAX_LENGTH:,} characters, not {len(text):,}.")
    quoted: dict[str, str] = {}

    def stand_in(found: re.Match[str]) -> str:
        quoted[name := f"_quoted_{len(quoted)}_"] = found[1]
        return name

    source = re.sub("`([^`]*)`", stand_in, text).strip()
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise DataError(
            f"Cannot read the expression {text!r}. Write arithmetic such as '0.6 * Amount', with "
            "`backticks` around a column name that has spaces or symbols."
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return tree


def dotted_name(node: ast.expr) -> str | None:
    """R's column names have dots, which parse as attributes. They are only ever read as names."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


class Expression:
    """Numbers, columns, + - * / ** // %, comparisons (worth 0 or 1) and the `FUNCTIONS`.

    >>> cost = Expression("0.5 * max(`loan size`, 10)")
    >>> cost.columns, cost({"loan size": np.array([4.0, 30.0])})
    (('loan size',), array([ 5., 15.]))
    """

    def __init__(self, text: str, tree: ast.expr | None = None) -> None:
        self.text = text
        self._tree = tree or parse(text)
        self._columns: dict[str, None] = {}
        self._step = self._compile(self._tree, 0)
        self.columns = tuple(self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text, self._tree)

    def __call__(self, columns: Mapping[str, Any]) -> Any:
        """NaN and infinity pass through without a warning, for the caller to name."""
        with np.errstate(all="ignore"):
            return self._step(columns)

    def _compile(self, node: ast.expr, depth: int) -> Step:
        if depth > MAX_DEPTH:
            raise DataError(
                f"The expression {self.text!r} nests over {MAX_DEPTH} deep. Simplify it."
            )
        if name := dotted_name(node):
            self._columns[name] = None
            return lambda columns: columns[name]
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) <= 1e308:
                return lambda _: np.float64(value)
            case ast.UnaryOp(op=op, operand=operand):
                function, operands = _OPERATORS.get(type(op)), [operand]
            case ast.BinOp(op=op, left=left, right=right):
                function, operands = _OPERATORS.get(type(op)), [left, right]
            case ast.Compare(ops=[op], left=left, comparators=[right]):
                function, operands = _OPERATORS.get(type(op)), [left, right]
            case ast.Call(func=called, args=operands, keywords=[]):
                function = FUNCTIONS.get((dotted_name(called) or "").removeprefix("np."))
            case _:
                function, operands = None, []
        if function is None or function.nin != len(operands):
            raise DataError(
                f"The expression {self.text!r} is not allowed. Use numbers, columns, comparisons, "
                f"+ - * / and ** (for a power), and the functions {listing(FUNCTIONS, 20)}."
            )
        steps = [self._compile(operand, depth + 1) for operand in operands]
        if function in _COMPARISONS:
            return lambda columns: _compare(function, *(step(columns) for step in steps))
        return lambda columns: function(*(step(columns) for step in steps))


def _compare(function: np.ufunc, left: Any, right: Any) -> Any:
    """A comparison with a missing value is missing, not false."""
    return np.where(np.isnan(left) | np.isnan(right), np.nan, function(left, right))
