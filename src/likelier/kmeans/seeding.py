"""Good centres for a sample that is in hand: greedy k-means++, and a search that swaps centres."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.engine.pool import interruptible_slices, results_of, stop_if_interrupted
from likelier.kernels.tiles import LANES, add_seeds, merge_closest, tiled, to_medians, transfer
from likelier.kmeans.points import nearest_in_tiles, weighted_counts

_ROUGHLY = 1e-3
"""A trial descent ends once a sweep gains less than this share of the cost."""
_SAME_COST, _IMPROVEMENT = 1e-12, 1e-9
"""Shares of the cost: what rounding alone can change, and what it surely cannot."""


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """Distinct rows with positive weights, in an order that depends on their geometry alone.

    So a search is the same for weights as for repeats, and in any order of rows or columns.
    """

    X: Array
    w: Array
    manhattan: bool = False

    @classmethod
    def of(cls, X: Array, w: Array, manhattan: bool = False) -> Self:
        X, w = (X, w) if w.all() else (X[w > 0], w[w > 0])
        gaps = X - (w / w.sum()) @ X
        radii = np.einsum("ij,ij->i", gaps, gaps)
        order = radii.argsort()
        if (tied := radii[order[1:]] == radii[order[:-1]]).any():
            order = np.lexsort(
                (np.einsum("ij,j->i", gaps, np.sin(1 + np.arange(X.shape[1]))), radii)
            )
            X = X[order]
            starts = np.flatnonzero(np.r_[True, ~tied | (X[1:] != X[:-1]).any(axis=1)])
            X, w, order = X[starts], np.add.reduceat(w[order], starts), np.arange(len(starts))
        # The rows are sorted by radius. Interleave them, so that each tile spans the whole sample.
        mixed = order[(np.arange(len(order)) * 0.6180339887 % 1).argsort()]
        return cls(np.ascontiguousarray(X[mixed], dtype=np.float64), w[mixed], manhattan)

    @cached_property
    def tiles(self) -> Array:
        return tiled(self.X)

    @cached_property
    def tiled_weights(self) -> Array:
        return np.concatenate([self.w, np.zeros(-len(self.w) % LANES)]).reshape(-1, LANES)

    @cached_property
    def ranks(self) -> Index:
        return np.ascontiguousarray(self.X.argsort(axis=0).T)

    def nearest(self, centres: Array) -> tuple[Index, Array]:
        """Each row's nearest centre and its cost, as tiles × lanes."""
        return nearest_in_tiles(self.tiles, centres, self.manhattan)


Seeds = Callable[[DistinctRows, int, np.random.Generator], Array]


class LocalOptimum(NamedTuple):
    centres: Array
    cost: float
    labels: Index
    costs: Array
    """Each row's, as `DistinctRows.nearest` gives them."""
    sweeps: int
    """The work done, in passes over the sample."""


def greedy_seeds(sample: DistinctRows, k: int, rng: np.random.Generator) -> Array:
    """k of the rows, or all of them if they are fewer (Arthur and Vassilvitskii, 2007)."""
    first = random_rows(sample, 1, rng)
    return _with_seeds(sample, first, sample.nearest(first)[1], k - 1, rng)


def random_rows(sample: DistinctRows, k: int, rng: np.random.Generator) -> Array:
    """k different rows, drawn by weight."""
    return sample.X[(rng.standard_exponential(len(sample.w)) / sample.w).argsort()[:k]]


def _with_seeds(
    sample: DistinctRows, centres: Array, costs: Array, more: int, rng: np.random.Generator
) -> Array:
    seeds = np.empty((more, centres.shape[1]))
    uniforms = rng.random((more, 2 + int(np.log(len(centres) + more))))
    costs, count = costs.copy(), 0
    for some in interruptible_slices(more, sample.X.size * uniforms.shape[1]):
        count += add_seeds(
            sample.tiles, sample.tiled_weights, costs, uniforms[some], sample.manhattan, seeds[some]
        )
    return np.concatenate([centres, seeds[:count]])


