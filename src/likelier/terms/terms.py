"""The terms of a linear model, and how a block of a table becomes a block of its design."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Mask, Matrix, Sparse
from likelier.data.block import Block
from likelier.data.column_moments import ColumnMoments
from likelier.data.imputer import MAX_COLUMNS, Imputer, LevelledRows
from likelier.data.moments import Moments
from likelier.data.schema import Schema
from likelier.data.training import Training, check_scales
from likelier.engine.local import LocalSource
from likelier.errors import DataError
from likelier.terms.coding import (
    Coded,
    CodedTerm,
    Factor,
    Key,
    indicator_matrix,
    name_of,
    with_averages,
)
from likelier.terms.design import Design
from likelier.terms.formula import Formula
from likelier.terms.plan import Plan
from likelier.terms.smooth import SmoothTerm, smooth_matrix
from likelier.terms.splines import ORDER
from likelier.terms.term import Predictor, RandomTerm, Term
from likelier.terms.variable import Columns, Variable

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
    others: Mapping[str, Formula] = field(default_factory=dict)
    """The formulas of the outcome's other parameters, by name."""

    @classmethod
    def learn(
        cls, training: Training, formula: Formula | None, intercept: bool, **others: Formula
    ) -> Self:
        schema, blocks, spread = training.schema, training.blocks, training.spread
        if others and not formula:
            formula = Formula.read(
                "~ .", [n for n in schema.features if n in schema.numeric + schema.categorical]
            )
        if formula:
            if schema.sparse:
                raise DataError("A formula needs named columns, which a sparse matrix lacks.")
            intercept, columns = intercept and formula.intercept, Columns(schema)
            formula = replace(formula, intercept=intercept).learn(blocks, columns)
            others = {name: other.learn(blocks, columns) for name, other in others.items()}
        shares = spread.absent / training.weight
        terms = cls(
            schema, formula, intercept, training.level_weights, shares, spread, None, others
        )
        if formula:
            spread = blocks.reduce(terms._spread_of)
            check_scales(spread, terms.number_names)
            terms = terms.changed(spread=spread)
        if spread.absent.any():
            imputer = Imputer.fit(blocks.derive(terms._levelled), spread, training.weight)
            terms = terms.with_imputer(imputer)
        return terms

    def changed(self, **changes: object) -> Self:
        """Unlike `replace`, this keeps the plan, which is slow to make for many levels."""
        changed = copy(self)
        changed.__dict__.update(changes)
        return changed

    # What the columns are

    @property
    def _formulas(self) -> list[Formula]:
        return [self.formula, *self.others.values()] if self.formula else []

    @cached_property
    def plan(self) -> Plan:
        flags = [
            Factor.of_gaps(self.schema.numeric[j], j, self.missing_shares[j])
            for j in self.missing_shares.nonzero()[0].tolist()
        ]
        if self.formula:
            return Plan.of_formulas(self._formulas, self.schema, self.level_weights, flags)
        return Plan.of_columns(self.schema, self.level_weights, flags, self.intercept)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the terms are just the numeric columns, which needs no plan."""
        return not (self.formula or self.schema.categorical or self.missing_shares.any())

    @property
    def is_penalised(self) -> bool:
        """Whether there are smooths or random effects."""
        return any(formula.smooths or formula.random for formula in self._formulas)

    @property
    def random(self) -> list[RandomTerm]:
        return (
            [term for each in self.plan.predictors for term in each.random]
            if self.is_penalised
            else []
        )

    @property
    def mean(self) -> Predictor:
        """The first predictor. With several classes, each has these terms."""
        return self.plan.predictors[0]

    def predictor_of(self, parameter: str) -> Predictor:
        """One of the outcome's further parameters. Without a formula it has only an intercept."""
        if parameter not in self.others:
            return Predictor(True, ())
        return self.plan.predictors[1 + list(self.others).index(parameter)]

    @property
    def members(self) -> tuple[Term, ...]:
        return self.mean.terms

    @cached_property
    def columns(self) -> Index:
        """The design columns that are reported: the intercept's, and then those of `names`."""
        return np.arange(1 + len(self.schema.numeric)) if self.is_plain else self.mean.columns

    @cached_property
    def named_columns(self) -> Index:
        """`columns`, and then every other that is not for an unknown level."""
        if not (self.is_penalised or self.others):
            return self.columns
        every = [part for p in self.plan.predictors for part in (p.columns, p.penalised)]
        further = self.mask(np.concatenate(every)) & ~self.mask(self.columns)
        return np.append(self.columns, np.flatnonzero(further))

    @property
    def keys(self) -> list[Key]:
        return self.mean.keys

    @property
    def names(self) -> list[str]:
        return list(self.schema.numeric) if self.is_plain else list(map(name_of, self.keys))

    def names_of(self, columns: Index) -> list[str]:
        """In the user's order."""
        chosen, names = self.mask(columns), ["Intercept"] * (0 in columns)
        if self.is_plain:
            return names + [self.schema.numeric[at] for at in np.flatnonzero(chosen[1:])]
        for predictor in self.plan.predictors:
            keys = predictor.keys
            names += [name_of(keys[at]) for at in np.flatnonzero(chosen[predictor.columns[1:]])]
        return list(dict.fromkeys(names))

    @cached_property
    def n_numbers(self) -> int:
        return self.plan.n_numbers if self.formula else len(self.schema.numeric)

    @property
    def number_names(self) -> list[str]:
        """Of the numbers that the terms use."""
        if not self.formula:
            return list(self.schema.numeric)
        return [":".join(v.labels[j] for v, j in product) for product in self.plan.products]

    @cached_property
    def based_variables(self) -> tuple[Variable, ...]:
        """Those that have a basis, such as `bs(x)`."""
        products = self.plan.products if self.formula else ()
        return tuple(dict.fromkeys(v for product in products for v, _ in product if v.basis))

    @cached_property
    def factors(self) -> list[Factor]:
        """The categories, leaving out the flags of missing cells."""
        if self.is_plain:
            return []
        coded = [each for term in self.plan.coded for each in term.coded]
        coded += [smooth.levels for smooth in self.plan.smooths if smooth.levels]
        return list({c.factor.name: c.factor for c in coded if not c.factor.is_flag}.values())

    @property
    def gap_names(self) -> list[str]:
        """The numbers and categories that had empty cells in training."""
        numbers = [name for name, gaps in zip(self.number_names, self.spread.absent) if gaps]
        return numbers + [factor.name for factor in self.factors if factor.has_missing_level]

    @property
    def _sparse_terms(self) -> tuple[CodedTerm | SmoothTerm, ...]:
        return () if self.is_plain else (*self.plan.coded, *self.plan.smooths)

    @cached_property
    def width(self) -> int:
        return 1 + self.n_numbers + sum(term.width for term in self._sparse_terms)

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
        terms = self._sparse_terms
        pure = [isinstance(term, CodedTerm) and term.times is None for term in terms]
        return np.repeat([False, *pure], [1 + self.n_numbers, *(term.width for term in terms)])

    def by_column(self, of_numbers: Array, otherwise: float) -> Array:
        values = np.full(self.width, float(otherwise))
        values[1 : 1 + min(len(of_numbers), self.n_numbers)] = of_numbers[: self.n_numbers]
        return values

    def mask(self, columns: Index) -> Mask:
        mask = np.zeros(self.width, bool)
        mask[columns] = True
        return mask

    # Coefficients, with design columns as their last axis

    def reported(self, coef: Array, columns: Index | None = None) -> Array:
        """As users see them: in their order, and with the intercept at zero, not at the centre."""
        shown = coef[..., self.columns if columns is None else columns]
        shown[..., 0] -= coef @ self.centre
        return shown

    def with_averages(self, coef: Array) -> Array:
        """With the coefficients of unknown levels filled in."""
        return coef if self.is_plain else with_averages(self._sparse_terms, coef)

    def averages(self) -> Sparse:
        """The matrix that does what `with_averages` does."""
        parts = [
            scipy.sparse.eye_array(1 + self.n_numbers),
            *(t.averages() for t in self._sparse_terms),
        ]
        return scipy.sparse.block_diag(parts, "csr")

    # Missing numbers

    @cached_property
    def groupings(self) -> tuple[CodedTerm, ...]:
        """The model's combinations of categories, on which a missing number's mean depends."""
        coded = () if self.is_plain else self.plan.coded
        kept = ([c.factor for c in t.coded if not c.factor.is_flag] for t in coded)
        grids = ([Coded(replace(factor, is_random=False), 0) for factor in each] for each in kept)
        distinct = {frozenset(c.factor.name for c in grid): grid for grid in grids if grid}
        terms = (CodedTerm(tuple(grid)) for grid in distinct.values())
        return tuple(t for t in terms if t.width * len(self.spread.mean) <= _MOST_EFFECTS)

    def _every_level(self, block: Block) -> Sparse:
        return indicator_matrix(self.groupings, block, block.numbers)

    def with_imputer(self, imputer: Imputer) -> Self:
        if imputer.effects is not None:
            imputer = replace(imputer, effects=with_averages(self.groupings, imputer.effects.T).T)
        return self.changed(imputer=imputer)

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
        rows = (LocalSource.over([sample]) if sample else blocks).derive(self._levelled)
        sums = rows.reduce(lambda block: (*block.sums(), block.level_sums()))
        return self.with_imputer(Imputer.of_sums(training.weight, *sums))

    def _levelled(self, block: Block) -> LevelledRows:
        indicators = self._every_level(block) if self.groupings else None
        return LevelledRows(block.rows, self._numbers(block), block.weight, indicators)

    # Rows

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.schema)

    @cached_property
    def _compares_labels(self) -> bool:
        """If so, a missing label makes a missing number, even in a complete block."""
        return any(formula.compared(self._columns) for formula in self._formulas)

    @cached_property
    def _far(self) -> bool:
        sd, centre = self.spread.sd[: self.n_dense], self.centre[1 : 1 + self.n_dense]
        return bool(((np.abs(centre) > _FAR_FROM_ZERO * sd) & (sd > 0)).any())

    def _spread_of(self, block: Block) -> ColumnMoments:
        return ColumnMoments.of(self._numbers(block), block.weight)

    def with_products(self, block: Block) -> Block:
        """The block, with the numbers that the terms use in place of the table's."""
        return replace(block, numbers=self._numbers(block))

    def _numbers(self, block: Block) -> Matrix:
        if not self.formula:
            return block.numbers
        used = dict.fromkeys(variable for product in self.plan.products for variable, _ in product)
        bases = {variable: variable.columns(block, self._columns) for variable in used}
        numbers = np.empty((len(block), len(self.plan.products)), order="F")
        for column, ((first, j), *rest) in zip(numbers.T, self.plan.products):
            column[:] = bases[first][j]
            for variable, j in rest:
                column *= bases[variable][j]
        return numbers

    def may_lack_numbers(self, block: Block) -> bool:
        return not (self.schema.sparse or (block.complete and not self._compares_labels))

    def may_lack_cells(self, block: Block) -> bool:
        """A quick test: if it fails, no row has an empty cell or a new level."""
        if self.may_lack_numbers(block) or any(factor.derive for factor in self.factors):
            return True
        return bool(block.codes.size and block.codes.min() < 0)

    def filled(self, block: Block, numbers: Matrix) -> Matrix:
        if self.imputer is None or not self.may_lack_numbers(block):
            return numbers
        return self.imputer.fill(numbers, partial(self._every_level, block))

    def design(self, block: Block) -> Design:
        numbers = self.filled(block, self._numbers(block))
        centre = self.centre[1 : 1 + self.n_dense]
        coded = None
        if not self.is_plain and self.plan.coded:
            coded = indicator_matrix(self.plan.coded, block, numbers)
        runs = 0
        if self.formula and self.plan.smooths:
            curves = smooth_matrix(self.plan.smooths, block, numbers)
            runs = int(curves.indptr[1]) // ORDER
            coded = curves if coded is None else scipy.sparse.hstack([coded, curves], format="csr")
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
        return Design(block.rows, self._roles(block), block.name_row, dense, coded, centre, runs)

    def intercept_design(self, block: Block) -> Design:
        """For a pass that needs only the rows' targets and weights."""
        nothing = np.empty((len(block), 0))
        return Design(block.rows, self._roles(block), block.name_row, nothing, None, np.empty(0))

    def _roles(self, block: Block) -> dict[str, Array]:
        response = self.formula and self.formula.response
        if not response or response.is_column or "y" not in block.roles:
            return block.roles
        values = response.evaluate({response.expression.columns[0]: block.target}, block)
        return block.roles | {"y": values}
