"""A formula: its target, its variables, and the terms, smooths and random effects made of them."""

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import level_text
from likelier.data.expressions import dotted_name, parse
from likelier.data.names import Matcher, find_columns, fold
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.terms.derived import DerivedLevels
from likelier.terms.grammar import Symbol, read_predictors, read_response
from likelier.terms.smooth import Smooth, SmoothCall
from likelier.terms.splines import PSpline
from likelier.terms.variable import Columns, Variable

_KNOT_ROWS = 16_384
"""The sample whose distinct values and quantiles place a smooth's knots."""


def response_of(text: str) -> Variable | None:
    """A formula's target, which needs no table."""
    if (factor := read_response(text)) is None:
        return None
    response = Variable.read(factor.text, factor.is_column)
    expression = response.expression
    if (
        response.basis
        or response.baseline
        or response.is_derived
        or expression.text_columns
        or expression.columns[1:]
    ):
        raise DataError(
            "A formula has one target: a column, or arithmetic on one column of numbers. Add "
            f"{factor.text!r} to the table as a column, and name that."
        )
    return response


@dataclass(frozen=True)
class RandomEffects:
    """Effects that vary between groups, with one covariance. Variables are given by position."""

    groups: tuple[int, ...]
    """Each combination of these variables' levels is a group."""
    intercept: bool
    terms: tuple[tuple[int, ...], ...]
    levels: DerivedLevels | None = None
    """Unless the groups are simply the levels of one column."""


class _Reader:
    """Gives each variable a position as it is met."""

    def __init__(self) -> None:
        self.places: dict[Symbol, int] = {}
        self.smooths: list[Smooth] = []
        self.random: list[RandomEffects] = []

    def place(self, symbol: Symbol) -> int:
        if symbol.groups:
            raise DataError(
                f"The random effect ({symbol.text} | {symbol.groups}) must be a term by itself. "
                "Join it to the others with +."
            )
        return self.places.setdefault(symbol, len(self.places))

    def terms(self, summands: Sequence[tuple[Symbol, ...]]) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(map(self.place, summand)) for summand in summands)

    def takes(self, summand: tuple[Symbol, ...]) -> bool:
        """Whether this is a smooth or a random effect, which is then kept."""
        if len(summand) > 1 or (symbol := summand[0]).is_column:
            return False
        if symbol.groups:
            self._add_random(symbol)
            return True
        call = parse(symbol.text)
        if not (isinstance(call, ast.Call) and call.args and dotted_name(call.func) in ("s", "te")):
            return False
        try:
            arguments, by, k, cycles = SmoothCall.read(call, dotted_name(call.func) == "te")
        except (ValueError, TypeError) as error:
            raise DataError(f"The formula cannot have {symbol.text!r}: {error}.") from None
        *margins, levels = (node and _symbol(node) for node in (*arguments, by))
        name = f"{dotted_name(call.func)}({', '.join(each.text for each in margins if each)})"
        name += f":{levels.text}" if levels else ""
        if any(smooth.name == name for smooth in self.smooths):
            raise DataError(f"The formula has {name} twice. Keep one.")
        places = tuple(self.place(each) for each in margins if each)
        self.smooths.append(Smooth(name, places, self.place(levels) if levels else None, k, cycles))
        return True

    def _add_random(self, symbol: Symbol) -> None:
        effects, nesting = read_predictors(symbol.text, ()), read_predictors(symbol.groups, ())
        terms = self.terms(effects.terms)
        if not (nesting.terms and (terms or effects.intercept)):
            raise DataError(
                f"({symbol.text} | {symbol.groups}) lacks effects or groups. Remove it."
            )
        parts = [(effects.intercept, terms)]
        if not symbol.correlated:
            parts = [(True, ())] * effects.intercept + [(False, (term,)) for term in terms]
        for groups in self.terms(nesting.terms):
            self.random += [RandomEffects(groups, *part) for part in parts]


def _symbol(node: ast.expr) -> Symbol:
    name = dotted_name(node)
    return Symbol(name, True) if name else Symbol(ast.unparse(node), False)


