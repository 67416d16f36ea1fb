"""Ways to deal a sample's rows into groups, from which EM can start.

They work on a view: coordinates for the rows, in which near rows are alike.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from likelier.arrays import Array, Index
from likelier.groups.memberships import HardAssignment
from likelier.kmeans import seeding
from likelier.kmeans.points import Points, measure_nearest

Rescale = Callable[[Array, Array], Array]
_BIMODAL = 0.18
"""The gain a row from a cut, beyond a normal group's, that marks two clusters. It is halfway to
1 - 2/π, which is the gain of two that lie wholly apart."""
_REPEATED = 3
"""A point with more than this multiple of the median weight is taken for a heaped value."""
_MERGES = 3
"""The most overlapping pairs that are merged in order, before the moves turn random."""


def centred(X: Array, w: Array) -> Array:
    """With a missing cell at its column's mean."""
    if not (absent := np.isnan(X)).any():
        X = X - X[0].astype(float)
        X -= w @ X / w.sum()
        return X
    X = np.where(absent, 0.0, X - np.fmin.reduce(X, axis=0).astype(float))
    return np.where(absent, 0.0, X - w @ X / np.maximum(w @ ~absent, 1e-300))


def standardized(X: Array, w: Array) -> Array:
    X = centred(X, w)
    sd = np.sqrt(np.einsum("i,ij,ij->j", w, X, X) / w.sum())
    X /= np.where(sd > 0, sd, 1)
    return X


def whitened(X: Array, w: Array) -> Array:
    """With identity covariance, so that a linear change of axes only rotates the result."""
    X = standardized(X, w)
    lengths, axes = np.linalg.eigh(X.T * (w / w.sum()) @ X)
    return X @ (axes / np.sqrt(np.maximum(lengths, 1e-14)))


def widest(X: Any, w: Array, count: int, rounds: int) -> Array:
    """The rows, dense or sparse, along about the `count` directions in which they spread most."""
    X = centred(X, w) if isinstance(X, np.ndarray) else X
    if isinstance(X, np.ndarray) and X.shape[1] <= count:
        return X
    axes = np.random.default_rng(0).standard_normal((X.shape[1], count))
    for _ in range(rounds):
        axes = X.T @ (centred(X @ axes, w) * w[:, None])
    return X @ np.linalg.qr(axes)[0]


@dataclass(frozen=True, eq=False)
class View:
    X: Array
    """Columns that `rescale` puts on one footing, afresh for any subset of the rows."""
    fixed: Array
    """Further coordinates, which are used as they are."""
    w: Array
    rescale: Rescale

    @cached_property
    def points(self) -> Array:
        if not self.X.size:
            return self.fixed
        rescaled = self.rescale(self.X, self.w)
        return np.hstack([rescaled, self.fixed]) if self.fixed.size else rescaled

    @cached_property
    def distinct(self) -> seeding.DistinctRows:
        return seeding.DistinctRows.of(self.points, self.w)

    @cached_property
    def novelty(self) -> Array | None:
        """The share of each row's weight that is evidence of a shape, or `None` if all of it is.

        A point that is repeated far more often than the median point counts as one of those.
        """
        weights = self.distinct.w
        if weights.max() <= _REPEATED * (usual := np.median(weights)):
            return None
        point = np.unique(self.points, axis=0, return_inverse=True)[1].ravel()
        repeats = np.bincount(point, self.w) / usual
        return np.where(repeats > _REPEATED, 1 / repeats, 1)[point]

    def nearest(self, centres: Array) -> Index:
        return measure_nearest(Points.of(self.points, self.w), centres, False)[0]

    def take(self, rows: Index) -> "View":
        return View(self.X[rows], self.fixed[rows], self.w[rows], self.rescale)


def _searched(view: View, k: int, rng: np.random.Generator) -> Index:
    return view.nearest(seeding.search(view.distinct, k, rng, sweeps=60).centres)


def _settled(view: View, k: int, rng: np.random.Generator) -> Index:
    seeds = seeding.greedy_seeds(view.distinct, k, rng)
    return view.nearest(seeding.descend(view.distinct, seeds).centres)


def _around_rows(view: View, k: int, rng: np.random.Generator) -> Index:
    return view.nearest(seeding.random_rows(view.distinct, k, rng))


def _projected(view: View, k: int, rng: np.random.Generator) -> Index:
    """k-means along a few directions, for groups that differ in little else."""
    directions = seeding.random_rows(view.distinct, 1 + int(rng.integers(min(k, 3))), rng)
    return _settled(View(view.points @ directions.T, view.fixed[:, :0], view.w, whitened), k, rng)


