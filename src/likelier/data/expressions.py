"""Arithmetic over columns, as in formulas and costs: parsed and vetted, never run as Python."""

import ast
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from likelier.data.cells import MISSING, Labels, Level
from likelier.data.date_parts import DATE_PARTS
from likelier.data.names import Matcher
from likelier.errors import DataError, listing

MAX_LENGTH = 2_000
MAX_DEPTH = 100
QUOTED = r"""`[^`]*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
"""A name between backticks, or text between quotes."""

# Python's ** binds as R's ^ does: tighter than a sign on its left, and from right to left.
_FROM_R = {"^": "**", "TRUE": "True", "FALSE": "False"}
_RESPELLED = re.compile(rf"{QUOTED}|[\w.]+|\^")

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


def parse(text: str, *, keep_backticks: bool = False) -> ast.expr:
    """The syntax tree, in which a name may be any text between backticks."""
    if len(text) > MAX_LENGTH:
        raise DataError(f"An expression may have {MAX_LENGTH:,} characters, not {len(text):,}.")
    quoted: dict[str, str] = {}

    def as_python(found: re.Match[str]) -> str:
        if not ((token := found[0]).startswith("`") or _is_name_only_in_r(token)):
            return _FROM_R.get(token, token)
        quoted[name := f"_quoted_{len(quoted)}_"] = token if keep_backticks else token.strip("`")
        return name

    try:
        tree = ast.parse(_RESPELLED.sub(as_python, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise DataError(
            f"Cannot read the expression {text!r}. Write arithmetic such as '0.6 * Amount', with "
            "`backticks` around a column name that has spaces or symbols."
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH + 2):
        for node in level:
            if isinstance(node, ast.Name):
                node.id = quoted.get(node.id, node.id)
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            return tree
    raise DataError(f"The expression {text!r} nests over {MAX_DEPTH} deep. Simplify it.")


def _is_name_only_in_r(token: str) -> bool:
    """Such as as.factor, yield and x.1, which Python cannot parse."""
    return (
        token[0].isalpha()
        and token not in ("True", "False", "None")
        and any(keyword.iskeyword(part) or not part.isidentifier() for part in token.split("."))
    )


def tidy(text: str) -> str:
    """One spelling for an expression, whatever its spacing and its quotes.

    >>> tidy('I(`loan size`^2*(plan=="A"))')
    "I(`loan size` ** 2 * (plan == 'A'))"
    """
    return ast.unparse(parse(text, keep_backticks=True))


def dotted_name(node: ast.expr) -> str | None:
    """R's column names have dots, which parse as attributes. They are only ever read as names."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


class Expression:
    """Numbers, columns, + - * / ** ^ // %, comparisons (worth 0 or 1) and the `FUNCTIONS`.

    A column of numbers is an array. A categorical one is `Labels`, and can only be compared with
    one of its levels, by == or !=.

    >>> cost = Expression("0.5 * max(`loan size`, 10)")
    >>> cost.columns, cost({"loan size": np.array([4.0, 30.0])})
    (('loan size',), array([ 5., 15.]))
    >>> fee = Expression("100 * (plan == 'gold')")
    >>> fee.text_columns, fee({"plan": Labels(np.array([0, 1, MISSING]), ["basic", "gold"])})
    (('plan',), array([  0., 100.,  nan]))
    """

    def __init__(self, text: str, tree: ast.expr | None = None) -> None:
        self.text = text
        self._tree = tree or parse(text)
        self._compared: dict[str, list[Level]] = {}
        self.date_columns: list[str] = []
        self._step = self._compile(self._tree)
        self.columns = tuple(self._compared)
        self.text_columns = tuple(
            name for name, values in self._compared.items() if str in map(type, values)
        )
        """Those of `columns` that are compared with text, and so must be given as `Labels`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text, self._tree)

    def __call__(self, columns: Mapping[str, Any]) -> Any:
        """NaN and infinity pass through without a warning, for the caller to name."""
        with np.errstate(all="ignore"):
            return self._step(columns)

    @property
    def is_comparison(self) -> bool:
        node = self._tree
        while isinstance(node, ast.Call) and dotted_name(node.func) == "I":
            node = node.args[0]
        return isinstance(node, ast.Compare)

    def require_levels(self, column: str, levels: Sequence[Level]) -> None:
        """Refuse a misspelt level. A block may lack a true one, so `levels` are a whole table's."""
        matcher = Matcher(levels)
        for value in self._compared[column]:
            if matcher.find(value) is None:
                raise DataError(
                    f"Column {column!r} has no level {value!r}, which {self.text!r} compares it "
                    f"with. Use one of {listing(levels)}."
                )

    def _compile(self, node: ast.expr) -> Step:
        if plain := dotted_name(node) or "":
            self._compared.setdefault(plain, [])
            return lambda columns: self._numbers(plain, columns[plain])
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
                name = (dotted_name(called) or "").removeprefix("np.")
                if (
                    name in DATE_PARTS
                    and len(operands) == 1
                    and (column := dotted_name(operands[0]))
                ):
                    self.date_columns.append(column)
                    days, part = self._compile(operands[0]), DATE_PARTS[name]
                    return lambda columns: part(days(columns))
                function = FUNCTIONS.get(name)
            case _:
                function, operands = None, []
        if function is None or function.nin != len(operands):
            raise DataError(
                f"The expression {self.text!r} is not allowed. Use numbers, columns, comparisons "
                "(column == 'text' or != for text), + - * / and ** or ^ (for a power), and the "
                f"functions {listing([*FUNCTIONS, *DATE_PARTS], 25)}."
            )
        if function in (np.equal, np.not_equal):
            for side, other in (operands, operands[::-1]):
                if (column := dotted_name(side)) and (level := _level(other)) is not None:
                    self._compared.setdefault(column, []).append(level)
                    return partial(self._equality, function, column, level)
        steps = [self._compile(operand) for operand in operands]
        if function in _COMPARISONS:
            return lambda columns: _compare(function, *(step(columns) for step in steps))
        return lambda columns: function(*(step(columns) for step in steps))

    def _numbers(self, name: str, cells: Any) -> Any:
        if isinstance(cells, Labels):
            raise DataError(
                f"The expression {self.text!r} needs numbers, but column {name!r} is categorical. "
                f"Use the column by itself, compare it as in {name} == 'level', or convert it."
            )
        return cells

    def _equality(
        self, function: np.ufunc, name: str, value: Level, columns: Mapping[str, Any]
    ) -> Any:
        cells = columns[name]
        if isinstance(cells, Labels):
            (code,) = Matcher(cells.levels).places([value], unknown=len(cells.levels))
            return np.where(cells.codes == MISSING, np.nan, function(cells.codes, code))
        if isinstance(value, str):
            raise DataError(
                f"The expression {self.text!r} compares column {name!r} with text, but it holds "
                "numbers or dates. Compare it with a number, without quotes."
            )
        return _compare(function, cells, np.float64(value))


def _level(node: ast.expr) -> Level | None:
    match node:
        case ast.Constant(value=str() as text):
            return text
        case ast.Constant(value=int() | float() as number) if number <= 1e308:
            return number
    return None


def _compare(function: np.ufunc, left: Any, right: Any) -> Any:
    """A comparison with a missing value is missing, not false."""
    return np.where(np.isnan(left) | np.isnan(right), np.nan, function(left, right))
