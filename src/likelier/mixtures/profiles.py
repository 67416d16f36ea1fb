"""Segments in the columns' own units: their typical values, and what sets each apart."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import level_text
from likelier.data.schema import Schema
from likelier.estimator.summary import Grid, shown
from likelier.groups.memberships import SoftAssignment
from likelier.mixtures.recasting import Recasting
from likelier.mixtures.traits import traits

_LEAST_ROWS = 0.5
"""A segment with less weight on a column's cells has no value to report for it."""


@dataclass(frozen=True, eq=False)
class Profiles:
    """Each array has a row for each segment, and a last one for them all."""

    means: Array
    """Of each numeric column."""
    typical: Array
    """Of each column that has scores: a rating's mean, or else the median off the heap."""
    scores: Array
    """The mean score of the same columns."""
    shares: Array
    """Of each level of the categories, and then of the flags."""

    @classmethod
    def of(cls, block: Block, scales: Recasting, sizes: list[int], mass: Array) -> Self:
        """`mass` is segments × rows."""
        mass, recast = np.vstack([mass, mass.sum(axis=0)]), scales.recast(block)

        def mean(X: Array) -> Array:
            rows = mass @ ~np.isnan(X)
            return mass @ np.nan_to_num(X) / np.where(rows >= _LEAST_ROWS, rows, np.nan)

        means, scores = mean(block.numbers), mean(recast.numbers)
        typical = means[:, scales.scored]
        for at, j in enumerate(scales.scored):
            if scales.each[j].kind != "rating":
                rows = np.flatnonzero(~np.isnan(recast.numbers[:, at]))
                rows = rows[block.numbers[rows, j].argsort()]
                below = mass[:, rows].cumsum(axis=1)
                typical[:, at] = block.numbers[rows[(below >= below[:, -1:] / 2).argmax(axis=1)], j]
        firsts = np.cumsum([0, *sizes])
        counts = SoftAssignment(mass).tally(recast.codes, firsts)
        totals = (mass @ (recast.codes >= 0)).repeat(sizes, axis=1)
        shares = counts / np.where(totals >= _LEAST_ROWS, totals, np.nan)
        return cls(means, np.where(np.isnan(scores), np.nan, typical), scores, shares)

    def described(self, scales: Recasting, schema: Schema) -> tuple[list[list[str]], Grid]:
        """Each segment's traits in words, and a table of every column's values."""

        def value(j: int, x: float) -> str:
            if schema.numeric[j] in schema.dates and x == x:
                return str(np.datetime64(int(np.floor(x)), "D"))
            return shown(float(x), 3 if scales.each[j].kind == "rating" else 4)

        names, terms, cells = [], [], []
        for j, column in zip(scales.scored, self.typical.T):
            scale = scales.each[j]
            names.append(schema.numeric[j])
            aside = f", where not {value(j, scale.heap)}" if j in scales.flagged else ""
            terms.append(f"{'mean' if scale.kind == 'rating' else 'median'} {names[-1]}{aside}")
            cells.append([value(j, x) for x in column])
        for name, levels in zip(schema.categorical, schema.levels):
            names += [f"{name} is {level_text(level)}" for level in levels]
        for j in scales.flagged:
            scale, heap = scales.each[j], value(j, scales.each[j].heap)
            other = value(j, scale.knots[0]) if scale.kind == "flag" else f"not {heap}"
            names += [f"{schema.numeric[j]} is {other}", f"{schema.numeric[j]} is {heap}"]
        terms += names[len(terms) :]
        cells += [[f"{100 * x:.0f} %" if x == x else "-" for x in each] for each in self.shares.T]
        *segments, usual = np.hstack([self.scores, self.shares])
        words = [
            [
                f"{text} ({cells[j][k]}, against {cells[j][-1]})"
                for j, text in traits(names, own, usual, np.ones(len(scales.scored))).items()
                if cells[j][k] != cells[j][-1]
            ]
            for k, own in enumerate(segments)
        ]
        # The share off a heap says no more than the share on it.
        off_heaps = range(len(terms) - 2 * len(scales.flagged), len(terms), 2)
        table = [(term, *cells[j]) for j, term in enumerate(terms) if j not in off_heaps]
        heads = ["term", *map(str, range(len(segments))), "all"]
        return words, Grid(dict(zip(heads, zip(*table))), caption="by segment")
