"""A source whose blocks this process can load by number, worked on by the thread pool."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import accumulate, chain, pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from likelier.arrays import Array
from likelier.engine.blocks import rows_per_block
from likelier.engine.memory_budget import MemoryBudget
from likelier.engine.merge import MergeTree, Summary, merge_summaries
from likelier.engine.pool import one_blas_thread, results_of, run_tasks, stop_if_interrupted
from likelier.engine.progress import Progress
from likelier.engine.source import B, C, R, Result, Source, State
from likelier.settings import current, thread_count

_SAMPLE_BLOCK_ROWS = rows_per_block(512)
"""Blocks as short as a wide table's, so that even a sample gives each thread some."""
_BLAS_THREADING_ROWS = 1_000
"""Past this, BLAS may wake its own threads for a product, which can take longer than the work."""


class LocalSource(Source[B]):
    """Block k is `load(k)`, and covers the table's rows from `bounds[k]` up to `bounds[k + 1]`."""

    def __init__(
        self,
        load: Callable[[int], B],
        bounds: Sequence[int],
        budget: MemoryBudget,
        *,
        in_memory: bool = True,
        progress: Progress | None = None,
    ) -> None:
        self.n_rows, self.n_blocks, self.in_memory = bounds[-1], len(bounds) - 1, in_memory
        self._load = load
        self._bounds = bounds
        self._budget = budget
        self._progress = progress or Progress()

    @staticmethod
    def of(block: R, size: int = _SAMPLE_BLOCK_ROWS) -> "LocalSource[R]":
        """Rows already in hand, such as a sample, cut up so that threads can share them."""
        bounds = [*range(0, len(block), size), len(block)]
        return LocalSource.over([block.take(np.arange(*ends)) for ends in pairwise(bounds)])

    @staticmethod
    def over(blocks: Sequence[C]) -> "LocalSource[C]":
        return LocalSource(blocks.__getitem__, [0, *accumulate(map(len, blocks))], MemoryBudget())

    def reduce(
        self,
        summarize: Callable[[B], Summary],
        merge: Callable[[Summary, Summary], Summary] = merge_summaries,
    ) -> Summary:
        stop_if_interrupted()
        if self.n_blocks == 1 and len(only := self._load(0)):
            return summarize(only)
        tree = MergeTree(self.n_blocks, merge)

        def add(number: int) -> None:
            block = load(number)
            tree.add(number, summarize(block) if len(block) else None)

        with self._pass() as load:
            run_tasks(add, self.n_blocks)
        return cast(Summary, tree.root)

    def map(self, function: Callable[[B], Result]) -> Iterator[Result]:
        def batch(numbers: range) -> list[Result]:
            def compute(at: int) -> list[Result]:
                return [function(block)] if len(block := load(numbers[at])) else []

            with self._pass(new=not numbers.start) as load:
                return list(chain.from_iterable(results_of(compute, len(numbers))))

        # Two blocks for each thread even out the work, and keep few results in memory.
        size = 2 * thread_count()
        for first in range(0, self.n_blocks, size):
            yield from batch(range(first, min(first + size, self.n_blocks)))

    def gather(self, function: Callable[[B], NDArray[Any]]) -> NDArray[Any]:
        if self.n_blocks == 1:
            with one_blas_thread if self.n_rows > _BLAS_THREADING_ROWS else nullcontext():
                return function(self._load(0))
        whole: list[Array] = []
        lock = threading.Lock()

        def place(number: int) -> None:
            part = function(load(number))
            with lock:
                if not whole:
                    whole.append(np.empty_like(part, shape=(self.n_rows, *part.shape[1:])))
            whole[0][self._bounds[number] : self._bounds[number + 1]] = part

        with self._pass() as load:
            run_tasks(place, self.n_blocks)
        return whole[0]

    def fold(
        self, step: Callable[[State, B], State], state: State, order: Iterable[int] | None = None
    ) -> State:
        with self._pass() as load:
            for number in range(self.n_blocks) if order is None else order:
                if len(block := load(int(number))):
                    state = step(state, block)
        return state

    def derive(self, convert: Callable[[B], C]) -> "LocalSource[C]":
        def load(number: int) -> C:
            block = self._load(number)
            return convert(block) if len(block) else cast(C, block)

        return self._with(load)

    def cached(self) -> "LocalSource[B]":
        held: dict[int, B] = {}

        def load(number: int) -> B:
            if number in held:
                return held[number]
            block = self._load(number)
            if self.n_blocks == 1 or self._budget.admits(block):
                held[number] = block
            return block

        return self._with(load)

    def _with(self, load: Callable[[int], C]) -> "LocalSource[C]":
        return LocalSource(
            load, self._bounds, self._budget, in_memory=self.in_memory, progress=self._progress
        )

    @contextmanager
    def _pass(self, *, new: bool = True) -> Iterator[Callable[[int], B]]:
        """A way to load blocks that shows how far the pass has come, until the `with` ends."""
        if not current().progress:
            yield self._load
            return
        progress = self._progress
        progress.passes += new

        def load(number: int) -> B:
            progress.show(f"Pass {progress.passes:,}: block {number + 1:,} of {self.n_blocks:,}")
            return self._load(number)

        try:
            yield load
        finally:
            progress.erase()
