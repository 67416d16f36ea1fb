"""A block, a few rows at a time, so that scratch for each row stays in cache."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from likelier.engine.blocks import Rows
from likelier.engine.merge import Summary, merge_summaries
from likelier.engine.pool import stop_if_interrupted

CELLS = 2**17
"""In the largest scratch array that a thread makes of a block."""


R = TypeVar("R", bound=Rows)


def pieces(block: R, width: int) -> Iterator[R]:
    """Views of a block, for scratch of `width` cells a row."""
    size = max(CELLS // width // 128, 4) * 128
    # A piece of a sparse matrix is a copy.
    size *= 8 if scipy.sparse.issparse(getattr(block, "numbers", None)) else 1
    if len(block) <= size:
        yield block
        return
    for start in range(0, len(block), size):
        stop_if_interrupted()
        yield block.take(slice(start, start + size))


def piecewise(summarize: Callable[[R], Summary], width: int, block: R) -> Summary:
    return reduce(merge_summaries, map(summarize, pieces(block, width)))


def by_pieces(function: Callable[[R], NDArray[Any]], width: int, block: R) -> NDArray[Any]:
    """A result with an entry a row, worked out a piece at a time."""
    results = [function(piece) for piece in pieces(block, width)]
    return results[0] if len(results) == 1 else np.concatenate(results)
