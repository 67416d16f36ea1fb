"""Shuffles rows across blocks, for the methods that depend on the order of the rows."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from likelier.arrays import Sparse
from likelier.data.block import Block
from likelier.engine.pool import run_tasks
from likelier.engine.source import Source

_HELD_CELLS, _MOST_HELD = 2**23, 32
"""The most cells (64 MB) and blocks that are mixed at once, which bounds the memory."""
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
    So each new block takes some rows from each of some old ones, spaced evenly through the table.
    """
    cells = max(1, blocks.n_rows // blocks.n_blocks * width)
    groups = -(-blocks.n_blocks // min(max(_HELD_CELLS // cells, 4), _MOST_HELD))
    for first in rng.permutation(groups):
        held: list[Block] = blocks.fold(
            lambda so_far, block: [*so_far, block], [], range(first, blocks.n_blocks, groups)
        )
        if held:
            count = len(held)
            slots = [rng.permutation(count).tolist() for _ in held]
            _in_turn(partial(_mixed_block, held, slots, prepare), use, count)


def _in_turn(
    make: Callable[[int], Prepared | None], use: Callable[[Prepared], object], count: int
) -> None:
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


def _mixed_block(
    held: list[Block], slots: list[list[int]], prepare: Callable[[Block], Prepared], number: int
) -> Prepared | None:
    count = len(slots[0])
    cuts = [
        slice(len(block) * slot[number] // count, len(block) * (slot[number] + 1) // count)
        for block, slot in zip(held, slots)
    ]

    if not len(rows := _stacked([block.rows for block in held], cuts)):
        return None
    roles = {role: _stacked([block.roles[role] for block in held], cuts) for role in held[0].roles}
    numbers = _stacked([block.numbers for block in held], cuts)
    codes = _stacked([block.codes for block in held], cuts)
    return prepare(replace(held[0], rows=rows, roles=roles, numbers=numbers, codes=codes))


def _stacked(wholes: list[Any], cuts: list[slice]) -> Any:
    """The result is in C order, since the kernels read it a row at a time."""
    if scipy.sparse.issparse(wholes[0]):
        return _stacked_sparse(wholes, cuts)
    parts = [whole[cut] for whole, cut in zip(wholes, cuts)]
    parts = [np.arange(p.start, p.stop) if isinstance(p, range) else p for p in parts]
    joined = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), np.result_type(*parts))
    return np.concatenate(parts, out=joined)


def _stacked_sparse(wholes: list[Sparse], cuts: list[slice]) -> scipy.sparse.csr_array:
    """SciPy's slicing would inspect every entry."""
    starts = [S.indptr[cut.start : cut.stop + 1] for S, cut in zip(wholes, cuts)]
    entries = [slice(part[0], part[-1]) for part in starts]
    data, indices = (
        _stacked([getattr(S, name) for S in wholes], entries) for name in ("data", "indices")
    )
    ends = np.concatenate([[0], *map(np.diff, starts)]).cumsum(dtype=indices.dtype)
    return scipy.sparse.csr_array((data, indices, ends), (len(ends) - 1, wholes[0].shape[1]))
