"""The number of clusters, by the gap statistic (Tibshirani, Walther and Hastie, 2001).

A gap is the log of the cost that structureless rows would have, less the log of the data's cost.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from likelier.engine.pool import results_of
from likelier.engine.source import Source
from likelier.kmeans.coreset import coreset
from likelier.kmeans.points import Metric, Points
from likelier.kmeans.seeding import DistinctRows, search

REFERENCES = 10
ERRORS = 2.5
"""The fewest clusters are chosen whose gap is within this many standard errors of the largest."""
_FIRST, _PROBES = range(1, 13), (18, 27, 40, 60, 100)
"""Every small count is tried, and the probes only if there is a sign of more clusters."""
_SMALL = 8
"""A larger count is kept only at a clear peak, since the gap of skewed rows never stops rising."""
_FEW_COLUMNS = 6
"""In so few, many clusters can tile the space, and then no small count shows a sign of them."""
_FEW_VALUES = 6
"""A column with fewer steps between its values holds real groups, and not rounded numbers."""
_FALL, _LEAP = 0.05, 0.25
"""The gap's fall that speaks for one cluster, and the rise that a skewed blob does not reach."""


class Gap(NamedTuple):
    n_clusters: int
    inertia: float
    gap: float
    std_error: float


class ChosenCount(NamedTuple):
    n_clusters: int
    gaps: list[Gap]
    is_clear: bool


def choose_count(
    points: Source[Points], metric: Metric, counts: Sequence[int] | None, rng: np.random.Generator
) -> ChosenCount:
    """The choice among `counts`, or among all that are plausible, and the gaps behind it."""
    if counts and len(counts) == 1:
        return ChosenCount(counts[0], [], True)
    sample = coreset(points, metric, max(1500, 20 * max(counts or [0])), 10, rng)
    # With fewer than two rows a cluster, the cost collapses whatever the structure.
    most = max(1, len(sample.w) // 2)
    # A few dozen rows can be cut into pairs that look tight by chance.
    most = most if counts else max(min(most, 4), len(sample.w) // 5)
    if most == 1:
        return ChosenCount(min(counts or [1]), [], True)
    sample = _unrounded(sample, metric, rng)
    samples = [sample, *_references(sample, metric, rng)]
    gap_at = partial(_gap, samples, metric, int(rng.integers(2**62)))
    gaps = [gap_at(k) for k in counts or _FIRST if k <= most]
    if not gaps:
        return ChosenCount(min(counts or [1]), [], True)
    if not counts and most > _FIRST[-1]:
        gaps = _extended(gaps, gap_at, min(most, _PROBES[-1]), sample.X.shape[1])
    chosen = _choice(gaps)
    if counts or chosen <= _SMALL or _is_peak(gaps, chosen):
        return ChosenCount(chosen, gaps, chosen > 1)
    # The gap only creeps upwards, so keep the small count after which it slows most.
    bends = np.diff([tried.gap for tried in gaps[: _SMALL + 1]], 2)
    return ChosenCount(int(bends.argmin()) + 2, gaps, False)


def _is_peak(gaps: list[Gap], k: int) -> bool:
    """Whether the gap climbs steeply to this count, and then falls."""
    counts, heights = [tried.n_clusters for tried in gaps], [tried.gap for tried in gaps]
    here = gaps[at := counts.index(k)]
    steep = here.gap - np.interp(k / 2, counts, heights) > _LEAP
    falls = heights[-1] < max(heights) - here.std_error
    return _leaps(gaps[at - 1 : at + 1]) or bool(steep and falls)


def _choice(gaps: list[Gap]) -> int:
    """Dudoit and Fridlyand's rule (2002). The original stops at the first dip, as on a grid.

    Where one cluster clearly beats two, only a leap overrules it: a skewed blob's gap creeps up.
    """
    if (
        len(gaps) > 1
        and gaps[0].n_clusters == 1
        and gaps[1].gap < gaps[0].gap - _FALL
        and not _leaps(gaps)
    ):
        return 1
    top = max(gaps, key=lambda tried: tried.gap)
    return next(k for k, _, gap, _ in gaps if gap >= top.gap - ERRORS * top.std_error)


def _leaps(gaps: list[Gap]) -> bool:
    """Between counts that lie apart, a gap that only creeps can rise twice as far."""
    return any(
        b.gap - a.gap > _LEAP * min(b.n_clusters - a.n_clusters, 2) for a, b in pairwise(gaps)
    )


def _extended(gaps: list[Gap], gap_at: Callable[[int], Gap], most: int, columns: int) -> list[Gap]:
    """Probe larger counts, and fill in around the choice, if there is a sign of many clusters.

    One sign is a gap that is still rising. The other is a sudden leap, as when clusters that tile
    a few columns are at last told apart.
    """
    rising = _choice(gaps) >= 0.75 * _FIRST[-1]
    probes = [gap_at(k) for k in _PROBES if k <= most and (rising or columns <= _FEW_COLUMNS)]
    if not (rising or _leaps([gaps[-1], *probes])):
        return gaps
    gaps = gaps + probes
    while True:
        tried, chosen = [gap.n_clusters for gap in gaps], _choice(gaps)
        below = max((k for k in tried if k < chosen), default=chosen)
        above = min((k for k in tried if k > chosen), default=max(chosen, min(most, 2 * chosen)))
        new = {(below + chosen) // 2, (chosen + above + 1) // 2} - {*tried}
        if not new:
            return gaps
        gaps = sorted([*gaps, *map(gap_at, new)])


def _unrounded(sample: DistinctRows, metric: Metric, rng: np.random.Generator) -> DistinctRows:
    """Spread each value over its column's usual step, or every grid line would be a cluster."""
    X = sample.X.copy()
    for j in X.std(axis=0).argsort(kind="stable"):
        steps, noise = np.diff(np.unique(X[:, j])), rng.uniform(-0.5, 0.5, len(X))
        if _FEW_VALUES <= len(steps) < 0.9 * len(X):
            X[:, j] += np.quantile(steps, 0.75) * noise
    return DistinctRows(metric.placed(X), sample.w, sample.manhattan)


def _references(
    sample: DistinctRows, metric: Metric, rng: np.random.Generator
) -> Iterator[DistinctRows]:
    """As many rows, uniform over the box that holds the sample along its principal axes."""
    mean = sample.w @ sample.X / sample.w.sum()
    gaps = sample.X - mean
    axes = np.linalg.svd(gaps * np.sqrt(sample.w)[:, None], full_matrices=False).Vh
    axes *= np.where(axes @ gaps[0] < 0, -1, 1)[:, None]
    along = gaps @ axes.T
    for _ in range(REFERENCES):
        X = rng.uniform(along.min(axis=0), along.max(axis=0), along.shape) @ axes + mean
        yield DistinctRows(metric.placed(X), sample.w, sample.manhattan)


def _gap(samples: list[DistinctRows], metric: Metric, seed: int, k: int) -> Gap:
    # With many clusters the references' costs vary little, so five are enough.
    samples = samples if k <= _FIRST[-1] else samples[:6]

    def cost(at: int) -> float:
        rng = np.random.default_rng([seed, k, at])
        return search(samples[at], k, rng, sweeps=20 if at else 100).cost

    costs = results_of(cost, len(samples))
    own, *others = np.log(np.maximum(costs, 1e-300))
    error = np.std(others) * np.sqrt(1 + 1 / len(others))
    return Gap(k, float(metric.inertia(costs[0])), float(np.mean(others) - own), float(error))
