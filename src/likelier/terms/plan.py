"""Which terms a linear model has: one a column, or those that its formula spells out."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.cells import MISSING
from likelier.data.schema import Schema
from likelier.errors import DataError
from likelier.terms.coding import Coded, CodedTerm, Factor, Key, Piece
from likelier.terms.formula import Columns, Formula

MAX_TERMS = 5_000_000
MAX_PRODUCTS = 10_000

Product = tuple[tuple[int, int], ...]
"""Numbers that multiply: each is a variable of the formula, and a column of its basis."""


@dataclass(frozen=True, eq=False)
class Plan:
    numbers: Sequence[tuple[str, ...]]
    """The numbers that are terms by themselves, each as the names that it multiplies."""
    coded: tuple[CodedTerm, ...]
    ranks: Sequence[int]
    """Where each of `numbers`, and then each of `coded`, stands in the user's order."""
    products: tuple[Product, ...] = ()
    """For a formula: how to compute `numbers`, and then those that only multiply coded terms."""

    def __post_init__(self) -> None:
        if len(self.numbers) + sum(term.width for term in self.coded) > MAX_TERMS:
            raise DataError(
                f"The model would have over {MAX_TERMS:,} terms. Group rare levels, or leave out "
                "an interaction."
            )

    @classmethod
    def of_columns(
        cls, schema: Schema, weights: Sequence[Array], flags: list[Factor], intercept: bool
    ) -> Self:
        factors = [_factor(schema, weights, j, None) for j in range(len(schema.categorical))]
        coded = [Coded(factor, int(intercept or j > 0)) for j, factor in enumerate(factors)]
        coded += [Coded(flag, 1) for flag in flags]
        rank = {name: at for at, name in enumerate(schema.features)}
        ranks = [rank[name] for name in schema.numeric + schema.categorical]
        terms = tuple(CodedTerm((each,)) for each in coded)
        return cls(
            [(name,) for name in schema.numeric],
            terms,
            [*ranks, *range(len(rank), len(rank) + len(flags))],
        )

    @classmethod
    def of_formula(
        cls, formula: Formula, schema: Schema, weights: Sequence[Array], flags: list[Factor]
    ) -> Self:
        columns = Columns(schema)
        categories = formula.categories(columns)
        factors = {
            at: _factor(schema, weights, j, formula.variables[at].baseline)
            for at, j in categories.items()
        }
        flags = flags + [
            _gaps(schema, weights, j)
            for j in formula.compared(columns)
            if weights[j][-1] and j not in categories.values()
        ]
        labels = [variable.labels for variable in formula.variables]
        dense: dict[Product, int] = {}
        mixed: list[tuple[tuple[Coded | str, ...], Product, int]] = []
        for rank, (term, left_out) in enumerate(zip(formula.terms, _baselines(formula, factors))):
            coded = {at: Coded(factors[at], int(left_out[at])) for at in term if at in factors}
            choices = [
                [(at, j) for j in _used(len(labels[at]), left_out.get(at))]
                for at in term
                if at not in coded
            ]
            for product in itertools.islice(itertools.product(*choices), MAX_PRODUCTS + 1):
                if coded:
                    parts = {at: labels[at][j] for at, j in product} | coded
                    mixed.append((tuple(parts[at] for at in term), product, rank))
                else:
                    dense[product] = rank
            if len(dense) + len(mixed) > MAX_PRODUCTS:
                raise DataError(f"The formula has over {MAX_PRODUCTS:,} products. Write out fewer.")
        products = dict.fromkeys([*dense, *(product for _, product, _ in mixed if product)])
        place = {product: at for at, product in enumerate(products)}
        terms = [CodedTerm(parts, place.get(product)) for parts, product, _ in mixed]
        return cls(
            [tuple(labels[at][j] for at, j in product) for product in dense],
            (*terms, *(CodedTerm((Coded(flag, 1),)) for flag in flags)),
            [
                *dense.values(),
                *(rank for *_, rank in mixed),
                *range(len(formula.terms), len(formula.terms) + len(flags)),
            ],
            tuple(products),
        )

    @cached_property
    def pieces(self) -> list[Piece]:
        """Each of `numbers`, and then each of `coded`, with its place in the design."""
        pieces = [Piece(names, (), at + 1, at) for at, names in enumerate(self.numbers)]
        first = 1 + len(pieces)
        for term in self.coded:
            names = tuple(part for part in term.parts if isinstance(part, str))
            pieces.append(Piece(names, tuple(term.coded), first, term.times))
            first += term.width
        return pieces

    def keys(self) -> list[Key]:
        """Every coefficient's, in the order of the design's columns."""
        keys: list[Key] = [tuple((name, None) for name in names) for names in self.numbers]
        return keys + [key for term in self.coded for key in term.keys()]  # noqa: SIM118

    def arrangement(self) -> tuple[Index, Index]:
        """The design column of each of `keys`, and the order in which the user sees them."""
        coded = [piece.columns for piece in self.pieces[len(self.numbers) :]]
        counts = [1] * len(self.numbers) + list(map(len, coded))
        ranks = np.array(self.ranks, dtype=int).repeat(counts)
        return np.concatenate([np.arange(1, 1 + len(self.numbers)), *coded]), ranks.argsort(
            kind="stable"
        )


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
