"""Formulas. formulaic reads the grammar; each factor is vetted here, and never run as Python."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.expressions import Expression, dotted_name, parse
from likelier.data.linear.bases import Basis, Observed, Polynomial, Spline, Standardized
from likelier.data.linear.grammar import split_formula
from likelier.data.names import Matcher
from likelier.engine.source import Source
from likelier.errors import DataError

_BASES: dict[str, tuple[Callable[..., Basis], tuple[str, ...]]] = {
    "poly": (Polynomial, ("degree", "raw")),
    "bs": (Spline, ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound")),
    "scale": (Standardized, ("center", "scale")),
    "standardize": (Standardized, ("center", "scale")),
    "center": (partial(Standardized, scale=False), ()),
}


@dataclass(frozen=True)
class Variable:
    """One factor of a formula: a column, `C(column)`, arithmetic, or a basis of arithmetic."""

    text: str
    is_column: bool = False
    is_category: bool = False
    baseline: str | None = None
    basis: Basis | None = None

    @classmethod
    def read(cls, text: str, is_column: bool) -> Self:
        if is_column:
            return cls(text, is_column=True)
        tree = parse(text)
        called = dotted_name(tree.func) if isinstance(tree, ast.Call) and tree.args else None
        try:
            if isinstance(tree, ast.Call) and called == "C":
                column, baseline = _category(tree)
                return cls(column, is_column=True, is_category=True, baseline=baseline)
            if isinstance(tree, ast.Call) and called in _BASES:
                return cls(text, basis=_basis(tree, *_BASES[called]))
        except (ValueError, TypeError) as error:
            raise DataError(f"The formula cannot have {text!r}: {error}.") from None
        return cls(text)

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
        if self.basis is None or isinstance(self.basis, Standardized):
            return [self.text]
        return [f"{self.text}[{j + 1}]" for j in range(self.basis.width)]

    def argument(self, block: Block, numeric: Matcher) -> Array:
        """The values before any basis: NaN where a cell is missing, and otherwise finite."""
        cells = {}
        for name in self.expression.columns:
            if (at := numeric.find(name)) is None:
                raise DataError(
                    f"The formula's {self.text!r} needs numbers, but column {name!r} is "
                    "categorical. Use the column by itself, or convert it."
                )
            cells[name] = block.numbers[:, at].astype(np.float64)
        return self.evaluate(cells, block)

    def evaluate(self, cells: dict[str, Array], block: Block) -> Array:
        values = self.expression(cells)
        if not np.isfinite(values).all():
            undefined = ~np.isfinite(values) & ~np.isnan(list(cells.values())).any(axis=0)
            column = self.expression.columns[0]
            problem = (
                f"{self.text} is not a finite number there. Correct it, or change the formula."
            )
            block.refuse(undefined, cells[column], column, problem)
        return values

    def learn(self, blocks: Source[Block], numeric: Matcher) -> Self:
        if self.basis is None:
            return self
        try:
            basis = self.basis.learn(Observed(blocks, partial(self.argument, numeric=numeric)))
        except DataError:
            raise
        except (ValueError, TypeError) as error:
            raise DataError(f"The formula cannot have {self.text!r}: {error}.") from None
        return replace(self, basis=basis)

    def columns(self, block: Block, numeric: Matcher) -> Array:
        values = self.argument(block, numeric)
        return values[None] if self.basis is None else self.basis.columns(values)


def _constant(node: ast.expr) -> Any:
    try:
        value = ast.literal_eval(node)
    except (ValueError, RecursionError):
        raise ValueError("its options must be plain numbers, text or lists") from None
    return tuple(value) if isinstance(value, list) else value


def _basis(call: ast.Call, build: Callable[..., Basis], options: tuple[str, ...]) -> Basis:
    given = dict(zip(options, call.args[1:])) | {str(k.arg): k.value for k in call.keywords}
    if len(call.args) > 1 + len(options) or not given.keys() <= set(options):
        raise ValueError(f"its options are {', '.join(options) or 'none'}")
    return build(**{name: _constant(node) for name, node in given.items()})


def _category(call: ast.Call) -> tuple[str, str | None]:
    column = dotted_name(call.args[0])
    match [*call.args[1:], *(keyword.value for keyword in call.keywords)]:
        case [] if column:
            return column, None
        case [ast.Call(func=coding, args=args, keywords=keywords)] if column:
            chosen = [*args, *(keyword.value for keyword in keywords)]
            if dotted_name(coding) in ("Treatment", "contr.treatment") and len(chosen) == 1:
                return column, str(_constant(chosen[0]))
    raise ValueError("write C(column), or C(column, Treatment('level')) to choose the baseline")


@dataclass(frozen=True)
class Formula:
    response: Variable | None
    intercept: bool
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]
    """Each term's variables, by position."""

    @classmethod
    def read(cls, text: str, available: Sequence[str]) -> Self:
        """`available` are the columns that a dot stands for."""
        sides = split_formula(text, available)
        factors = list(dict.fromkeys(factor for term in sides.terms for factor in term))
        response = sides.response and Variable.read(*sides.response)
        if response and (response.basis or len(response.expression.columns) > 1):
            raise DataError(
                f"The formula's target {response.text!r} must be one column, or arithmetic on one. "
                "Add it to the table as a column."
            )
        terms = tuple(tuple(map(factors.index, term)) for term in sides.terms)
        return cls(response, sides.intercept, tuple(Variable.read(*f) for f in factors), terms)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for v in self.variables for name in v.expression.columns))

    @property
    def categorical(self) -> tuple[str, ...]:
        return tuple(variable.text for variable in self.variables if variable.is_category)

    def learn(self, blocks: Source[Block], numeric: Matcher) -> Self:
        return replace(self, variables=tuple(v.learn(blocks, numeric) for v in self.variables))