def partitions(views: list[View], k: int, rng: np.random.Generator) -> Iterator[Index]:
    """An endless series that takes each kind of start in turn. Some may have empty groups."""
    for turn in range(max(len(views), 2)):
        yield _searched(views[turn % len(views)], k, rng)
    kinds = _settled, _around_rows, _projected, _around_rows
    for turn in count():
        for kind in kinds:
            yield kind(views[turn % len(views)], k, rng)


def _halves(view: View, rows: Index, rng: np.random.Generator) -> tuple[float, Index]:
    """The best cut of some rows in their own scale: what it is worth, and the rows on one side."""
    if len(rows) < 4 or len((own := view.take(rows)).distinct.w) < 2:
        return 0.0, rows[:0]
    found = seeding.best_descent(own.distinct, 2, rng, 3)
    total = own.w @ ((own.points - own.w @ own.points / own.w.sum()) ** 2).sum(axis=1)
    # Cutting even a normal group of unit variance gains 2/π a row, so that much is not counted.
    worth = total - found.cost - 2 / np.pi * own.w.sum()
    return float(worth), rows[own.nearest(found.centres) == 1]


def splits(view: View, labels: Index, k: int, rng: np.random.Generator) -> list[tuple[int, Index]]:
    """Each group with the rows to cut from it. Those that most look like two come first."""
    cuts = [_halves(view, np.flatnonzero(labels == group), rng) for group in range(k)]
    order = sorted(range(k), key=lambda group: -cuts[group][0])
    return [(group, cuts[group][1]) for group in order if len(cuts[group][1])]


def has_double(view: View, labels: Index, k: int, rng: np.random.Generator) -> bool:
    """Whether some group, in its own axes, gains far more from a cut than a normal one would."""
    for group in range(k):
        own = view.take(rows := np.flatnonzero(labels == group))
        # With nearly as many axes as rows, some axis splits any group by chance, so few are used.
        X = widest(view.points[rows, : view.X.shape[1]], own.w, 1 + min(len(rows) // 25, 7), 2)
        worth = _halves(replace(own, X=X, rescale=whitened), np.arange(len(rows)), rng)[0]
        if worth > _BIMODAL * own.w.sum():
            return True
    return False


def share_near_borders(view: View, labels: Index, k: int) -> float:
    """The share of the rows that lie over two thirds of the way from their mean to a border."""
    centres = HardAssignment(labels, view.w, k).spread(view.points).mean
    along, between = view.points @ centres.T, centres @ centres.T
    rows, lengths = np.arange(len(labels)), between.diagonal()
    gaps = lengths[labels, None] - 2 * between[labels] + lengths
    progress = along - along[rows, labels, None] - between[labels] + lengths[labels, None]
    progress[rows, labels] = -np.inf
    return float(view.w @ (3 * progress > gaps).any(axis=1) / view.w.sum())


def moved(labels: Index, rows: Index, group: int) -> Index:
    labels = labels.copy()
    labels[rows] = group
    return labels


def split_merge_moves(
    view: View, responsibilities: Array, rng: np.random.Generator
) -> Iterator[Index]:
    """Merge two groups that overlap, and split another or the same (Ueda et al., 2000).

    The likeliest moves come first, and then random ones without end.
    """
    k, labels = len(responsibilities), responsibilities.argmax(axis=0).astype(np.int32)
    overlap = responsibilities / view.w @ responsibilities.T
    size = np.sqrt(np.maximum(overlap.diagonal(), 1e-300))
    centres = (
        responsibilities
        @ view.points
        / np.maximum(responsibilities.sum(axis=1, keepdims=True), 1e-300)
    )
    first, second = np.triu_indices(k, 1)
    apart = ((centres[first] - centres[second]) ** 2).sum(axis=1)
    order = np.lexsort((apart, -(overlap / np.outer(size, size))[first, second].round(6)))
    cuts = splits(view, labels, k, rng)
    for a, b in zip(first[order[:_MERGES]], second[order[:_MERGES]]):
        merged = np.where(labels == b, a, labels).astype(np.int32)
        for rows in [rows for group, rows in cuts if group not in (a, b)][:2]:
            yield moved(merged, rows, b)
        yield moved(merged, _halves(view, np.flatnonzero(merged == a), rng)[1], b)
    while True:
        # One group's rows go to their second choice, and its number is given to half of another.
        gone, host = rng.choice(k, 2, replace=False)
        others = np.delete(np.arange(k), gone)
        gaps = ((centres[others] - centres[gone]) ** 2).sum(axis=1)
        rest = others[
            (responsibilities[others] + 1e-200 / (1e-50 + gaps[:, None])).argmax(axis=0)
        ].astype(np.int32)
        rows = np.flatnonzero(rest == host)
        yield moved(
            rest, rows[_around_rows(view.take(rows), 2, rng) == 1] if len(rows) else rows, gone
        )
