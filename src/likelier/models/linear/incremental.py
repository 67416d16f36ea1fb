"""Least squares batch by batch: what earlier rows left behind is restated in the current terms."""

from dataclasses import replace
from functools import cache

import numpy as np

from likelier.arrays import Array
from likelier.data.linear.bases import Spline
from likelier.data.linear.coding import Key
from likelier.data.linear.formula import Variable
from likelier.data.linear.terms import Terms
from likelier.data.spread import Spread
from likelier.data.training import Training
from likelier.errors import DataError, listing
from likelier.solvers.linear.least_squares import Reduced, reduce_rows
from likelier.solvers.linear.scales import Extremes
from likelier.solvers.linear.task import Task, has_too_few_rows
from likelier.solvers.triangles import Triangle


def extended(earlier: Terms, training: Training) -> Terms:
    """The terms, with a new batch's levels and means."""
    shares = earlier.missing_shares + training.spread.absent / training.weight
    terms = replace(
        earlier, schema=training.schema, level_weights=training.level_weights, filler=None
    )
    spread = training.blocks.derive(terms.with_products).reduce(
        lambda b: Spread.of(b.numbers, b.weight)
    )
    return replace(terms, missing_shares=shares, spread=earlier.spread.merge(spread))


def require_mergeable(terms: Terms) -> None:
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


def merged(earlier: Terms, reduced: Reduced, task: Task) -> Reduced:
    terms, target = task.terms, reduced.target.merge(task.target)
    batch = reduce_rows(task, reduced.shift, precise=True)[0]
    root = Triangle.of(np.vstack([_restated(reduced.root, earlier, terms), batch.root])).upper
    extremes = None
    if reduced.extremes and has_too_few_rows(target, task.candidates):
        moved = (earlier.spread.mean - terms.spread.mean)[: terms.n_numbers] * bool(
            terms.intercept and terms.n_dense
        )
        extremes = Extremes(reduced.extremes.low + moved, reduced.extremes.high + moved).merge(
            task.extremes
        )
    return Reduced(root, reduced.shift, target, extremes)


def _restated(root: Array, earlier: Terms, terms: Terms) -> Array:
    """The earlier rows' columns for the current terms, whose baselines and centres may differ."""
    place = {frozenset(key): at for at, key in enumerate([(), *earlier.keys])}
    states = {c.factor.name: c.factor.states for term in earlier.plan.coded for c in term.coded}

    @cache
    def column(key: frozenset[tuple[str, str | None]]) -> tuple[Array, float]:
        """Centred, with its centre."""
        if key in place:
            return root[:, place[key]], earlier.centre[place[key]]
        if all(level is None or level in states[name] for name, level in key):
            for name, level in sorted(key, key=str):
                rest = key - {(name, level)}
                if level is not None and level == states[name][0]:
                    # A baseline has no column: it is the term without it, less the other levels.
                    others = sum(column(rest | {(name, other)})[0] for other in states[name][1:])
                    return column(rest)[0] - others, column(rest)[1]
        return np.zeros(len(root)), 0.0

    def recentred(key: Key, centre: float) -> Array:
        values, old_centre = column(frozenset(key))
        return values + (old_centre - centre) * root[:, 0]

    return np.column_stack([*map(recentred, [(), *terms.keys], terms.centre), root[:, -1]])
