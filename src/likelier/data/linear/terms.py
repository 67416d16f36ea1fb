"""The terms of a linear model, and how a block of a table becomes a block of its design."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Block
from likelier.data.filling import MAX_COLUMNS, Filler
from likelier.data.linear.coding import Factor, Key, indicator_matrix, name_of
from likelier.data.linear.design import Design
from likelier.data.linear.formula import Columns, Formula
from likelier.data.linear.plan import Plan
from likelier.data.moments import Moments
from likelier.data.schema import Schema
from likelier.data.spread import Spread
from likelier.data.training import Training, check_scales
from likelier.errors import DataError

# A product with an uncentred column loses this factor of its accuracy.
_FAR_FROM_ZERO = 1e3


@dataclass(frozen=True, eq=False)
class Terms:
    """A model's coefficients are in term order: the intercept, and then `names`.

    Solvers see centred numbers, so their intercept is the score at `centre`.
    """

    schema: Schema
    formula: Formula | None
    intercept: bool
    level_weights: tuple[Array, ...]
    missing_shares: Array
    """For each numeric column. One that ever lacked a value has an indicator term."""
    spread: Spread
    """Of the numbers that the terms use."""
    filler: Filler | None = None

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
            spread = blocks.reduce(lambda block: Spread.of(block.numbers, block.weight))
            check_scales(spread, [":".join(names) for names in terms.plan.numbers] + ["formula"])
            terms = replace(terms, spread=spread)
        if spread.absent.any():
            terms = replace(terms, filler=Filler.fit(blocks, spread, training.weight))
        return terms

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
    def _plain(self) -> bool:
        """Whether the terms are just the numeric columns, which needs no plan."""
        return not (self.formula or self.schema.categorical or self.missing_shares.any())

    @cached_property
    def _arrangement(self) -> tuple[Index, Index]:
        return self.plan.arrangement()

    @cached_property
    def columns(self) -> Index:
        """Each coefficient's column of the design."""
        if self._plain:
            return np.arange(1 + len(self.schema.numeric))
        columns, order = self._arrangement
        return np.concatenate([[0], columns[order]])

    @cached_property
    def keys(self) -> list[Key]:
        keys = self.plan.keys()
        return [keys[at] for at in self._arrangement[1]]

    @property
    def names(self) -> list[str]:
        return list(self.schema.numeric) if self._plain else [name_of(key) for key in self.keys]

    @cached_property
    def n_numbers(self) -> int:
        return len(self.plan.numbers) if self.formula else len(self.schema.numeric)

    @cached_property
    def width(self) -> int:
        return 1 + self.n_numbers + (0 if self._plain else sum(t.width for t in self.plan.coded))

    @property
    def n_dense(self) -> int:
        return 0 if self.schema.sparse else self.n_numbers

    @cached_property
    def _dense_centre(self) -> Array:
        return self.spread.mean[: self.n_dense] if self.intercept else np.zeros(self.n_dense)

    def with_filler(self, gram: Array | None, weight: float) -> Self:
        """Ready for missing numbers, though training had none. `gram` is of [1, dense numbers]."""
        if self.filler is not None:
            return self
        covariance = None
        if gram is not None and gram[0, 0] and 1 < self.n_dense <= MAX_COLUMNS:
            covariance = np.diag(self.spread.sd**2)
            dense = Moments.from_gram(gram, self._dense_centre).covariance
            covariance[: self.n_dense, : self.n_dense] = dense
        ready = copy(self)
        object.__setattr__(ready, "filler", Filler(weight, self.spread.mean, covariance))
        return ready

    @cached_property
    def centre(self) -> Array:
        """What solvers see subtracted from each term, in term order."""
        return self.in_term_order(self._dense_centre, 0.0)

    def in_term_order(self, of_numbers: Array, otherwise: float) -> Array:
        by_column = np.full(self.width, float(otherwise))
        by_column[1 : 1 + len(of_numbers)] = of_numbers
        return by_column[self.columns]

    @cached_property
    def indicators(self) -> Mask:
        """Which terms are 0 or 1 by construction."""
        coded = () if self._plain else self.plan.coded
        widths = [1 + self.n_numbers, *(term.width for term in coded)]
        return np.repeat([False, *(term.times is None for term in coded)], widths)[self.columns]

    @cached_property
    def _far(self) -> bool:
        sd = self.spread.sd[: len(self._dense_centre)]
        return bool(((np.abs(self._dense_centre) > _FAR_FROM_ZERO * sd) & (sd > 0)).any())

    def expand(self, coef: Array) -> Array:
        """Every design column's coefficient, averaged states too. Terms are the last axis."""
        return coef if self._plain else (self._expansion @ coef.T).T

    @cached_property
    def _expansion(self) -> Any:
        parts = [
            scipy.sparse.eye_array(1 + self.n_numbers),
            *(t.expansion() for t in self.plan.coded),
        ]
        order = np.concatenate([[0], 1 + self._arrangement[1]])
        return scipy.sparse.csc_array(scipy.sparse.block_diag(parts))[:, order]

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.schema)

    @cached_property
    def _compares_labels(self) -> bool:
        """If so, a missing label makes a missing number, even in a complete block."""
        return bool(self.formula and self.formula.compared(self._columns))

    def with_products(self, block: Block) -> Block:
        """The block, with the numbers that the terms use in place of the table's."""
        return replace(block, numbers=self._numbers(block))

    def _numbers(self, block: Block) -> Any:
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
        numbers, roles, centre = self._numbers(block), block.roles, self._dense_centre
        if self.filler is not None and (not block.complete or self._compares_labels):
            numbers = self.filler.fill(numbers)
        coded = None
        if not self._plain and self.plan.coded:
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
