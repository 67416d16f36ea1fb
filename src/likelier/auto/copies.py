"""Tells repeats that are separate observations from those that are only copies of a row.

A weight counts a row that many times. That is right for a table of frequencies. But a survey's
weights, or rows that were duplicated to balance the classes, add no evidence, and a search that
believed them would learn each row by heart.
"""

from dataclasses import replace

import numpy as np

from likelier.arrays import Array, Index
from likelier.auto.feature_choice import counted_quantiles
from likelier.data.block import Block
from likelier.engine.blocks import row_uniforms

_NEARLY_ALL = 0.9
_HEAVIEST = 0.95
"""Rows past this quantile of weight count as at it, so that one common row decides nothing."""


def _keys(columns: list[Array]) -> Index:
    """Equal for equal rows, and all but surely not for others."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        bits = (np.where(column == column, column, np.inf) + 0.0).view(np.int64)
        keys = row_uniforms(keys + (bits ^ bits >> 32), 1).view(np.int64)
    return keys


def without_copies(sample: Block) -> tuple[Block, float]:
    """With what its weights were multiplied by, which is 1 if its repeats are observations.

    Otherwise equal rows become one, and the weights sum to Kish's effective size.
    """
    roles = [own for role, own in sample.roles.items() if role not in ("y", "sample_weight")]
    x = [np.zeros(len(sample)), *np.asarray(sample.numbers.T, float), *sample.codes.T, *roles]
    keys, y = _keys(x), sample.target
    _, first, same = np.unique(_keys([keys.view(float), y]), return_index=True, return_inverse=True)
    weight = np.asarray(np.bincount(same, sample.weight), float)
    usual = np.minimum(weight, counted_quantiles(weight, np.ones(len(first)), np.array(_HEAVIEST)))
    factor = float(usual.sum() / (usual @ usual))
    # Where equal rows arise by chance, rows that differ only in their target arise too.
    by_chance = (y == np.rint(y)).all() and len(np.unique(keys)) < _NEARLY_ALL * len(first)
    if factor > 1 - 1e-6 or (by_chance and np.allclose(weight, np.rint(weight))):
        return sample, 1.0
    order = np.argsort(first)
    distinct = sample.take(first[order])
    return replace(
        distinct, roles=distinct.roles | {"sample_weight": factor * weight[order]}
    ), factor
