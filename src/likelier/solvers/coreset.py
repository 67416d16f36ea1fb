"""Starting centres for a table of any size, from a weighted sample that stands in for it."""

from functools import partial

import numpy as np

from likelier.arrays import Array, Index
from likelier.engine.source import Source
from likelier.solvers.points import Metric, Points
from likelier.solvers.seeding import Sample, Seeds, descend, greedy_seeds, search


def starting_centres(
    points: Source[Points],
    metric: Metric,
    shape: tuple[int, int],
    rng: np.random.Generator,
    *,
    starts: int,
    seeds: Seeds,
) -> Array:
    """`shape` is clusters × columns."""
    k, columns = shape
    size = max(2048, 16 * k, min(256 * k, points.n_rows // 32, 2**23 // columns))
    sample = coreset(points, metric, size, k, rng)
    best = search(sample, k, rng, starts=starts, seeds=seeds)
    centres = descend(sample, best.centres, 0.0 if _fits(points, size) else 1e-4, 100).centres
    # Copies of a centre start empty, and are refilled from all the rows.
    return centres[np.arange(k) % len(centres)]


def _fits(points: Source[Points], size: int) -> bool:
    return points.n_rows <= 1.5 * size


def coreset(
    points: Source[Points], metric: Metric, size: int, k: int, rng: np.random.Generator
) -> Sample:
    """About `size` rows, or all of a table that is not much larger.

    A uniform sample would miss a few far or heavy rows that deserve a centre. So half of a row's
    chance follows its weight, and half its cost under k rough centres (Bachem and others, 2018).
    """
    if _fits(points, size):
        parts = points.reduce(lambda block: [(block.positions(), block.weight)])
    else:
        rough = _rough_centres(points, metric, size // 2, k, rng)
        weight, cost = points.reduce(partial(_totals, metric, rough))
        rates = size / 2 / weight, size / 2 / cost if cost else 0.0
        parts = points.reduce(partial(_drawn, metric, rough, rates, int(rng.integers(2**62))))
    X, w = map(np.concatenate, zip(*parts))
    return Sample.of(X, w, metric.manhattan)


def _rough_centres(
    points: Source[Points], metric: Metric, size: int, k: int, rng: np.random.Generator
) -> Array:
    block = points.sample(size, int(rng.integers(2**62)))
    if block is None:
        return points.reduce(
            lambda block: block.positions([0]).astype(float), lambda first, _: first
        )
    return greedy_seeds(Sample.of(block.positions(), block.weight, metric.manhattan), k, rng)


def _totals(metric: Metric, centres: Array, points: Points) -> tuple[float, float]:
    return points.weight.sum(), float(points.weight @ metric.nearest(points, centres)[1])


def _drawn(
    metric: Metric, centres: Array, rates: tuple[float, float], seed: int, points: Points
) -> list[tuple[Array, Array]]:
    chance = points.weight * (rates[0] + rates[1] * metric.nearest(points, centres)[1])
    picked = np.flatnonzero(_uniforms(points.rows, seed) < chance)
    return [(points.positions(picked), points.weight[picked] / np.minimum(chance[picked], 1))]


def _uniforms(rows: range | Index, seed: int) -> Array:
    """A random number for each row's position, however the table is cut: SplitMix64's mixing."""
    z = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
    z = (z + seed).astype(np.uint64)
    for factor, shift in (
        (0x9E3779B97F4A7C15, 30),
        (0xBF58476D1CE4E5B9, 27),
        (0x94D049BB133111EB, 31),
    ):
        z *= np.uint64(factor)
        z ^= z >> np.uint64(shift)
    return (z >> np.uint64(11)).view(np.int64) * 2.0**-53
