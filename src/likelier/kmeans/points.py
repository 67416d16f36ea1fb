"""Rows as points in space, and the ways to measure between them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, TypeVar, final

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.cells import read_only
from likelier.engine.blocks import Rows
from likelier.kernels.nearest import Screen, assign, own_squares
from likelier.kernels.small import is_small
from likelier.kernels.tiles import LANES, all_costs, least_costs, tiled, tiled_in_bulk

Cost = TypeVar("Cost", float, Array)

_FEW_CENTRES = 8
_MODEST_ROWS, _MODEST_CELLS = 2**14, 2**18
"""On fewer rows and cells, the kernels for bulk take seconds to compile and save a millisecond."""


@dataclass(frozen=True, slots=True, eq=False)
class Points(Rows):
    X: Array
    """Finite, and float64 or float32 in any layout."""
    weight: Array
    stretch: Array | None = None
    """A factor for each row, where only directions count. It spares a copy of the rows."""

    @classmethod
    def of(cls, X: Array, w: Array) -> Self:
        return cls(range(len(X)), read_only(X), read_only(w))

    def positions(self, picked: slice | Index | list[int] = slice(None)) -> Array:
        X = self.X[picked]
        return X if self.stretch is None else X * self.stretch[picked, None]

    def totals(self, labels: Index, costs: Array, k: int) -> tuple[Array, Array]:
        """Each cluster's weight and cost."""
        return weighted_counts(labels, self.weight, k), weighted_counts(
            labels, self.weight * costs, k
        )

    def tiles(self, piece: slice) -> Array:
        return (tiled if is_modest(*self.X.shape) else tiled_in_bulk)(self.positions(piece))

    def pieces(self) -> list[slice]:
        """Stretches of rows whose tiles stay in the processor's cache."""
        size = LANES * max(1, 1024 // self.X.shape[1])
        return [slice(start, start + size) for start in range(0, len(self), size)]


def is_modest(rows: int, columns: int) -> bool:
    return rows < _MODEST_ROWS and rows * columns < _MODEST_CELLS


def weighted_counts(labels: Index, w: Array, k: int) -> Array:
    return np.asarray(np.bincount(labels, w, k), np.float64)


class LloydStep(NamedTuple):
    """Each cluster's weight and cost under some centres, and where its rows would have them."""

    sizes: Array
    costs: Array
    centres: Array


class Metric(Protocol):
    @property
    def manhattan(self) -> bool:
        """Whether a row's cost is its Manhattan distance, rather than its squared Euclidean one."""

    def placed(self, centres: Array) -> Array:
        """The nearest points that can be centres."""

    def labels(self, points: Points, centres: Array) -> Index:
        """Each row's nearest centre. Ties go to the first."""

    def nearest(self, points: Points, centres: Array) -> tuple[Index, Array]:
        """The labels, and each row's cost."""

    def distances(self, costs: Array) -> Array:
        """In the user's terms. It may overwrite `costs`."""

    def inertia(self, cost: Cost) -> Cost:
        """A total of costs, in the user's terms."""


def are_few_centres(k: int, columns: int) -> bool:
    """A float32 screen pays only where it has many centres to rule out."""
    return k <= _FEW_CENTRES and columns <= 48


def _measures_directly(points: Points, centres: Array) -> bool:
    return (
        len(points) <= LANES
        or are_few_centres(*centres.shape)
        or has_few_gaps(points, len(centres))
    )


def has_few_gaps(points: Points, k: int) -> bool:
    """Whether every row's gap to every centre is little enough to hold at once."""
    return is_small(points.X.size * -(-k // _FEW_CENTRES))


def _few_costs(points: Points, centres: Array, manhattan: bool) -> Array:
    """Centres × rows."""
    with np.errstate(all="ignore"):
        gaps = np.subtract(points.positions().T, centres[..., None], order="C")
        return (np.abs if manhattan else np.square)(gaps, out=gaps).sum(axis=1)


class Euclidean:
    manhattan = False

    def placed(self, centres: Array) -> Array:
        return centres

    def labels(self, points: Points, centres: Array) -> Index:
        if _measures_directly(points, centres):
            return measure_nearest(points, centres, False)[0]
        n = len(points)
        labels, rows = np.zeros(n, np.int32), np.arange(n, dtype=np.int32)
        spare = np.empty(n, np.float32), np.empty(n, np.int32)
        assign(points.X, points.stretch, rows, Screen.of(centres), labels, *spare)
        return labels

    def nearest(self, points: Points, centres: Array) -> tuple[Index, Array]:
        if _measures_directly(points, centres):
            return measure_nearest(points, centres, False)
        labels, costs = self.labels(points, centres), np.empty(len(points))
        own_squares(points.X, points.stretch, centres, labels, costs)
        return labels, costs

    def distances(self, costs: Array) -> Array:
        return np.sqrt(costs, out=costs)

    def inertia(self, cost: Cost) -> Cost:
        return cost


@final
class Cosine(Euclidean):
    """Between unit vectors, one minus the cosine is half the squared distance."""

    def placed(self, centres: Array) -> Array:
        lengths = np.linalg.norm(centres, axis=1, keepdims=True)
        # Rows whose directions cancel are equally far from every direction.
        placed = np.tile(np.eye(1, centres.shape[1]), (len(centres), 1))
        return np.divide(centres, lengths, out=placed, where=lengths > 0)

    def distances(self, costs: Array) -> Array:
        return costs / 2

    def inertia(self, cost: Cost) -> Cost:
        return cost / 2


@final
class Manhattan:
    manhattan = True

    def placed(self, centres: Array) -> Array:
        return centres

    def labels(self, points: Points, centres: Array) -> Index:
        return self.nearest(points, centres)[0]

    def nearest(self, points: Points, centres: Array) -> tuple[Index, Array]:
        return measure_nearest(points, centres, True)

    def distances(self, costs: Array) -> Array:
        return costs

    def inertia(self, cost: Cost) -> Cost:
        return cost


METRICS: dict[str, Metric] = {
    "euclidean": Euclidean(),
    "cosine": Cosine(),
    "manhattan": Manhattan(),
}


def measure_nearest(points: Points, centres: Array, manhattan: bool) -> tuple[Index, Array]:
    if has_few_gaps(points, len(centres)):
        costs = _few_costs(points, centres, manhattan)
        return costs.argmin(axis=0).astype(np.int32), costs.min(axis=0)
    shape = -(-len(points) // LANES), LANES
    labels, costs = np.empty(shape, np.int32), np.empty(shape)
    for piece in points.pieces():
        at = slice(piece.start // LANES, piece.stop // LANES)
        least_costs(points.tiles(piece), centres, manhattan, labels[at], costs[at])
    return labels.ravel()[: len(points)], costs.ravel()[: len(points)]


def nearest_in_tiles(tiles: Array, centres: Array, manhattan: bool) -> tuple[Index, Array]:
    """Each row's nearest centre and its cost, as tiles × lanes."""
    labels, costs = np.empty((len(tiles), LANES), np.int32), np.empty((len(tiles), LANES))
    least_costs(tiles, centres, manhattan, labels, costs)
    return labels, costs


def all_distances(points: Points, centres: Array, metric: Metric) -> Array:
    """Rows × centres."""
    if has_few_gaps(points, len(centres)):
        return metric.distances(_few_costs(points, centres, metric.manhattan).T.copy())
    costs = np.empty((-(-len(points) // LANES), LANES, len(centres)))
    for piece in points.pieces():
        at = slice(piece.start // LANES, piece.stop // LANES)
        all_costs(points.tiles(piece), centres, metric.manhattan or None, costs[at])
    return metric.distances(costs.reshape(-1, len(centres))[: len(points)])
