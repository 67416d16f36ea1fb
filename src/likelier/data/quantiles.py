"""Exact weighted quantiles. A source's come from histogram passes, in flat memory."""

from collections.abc import Callable
from functools import partial

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.engine.source import Source

_BITS = 8
_SIGN = np.uint64(1 << 63)


def quantiles(blocks: Source[Block], values: Callable[[Block], Array], shares: Array) -> Array:
    """R's default quantiles of the rows written out by their weights. NaN is left out."""

    def keyed(block: Block) -> tuple[Index, Array]:
        x = values(block)
        bits = (x[x == x] + 0.0).view(np.uint64)
        # With negatives reversed, whole numbers sort as the floats do.
        return np.where(bits & _SIGN, ~bits, bits | _SIGN), block.weight[x == x]

    cells = blocks.derive(keyed).cached()
    count, weight = cells.reduce(lambda pair: (len(pair[1]), pair[1].sum()))
    # Weights that sum to less than the rows cannot be counts, so only their ratios matter.
    copies = max(count, weight)
    position = shares * (copies - 1)
    ranks = np.concatenate([np.floor(position), np.minimum(np.ceil(position), copies - 1)])
    remaining, prefixes = (ranks + 0.5) * weight / copies, np.zeros(len(ranks), np.uint64)
    for shift in range(64 - _BITS, -1, -_BITS):
        running = cells.reduce(partial(_histograms, prefixes, shift)).cumsum(axis=1)
        passed = running < np.minimum(remaining, running[:, -1])[:, None]
        remaining = remaining - np.where(passed, running, 0).max(axis=1)
        prefixes = prefixes << np.uint64(_BITS) | passed.sum(axis=1).astype(np.uint64)
    below, above = (
        np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(float).reshape(2, -1)
    )
    return below + (position % 1) * (above - below)


def weighted_quantiles(values: Array, w: Array, shares: Array | float) -> Array:
    """Of rows that are in memory. Each is one of the `values`, which may be dates."""
    order = values.argsort()
    running = w[order].cumsum()
    return values[order[np.searchsorted(running[:-1], np.multiply(shares, running[-1]))]]


def _histograms(prefixes: Index, shift: int, pair: tuple[Index, Array]) -> Array:
    """For each prefix, the weight of each next digit among the keys that start with it."""
    keys, w = pair[0] >> np.uint64(shift), pair[1]
    leading, digits = keys >> np.uint64(_BITS), (keys & np.uint64(2**_BITS - 1)).astype(np.intp)
    distinct, back = np.unique(prefixes, return_inverse=True)
    inside = (leading == prefix for prefix in distinct)
    return np.array([np.bincount(digits[at], w[at], 2**_BITS) for at in inside], float)[back]
