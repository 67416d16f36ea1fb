"""Columns that say nearly the same thing, and so must be judged together."""

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.cluster.hierarchy import fcluster, linkage

from likelier.arrays import Array
from likelier.reporting.sample import Sample, numbers_of

_ALIKE = 0.8
"""The share of one column's variation that another explains. For numbers, a correlation of 0.9."""
_MOST_ROWS = 5_000


def column_groups(sample: Sample) -> list[tuple[str, ...]]:
    """Every feature is in one group, in which each pair is alike."""
    names = sample.features
    if len(names) < 2:
        return [tuple(names)] if names else []
    table = sample.table.iloc[:: -(-len(sample) // _MOST_ROWS)]
    is_number = np.isin(names, sample.numeric)
    apart = 1 - _shared_variation([table[name] for name in names], is_number).clip(0, 1)
    tree = linkage(apart[np.triu_indices(len(names), 1)], "complete")
    labels = fcluster(tree, 1 - _ALIKE, "distance")
    return [tuple(n for n, own in zip(names, labels) if own == k) for k in dict.fromkeys(labels)]


def _axes(column: pd.Series, is_number: bool) -> scipy.sparse.csc_array:
    """Orthonormal columns that span a number's centred ranks, or a category's levels."""
    if is_number:
        ranks = numbers_of(column).rank()
        centred = (ranks - ranks.mean()).fillna(0).to_numpy()
        return scipy.sparse.csc_array(centred[:, None] / (np.linalg.norm(centred) or 1))
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    heights = np.bincount(codes)[codes] ** -0.5
    return scipy.sparse.csc_array((heights, (np.arange(len(codes)), codes)))


def _shared_variation(columns: list[pd.Series], is_number: Array) -> Array:
    """For each pair: Spearman's squared correlation, the correlation ratio, or a squared Cramér's V
    on the larger count of levels. Each is less what chance alone would give."""
    axes = [_axes(column, kind) for column, kind in zip(columns, is_number)]
    widths = np.array([each.shape[1] for each in axes])
    every = scipy.sparse.hstack(axes, format="csc")
    owner = scipy.sparse.csr_array(scipy.sparse.block_diag([np.ones((1, k)) for k in widths]))
    overlap = (owner @ (every.T @ every).power(2) @ owner.T).toarray()
    # Two categories also share the constant.
    both, free = np.outer(~is_number, ~is_number), np.where(is_number, 1, widths - 1)
    chance = np.outer(free, free) / len(columns[0])
    most = np.where(both, np.maximum.outer(free, free), 1)
    return (overlap - both - chance) / np.maximum(most - chance, 1e-9)
