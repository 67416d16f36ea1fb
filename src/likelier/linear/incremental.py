"""Least squares batch by batch: what earlier rows left behind is restated in the current terms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from likelier.arrays import Array
from likelier.data.column_moments import ColumnMoments
from likelier.data.imputer import Imputer
from likelier.data.level_sums import LevelSums
from likelier.data.moments import Moments
from likelier.data.training import Training
from likelier.errors import DataError, listing
from likelier.linear.least_squares import reduce_rows
from likelier.linear.scales import Extremes
from likelier.linear.squares import Reduced, ReducedRows
from likelier.linear.training_design import TrainingDesign
from likelier.optimize.curvature import MOST_DENSE
from likelier.optimize.triangles import Triangle
from likelier.outcomes.outcome import Outcome
from likelier.terms.bases import Spline
from likelier.terms.coding import Key, Piece
from likelier.terms.terms import Terms
from likelier.terms.variable import Variable


@dataclass(frozen=True, eq=False)
class Batches:
    """What `partial_fit` keeps of the rows so far."""

    reduced: Reduced
    weight_scale: float
    """What their weights were multiplied by, to reach their effective size."""
    squared_weight: float
    """The sum of the squares of their weights as given."""

    @classmethod
    def of(cls, reduced: Reduced, training: Training) -> Self:
        return cls(reduced, training.weight_scale, training.squared_weight)

    def joined(
        self, earlier: Terms, batch: Training, outcome: Outcome
    ) -> tuple[Training, TrainingDesign]:
        """The batch's rows, with sums that cover the earlier rows too."""
        weight = batch.weight + self.reduced.target.repeats / self.weight_scale
        squares = batch.squared_weight + self.squared_weight
        training = replace(batch, weight=weight, squared_weight=squares).at_effective_size()
        factor = training.weight_scale / self.weight_scale
        terms = extended(replace(earlier, spread=earlier.spread.times(factor)), training)
        require_mergeable(terms)
        rows, before = TrainingDesign.of(training, terms, outcome), self.reduced
        old = before.root
        column, root = _column_finder(old, earlier), np.zeros((len(old), terms.width + 1))
        root[:, terms.columns] = np.transpose([column(key) for key in [(), *terms.keys]])
        moved = earlier.centre[1 : 1 + terms.n_dense] - terms.centre[1 : 1 + terms.n_dense]
        root[:, 1 : 1 + terms.n_dense] += np.outer(root[:, 0], moved)
        root[:, -1] = old[:, -1]
        latest = reduce_rows(rows, precise=True, shift=before.shift)[0]
        root = Triangle.of(np.vstack([root * np.sqrt(factor), latest.root])).upper
        merged, extremes = (
            replace(rows, target=before.target.times(factor).merge(rows.target)),
            None,
        )
        if before.extremes and merged.has_too_few_rows:
            shift = moved if terms.n_dense else 0.0
            low, high = before.extremes.low + shift, before.extremes.high + shift
            extremes = Extremes(low, high).merge(rows.extremes)
        reduced = ReducedRows(root, before.shift, merged.target, extremes)
        return training, replace(
            merged, terms=_with_imputer(terms, root), reduced=reduced, is_whole=False
        )


def extended(earlier: Terms, training: Training) -> Terms:
    """The terms, with a new batch's levels and means."""
    _require_no_derived_levels(earlier)
    shares = earlier.missing_shares + training.spread.absent / training.weight
    schema, weights = training.schema, training.level_weights
    terms = replace(earlier, schema=schema, level_weights=weights, imputer=None)
    products = training.blocks.derive(terms.with_products)
    spread = products.reduce(lambda block: ColumnMoments.of(block.numbers, block.weight))
    return replace(terms, missing_shares=shares, spread=earlier.spread.merge(spread))


def _require_no_derived_levels(terms: Terms) -> None:
    for variable in terms.formula.variables if terms.formula else ():
        if variable.is_derived:
            raise DataError(
                f"The levels of {variable.text} need all the rows at once. Use fit, or add it to "
                "the table as a column."
            )


def require_mergeable(terms: Terms) -> None:
    if terms.is_penalised:
        raise DataError("Smooths and random effects need all the rows at once. Use fit.")
    _require_no_derived_levels(terms)
    if terms.missing_shares.any():
        names = [name for name, share in zip(terms.schema.numeric, terms.missing_shares) if share]
        raise DataError(
            f"Column {listing(names)} has missing numbers (NaN), whose conditional means need all "
            "the rows at once. Use fit, or missing='drop'."
        )
    if terms.spread.absent.any():
        raise DataError(
            "The formula compares a column that has missing cells, whose conditional means need "
            "all the rows at once. Use fit, or missing='drop'."
        )
    for variable in terms.formula.variables if terms.formula else ():
        given = Variable.read(variable.text, variable.is_column).basis
        if isinstance(given, Spline) and None in (
            given.knots,
            given.lower_bound,
            given.upper_bound,
        ):
            raise DataError(
                f"The knots of {variable.text} need all the rows at once. Use fit, or give knots=, "
                "lower_bound= and upper_bound=."
            )
    if len(terms.columns) > MOST_DENSE:
        raise DataError(f"partial_fit allows {MOST_DENSE:,} terms. Use fit on all the rows.")


def _column_finder(root: Array, terms: Terms) -> Callable[[Key], Array]:
    """Gives a term's column of the root, even for a baseline. A new level's is zero."""
    place = dict(zip(map(frozenset, [(), *terms.keys]), terms.columns))
    states = {c.factor.name: c.factor.states for term in terms.plan.coded for c in term.coded}

    @cache
    def raw(key: frozenset[tuple[str, str | None]]) -> Array:
        if key in place:
            return root[:, place[key]] + terms.centre[place[key]] * root[:, 0]
        if all(level is None or level in states[name] for name, level in key):
            for name, level in sorted(key, key=str):
                if level is not None and level == states[name][0]:
                    # A baseline has no column: it is the term without it, less the other levels.
                    rest = key - {(name, level)}
                    return raw(rest) - sum(
                        raw(rest | {(name, other)}) for other in states[name][1:]
                    )
        return np.zeros(len(root))

    return lambda key: root[:, place[cell]] if (cell := frozenset(key)) in place else raw(cell)


def _with_imputer(terms: Terms, root: Array) -> Terms:
    """Where a missing number depends on levels, only the root knows that of every batch."""
    count = terms.n_dense
    if not (terms.groupings and terms.intercept) or not 0 < count == len(terms.spread.mean):
        return terms
    column, blocks = _column_finder(root, terms), []
    for grouping in terms.groupings:
        blocks.append(block := np.zeros((grouping.width, len(root))))
        piece = Piece(grouping.parts, 0, None)
        block[piece.columns] = list(map(column, piece.keys()))
    D, leading, centre = np.vstack(blocks), root[:, : count + 1], terms.centre[1 : count + 1]
    sums, moments = D @ leading, Moments.from_gram(leading.T @ leading, centre)
    totals = sums[:, 1:] + np.outer(sums[:, 0], centre)
    return terms.with_imputer(
        Imputer.of_sums(
            moments.weight, moments, totals, LevelSums(moments.weight, sums[:, 0], D @ D.T)
        )
    )
