"""What the first pass over a training table counts."""

from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from likelier.data.block import Block
from likelier.data.column_moments import ColumnMoments
from likelier.data.column_ranges import ColumnRanges
from likelier.data.layout import Layout, missing_cells
from likelier.data.tally import Tally
from likelier.data.weights import sum_of_squares

_UNMEASURED, _NO_EXPOSURE = ColumnMoments.zero(0), ColumnRanges.unknown(1)


class CheckLevel(Enum):
    """What the first pass does with the numbers. Unless it measures them, their spread is zero."""

    MEASURE = auto()
    CHECK = auto()
    TRUST = auto()
    """The caller's own pass must notice any that is not finite."""


class ColumnStats(NamedTuple):
    """The first pass's summary. Two of these are merged field by field."""

    rows: int
    weight: float
    squared_weight: float
    spread: ColumnMoments
    tallies: tuple[Tally, ...]
    """Each categorical column's, and then the classes'."""
    incomplete_rows: int
    ranges: ColumnRanges
    exposures: ColumnRanges

    @classmethod
    def of(cls, block: Block, layout: Layout, check: CheckLevel, may_hash: Collection[str]) -> Self:
        """`may_hash` names the columns whose levels need only be counted, if they are many."""
        w = block.weight
        if check is CheckLevel.MEASURE:
            spread, ranges = ColumnMoments.with_ranges(block.numbers, w)
        elif isinstance(block.numbers, np.ndarray):
            spread, ranges = _UNMEASURED, ColumnMoments.with_ranges(block.numbers, w)[1]
        else:
            spread, ranges = _UNMEASURED, ColumnRanges.unknown(block.numbers.shape[1])
        if check is CheckLevel.CHECK or not np.isfinite(spread.scatter).all():
            layout.check_numbers(block)
        coded: list[np.ndarray] = [*block.codes.T, *([block.target] if layout.labelled else [])]
        tallies = tuple(
            Tally.of(codes, dictionary, w, name in may_hash)
            for codes, dictionary, name in zip(coded, block.own_levels, (*layout.categorical, None))
        )
        holes = spread.absent.any() or any(tally.absent for tally in tallies)
        incomplete = int(missing_cells(block).any(axis=1).sum()) if holes else 0
        sizes = len(block), float(w.sum()), sum_of_squares(block)
        exposures = _NO_EXPOSURE
        if (exposure := block.roles.get("exposure")) is not None:
            exposures = ColumnRanges(exposure.min(keepdims=True), exposure.max(keepdims=True))
        return cls(*sizes, spread, tallies, incomplete, ranges, exposures)
