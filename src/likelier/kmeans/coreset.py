"""Starting centres for a table of any size, from a weighted sample that stands in for it."""

from functools import partial

import numpy as np

from likelier.arrays import Array
from likelier.engine.blocks import row_uniforms
from likelier.engine.source import Source
from likelier.kmeans.points import Metric, Points
from likelier.kmeans.seeding import DistinctRows, Seeds, descend, greedy_seeds, search


def starting_centres(
    points: Source[Points],
    metric: Metric,
    shape: tuple[int, int],
    rng: np.random.Generator,
    *,
    starts: int | None,
    seeds: Seeds,
) -> Array:
    """`shape` is clusters × columns. By default there are more `starts` where they cost little."""
    (k, columns), rows = shape, points.n_rows
    affordable = min(max(2**17 // columns, rows // 40), 2**22 // columns)
    size = max(2048, 16 * k, min(4096 * k, rows // 12, affordable))
    sample = coreset(points, metric, size, k, rng)
    best = search(sample, k, rng, starts=starts or (4 if rows >= 50_000 else 1), seeds=seeds)
    centres = descend(sample, best.centres, 0.0 if _fits(points, size) else 1e-4, 100).centres
    # With too few distinct rows, repeat centres. Lloyd's steps reseed the empty copies.
    return centres[np.arange(k) % len(centres)]


def _fits(points: Source[Points], size: int) -> bool:
    return points.n_rows <= 1.5 * size


def coreset(
    points: Source[Points], metric: Metric, size: int, k: int, rng: np.random.Generator
) -> DistinctRows:
    """About `size` rows, or all of a table that is not much larger.

    A uniform sample would miss a few far or heavy rows that deserve a centre. So under k rough
    centres, a row's chance rises with its cost, with the mean cost in its cluster, and with the
    smallness of that cluster (Bachem, Lucic and Krause, 2017).
    """
    if _fits(points, size):
        parts = points.reduce(lambda block: [(block.positions(), block.weight)])
    else:
        rough = _rough_centres(points, metric, max(1024, 8 * k), k, rng)
        sizes, costs = points.reduce(lambda b: b.totals(*metric.nearest(b, rough), len(rough)))
        by_cost = size / 3 / costs.sum() if costs.any() else 0.0
        by_cluster = (size / 3 / len(rough) + by_cost * costs) / np.where(sizes > 0, sizes, 1)
        seed = int(rng.integers(2**62))
        parts = points.reduce(partial(_drawn, metric, rough, by_cluster, by_cost, seed))
    X, w = map(np.concatenate, zip(*parts))
    del parts
    return DistinctRows.of(X, w, metric.manhattan)


def _rough_centres(
    points: Source[Points], metric: Metric, size: int, k: int, rng: np.random.Generator
) -> Array:
    block = points.sample(size, int(rng.integers(2**62)))
    if block is None:
        return points.reduce(lambda block: block.positions([0]).astype(float), lambda one, _: one)
    return greedy_seeds(DistinctRows.of(block.positions(), block.weight, metric.manhattan), k, rng)


def _drawn(
    metric: Metric, centres: Array, by_cluster: Array, by_cost: float, seed: int, points: Points
) -> list[tuple[Array, Array]]:
    labels, costs = metric.nearest(points, centres)
    chance = points.weight * (by_cluster.take(labels) + by_cost * costs)
    picked = np.flatnonzero(row_uniforms(points.rows, seed) < chance)
    return [(points.positions(picked), points.weight[picked] / np.minimum(chance[picked], 1))]
