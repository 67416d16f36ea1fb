"""Weights that sum to less than their effective sample size, as shares do, are scaled up to it."""

from dataclasses import replace
from functools import partial

import numpy as np

from likelier.data.block import Block
from likelier.engine.source import Source
from likelier.errors import DataError

_ROUNDING = 1e-6
"""Weights that fall short by less than this share were whole numbers before they were stored."""
_LEAST_SQUARES = 1e-280
"""Below this, the squares of the weights lose their digits."""


def sum_of_squares(block: Block) -> float:
    if (w := block.roles.get("sample_weight")) is None:
        return float(len(block))
    with np.errstate(over="ignore"):
        return float(w @ w)


def kish_factor(total: float, squares: float) -> float:
    """What brings weights up to Kish's effective size, total² / squares, if they sum to less.

    Whole numbers never do, so they stay counts of repeats.

    >>> kish_factor(1.0, 4 * 0.25**2), kish_factor(2 + 3, 2**2 + 3**2)
    (4.0, 1.0)
    """
    if squares < _LEAST_SQUARES:
        raise DataError("Every weight in sample_weight is below 1e-140. Divide by the largest.")
    return total / squares if total > squares * (1 + _ROUNDING) else 1.0


def with_weights_times(factor: float, blocks: Source[Block]) -> Source[Block]:
    return blocks if factor == 1 else blocks.derive(partial(_times, factor))


def as_fitted(blocks: Source[Block]) -> Source[Block]:
    """Training rows that are read again, with their weights scaled as the fit scaled them."""
    totals = blocks.reduce(lambda block: (float(block.weight.sum()), sum_of_squares(block)))
    return blocks if totals is None else with_weights_times(kish_factor(*totals), blocks)


def _times(factor: float, block: Block) -> Block:
    return replace(block, roles=block.roles | {"sample_weight": factor * block.weight})
