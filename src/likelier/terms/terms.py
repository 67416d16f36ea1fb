"""The terms of a linear model, and how a block of a table becomes a block of its design."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Self

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Mask, Matrix, Sparse
from likelier.data.block import Block
from likelier.data.column_moments import ColumnMoments
from likelier.data.imputer import MAX_COLUMNS, Imputer, LevelSums
from likelier.data.moments import Moments
from likelier.data.schema import Schema
from likelier.data.training import Training, check_scales
from likelier.errors import DataError
from likelier.terms.coding import CodedTerm, Factor, Key, indicator_matrix, name_of, with_averages
from likelier.terms.design import Design
from likelier.terms.formula import Columns, Formula
from likelier.terms.plan import Plan
from likelier.terms.term import Term

_FAR_FROM_ZERO = 1e3
"""In sds. A product with an uncentred column loses this factor of its accuracy."""
_IMPUTER_ROWS = 16_384
"""The sample from which a table with no gaps learns how to fill one."""
_MOST_EFFECTS = 2**24
"""Levels × numbers, past which a category's effects would outweigh the model itself."""


@dataclass(frozen=True, eq=False)
class Terms:
    """The design's columns are the intercept, the numbers less their `centre`, and the indicators.

    Each category also has a column for an unknown level, whose coefficient is the levels' average.
    """

    schema: Schema
    formula: Formula | None
    intercept: bool
    level_weights: tuple[Array, ...]
    missing_shares: Array
    """For each numeric column. One that ever lacked a value has an indicator term."""
    spread: ColumnMoments
    """Of the numbers that the terms use."""
    imputer: Imputer | None = None

    @classmethod
    def learn(cls, training: Training, formula: Formula | None, intercept: bool) -> Self:
        schema, blocks, spread = training.schema, training.blocks, training.spread
        if formula:
            if schema.sparse:
                raise DataError("A formula needs named columns, which a sparse matrix lacks.")
            intercept = intercept and formula.intercept
            formula = replace(formula, intercept=intercept).learn(blocks, Columns(schema))
        shares = spread.absent / training.weight
        terms = cls(schema, formula, intercept, training.level_weights, shares, spread)
        if formula:
            blocks = blocks.derive(terms.with_products)
            spread = blocks.reduce(lambda block: ColumnMoments.of(block.numbers, block.weight))
            check_scales(spread, [":".join(names) for names in terms.plan.numbers] + ["formula"])
            terms = replace(terms, spread=spread)
        if spread.absent.any():
            levels = terms._every_level if terms.groupings else None
            terms = terms.with_imputer(Imputer.fit(blocks, spread, training.weight, levels))
        return terms

    # What the columns are

    @cached_property
    def plan(self) -> Plan:
        flags = [
            Factor.of_gaps(self.schema.numeric[j], j, self.missing_shares[j])
            for j in self.missing_shares.nonzero()[0].tolist()
        ]
        if self.formula:
            return Plan.of_formula(self.formula, self.schema, self.level_weights, flags)
        return Plan.of_columns(self.schema, self.level_weights, flags, self.intercept)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the terms are just the numeric columns, which needs no plan."""
        return not (self.formula or self.schema.categorical or self.missing_shares.any())

    @cached_property
    def members(self) -> list[Term]:
        """In the user's order."""
        ranked = sorted(zip(self.plan.ranks, self.plan.pieces), key=lambda pair: pair[0])
        members, written = [], self.formula.terms if self.formula else ()
        for rank, group in groupby(ranked, key=lambda pair: pair[0]):
            pieces = tuple(piece for _, piece in group)
            sources = pieces[0].numbers + tuple(c.factor.name for c in pieces[0].coded)
            name = sources[0] + "[missing]" * pieces[0].is_flag
            if self.formula and rank < len(written):
                variables = [self.formula.variables[at] for at in written[rank]]
                name = ":".join(variable.text for variable in variables)
                sources = tuple(dict.fromkeys(n for v in variables for n in v.expression.columns))
            members.append(Term(name, sources, pieces))
        return members

    @cached_property
    def _arrangement(self) -> tuple[Index, Index]:
        return self.plan.arrangement()

    @cached_property
    def columns(self) -> Index:
        """The design columns that are reported: the intercept's, and then those of `names`."""
        if self.is_plain:
            return np.arange(1 + len(self.schema.numeric))
        columns, order = self._arrangement
        return np.concatenate([[0], columns[order]])

    @cached_property
    def keys(self) -> list[Key]:
        keys = self.plan.keys()
        return [keys[at] for at in self._arrangement[1]]

    @property
    def names(self) -> list[str]:
        return list(self.schema.numeric) if self.is_plain else [name_of(key) for key in self.keys]

    def names_of(self, columns: Index) -> list[str]:
        """In the user's order."""
        names = ["Intercept", *self.names]
        return [names[at] for at in np.flatnonzero(self.mask(columns)[self.columns])]

    @cached_property
    def n_numbers(self) -> int:
        return len(self.plan.numbers) if self.formula else len(self.schema.numeric)

    @cached_property
    def width(self) -> int:
        return 1 + self.n_numbers + (0 if self.is_plain else sum(t.width for t in self.plan.coded))

    @property
    def n_dense(self) -> int:
        return 0 if self.schema.sparse else self.n_numbers

    @cached_property
    def centre(self) -> Array:
        """What the design subtracts from each of its columns."""
        return self.by_column(self.spread.mean[: self.n_dense * self.intercept], 0.0)

    @cached_property
    def indicators(self) -> Mask:
        """Which columns are 0 or 1 by construction."""
        coded = () if self.is_plain else self.plan.coded
        widths = [1 + self.n_numbers, *(term.width for term in coded)]
        return np.repeat([False, *(term.times is None for term in coded)], widths)

    def by_column(self, of_numbers: Array, otherwise: float) -> Array:
        values = np.full(self.width, float(otherwise))
        values[1 : 1 + min(len(of_numbers), self.n_numbers)] = of_numbers[: self.n_numbers]
        return values

    def mask(self, columns: Index) -> Mask:
        mask = np.zeros(self.width, bool)
        mask[columns] = True
        return mask

    # Coefficients, with design columns as their last axis

    def reported(self, coef: Array) -> Array:
        """As users see them: in their order, and with the intercept at zero, not at the centre."""
        shown = coef[..., self.columns]
        shown[..., 0] -= coef @ self.centre
        return shown

    def with_averages(self, coef: Array) -> Array:
        """With the coefficients of unknown levels filled in."""
        return coef if self.is_plain else with_averages(self.plan.coded, coef)

    # Missing numbers

    @cached_property
    def groupings(self) -> tuple[CodedTerm, ...]:
        """The model's combinations of categories, on which a missing number's mean depends."""
        coded = () if self.is_plain else self.plan.coded
        grids = ([c._replace(skipped=0) for c in t.coded if not c.factor.is_flag] for t in coded)
        distinct = {frozenset(c.factor.name for c in grid): grid for grid in grids if grid}
        terms = (CodedTerm(tuple(grid)) for grid in distinct.values())
        return tuple(t for t in terms if t.width * len(self.spread.mean) <= _MOST_EFFECTS)

    def _every_level(self, block: Block) -> Sparse:
        return indicator_matrix(self.groupings, block, block.numbers)

    def with_imputer(self, imputer: Imputer) -> Self:
        if imputer.effects is not None:
            imputer = replace(imputer, effects=with_averages(self.groupings, imputer.effects.T).T)
        ready = copy(self)
        object.__setattr__(ready, "imputer", imputer)
        return ready

    def ready_for_gaps(self, training: Training, gram: Array | None = None) -> Self:
        """With an imputer, though training had no missing number.

        The design's `gram`, or its leading part, may spare a pass.
        """
        count, blocks = len(self.spread.mean), training.blocks
        if self.imputer is not None:
            return self
        if self.schema.sparse or not 0 < count <= MAX_COLUMNS or count + len(self.groupings) < 2:
            return self.with_imputer(Imputer(training.weight, self.spread.mean, None))
        if gram is not None and gram[0, 0] and count == self.n_dense and not self.groupings:
            moments = Moments.from_gram(gram[: count + 1, : count + 1], self.centre[1 : count + 1])
            return self.with_imputer(Imputer(training.weight, self.spread.mean, moments.covariance))
        sample = blocks.subsample(_IMPUTER_ROWS, saving=1)
        sums = self._sums(sample) if sample else blocks.reduce(self._sums)
        return self.with_imputer(Imputer.of_sums(training.weight, *sums))

    def _sums(self, block: Block) -> tuple[Moments, LevelSums | None, Array | None]:
        X, w = self._numbers(block), block.weight
        if not self.groupings:
            return Moments.of(X, w), None, None
        D = self._every_level(block)
        return Moments.of(X, w), LevelSums.of(D, w), D.T @ (X * w[:, None])

    # Rows

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.schema)

    @cached_property
    def _compares_labels(self) -> bool:
        """If so, a missing label makes a missing number, even in a complete block."""
        return bool(self.formula and self.formula.compared(self._columns))

    @cached_property
    def _far(self) -> bool:
        sd, centre = self.spread.sd[: self.n_dense], self.centre[1 : 1 + self.n_dense]
        return bool(((np.abs(centre) > _FAR_FROM_ZERO * sd) & (sd > 0)).any())

    def with_products(self, block: Block) -> Block:
        """The block, with the numbers that the terms use in place of the table's."""
        return replace(block, numbers=self._numbers(block))

    def _numbers(self, block: Block) -> Matrix:
        if not self.formula:
            return block.numbers
        used = sorted({at for product in self.plan.products for at, _ in product})
        bases = {at: self.formula.variables[at].columns(block, self._columns) for at in used}
        numbers = np.ones((len(block), len(self.plan.products)), order="F")
        for column, product in zip(numbers.T, self.plan.products):
            for at, j in product:
                column *= bases[at][j]
        return numbers

    def design(self, block: Block) -> Design:
        numbers, roles, centre = (
            self._numbers(block),
            block.roles,
            self.centre[1 : 1 + self.n_dense],
        )
        if self.imputer is not None and (not block.complete or self._compares_labels):
            numbers = self.imputer.fill(numbers, partial(self._every_level, block))
        coded = None
        if not self.is_plain and self.plan.coded:
            coded = indicator_matrix(self.plan.coded, block, numbers)
        if self.schema.sparse:
            dense = np.empty((len(block), 0))
            coded = (
                numbers if coded is None else scipy.sparse.hstack([numbers, coded], format="csr")
            )
        else:
            dense = numbers if numbers.shape[1] == len(centre) else numbers[:, : len(centre)]
        if self._far:
            dense, centre = dense - centre, np.zeros_like(centre)
        elif dense.dtype != np.float64:
            dense = dense.astype(np.float64)
        if self.formula and self.formula.response and "y" in roles:
            response = self.formula.response
            if not response.is_column:
                values = response.evaluate({response.expression.columns[0]: block.target}, block)
                roles = roles | {"y": values}
        return Design(block.rows, roles, block.name_row, dense, coded, centre)