def descend(
    sample: DistinctRows, centres: Array, tol: float = _ROUGHLY, most: int = 30
) -> LocalOptimum:
    """To a local optimum, or until a sweep gains less than the share `tol` of the cost."""
    centres, w, sweeps = centres.copy(), sample.tiled_weights.ravel(), 0
    labels, costs = sample.nearest(centres)
    if sample.manhattan:
        before = np.inf
        while sweeps < most and (cost := float(w @ costs.ravel())) < before * (1 - tol):
            stop_if_interrupted()
            sizes = weighted_counts(labels.ravel(), w, len(centres))
            to_medians(sample.X, sample.ranks, w, labels.ravel(), centres, sizes)
            (labels, costs), sweeps, before = sample.nearest(centres), sweeps + 1, cost
    else:
        for some in interruptible_slices(most, sample.X.size * len(centres)):
            sweeps += transfer(sample.X, sample.tiles, w, labels, centres, tol, some.stop - sweeps)
            if sweeps < some.stop:
                sweeps += 1
                break
        labels, costs = sample.nearest(centres)
    return LocalOptimum(centres, float(w @ costs.ravel()), labels, costs, sweeps + 2)


def best_descent(
    sample: DistinctRows, k: int, rng: np.random.Generator, tries: int, seeds: Seeds = greedy_seeds
) -> LocalOptimum:
    """The best of some seedings, or of fewer if the best is reached twice."""
    best = descend(sample, seeds(sample, k, rng))
    for _ in range(tries - 1):
        other = descend(sample, seeds(sample, k, rng))
        if abs(other.cost - best.cost) <= _SAME_COST * best.cost:
            break
        best = other if other.cost < best.cost else best
    return best


def swap_search(
    sample: DistinctRows, found: LocalOptimum, rng: np.random.Generator, sweeps: float
) -> LocalOptimum:
    """Seed a few more centres, descend, merge as many away, descend, and keep what is better.

    This follows Fritzke's breathing k-means (2020). Each failure makes the next swap smaller. It
    ends when none is left, or once `sweeps` have been spent.
    """
    k, used = len(found.centres), 0
    patience = min(k, 5)
    while patience and k > 1 and used < sweeps and found.cost > 0:
        more = min(patience, 1 + k // 3)
        grown = descend(sample, _with_seeds(sample, found.centres, found.costs, more, rng))
        sizes = weighted_counts(
            grown.labels.ravel(), sample.tiled_weights.ravel(), len(grown.centres)
        )
        merge_closest(grown.centres, sizes, len(sizes) - k)
        trial = descend(sample, grown.centres[:k])
        used += grown.sweeps + trial.sweeps
        patience -= not trial.cost < found.cost * (1 - _ROUGHLY / 4)
        found = trial if trial.cost < found.cost * (1 - _IMPROVEMENT) else found
    return found._replace(sweeps=found.sweeps + used)


def search(
    sample: DistinctRows,
    k: int,
    rng: np.random.Generator,
    *,
    starts: int = 1,
    sweeps: float = 300,
    seeds: Seeds = greedy_seeds,
) -> LocalOptimum:
    """The best of some starts, each of which may spend `sweeps` on swaps.

    It has fewer than k centres if the sample has fewer than k rows.

    Examples
    --------
    >>> X = np.array([[0.0], [2], [10], [12]])
    >>> search(DistinctRows.of(X, np.ones(4)), 2, np.random.default_rng(0)).cost
    4.0
    """
    seed = int(rng.integers(2**62))
    # With few clusters a swap tends to undo itself, and a fresh seeding costs little.
    seedings = max(1, min(24 // k, 6, 2**16 // sample.X.size, int(sweeps) // 50))

    def start(number: int) -> LocalOptimum:
        own = np.random.default_rng([seed, number]) if starts > 1 else rng
        first = best_descent(sample, k, own, seedings, seeds)
        return swap_search(sample, first, own, sweeps)

    return min(results_of(start, starts), key=lambda best: best.cost)
