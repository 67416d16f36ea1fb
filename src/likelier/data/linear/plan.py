"""Which terms a linear model has: one a column, or those that its formula spells out."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from likelier.arrays import Array
from likelier.data.linear.coding import Coded, CodedTerm, Factor, Key
from likelier.data.linear.formula import Formula
from likelier.data.names import Matcher
from likelier.data.schema import Schema
from likelier.errors import DataError

MAX_TERMS = 5_000_000
MAX_PRODUCTS = 10_000

Product = tuple[tuple[int, int], ...]
"""Numbers that multiply: each is a variable of the formula, and a column of its basis."""


@dataclass(frozen=True, slots=True, eq=False)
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
        return cls([(name,) for name in schema.numeric], terms, ranks + [len(rank)] * len(flags))

    @classmethod
    def of_formula(
        cls, formula: Formula, schema: Schema, weights: Sequence[Array], flags: list[Factor]
    ) -> Self:
        categorical = Matcher(schema.categorical)
        factors = {
            at: _factor(schema, weights, j, variable.baseline)
            for at, variable in enumerate(formula.variables)
            if variable.is_column
            and variable.text not in schema.numeric
            and (j := categorical.find(variable.text)) is not None
        }
        labels = [variable.labels for variable in formula.variables]
        dense: dict[Product, int] = {}
        mixed: list[tuple[tuple[Coded | str, ...], Product, int]] = []
        spanned: set[frozenset[int]] = {frozenset()} if formula.intercept else set()
        for rank, term in enumerate(formula.terms):
            # R's rule: a baseline is left out where the model already has the term without it.
            coded = {
                at: Coded(factors[at], int(frozenset(term) - {at} in spanned))
                for at in term
                if at in factors
            }
            spanned |= {frozenset(term), *(frozenset(term) - {at} for at in coded)}
            choices = [[(at, j) for j in range(len(labels[at]))] for at in term if at not in coded]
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
            [*dense.values(), *(rank for *_, rank in mixed), *[len(formula.terms)] * len(flags)],
            tuple(products),
        )

    def keys(self) -> list[Key]:
        """Every term, in the order of the design's columns."""
        keys: list[Key] = [tuple((name, None) for name in names) for names in self.numbers]
        return keys + [key for term in self.coded for key in term.keys()]  # noqa: SIM118

    def arrangement(self) -> tuple[Array, Array]:
        """The design column of each of `keys`, and the order in which the user sees them."""
        columns, first = [np.arange(1, 1 + len(self.numbers))], 1 + len(self.numbers)
        for term in self.coded:
            columns.append(first + term.named_columns())
            first += term.width
        counts = [1] * len(self.numbers) + [len(named) for named in columns[1:]]
        ranks = np.array(self.ranks, dtype=int).repeat(counts)
        return np.concatenate(columns), ranks.argsort(kind="stable")


def _factor(schema: Schema, weights: Sequence[Array], j: int, baseline: str | None) -> Factor:
    return Factor.of_levels(schema.categorical[j], j, schema.levels[j], weights[j], baseline)
