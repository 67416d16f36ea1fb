"""The number of clusters, by the gap statistic (Tibshirani, Walther and Hastie, 2001).

A gap is the log of the cost that structureless rows would have, less the log of the data's cost.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array
from likelier.engine.pool import run_tasks
from likelier.engine.source import Source
from likelier.solvers.coreset import coreset
from likelier.solvers.points import Metric, Points
from likelier.solvers.seeding import Sample, search

REFERENCES = 10
ERRORS = 3
"""The fewest clusters are chosen whose gap is within this many standard errors of the largest."""
FIRST_TRIED, MOST_TRIED = 12, 100


class Gap(NamedTuple):
    n_clusters: int
    inertia: float
    gap: float
    std_error: float


def choose_count(
    points: Source[Points], metric: Metric, counts: Sequence[int] | None, rng: np.random.Generator
) -> tuple[int, list[Gap]]:
    """Without `counts`, more are tried for as long as the choice is near the most so far."""
    if counts and len(counts) == 1:
        return counts[0], []
    sample = coreset(points, metric, max(1500, 20 * max(counts or [0])), 10, rng)
    # With fewer than two rows a cluster, the cost collapses whatever the structure.
    most = max(1, len(sample.w) // 2)
    if most == 1:
        return min(counts or [1]), []
    samples = [sample, *_references(sample, metric, rng)]
    seed, gaps = int(rng.integers(2**62)), []
    wanted = sorted(counts or range(1, FIRST_TRIED + 1))
    while True:
        gaps += [_gap(samples, metric, k, seed) for k in wanted if k <= most]
        if not gaps:
            return wanted[0], []
        # Dudoit and Fridlyand's rule (2002): the original stops at the first dip, as on a grid.
        top = max(gaps, key=lambda tried: tried.gap)
        chosen = next(k for k, _, gap, _ in gaps if gap >= top.gap - ERRORS * top.std_error)
        last = wanted[-1]
        if counts or chosen < 0.75 * last or last >= min(most, MOST_TRIED):
            return chosen, gaps
        wanted = list(range(last + 1, min(last * 3 // 2, MOST_TRIED) + 1))


def _references(sample: Sample, metric: Metric, rng: np.random.Generator) -> Iterator[Sample]:
    """As many rows, uniform over the box that holds the sample along its principal axes."""
    mean = sample.w @ sample.X / sample.w.sum()
    gaps = sample.X - mean
    axes = np.linalg.svd(gaps * np.sqrt(sample.w)[:, None], full_matrices=False).Vh
    axes *= np.where(axes @ gaps[0] < 0, -1, 1)[:, None]
    along = gaps @ axes.T
    for _ in range(REFERENCES):
        X = rng.uniform(along.min(axis=0), along.max(axis=0), along.shape) @ axes + mean
        yield Sample(metric.placed(X), sample.w, sample.manhattan)


def _gap(samples: list[Sample], metric: Metric, k: int, seed: int) -> Gap:
    costs: Array = np.empty(len(samples))

    def fit(at: int) -> None:
        costs[at] = search(
            samples[at], k, np.random.default_rng([seed, k, at]), sweeps=20 if at else 100
        ).cost

    run_tasks(fit, len(samples))
    own, *others = np.log(np.maximum(costs, 1e-300))
    error = np.std(others) * np.sqrt(1 + 1 / REFERENCES)
    return Gap(k, float(metric.inertia(costs[0])), float(np.mean(others) - own), float(error))
