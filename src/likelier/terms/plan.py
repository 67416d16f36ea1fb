"""Which columns a linear model's design has, and which terms own them."""

import itertools
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from likelier.arrays import Array
from likelier.data.cells import MISSING
from likelier.data.schema import Schema
from likelier.errors import DataError
from likelier.terms.coding import Coded, CodedTerm, Factor, Piece
from likelier.terms.derived import DerivedLevels
from likelier.terms.formula import Formula, RandomEffects
from likelier.terms.smooth import Smooth, SmoothTerm
from likelier.terms.term import Predictor, RandomTerm, Term
from likelier.terms.variable import Columns, Variable

MAX_TERMS = 5_000_000
MAX_PRODUCTS = 10_000

Product = tuple[tuple[Variable, int], ...]
"""Numbers that multiply: each is a variable of a formula, and a column of its basis."""
_Draft = tuple[tuple[Coded | str, ...], Product]
"""A piece that has no place yet: its factors and its numbers' names, and those numbers."""


@dataclass(frozen=True, eq=False)
class Plan:
    """After the intercept, the design has `n_numbers` numbers, then `coded`, then `smooths`."""

    n_numbers: int
    coded: tuple[CodedTerm, ...]
    predictors: tuple[Predictor, ...]
    products: tuple[Product, ...] = ()
    """For formulas: how to compute the numbers, and then those that only other terms use."""
    smooths: tuple[SmoothTerm, ...] = ()

    @classmethod
    def of_columns(
        cls, schema: Schema, weights: Sequence[Array], flags: list[Factor], intercept: bool
    ) -> Self:
        factors = [_factor(schema, weights, j, None) for j in range(len(schema.categorical))]
        coded = [Coded(factor, int(intercept or j > 0)) for j, factor in enumerate(factors)]
        coded += [Coded(flag, 1) for flag in flags]
        grids = tuple(CodedTerm((each,)) for each in coded)
        firsts = _firsts(1 + len(schema.numeric), grids)
        pieces = [Piece((name,), at + 1, at) for at, name in enumerate(schema.numeric)]
        pieces += [Piece(grid.parts, first, None) for grid, first in zip(grids, firsts)]
        names, rank = (
            schema.numeric + schema.categorical,
            {n: at for at, n in enumerate(schema.features)},
        )
        terms = [Term(name, (name,), (piece,)) for name, piece in zip(names, pieces)]
        terms.sort(key=lambda term: rank[term.name])
        terms += map(_flag_term, pieces[len(names) :])
        return cls(len(schema.numeric), grids, (Predictor(intercept, tuple(terms)),))

    @classmethod
    def of_formulas(
        cls,
        formulas: Sequence[Formula],
        schema: Schema,
        weights: Sequence[Array],
        flags: list[Factor],
    ) -> Self:
        sides = [_Side(formula, schema, weights, flags) for formula in formulas]
        keyed = [_keyed(side.drafts()) for side in sides]
        drafts = {key: draft for side in keyed for term in side for key, draft in term.items()}
        if len(drafts) > MAX_PRODUCTS:
            raise DataError(f"The formula has over {MAX_PRODUCTS:,} products. Write out fewer.")
        mixed = {key: draft for key, draft in drafts.items() if len(draft[0]) > len(draft[1])}
        dense = dict.fromkeys(product for key, (_, product) in drafts.items() if key not in mixed)
        products = dense | dict.fromkeys(product for _, product in mixed.values() if product)
        products |= dict.fromkeys(product for side in sides for product in side.smoothed())
        place = {product: at for at, product in enumerate(products)}
        coded = tuple(CodedTerm(parts, place.get(product)) for parts, product in mixed.values())
        *firsts, first = _firsts(1 + len(dense), coded)
        first_of = dict(zip(mixed, firsts))

        def piece(key: Hashable, draft: _Draft) -> Piece:
            return Piece(draft[0], first_of.get(key) or 1 + place[draft[1]], place.get(draft[1]))

        predictors = []
        for side, terms in zip(sides, keyed):
            pieces = [tuple(itertools.starmap(piece, term.items())) for term in terms]
            predictors.append(side.predictor(pieces, place, first))
            first += sum(smooth.width for smooth in predictors[-1].smooths)
        _require_room(first)
        smooths = tuple(smooth for predictor in predictors for smooth in predictor.smooths)
        return cls(len(dense), coded, tuple(predictors), tuple(products), smooths)


