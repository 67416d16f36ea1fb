"""Lloyd's step for squared distances, in which only rows near a boundary are looked at.

Sums are exact, in fixed point. So a block that updates its sums as rows change cluster, and one
that has lost them and starts afresh, give the same bits.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.engine.source import Source
from likelier.kernels.nearest import Screen, Singles, add_rows, assign, unsettled
from likelier.kmeans.points import (
    LloydStep,
    Points,
    are_few_centres,
    has_few_gaps,
    is_modest,
    nearest_in_tiles,
)


class RoundingGrid(NamedTuple):
    """What rows are summed about, and in which units."""

    anchors: Array
    room: float
    """The total squared distance from the anchors up to which the sums are exact."""
    scales: Array
    """As `add_rows` takes them."""

    @classmethod
    def of(cls, anchors: Array, room: float, weight: float, rows: int) -> Self:
        room, weight = (2.0 ** math.frexp(max(total, 1e-280))[1] for total in (room, weight))
        # By Cauchy-Schwarz, a sum of gaps is at most √(room × weight).
        bounds = math.sqrt(room) * math.sqrt(weight), room, weight, rows
        return cls(anchors, room, np.array([2.0 ** (51 - math.frexp(b)[1]) for b in bounds]))


class Sums(NamedTuple):
    sizes: Array
    gaps: Array
    squares: Array


@dataclass(slots=True, eq=False)
class Tracked:
    """A block, with what the last pass learnt about it."""

    points: Points
    labels: Index
    leads: Singles
    sums: Array | None
    """`None` where they would be large beside the rows."""
    tiles: Array | None
    """The rows, where measuring them all is about as quick as bounds and a screen."""
    screen: Screen | None = None
    grid: RoundingGrid | None = None

    @classmethod
    def of(cls, k: int, table_rows: int, points: Points) -> Self:
        n, d = points.X.shape
        sums = np.empty((k, 2, d + 2)) if 64 * k <= max(n, 2**16 // d) else None
        direct = has_few_gaps(points, k) or (is_modest(table_rows, d) and are_few_centres(k, d))
        tiles = points.tiles(slice(None)) if direct else None
        return cls(points, np.zeros(n, np.int32), np.empty(n, np.float32), sums, tiles)

    def __len__(self) -> int:
        return len(self.labels)

    def relabel(self, screen: Screen) -> tuple[Index, Index]:
        """The rows that change cluster, and the clusters that they leave."""
        if self.tiles is not None:
            before, self.screen = self.labels, screen
            self.labels = nearest_in_tiles(self.tiles, screen.centres, False)[0].ravel()[
                : len(self)
            ]
            rows = np.flatnonzero(before != self.labels).astype(np.int32)
            return rows, before[rows]
        rows = np.arange(len(self), dtype=np.int32)
        if (last := self.screen) is not None:
            units = screen.unit / last.unit, screen.unit
            rows = rows[
                : unsettled(screen.centres, last.centres, self.labels, self.leads, *units, rows)
            ]
        left, points, self.screen = np.empty_like(rows), self.points, screen
        changed = assign(points.X, points.stretch, rows, screen, self.labels, self.leads, left)
        return rows[:changed], left[:changed]

    def step(self, screen: Screen, grid: RoundingGrid) -> Array:
        rows, left = self.relabel(screen)
        points, sums = self.points, self.sums
        add = partial(add_rows, points.X, points.stretch, points.weight, grid.anchors, grid.scales)
        if sums is not None and _alike(self.grid, grid):
            add(rows, left, -1.0, sums)
            add(rows, self.labels[rows], 1.0, sums)
        else:
            sums = np.zeros((len(grid.anchors), 2, points.X.shape[1] + 2))
            add(np.arange(len(self), dtype=np.int32), self.labels, 1.0, sums)
        if self.sums is not None:
            self.sums[:], self.grid = sums, grid
        return sums


def _alike(one: RoundingGrid | None, other: RoundingGrid) -> bool:
    """A worker in another process gets a fresh copy of the grid with each pass."""
    if one is None or one is other:
        return one is other
    return np.array_equal(one.scales, other.scales) and np.array_equal(one.anchors, other.anchors)


class MeanSteps:
    """`guess` is a rough figure for the inertia, and a bad one costs only a pass or two."""

    def __init__(self, points: Source[Points], k: int, weight: float, guess: float) -> None:
        self._blocks = points.derive(partial(Tracked.of, k, points.n_rows)).cached()
        self._weight, self._guess = weight, guess
        self._grid: RoundingGrid | None = None

    def __call__(self, centres: Array) -> LloydStep:
        screen, weight, rows = Screen.of(centres), self._weight, self._blocks.n_rows
        grid = self._grid or RoundingGrid.of(centres, 16 * self._guess, weight, rows)
        for tries_left in reversed(range(20)):
            sizes, gaps, squares = self._sums(screen, grid)
            drift = centres - grid.anchors
            costs = squares + ((sizes[:, None] * drift - 2 * gaps) * drift).sum(axis=1)
            total = squares.sum()
            fits = total <= grid.room and (
                total * 2**24 >= grid.room or not total or grid.room < 1e-270
            )
            # Centres that have left their anchors far behind would make the costs cancel.
            if (fits and costs.sum() * 2**10 >= total) or not tries_left:
                break
            grid = RoundingGrid.of(centres, 16 * min(1e300, total), weight, rows)
        self._grid = grid
        means = grid.anchors + gaps / np.where(sizes > 0, sizes, 1)[:, None]
        return LloydStep(sizes, np.maximum(costs, 0), means)

    def _sums(self, screen: Screen, grid: RoundingGrid) -> Sums:
        parts = self._blocks.reduce(lambda block: block.step(screen, grid))
        for_gaps, for_squares, for_weights, fine = grid.scales
        sums = parts[:, 0] + parts[:, 1] / fine
        return Sums(sums[:, -1] / for_weights, sums[:, :-2] / for_gaps, sums[:, -2] / for_squares)

    def labels(self, centres: Array) -> Index:
        """Of every row, where the source has left none out."""

        def label(block: Tracked) -> Index:
            if block.screen is None or not np.array_equal(block.screen.centres, centres):
                block.relabel(Screen.of(centres))
                block.grid = None
            return block.labels

        return self._blocks.gather(label)
