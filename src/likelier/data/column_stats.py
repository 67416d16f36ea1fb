"""What the first pass over a training table counts."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.cells import Level, level_text
from likelier.data.column_moments import ColumnMoments
from likelier.data.layout import Layout, missing_cells
from likelier.data.names import Matcher, plain
from likelier.data.weights import sum_of_squares
from likelier.errors import DataError, listing

MAX_LEVELS = 200_000


@dataclass(frozen=True, slots=True, eq=False)
class Tally:
    """The weight of each level of a column."""

    weights: dict[Level, float] | None
    """`None` past `MAX_LEVELS`, so that a column of identifiers takes bounded memory."""
    distinct: int
    """The count of levels; past `MAX_LEVELS`, an upper bound."""
    absent: float

    @classmethod
    def of(cls, codes: Index, levels: list[Level], w: Array) -> Self:
        absent, *totals = np.bincount(codes + 1, w, len(levels) + 1).tolist()
        weights = {level: total for level, total in zip(levels, totals) if total}
        return cls(weights, len(weights), absent)

    def after(self, levels: tuple[Level, ...], weights: Array) -> Self:
        """Add an earlier batch's weights, and keep that batch's spelling of each level."""
        total, earlier = dict(zip(levels, weights.tolist())), Matcher(levels)
        textual = bool(levels) and isinstance(levels[0], str)
        for level, weight in (self.weights or {}).items():
            at = earlier.find(level)
            level = levels[at] if at is not None else level_text(level) if textual else level
            total[level] = total.get(level, 0.0) + weight
        absent = self.absent + float(weights[len(levels) :].sum())
        return type(self)(None if self.weights is None else total, len(total), absent)

    def in_one_case(self, column: str, *, merge: bool) -> Self:
        """Levels that differ only by case take their commonest spelling, or else are refused."""
        if not (weights := self.weights):
            return self
        alike: dict[object, list[Level]] = {}
        for level in sorted(weights, key=lambda level: (-weights[level], str(level))):
            alike.setdefault(plain(level) if isinstance(level, str) else level, []).append(level)
        if len(alike) < len(weights) and not merge:
            spellings = next(same for same in alike.values() if len(same) > 1)
            raise DataError(
                f"Column {column!r} has {listing(spellings)}, which differ only by letter case or "
                "the like. If they are one level, give lk.read(..., case='merge') or "
                "--case merge. If they are different, as genotypes are, give 'keep'."
            )
        merged = {same[0]: sum(weights[level] for level in same) for same in alike.values()}
        return type(self)(merged, len(merged), self.absent)

    def merge(self, other: Self) -> Self:
        absent = self.absent + other.absent
        if self.weights is None or other.weights is None:
            return type(self)(None, self.distinct + other.distinct, absent)
        weights = self.weights | other.weights
        for level in self.weights.keys() & other.weights.keys():
            weights[level] += self.weights[level]
        return type(self)(weights if len(weights) <= MAX_LEVELS else None, len(weights), absent)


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

    @classmethod
    def of(cls, block: Block, layout: Layout, check: CheckLevel) -> Self:
        w = block.weight
        measure = check is CheckLevel.MEASURE
        spread = ColumnMoments.of(block.numbers, w) if measure else ColumnMoments.zero(0)
        if check is CheckLevel.CHECK or not np.isfinite(spread.scatter).all():
            layout.check_numbers(block)
        coded: list[np.ndarray] = [*block.codes.T, *([block.target] if layout.labelled else [])]
        tallies = tuple(Tally.of(*column, w) for column in zip(coded, block.own_levels))
        holes = spread.absent.any() or any(tally.absent for tally in tallies)
        incomplete = int(missing_cells(block).any(axis=1).sum()) if holes else 0
        return cls(len(block), float(w.sum()), sum_of_squares(block), spread, tallies, incomplete)
