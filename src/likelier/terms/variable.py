"""A formula's variables. Each is vetted here, and never run as Python."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import MISSING, Labels, Level
from likelier.data.expressions import Expression, dotted_name, parse
from likelier.data.names import Matcher
from likelier.data.schema import Schema
from likelier.data.wall_clock import Clock
from likelier.engine.source import Source
from likelier.errors import DataError, listing
from likelier.terms.bases import Basis, Polynomial, Spline, Standardized, TrainingValues
from likelier.terms.derived import DATE_NAMES, Component, DerivedLevels

_BASES: dict[str, tuple[Callable[..., Basis], tuple[str, ...]]] = {
    "poly": (Polynomial, ("degree", "raw")),
    "bs": (Spline, ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound")),
    "scale": (Standardized, ("center", "scale")),
    "standardize": (Standardized, ("center", "scale")),
    "center": (partial(Standardized, scale=False), ()),
}
_SWITCHES = ("raw", "center", "scale")
_CATEGORIES = ("C", "factor", "as.factor")
_ELSEWHERE = {
    "offset": "pass the column to fit as offset=, or as exposure= in place of offset(log(column))",
    "cbind": "make the successes the target, and pass successes plus failures to fit as trials=",
}


class Columns:
    """Finds a formula's columns in the blocks of a schema."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._matcher = Matcher(schema.numeric + schema.categorical)

    def place(self, name: str) -> int:
        """Among the numeric columns, and then the categorical ones."""
        if (at := self._matcher.find(name)) is None:
            raise DataError(f"The model has no column {name!r}, which the formula uses.")
        return at

    def category(self, name: str) -> int | None:
        """The column's place among the categorical ones, if it is one."""
        j = self.place(name) - len(self.schema.numeric)
        return j if j >= 0 else None

    def clock(self, name: str) -> Clock | None:
        """The column's clock, if it holds dates."""
        numeric, at = self.schema.numeric, self.place(name)
        return self.schema.dates.get(numeric[at]) if at < len(numeric) else None

    def cells(self, name: str, block: Block) -> Array | Labels:
        if (j := self.category(name)) is None:
            return np.array(block.numbers[:, self.place(name)], np.float64)
        return Labels(block.codes[:, j], list(self.schema.levels[j]))


@dataclass(frozen=True)
class Variable:
    """One factor of a formula: a column, `C(column)`, arithmetic, or a basis of arithmetic."""

    text: str
    is_column: bool = False
    is_category: bool = False
    baseline: str | None = None
    basis: Basis | None = None
    is_logical: bool = False
    """A comparison, which terms treat as a category with the levels False and True."""
    levels: DerivedLevels | None = None
    """Of a category that is not a column, once they have been learnt."""

    @classmethod
    def read(cls, text: str, is_column: bool) -> Self:
        if is_column:
            return cls(text, is_column=True)
        tree = parse(text)
        called = dotted_name(tree.func) if isinstance(tree, ast.Call) and tree.args else None
        try:
            if called in _ELSEWHERE:
                raise ValueError(_ELSEWHERE[called])
            if isinstance(tree, ast.Call) and called in _CATEGORIES:
                column, baseline = dotted_name(tree.args[0]), _baseline(tree)
                return cls(column or ast.unparse(tree.args[0]), bool(column), True, baseline)
            if called in DATE_NAMES:
                return cls(text, is_category=True)
            if called in ("s", "te"):
                raise ValueError("a smooth is a term by itself. For a curve a level, use by=")
            if isinstance(tree, ast.Call) and called in _BASES:
                return cls(text, basis=_basis(tree, *_BASES[called]))
        except (ValueError, TypeError) as error:
            raise DataError(f"The formula cannot have {text!r}: {error}.") from None
        return cls(text, is_logical=Expression(text, tree).is_comparison)

    @cached_property
    def expression(self) -> Expression:
        tree = ast.Name(self.text) if self.is_column else parse(self.text)
        inner = tree.args[0] if self.basis and isinstance(tree, ast.Call) else tree
        expression = Expression(self.text, inner)
        if not expression.columns:
            raise DataError(f"The formula's {self.text!r} uses no column. Remove it.")
        return expression

    @property
    def labels(self) -> list[str]:
        """Of `columns`. A comparison has itself, and then an indicator for each of its levels."""
        if self.is_logical:
            return [self.text, f"{self.text}[False]", f"{self.text}[True]"]
        if self.basis is None or isinstance(self.basis, Standardized):
            return [self.text]
        return [f"{self.text}[{j + 1}]" for j in range(self.basis.width)]

    def argument(self, block: Block, columns: Columns) -> Array:
        """The values before any basis: NaN where a cell is missing, and otherwise finite."""
        cells = {name: columns.cells(name, block) for name in self.expression.columns}
        clocks = self._combined_clocks(columns)
        if all(clock.zone for clock in clocks.values()):
            cells |= {
                name: clock.instants(np.asarray(cells[name])) for name, clock in clocks.items()
            }
        return self.evaluate(cells, block)

    def _combined_clocks(self, columns: Columns) -> dict[str, Clock]:
        """Of dates that meet in arithmetic, where what counts is the time between them."""
        if len(columns.schema.dates) < 2 or self.expression.date_columns:
            return {}
        clocks = {name: clock for name in self.expression.columns if (clock := columns.clock(name))}
        return clocks if len(clocks) > 1 else {}

    def evaluate(self, cells: Mapping[str, Array | Labels], block: Block) -> Array:
        values = self.expression(cells)
        if not np.isfinite(values).all():
            gaps = [
                c.codes == MISSING if isinstance(c, Labels) else np.isnan(c) for c in cells.values()
            ]
            undefined = ~np.isfinite(values) & ~np.any(gaps, axis=0)
            problem = (
                f"{self.text} is not a finite number there. Correct it, or change the formula."
            )
            for name, column in cells.items():
                if not isinstance(column, Labels):
                    block.refuse(undefined, column, name, problem)
            if undefined.any():
                raise DataError(f"In {block.where(int(undefined.argmax()))}, {problem}")
        return values

    @property
    def is_derived(self) -> bool:
        return self.is_category and not self.is_column

    def component(self, columns: Columns) -> Component:
        """For levels that are derived from it."""
        if self.is_column and (j := columns.category(self.text)) is not None:
            return Component(partial(_codes, j), partial(_level, columns.schema.levels[j]))
        names = DATE_NAMES.get(self.text.partition("(")[0] * self.text.endswith(")"), {})
        return Component(partial(self.argument, columns=columns), partial(_name, names))

    def learn(self, blocks: Source[Block], columns: Columns) -> Self:
        for name in self.expression.date_columns:
            if columns.clock(name) is None:
                raise DataError(
                    f"The formula's {self.text!r} needs dates, but column {name!r} has none. "
                    "Convert it, as with pandas.to_datetime."
                )
        for name, clock in self._combined_clocks(columns).items():
            if len(clock.zones) > 1:
                raise DataError(
                    f"The formula's {self.text!r} needs the time between dates, but column "
                    f"{name!r} has the offsets {listing(clock.zones)}, and its calendar is used "
                    "too. Give it a zone, as with "
                    "pandas.to_datetime(..., utc=True).dt.tz_convert('Europe/Paris')."
                )
        for name in () if self.is_column else self.expression.columns:
            if (j := columns.category(name)) is not None:
                self.expression.require_levels(name, columns.schema.levels[j])
        if self.is_derived:
            return replace(
                self, levels=DerivedLevels.learn(self.text, [self.component(columns)], blocks)
            )
        if self.basis is None:
            return self
        try:
            basis = self.basis.learn(
                TrainingValues(blocks, partial(self.argument, columns=columns))
            )
        except DataError:
            raise
        except (ValueError, TypeError) as error:
            raise DataError(f"The formula cannot have {self.text!r}: {error}.") from None
        return replace(self, basis=basis)

    def columns(self, block: Block, columns: Columns) -> Array:
        values = self.argument(block, columns)
        if self.is_logical:
            return np.array([values, 1 - values, values])
        return values[None] if self.basis is None else self.basis.columns(values)


