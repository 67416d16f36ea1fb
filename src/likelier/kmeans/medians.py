"""Lloyd's step for Manhattan distances: exact weighted medians, from histograms that narrow in."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.engine.source import Source
from likelier.kernels.histogram import add_to_bins
from likelier.kmeans.points import LloydStep, Points, measure_nearest

_ROUNDING = 1e-12
"""A running weight this near to half the total is taken as exactly half."""


class Bins(NamedTuple):
    """Each field is clusters × columns × bins."""

    weight: Array
    least: Array
    greatest: Array

    def merge(self, other: Self) -> Self:
        least = np.minimum(self.least, other.least)
        greatest = np.maximum(self.greatest, other.greatest)
        return type(self)(self.weight + other.weight, least, greatest)


@dataclass(slots=True, eq=False)
class Labelled:
    """A block, with its labels under the centres that it last saw."""

    points: Points
    labels: Index
    centres: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def relabel(self, centres: Array) -> tuple[Array, Array]:
        """Each cluster's weight and cost."""
        self.labels[:], costs = measure_nearest(self.points, centres, True)
        self.centres = centres
        return self.points.totals(self.labels, costs, len(centres))

    def under(self, centres: Array) -> Index:
        if self.centres is None or not np.array_equal(self.centres, centres):
            self.relabel(centres)
        return self.labels


def _binned(centres: Array, low: Array, high: Array, count: int, block: Labelled) -> Bins:
    bins = np.tile([0.0, np.inf, -np.inf], (*centres.shape, count, 1))
    add_to_bins(block.points.X, block.points.weight, block.under(centres), low, high, bins)
    return Bins(*np.moveaxis(bins, -1, 0))


class MedianSteps:
    def __init__(self, points: Source[Points]) -> None:
        self._blocks = points.derive(lambda p: Labelled(p, np.empty(len(p), np.int32))).cached()
        self._moved: Array | None = None

    def __call__(self, centres: Array) -> LloydStep:
        sizes, costs = self._blocks.reduce(lambda block: block.relabel(centres))
        # Search near the centre: within twice the mean distance, or twice the last move.
        reach = 2 * costs / np.where(sizes > 0, sizes, 1) if self._moved is None else self._moved
        medians = self._medians(centres, reach[:, None], sizes > 0)
        self._moved = 2 * np.abs(medians - centres).max(axis=1)
        return LloydStep(sizes, costs, medians)

    def _medians(self, centres: Array, reach: Array, filled: Mask) -> Array:
        """Where a range of values halves the weight, its middle, as `np.median` has it."""
        count = max(8, min(2**16 // centres.size, self._blocks.n_rows // len(centres), 1024))
        low, high, medians = centres - reach, centres + reach, centres.copy()
        wanted = np.broadcast_to(filled[:, None], centres.shape)
        while wanted.any():
            bins = self._blocks.reduce(partial(_binned, centres, low, high, count))
            running = bins.weight.cumsum(axis=-1)
            half = running[..., -1:] / 2
            lower = (running >= half * (1 - _ROUNDING)).argmax(axis=-1)[..., None]
            upper = (running > half * (1 + _ROUNDING)).argmax(axis=-1)[..., None]
            least = np.take_along_axis(bins.least, upper, axis=-1)[..., 0]
            greatest = np.take_along_axis(bins.greatest, lower, axis=-1)[..., 0]
            found = wanted & (greatest <= least + 1e-300)
            medians[found], wanted = (greatest[found] + least[found]) / 2, wanted & ~found
            low, high = np.where(wanted, least, medians), np.where(wanted, greatest, medians)
        return medians

    def labels(self, centres: Array) -> Index:
        """Of every row, where the source has left none out."""
        return self._blocks.gather(lambda block: block.under(centres))
