"""How far columns repeat one another, which decides what can be said of each by itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components

from likelier.arrays import Array, Index, Mask
from likelier.reporting.sample import Sample, numbers_of

_ALIKE = 0.8
"""The share of a column's variation that others explain. For two numbers, a correlation of 0.9."""
_A_SUM, _MOST_SUMMANDS = 0.99, 4
_MOST_ROWS, _MOST_LEVELS = 10_000, 30
_RIDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Redundancy:
    """From each column's axes: a number's ranks, or the indicators of a category's levels."""

    groups: list[tuple[str, ...]]
    """Of columns that are nearly the same, or that add up to one another. Each is in one."""
    owners: Array
    """Each axis's column."""
    levels: dict[str, pd.Index]
    """Each category's commonest. A last axis stands for any others."""
    scatter: Array
    """Of the centred axes."""
    precision: Array
    spare: float
    """The share of the rows' degrees of freedom that the axes leave."""

    @classmethod
    def of(cls, sample: Sample) -> Self:
        table = sample.table.iloc[:: -(-len(sample) // _MOST_ROWS)]
        names, n = sample.features, len(table)
        is_number = np.isin(names, sample.numeric)
        levels = {
            name: table[name].value_counts(dropna=False).index[:_MOST_LEVELS]
            for name, number in zip(names, is_number)
            if not number
        }
        axes = [_axes(table[name], levels.get(name)) for name in names]
        owner = np.repeat(np.arange(len(names)), [each.shape[1] for each in axes])
        every = scipy.sparse.hstack(axes, format="csc")
        sums = np.ravel(every.sum(axis=0))
        scatter = (every.T @ every).toarray() - np.outer(sums, sums) / n
        free = np.maximum(np.bincount(owner) - ~is_number, 1)
        links = _alike(_shared_variation(scatter, owner, free, is_number, n))
        numbers = table[[name for name in names if name not in levels]]
        links[np.ix_(is_number, is_number)] |= _sums(numbers)
        labels = connected_components(links, directed=False)[1]
        groups = [tuple(np.array(names, object)[labels == k]) for k in range(labels.max() + 1)]
        precision = np.linalg.inv(scatter + _RIDGE * np.eye(len(scatter)))
        spare = max(1 - free.sum() / n, 0.1)
        return cls(groups, np.array(names, object)[owner], levels, scatter, precision, spare)

    def _own_shares(self, columns: Sequence[str]) -> Array:
        """For each of their axes: the share of its variation that no other column explains."""
        at = np.flatnonzero(np.isin(self.owners, columns))
        left = np.linalg.inv(self.precision[np.ix_(at, at)]).diagonal()
        return np.minimum(left / (self.scatter.diagonal()[at] + _RIDGE) / self.spare, 1)

    def own_share(self, columns: Sequence[str]) -> float:
        return float(self._own_shares(columns).mean())

    def is_free(self, name: str, values: Sequence[object] = ()) -> Mask:
        """Whether a number, or each of these levels, can change while other columns stay."""
        free = self._own_shares([name]) > 1 - _ALIKE
        if name not in self.levels:
            return free
        return free[self.levels[name].get_indexer(pd.Index(values, dtype=object))]


def _axes(column: pd.Series, levels: pd.Index | None) -> scipy.sparse.csc_array:
    """Each has length 1, and they are at right angles."""
    if levels is None:
        return scipy.sparse.csc_array(_standardised(numbers_of(column).rank())[:, None])
    codes = levels.get_indexer(pd.Index(column))
    codes[codes < 0] = len(levels)
    heights = np.bincount(codes)[codes] ** -0.5
    return scipy.sparse.csc_array((heights, (np.arange(len(codes)), codes)))


def _standardised(numbers: pd.Series) -> Array:
    centred = (numbers - numbers.mean()).fillna(0).to_numpy()
    return centred / (np.linalg.norm(centred) or 1)


def _shared_variation(scatter: Array, owner: Index, free: Index, is_number: Mask, n: int) -> Array:
    """For each pair: Spearman's squared correlation, the correlation ratio, or a squared Cramér's V
    on the larger count of levels. Each is less what chance alone would give."""
    member = (owner == np.arange(len(free))[:, None]).astype(float)
    chance = np.outer(free, free) / n
    most = np.where(np.outer(~is_number, ~is_number), np.maximum.outer(free, free), 1)
    return (member @ scatter**2 @ member.T - chance) / np.maximum(most - chance, _RIDGE)


def _alike(shared: Array) -> Mask:
    """Links within groups in which every pair is alike, so that no chain joins unlike columns."""
    if len(shared) < 2:
        return np.ones_like(shared, bool)
    tree = linkage(1 - shared[np.triu_indices(len(shared), 1)].clip(0, 1), "complete")
    labels = fcluster(tree, 1 - _ALIKE, "distance")
    return labels == labels[:, None]


def _sums(numbers: pd.DataFrame) -> Mask:
    """Links from each number to a few that it is a weighted sum of, by forward selection."""
    z = np.array([_standardised(numbers_of(column)) for _, column in numbers.items()])
    links = np.zeros((len(z), len(z)), bool)
    if len(numbers) <= 4 * _MOST_SUMMANDS or not len(z):
        return links
    correlation = z @ z.T
    for j in np.flatnonzero(correlation.diagonal()):
        left, chosen = correlation.copy(), list[int]()
        while len(chosen) < _MOST_SUMMANDS and left[j, j] > 1 - _A_SUM:
            gains = left[j] ** 2 / np.maximum(left.diagonal(), _RIDGE)
            gains[j] = 0
            chosen.append(k := int(gains.argmax()))
            left -= np.outer(left[k], left[k]) / max(left[k, k], _RIDGE)
        if left[j, j] <= 1 - _A_SUM:
            # An early choice may have been only a stand-in for the true summands.
            parts = np.linalg.lstsq(z[chosen].T, z[j], rcond=None)[0]
            links[j, chosen] = np.abs(parts) > np.sqrt(1 - _A_SUM)
    return links
