"""Blocks dealt out afresh, so that a rule which depends on row order meets rows from all over."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.engine.pool import run_tasks
from likelier.engine.source import Source

_HELD_CELLS, _MOST_HELD = 2**23, 32
Prepared = TypeVar("Prepared")


def fold_mixed(
    blocks: Source[Block],
    width: int,
    prepare: Callable[[Block], Prepared],
    use: Callable[[Prepared], object],
    rng: np.random.Generator,
) -> None:
    """Call `use` on blocks that hold every row once, one after another in a random order.

    Shuffling within blocks is not enough: in a table sorted by class, most hold a single class.
    So each new block takes a stretch from each of some old ones, spaced evenly through the table.
    """
    cells = max(1, blocks.n_rows // blocks.n_blocks * width)
    groups = -(-blocks.n_blocks // min(max(_HELD_CELLS // cells, 4), _MOST_HELD))
    for first in rng.permutation(groups):
        held: list[Block] = blocks.fold(
            lambda so_far, block: [*so_far, block], [], range(first, blocks.n_blocks, groups)
        )
        if held:
            count = 2 * len(held)
            shares = [rng.permutation(count).tolist() for _ in held]
            _in_turn(partial(_dealt, held, shares, prepare), use, count)


def _in_turn(make: Callable[[int], Any], use: Callable[[Any], object], count: int) -> None:
    """Threads make things side by side, and use them strictly in order."""
    turns = [threading.Event() for _ in range(count + 1)]
    turns[0].set()

    def task(number: int) -> None:
        try:
            made = make(number)
            turns[number].wait()
            if made is not None:
                use(made)
        finally:
            turns[number + 1].set()

    run_tasks(task, count)


def _dealt(
    held: list[Block], shares: list[list[int]], prepare: Callable[[Block], Prepared], number: int
) -> Prepared | None:
    count = len(shares[0])
    cuts = [
        slice(len(block) * share[number] // count, len(block) * (share[number] + 1) // count)
        for block, share in zip(held, shares)
    ]

    def joined(of: Callable[[Block], Any]) -> Any:
        return _stacked([of(block)[cut] for block, cut in zip(held, cuts)])

    if not len(rows := joined(lambda block: block.rows)):
        return None
    roles = {role: joined(partial(_role, role)) for role in held[0].roles}
    numbers, codes = joined(lambda block: block.numbers), joined(lambda block: block.codes)
    return prepare(replace(held[0], rows=rows, roles=roles, numbers=numbers, codes=codes))


def _role(role: str, block: Block) -> Array:
    return block.roles[role]


def _stacked(parts: list[Any]) -> Any:
    """Row by row in memory, whatever the parts' layout."""
    if scipy.sparse.issparse(parts[0]):
        return scipy.sparse.vstack(parts, format="csr")
    parts = [
        np.arange(part.start, part.stop) if isinstance(part, range) else part for part in parts
    ]
    whole = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), np.result_type(*parts))
    return np.concatenate(parts, out=whole)