@dataclass(frozen=True)
class Formula:
    response: Variable | None
    intercept: bool
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]
    """Each term's variables, by position."""
    smooths: tuple[Smooth, ...] = ()
    random: tuple[RandomEffects, ...] = ()

    @classmethod
    def read(cls, text: str, available: Sequence[str], names: Sequence[str] | None = None) -> Self:
        """`available` are the columns that a dot stands for, unless they are the target.

        Given all the table's `names`, a column that the formula removes must be among them.
        """
        response, reader = response_of(text), _Reader()
        targets = response.expression.columns if response else ()
        taken = Matcher(available).places(targets)
        right = read_predictors(text, [n for at, n in enumerate(available) if at not in taken])
        kept = {symbol for summand in right.terms for symbol in summand}
        removed = [Variable.read(*symbol[:2]) for symbol in right.written if symbol not in kept]
        if names is not None and removed:
            wanted = dict.fromkeys(name for v in removed for name in v.expression.columns)
            find_columns(wanted, tuple(dict.fromkeys([*names, *targets])), "the formula removes")
        terms = reader.terms([summand for summand in right.terms if not reader.takes(summand)])
        variables = tuple(Variable.read(*symbol[:2]) for symbol in reader.places)
        random = tuple(dict.fromkeys(reader.random))
        return cls(response, right.intercept, variables, terms, tuple(reader.smooths), random)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for v in self.variables for name in v.expression.columns))

    @property
    def combined(self) -> set[str]:
        """The columns that meet another in arithmetic, as in `I(end - start)`."""
        each = (variable.expression.columns for variable in self.variables)
        return {name for names in each if len(names) > 1 for name in names}

    @property
    def date_columns(self) -> set[str]:
        """Those whose calendar is used, as in `hour(start)`."""
        return {name for variable in self.variables for name in variable.expression.date_columns}

    @property
    def measured(self) -> list[Variable]:
        """The variables that are used otherwise than to group rows or to derive levels."""
        terms = (*self.terms, *(term for effects in self.random for term in effects.terms))
        used = {at for term in terms for at in term}
        used |= {
            at for smooth in self.smooths for at in (*smooth.margins, smooth.by) if at is not None
        }
        return [self.variables[at] for at in used if not self.variables[at].is_derived]

    @property
    def categorical(self) -> tuple[str, ...]:
        """The columns to read as categories, whatever they hold."""
        numbers = {name for variable in self.measured for name in variable.expression.columns}
        numbers |= {name for v in self.variables if v.is_derived for name in v.expression.columns}
        groups = {
            self.variables[at].text for effects in self.random for at in effects.groups
        } - numbers
        return tuple(
            v.text for v in self.variables if v.is_column and (v.is_category or v.text in groups)
        )

    def categories(self, columns: Columns) -> dict[int, int | None]:
        """The variables that are categories, each with its place among the categorical columns."""
        return {
            at: j
            for at, variable in enumerate(self.variables)
            if (j := columns.category(variable.text) if variable.is_column else None) is not None
            or variable.is_derived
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
        return replace(
            self,
            variables=tuple(variable.learn(blocks, columns) for variable in self.variables),
            smooths=self._with_splines(blocks, columns) if self.smooths else (),
            random=tuple(self._with_levels(effects, blocks, columns) for effects in self.random),
        )

    def _with_levels(
        self, effects: RandomEffects, blocks: Source[Block], columns: Columns
    ) -> RandomEffects:
        if len(effects.groups) == 1 and effects.groups[0] in self.categories(columns):
            return effects
        components = [self.variables[at].component(columns) for at in effects.groups]
        return replace(
            effects, levels=DerivedLevels.learn(self.name_of(effects.groups), components, blocks)
        )

    def _with_splines(self, blocks: Source[Block], columns: Columns) -> tuple[Smooth, ...]:
        categories = self.categories(columns)
        margins = {at: smooth for smooth in self.smooths for at in smooth.margins}
        for at, smooth in margins.items():
            if at in categories or self.variables[at].basis:
                name = self.variables[at].text
                raise DataError(
                    f"{smooth.name} needs numbers, but {name!r} is not one number. Write a "
                    f"category as a term by itself, or as (1 | {name}) to pool its levels."
                )

        def arguments(block: Block) -> list[Array]:
            return [self.variables[at].argument(block, columns) for at in margins]

        def ends(block: Block) -> Array:
            return np.array([[-np.fmin.reduce(x), np.fmax.reduce(x)] for x in arguments(block)])

        ranges = dict(zip(margins, blocks.reduce(ends, lambda a, b: np.fmax(a, b)) * [-1, 1]))
        sample = blocks.sample(_KNOT_ROWS) or next(blocks.map(lambda block: block))
        values = dict(zip(margins, arguments(sample)))

        def spline(at: int, k: int, cycle: tuple[float, float] | None) -> PSpline:
            if not ranges[at][0] < ranges[at][1]:
                raise DataError(f"{margins[at].name} needs values that differ. Remove it.")
            seen = ~np.isnan(values[at])
            x, w = np.append(values[at][seen], ranges[at]), np.append(sample.weight[seen], [0, 0])
            low, high = ranges[at]
            return PSpline.around(*cycle, k, x) if cycle else PSpline.over(low, high, k, x, w)

        return tuple(
            replace(s, splines=tuple(map(spline, s.margins, s.k, s.cycles))) for s in self.smooths
        )

    def name_of(self, term: Sequence[int]) -> str:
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
                    rest = self.name_of([other for other in term if other != at])
                    raise DataError(
                        f"The formula has {self.name_of(term)} without {rest}. Beside its other "
                        f"terms, R's fit of that depends on which level of {self.name_of([at])} is "
                        f"first. Add the term {rest}."
                    )
            exempt = exempt and not margins
            held |= {frozenset(term), *margins.values()}
            implied |= {frozenset(term) - {at} for at in term}

    def _require_one_role(self, columns: Columns) -> None:
        """C(year) makes the column a category in every term, but R reads a bare year as a number.

        The two agree if each term with the bare name is also there with the category.
        """
        categories = {at: j for at, j in self.categories(columns).items() if j is not None}
        terms = set(map(frozenset, self.terms))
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
