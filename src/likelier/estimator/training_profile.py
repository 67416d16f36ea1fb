"""What each column looked like in training, which is all that a check for drift needs."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.column_moments import ColumnMoments
from likelier.data.column_ranges import ColumnRanges
from likelier.data.schema import Schema
from likelier.data.training import Training

_FAR, _FAR_FOR_A_CURVE, _WILD = 1.0, 0.1, 30.0
"""Distances past the training range, in widths of that range."""
_FEW_ROWS = 30
"""A range from this many rows is so unsure that those distances are doubled."""
_CLEAR_OF_ZERO, _LEAST_RATIO, _MOST_RATIO = 0.02, 3, 20
"""A positive column that starts this many widths above zero is also far out below a fraction of
its least value. That fraction is its least over its greatest, within these ratios."""


class Fences(NamedTuple):
    """For each numeric column. Where no range is known, they are infinite."""

    low: Array
    high: Array
    floor: Array
    """In place of `low` for a value of zero or less, which no change of units can explain."""
    wild_low: Array
    """Past these, even one value is taken for a fault."""
    wild_high: Array


@dataclass(frozen=True, eq=False)
class TrainingProfile:
    """What a model file does not hold is unknown: NaN, or a weight of zero."""

    schema: Schema
    rows: int
    spread: ColumnMoments
    ranges: ColumnRanges
    level_weights: tuple[Array, ...]
    """For each categorical column: the weight of each level, and last that of its missing cells."""
    curved: Collection[str] = ()
    """The columns under a polynomial or a regression spline, which soon go astray."""
    most_exposure: float = np.nan

    @classmethod
    def of(cls, training: Training, earlier: Self | None = None) -> Self:
        """`earlier` counts only if these rows are a further batch."""
        (spread, ranges, most, further), rows = training.measured, training.n_rows
        spread = spread if spread.weight.any() or spread.absent.any() else training.spread
        if further and earlier:
            spread = earlier.spread.merge(spread)
            # One batch says little of a range whose earlier rows were never measured.
            ranges = earlier.ranges.merge(ranges) if earlier.has_ranges else earlier.ranges
            most = float(np.maximum(most, earlier.most_exposure))
        return cls(training.schema, rows, spread, ranges, training.level_weights, (), most)

    @classmethod
    def unknown(cls, schema: Schema, rows: int) -> Self:
        count, weights = len(schema.numeric), (np.zeros(len(each) + 1) for each in schema.levels)
        unmeasured = ColumnMoments.zero(count), ColumnRanges.unknown(count)
        return cls(schema, rows, *unmeasured, tuple(weights))

    def with_curves(self, columns: Collection[str]) -> Self:
        return replace(self, curved=columns) if columns else self

    @property
    def has_ranges(self) -> bool:
        return not np.isnan(self.ranges.low).all()

    @property
    def names(self) -> tuple[str, ...]:
        """The order of every figure by column."""
        return self.schema.numeric + self.schema.categorical

    @cached_property
    def missing(self) -> Array:
        """Each column's share of empty cells."""
        absent = np.array([*self.spread.absent, *(each[-1] for each in self.level_weights)])
        totals = [*(self.spread.weight + self.spread.absent), *map(np.sum, self.level_weights)]
        with np.errstate(invalid="ignore"):
            return absent / totals

    @cached_property
    def fences(self) -> Fences:
        low, high = self.ranges.low, self.ranges.high
        # A column that never varied plays no part in a prediction.
        width = np.where(high > low, high - low, np.nan) * (1 + _FEW_ROWS / max(self.rows, 1))
        far = np.where(np.isin(self.schema.numeric, list(self.curved)), _FAR_FOR_A_CURVE, _FAR)
        positive = (low > _CLEAR_OF_ZERO * width) & (self.rows > 3 * _FEW_ROWS)
        with np.errstate(all="ignore"):
            fraction = np.where(
                positive, low / (high / low).clip(_LEAST_RATIO, _MOST_RATIO), np.nan
            )
        return Fences(
            np.fmax(np.fmax(low - far * width, fraction), -np.inf),
            np.fmin(high + far * width, np.inf),
            np.fmax(low - far * width, -np.inf),
            np.fmax(low - _WILD * width, -np.inf),
            np.fmin(high + _WILD * width, np.inf),
        )
