"""A source whose blocks this process can load by number, worked on by the thread pool."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from itertools import pairwise
from typing import Any, cast

import numpy as np
import scipy.sparse

from likelier.arrays import Array
from likelier.engine.blocks import rows_per_block
from likelier.engine.merge import MergeTree, Summary, merge_summaries
from likelier.engine.pool import run_tasks
from likelier.engine.source import B, C, R, Result, Source, State
from likelier.settings import thread_count


class Allowance:
    """The bytes that a source, and all that are derived from it, may hold between passes."""

    def __init__(self, size: float = np.inf) -> None:
        self._left = size
        self._held: dict[int, Array] = {}
        self._lock = threading.Lock()

    def admits(self, block: object) -> bool:
        if self._left == np.inf:
            return True
        with self._lock:
            new = {id(part): part for part in _own_arrays(block) if id(part) not in self._held}
            size = sum(part.nbytes for part in new.values())
            if size > self._left:
                return False
            self._left -= size
            self._held |= new
            return True


def _own_arrays(value: Any) -> Iterator[Array]:
    """The arrays within a value, less read-only views, which show rows that are held elsewhere."""
    if isinstance(value, np.ndarray):
        if value.flags.writeable or value.flags.owndata:
            yield value
    elif scipy.sparse.issparse(value):
        yield from _own_arrays((value.data, value.indices, value.indptr))
    elif isinstance(value, dict):
        yield from _own_arrays(tuple(value.values()))
    elif is_dataclass(value):
        yield from _own_arrays(tuple(getattr(value, field.name) for field in fields(value)))
    elif isinstance(value, tuple):
        for part in value:
            yield from _own_arrays(part)


class LocalSource(Source[B]):
    """Block k is `load(k)`, and covers the table's rows from `bounds[k]` up to `bounds[k + 1]`."""

    def __init__(
        self,
        load: Callable[[int], B],
        bounds: Sequence[int],
        allowance: Allowance,
        *,
        in_memory: bool = True,
    ) -> None:
        self.n_rows, self.n_blocks, self.in_memory = bounds[-1], len(bounds) - 1, in_memory
        self._load = load
        self._bounds = bounds
        self._allowance = allowance

    @staticmethod
    def of(block: R, size: int = rows_per_block(512)) -> "LocalSource[R]":
        """Rows already in hand, such as a sample, cut up so that threads can share them."""
        bounds = [*range(0, len(block), size), len(block)]
        parts = [block.take(np.arange(start, stop)) for start, stop in pairwise(bounds)]
        return LocalSource(parts.__getitem__, bounds, Allowance())

    def reduce(
        self,
        summarize: Callable[[B], Summary],
        merge: Callable[[Summary, Summary], Summary] = merge_summaries,
    ) -> Summary:
        if self.n_blocks == 1 and len(only := self._load(0)):
            return summarize(only)
        tree = MergeTree(self.n_blocks, merge)

        def add(number: int) -> None:
            block = self._load(number)
            tree.add(number, summarize(block) if len(block) else None)

        run_tasks(add, self.n_blocks)
        return cast(Summary, tree.root)

    def map(self, function: Callable[[B], Result]) -> Iterator[Result]:
        def batch(numbers: range) -> list[Result]:
            results: dict[int, Result] = {}

            def compute(at: int) -> None:
                if len(block := self._load(numbers[at])):
                    results[at] = function(block)

            run_tasks(compute, len(numbers))
            return [results[at] for at in sorted(results)]

        size = 2 * thread_count()
        for first in range(0, self.n_blocks, size):
            yield from batch(range(first, min(first + size, self.n_blocks)))

    def gather(self, function: Callable[[B], Array]) -> Array:
        if self.n_blocks == 1:
            return function(self._load(0))
        whole: list[Array] = []
        lock = threading.Lock()

        def place(number: int) -> None:
            part = function(self._load(number))
            with lock:
                if not whole:
                    whole.append(np.empty_like(part, shape=(self.n_rows, *part.shape[1:])))
            whole[0][self._bounds[number] : self._bounds[number + 1]] = part

        run_tasks(place, self.n_blocks)
        return whole[0]

    def fold(
        self, step: Callable[[State, B], State], state: State, order: Iterable[int] | None = None
    ) -> State:
        for number in range(self.n_blocks) if order is None else order:
            if len(block := self._load(int(number))):
                state = step(state, block)
        return state

    def derive(self, convert: Callable[[B], C]) -> "LocalSource[C]":
        def load(number: int) -> C:
            block = self._load(number)
            return convert(block) if len(block) else cast(C, block)

        return LocalSource(load, self._bounds, self._allowance, in_memory=self.in_memory)

    def kept(self) -> "LocalSource[B]":
        held: dict[int, B] = {}

        def load(number: int) -> B:
            if number in held:
                return held[number]
            block = self._load(number)
            if self.n_blocks == 1 or self._allowance.admits(block):
                held[number] = block
            return block

        return LocalSource(load, self._bounds, self._allowance, in_memory=self.in_memory)