def _firsts(first: int, coded: Sequence[CodedTerm]) -> list[int]:
    """Each term's first column, and last the one that follows them all."""
    firsts = list(itertools.accumulate((term.width for term in coded), initial=first))
    _require_room(firsts[-1])
    return firsts


def _require_room(width: int) -> None:
    if width > MAX_TERMS + 1:
        raise DataError(
            f"The model would have over {MAX_TERMS:,} terms. Group rare levels, or leave out an "
            "interaction."
        )


def _keyed(terms: list[list[_Draft]]) -> list[dict[Hashable, _Draft]]:
    """Two predictors' pieces with one key share their columns. One predictor's pieces never do."""
    seen = Counter[Hashable]()

    def key(draft: _Draft) -> Hashable:
        alike = draft[1], *map(_identity, draft[0])
        seen[alike] += 1
        return alike, seen[alike]

    return [{key(draft): draft for draft in term} for term in terms]


def _identity(part: Coded | str) -> Hashable:
    if isinstance(part, str):
        return part
    return part.factor.name, part.factor.states[0], part.factor.is_random, part.skipped


def _flag_term(piece: Piece) -> Term:
    name = piece.coded[0].factor.name
    return Term(f"{name}[missing]", (name,), (piece,))


class _Side:
    """One formula's right side, with the table's levels."""

    def __init__(
        self, formula: Formula, schema: Schema, weights: Sequence[Array], flags: list[Factor]
    ) -> None:
        self._formula, self._columns = formula, (columns := Columns(schema))
        categories, variables = formula.categories(columns), formula.variables
        self._factors = {
            at: self._derived((at,), variables[at].levels, variables[at].baseline)
            if j is None
            else _factor(schema, weights, j, variables[at].baseline)
            for at, j in categories.items()
        }
        measured = {columns.place(name) for v in formula.measured for name in v.expression.columns}
        flags = [flag for flag in flags if flag.column in measured] + [
            _gaps(schema, weights, j)
            for j in formula.compared(columns)
            if weights[j][-1] and j not in categories.values()
        ]
        self._fixed = list(self._summands(formula))
        self._flags: list[_Draft] = [((Coded(flag, 1),), ()) for flag in flags]
        self._random = list(map(self._effects, formula.random))

    def _derived(
        self, variables: tuple[int, ...], levels: DerivedLevels | None, baseline: str | None
    ) -> Factor:
        assert levels
        components = [self._formula.variables[at].component(self._columns) for at in variables]
        name, labels = self._formula.name_of(variables), levels.labels(components)
        factor = Factor.of_levels(name, -1, labels, levels.weights, baseline)
        return replace(factor, derive=partial(levels.codes, components))

    def _summands(self, formula: Formula) -> Iterator[list[_Draft]]:
        variables, labels = formula.variables, [variable.labels for variable in formula.variables]
        for term, left_out in zip(formula.terms, _baselines(formula, self._factors)):
            coded = {
                at: Coded(self._factors[at], int(left_out[at]))
                for at in term
                if at in self._factors
            }
            choices = [
                [(at, j) for j in _used(len(labels[at]), left_out.get(at))]
                for at in term
                if at not in coded
            ]
            drafts = []
            for product in itertools.islice(itertools.product(*choices), MAX_PRODUCTS + 1):
                parts = {at: labels[at][j] for at, j in product} | coded
                numbers = tuple((variables[at], j) for at, j in product)
                drafts.append((tuple(parts[at] for at in term), numbers))
            yield drafts

    def _effects(self, effects: RandomEffects) -> list[_Draft]:
        groups = (
            self._derived(effects.groups, effects.levels, None)
            if effects.levels
            else self._factors[effects.groups[0]]
        )
        inner = replace(self._formula, intercept=effects.intercept, terms=effects.terms)
        drafts = [((), ())] * effects.intercept + [
            d for term in self._summands(inner) for d in term
        ]
        coded = Coded(replace(groups, is_random=True), 0)
        return [((*parts, coded), product) for parts, product in drafts]

    def drafts(self) -> list[list[_Draft]]:
        return [*self._fixed, self._flags, *self._random]

    def smoothed(self) -> Iterator[Product]:
        for smooth in self._formula.smooths:
            for at in *smooth.margins, smooth.by:
                if at is not None and at not in self._factors:
                    yield self._number(at)

    def _number(self, at: int) -> Product:
        return ((self._formula.variables[at], 0),)

    def _sources(self, variables: Sequence[int | None]) -> tuple[str, ...]:
        used = (self._formula.variables[at] for at in variables if at is not None)
        return tuple(
            dict.fromkeys(name for variable in used for name in variable.expression.columns)
        )

    def predictor(
        self, pieces: list[tuple[Piece, ...]], place: dict[Product, int], first: int
    ) -> Predictor:
        """`pieces` are the `drafts`, with their places."""
        formula, smooths, count = self._formula, [], len(self._fixed)
        terms = [
            Term(formula.name_of(term), self._sources(term), own)
            for term, own in zip(formula.terms, pieces)
        ]
        terms += map(_flag_term, pieces[count])
        for smooth in formula.smooths:
            smooths.append(self._smooth(smooth, place, first))
            first += smooths[-1].width
        random = []
        for effects, own in zip(formula.random, pieces[count + 1 :]):
            sources = self._sources(sum(effects.terms, effects.groups))
            random.append(RandomTerm(own[0].coded[-1].factor, sources, own))
        return Predictor(formula.intercept, tuple(terms), tuple(smooths), tuple(random))

    def _smooth(self, smooth: Smooth, place: dict[Product, int], first: int) -> SmoothTerm:
        products = tuple(place[self._number(at)] for at in smooth.margins)
        term = SmoothTerm(
            smooth.name,
            self._sources((*smooth.margins, smooth.by)),
            smooth.splines,
            products,
            first,
        )
        if smooth.by is None:
            return term
        if smooth.by in self._factors:
            return replace(term, levels=Coded(self._factors[smooth.by], 0))
        return replace(term, times=place[self._number(smooth.by)])


