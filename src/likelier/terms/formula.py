"""Formulas, and their variables. Each is vetted here, and never run as Python."""

import ast
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import MISSING, Labels, level_text
from likelier.data.expressions import Expression, dotted_name, parse
from likelier.data.names import Matcher, find_columns, fold
from likelier.data.schema import Schema
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.terms.bases import Basis, Polynomial, Spline, Standardized, TrainingValues
from likelier.terms.grammar import read_predictors, read_response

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
                column, baseline = _category(tree)
                return cls(column, is_column=True, is_category=True, baseline=baseline)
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
        return self.evaluate(cells, block)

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

    def learn(self, blocks: Source[Block], columns: Columns) -> Self:
        for name in () if self.is_column else self.expression.columns:
            if (j := columns.category(name)) is not None:
                self.expression.require_levels(name, columns.schema.levels[j])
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


def _constant(node: ast.expr) -> Any:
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
    given = {name: _constant(node) for name, node in pairs}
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


def _category(call: ast.Call) -> tuple[str, str | None]:
    column = dotted_name(call.args[0])
    match _arguments(call, "contrasts")[1:]:
        case [] if column:
            return column, None
        case [ast.Call(func=coding) as contrast] if column and dotted_name(call.func) == "C":
            chosen = _arguments(contrast, "reference", "base")
            if dotted_name(coding) in ("Treatment", "contr.treatment") and len(chosen) == 1:
                return column, str(_constant(chosen[0]))
    raise ValueError("write C(column), or C(column, Treatment('level')) to choose the baseline")


def _arguments(call: ast.Call, *keywords: str) -> list[ast.expr]:
    for keyword in call.keywords:
        if keyword.arg not in keywords:
            raise ValueError(
                f"it has no option {keyword.arg}. Write C(column, Treatment('level')) to choose "
                "the baseline"
            )
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def response_of(text: str) -> Variable | None:
    """A formula's target, which needs no table."""
    if (factor := read_response(text)) is None:
        return None
    response = Variable.read(*factor)
    expression = response.expression
    if response.basis or response.baseline or expression.text_columns or expression.columns[1:]:
        raise DataError(
            "A formula has one target: a column, or arithmetic on one column of numbers. Add "
            f"{factor.text!r} to the table as a column, and name that."
        )
    return response


@dataclass(frozen=True)
class Formula:
    response: Variable | None
    intercept: bool
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]
    """Each term's variables, by position."""

    @classmethod
    def read(cls, text: str, available: Sequence[str], names: Sequence[str] | None = None) -> Self:
        """`available` are the columns that a dot stands for, unless they are the target.

        Given all the table's `names`, a column that the formula removes must be among them.
        """
        response = response_of(text)
        targets = response.expression.columns if response else ()
        taken = Matcher(available).places(targets)
        right = read_predictors(text, [n for at, n in enumerate(available) if at not in taken])
        factors = dict.fromkeys(factor for term in right.terms for factor in term)
        removed = [Variable.read(*factor) for factor in right.written if factor not in factors]
        if names is not None and removed:
            wanted = dict.fromkeys(name for v in removed for name in v.expression.columns)
            find_columns(wanted, tuple(dict.fromkeys([*names, *targets])), "the formula removes")
        place = {factor: at for at, factor in enumerate(factors)}
        terms = tuple(tuple(place[factor] for factor in term) for term in right.terms)
        return cls(response, right.intercept, tuple(Variable.read(*f) for f in factors), terms)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for v in self.variables for name in v.expression.columns))

    @property
    def categorical(self) -> tuple[str, ...]:
        return tuple(variable.text for variable in self.variables if variable.is_category)

    def categories(self, columns: Columns) -> dict[int, int]:
        """The variables that are categorical columns, each with its place among those."""
        return {
            at: j
            for at, variable in enumerate(self.variables)
            if variable.is_column and (j := columns.category(variable.text)) is not None
        }

    def compared(self, columns: Columns) -> list[int]:
        """The categorical columns that are compared with a level, by their place among those."""
        names = (name for v in self.variables if not v.is_column for name in v.expression.columns)
        return sorted({j for name in names if (j := columns.category(name)) is not None})

    def margins(self, categories: Collection[int]) -> Iterator[dict[int, frozenset[int]]]:
        """For each term: the term without each of its categories and comparisons in turn."""
        for term in self.terms:
            levelled = (at for at in term if at in categories or self.variables[at].is_logical)
            yield {at: frozenset(term) - {at} for at in levelled}

    def learn(self, blocks: Source[Block], columns: Columns) -> Self:
        self._require_margins(self.categories(columns))
        self._require_one_role(columns)
        return replace(self, variables=tuple(v.learn(blocks, columns) for v in self.variables))

    def _name(self, term: Sequence[int]) -> str:
        return ":".join(self.variables[at].text for at in term)

    def _require_margins(self, categories: Collection[int]) -> None:
        """R takes an earlier x:g to stand for g, so it drops a baseline from g:h that nothing else
        holds. That fit changes with the order of h's levels, and ours would differ from it."""
        held: set[frozenset[int]] = set()
        implied: set[frozenset[int]] = set()
        # With no intercept, R keeps every level of the first category that it meets.
        exempt = not self.intercept
        for term, margins in zip(self.terms, self.margins(categories)):
            for at, margin in margins.items():
                if margin and margin in implied and margin not in held and not exempt:
                    rest = self._name([other for other in term if other != at])
                    raise DataError(
                        f"The formula has {self._name(term)} without {rest}. Beside its other "
                        f"terms, R's fit of that depends on which level of {self._name([at])} is "
                        f"first. Add the term {rest}."
                    )
            exempt = exempt and not margins
            held |= {frozenset(term), *margins.values()}
            implied |= {frozenset(term) - {at} for at in term}

    def _require_one_role(self, columns: Columns) -> None:
        """C(year) makes the column a category in every term, but R reads a bare year as a number.

        The two agree if each term with the bare name is also there with the category.
        """
        categories, terms = self.categories(columns), set(map(frozenset, self.terms))
        marked = {j: at for at, j in categories.items() if self.variables[at].is_category}
        for at, j in categories.items():
            name, levels = self.variables[at].text, columns.schema.levels[j]
            if (
                j in marked
                and not self.variables[at].is_category
                and all(isinstance(fold(level_text(level)), Decimal) for level in levels)
                and any(term - {at} | {marked[j]} not in terms for term in terms if at in term)
            ):
                raise DataError(
                    f"The formula uses column {name!r} both as a category and as a number. Write "
                    f"C({name}) throughout, or add a copy of the column to use as the number."
                )
