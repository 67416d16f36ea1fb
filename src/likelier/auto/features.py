"""What an additive model reads from a row: its columns, the parts of its dates, and contrasts.

Every feature has cells. A number's are its knots, between which functions are straight, and a
category's are its levels. Two more follow: one for an empty cell, and one for a new level.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Block
from likelier.data.cells import MISSING
from likelier.data.date_parts import DATE_PARTS
from likelier.kernels.lookup import locate, share_out

Form: TypeAlias = Literal["line", "cycle", "levels", "common levels", "many levels"]
"""Many levels are pooled one by one, and the common ones among them can interact."""
FORMS: tuple[Form, ...] = get_args(Form)


def _day_of_month(days: Array) -> Array:
    dates = np.nan_to_num(days + 1e-9).astype("datetime64[D]")
    return (dates - dates.astype("datetime64[M]")).astype(float) + 1 + 0 * days


PARTS: dict[str, Callable[[Array], Array]] = {
    "weekday": DATE_PARTS["weekday"],
    "hour": lambda days: (days * 24 + 1e-8) % 24,
    "season": DATE_PARTS["yearday"],
    "day": _day_of_month,
    # Unlike the day of the year, this is the same in a leap year.
    "anniversary": lambda days: 31 * DATE_PARTS["month"](days) + _day_of_month(days) - 32,
}


@dataclass(frozen=True, eq=False)
class Feature:
    name: str
    columns: tuple[str, ...]
    form: Form
    size: int
    """Its knots or levels."""
    places: tuple[int, ...]
    """Of its columns, among a block's numbers or, if `reading` is "codes", among its codes."""
    reading: str = "number"
    """A column's "number", "trend" (of a date) or "codes"; one of the `PARTS` of a date; or a
    "sum" or "log sum" of two columns times `mix`."""
    knots: Array = field(default_factory=lambda: np.empty(0))
    """A line's first and last lie beyond the training rows, and are as far as it reaches."""
    mix: Array = field(default_factory=lambda: np.empty(0))
    common: Index = field(default_factory=lambda: np.empty(0, np.intp))
    """The codes of the common levels, in order. All others share the last level."""

    @property
    def is_ordered(self) -> bool:
        return self.form in ("line", "cycle")

    def numbers(self, block: Block) -> Array:
        x = np.asarray(block.numbers[:, self.places], dtype=float)
        if self.reading in PARTS:
            return PARTS[self.reading](x[:, 0])
        if self.reading == "log sum":
            x = np.log(np.where(x > 0, x, np.nan))
        return (x * self.mix).sum(axis=1) if len(self.mix) else x[:, 0]

    def levels(self, block: Block) -> Index:
        if self.reading != "codes":
            return np.nan_to_num(self.numbers(block), nan=self.size).astype(np.intp)
        codes = block.codes[:, self.places[0]]
        if self.form == "common levels":
            at = np.searchsorted(self.common, codes)
            found = self.common.take(at, mode="clip") == codes
            return np.where(found, at, self.size - (codes != MISSING))
        return _level_cells(codes, self.size)


class Located(NamedTuple):
    """Features × rows."""

    cells: Index
    fractions: Array
    """The share of the way to the next knot."""

    def take(self, rows: slice) -> "Located":
        return Located(self.cells[:, rows].copy(), self.fractions[:, rows].copy())

    def joined(self, more: "Located") -> "Located":
        return Located(
            np.vstack([self.cells, more.cells]), np.vstack([self.fractions, more.fractions])
        )

    def nearest(self) -> Index:
        return self.cells + (self.fractions > 0.5)


class Placed(NamedTuple):
    """New rows."""

    located: Located
    beyond: Array | None
    """Ordered features × rows: how far outside the training rows, as a share of their range."""


@dataclass(frozen=True, eq=False)
class Features:
    """The ordered ones come first."""

    every: tuple[Feature, ...]

    def __len__(self) -> int:
        return len(self.every)

    def __getitem__(self, at: int) -> Feature:
        return self.every[at]

    @cached_property
    def sizes(self) -> Index:
        return np.array([feature.size for feature in self.every], np.intp)

    @cached_property
    def starts(self) -> Index:
        """Of each one's cells, when all are laid end to end."""
        return np.cumsum([0, *(self.sizes + 2)])

    def by_feature(self, values: Array) -> list[Array]:
        return [values[start:stop] for start, stop in pairwise(self.starts.tolist())]

    def cell_sums(self, rows: Located, values: Array) -> Array:
        """The sum of the rows' values in each cell, laid end to end."""
        share_out(*rows, self.starts, values, sums := np.zeros(self.starts[-1] + 1))
        return sums[:-1]

    @cached_property
    def ordered(self) -> Mask:
        return np.array([feature.is_ordered for feature in self.every], bool)

    @cached_property
    def _grid(self) -> tuple[Array, Index]:
        knots = [feature.knots for feature in self.every if feature.is_ordered]
        return np.concatenate([np.empty(0), *knots]), np.cumsum([0, *map(len, knots)])

    @cached_property
    def _readings(self) -> tuple[Index, Index, Index, Index, list[int]]:
        """The numbers that are read as they stand, with their places; the same for categories;
        and the other features. A wide table's are then read together."""
        plain = [j for j, f in enumerate(self.every) if f.reading in ("number", "trend")]
        coded = [
            j
            for j, f in enumerate(self.every)
            if f.reading == "codes" and f.form != "common levels"
        ]
        others = sorted(set(range(len(self))).difference(plain, coded))

        def places(some: list[int]) -> tuple[Index, Index]:
            return np.array(some, np.intp), np.array([self[j].places[0] for j in some], np.intp)

        return *places(plain), *places(coded), others

    def numbers(self, block: Block) -> Array:
        """Ordered features × rows"""
        plain, places, *_, others = self._readings
        x = np.empty((len(self._grid[1]) - 1, len(block)))
        x[plain] = block.numbers.T[places]
        for j in others:
            if j < len(x):
                x[j] = self[j].numbers(block)
        return x

    @cached_property
    def _ranges(self) -> tuple[Array, Array]:
        ordered = (feature for feature in self.every if feature.is_ordered)
        ends = [f.knots[[1, -2]] if f.form == "line" else (-np.inf, np.inf) for f in ordered]
        low, high = np.array(ends, float).reshape(-1, 2).T
        return low[:, None], high[:, None]

    def at(self, x: Array) -> Located:
        """Given the `numbers`. Any other feature's cells are left unset."""
        cells, fractions = np.empty(shape := (len(self), x.shape[1]), np.int32), np.zeros(shape)
        locate(x, *self._grid, cells, fractions)
        return Located(cells, fractions)

    def _located(self, block: Block, x: Array) -> Located:
        rows, (*_, coded, places, others) = self.at(x), self._readings
        if len(coded):
            rows.cells[coded] = _level_cells(block.codes.T[places], self.sizes[coded, None])
        for j in others:
            if j >= len(x):
                rows.cells[j] = self[j].levels(block)
        return rows

    def locate(self, block: Block) -> Located:
        return self._located(block, self.numbers(block))

    def place(self, block: Block) -> Placed:
        x, (low, high) = self.numbers(block), self._ranges
        with np.errstate(all="ignore"):
            past = np.fmax(np.fmax(low - x, x - high), 0)
            beyond = (
                np.minimum(past / (high - low), 1e6, where=past > 0, out=past)
                if past.any()
                else None
            )
        return Placed(self._located(block, x), beyond)


def _level_cells(codes: Index, size: Index | int) -> Index:
    return np.where(codes < 0, size + (codes != MISSING), codes)