def _baselines(formula: Formula, categories: Collection[int]) -> Iterator[dict[int, bool]]:
    """For each term's categories and comparisons: whether the baseline is left out.

    By R's rule it is, where the model already has the term without that variable. A comparison
    also stays one column where a later category will span that term, which is the same model.
    """
    every = list(formula.margins(categories))
    promised = {margin for margins in every for at, margin in margins.items() if at in categories}
    spanned: set[frozenset[int]] = {frozenset()} if formula.intercept else set()
    for term, margins in zip(formula.terms, every):
        left_out = {
            at: margin in spanned or (at not in categories and margin in promised)
            for at, margin in margins.items()
        }
        yield left_out
        spanned |= {frozenset(term), *(margins[at] for at in margins if not left_out[at])}


def _used(width: int, left_out: bool | None) -> range:
    """A basis gives all its columns. A comparison gives itself, or else both of its levels."""
    if left_out is None:
        return range(width)
    return range(1) if left_out else range(1, width)


def _gaps(schema: Schema, weights: Sequence[Array], j: int) -> Factor:
    """The flag of a missing label, which makes its comparisons missing numbers."""
    state_of_code = np.zeros(len(schema.levels[j]) + 2, np.int32)
    state_of_code[MISSING] = 1
    flag = Factor.of_gaps(schema.categorical[j], j, weights[j][-1] / weights[j].sum())
    return replace(flag, state_of_code=state_of_code)


def _factor(schema: Schema, weights: Sequence[Array], j: int, baseline: str | None) -> Factor:
    return Factor.of_levels(schema.categorical[j], j, schema.levels[j], weights[j], baseline)