def _codes(j: int, block: Block) -> Array:
    return np.where(block.codes[:, j] == MISSING, np.nan, block.codes[:, j])


def _level(levels: Sequence[Level], code: float) -> Level:
    return levels[int(code)]


def _name(names: Mapping[int, str], value: float) -> Level:
    return names.get(int(value), value) if value.is_integer() else value


def constant(node: ast.expr) -> Any:
    match node:
        case ast.Name(id="T" | "F" as letter):
            return letter == "T"
        case ast.Call(func=ast.Name(id="c"), args=items, keywords=[]):
            node = ast.List(items)
    try:
        value = ast.literal_eval(node)
    except ValueError:
        raise ValueError(
            "it takes one column, and its options must be plain numbers, text or lists. Give each "
            "column a term of its own, and cross them with *"
        ) from None
    return tuple(value) if isinstance(value, list) else value


def _basis(call: ast.Call, build: Callable[..., Basis], options: tuple[str, ...]) -> Basis:
    pairs = [*zip(options, call.args[1:]), *((str(k.arg), k.value) for k in call.keywords)]
    if len(call.args) > 1 + len(options) or any(name not in options for name, _ in pairs):
        raise ValueError(f"its options are {', '.join(options) or 'none'}")
    given = {name: constant(node) for name, node in pairs}
    if len(given) < len(pairs):
        raise ValueError("it has an option twice. Give each once")
    for name in _SWITCHES:
        if not isinstance(given.get(name, False), bool):
            raise TypeError(f"{name} must be True or False")
    if not isinstance(given.get("knots"), tuple | None):
        given["knots"] = (given["knots"],)
    basis = build(**given)
    if given.get("df") not in (None, basis.width):
        raise ValueError(f"its knots make df {basis.width}. Give df or knots, but not both")
    return basis


def _baseline(call: ast.Call) -> str | None:
    match _arguments(call, "contrasts")[1:]:
        case []:
            return None
        case [ast.Call(func=coding) as contrast] if dotted_name(call.func) == "C":
            chosen = _arguments(contrast, "reference", "base")
            if dotted_name(coding) in ("Treatment", "contr.treatment") and len(chosen) == 1:
                return str(constant(chosen[0]))
    raise ValueError("write C(column), or C(column, Treatment('level')) to choose the baseline")


def _arguments(call: ast.Call, *keywords: str) -> list[ast.expr]:
    for keyword in call.keywords:
        if keyword.arg not in keywords:
            raise ValueError(
                f"it has no option {keyword.arg}. Write C(column, Treatment('level')) to choose "
                "the baseline"
            )
    return [*call.args, *(keyword.value for keyword in call.keywords)]
