"""Parsed rows, held in memory while they fit `lk.config(memory=)`, and else in a spill."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from likelier.arrays import Array
from likelier.data.arrow import decoded
from likelier.data.cells import Cells
from likelier.data.files.scratch import Scratch
from likelier.engine.blocks import rows_per_block
from likelier.engine.memory_budget import MemoryBudget
from likelier.engine.progress import Progress
from likelier.settings import current


class ParsedRows(NamedTuple):
    """Any count of rows, on their way to a `RowStore`."""

    n_rows: int
    numbers: Sequence[Array]
    labels: Sequence[pa.Array]


class _Page(NamedTuple):
    numbers: Array
    """Rows × columns in Fortran order, so that a block is usually a view of it."""
    labels: pa.Table


class RowStore:
    """Rows in pages. A page is as long as a block of all the columns."""

    def __init__(
        self, numeric: Sequence[str], labelled: Sequence[str], dtype: type = float
    ) -> None:
        self.n_rows = 0
        self.place = {name: j for j, name in enumerate(numeric)}
        self._labelled, self._dtype = list(labelled), np.dtype(dtype)
        self._size = rows_per_block(len(numeric) + len(labelled))
        self._limit, self._bytes = current().memory, 0
        self._held: list[_Page] = []
        self._spilled: list[tuple[range, range]] = []
        self._spill: Scratch | None = None

    @property
    def in_memory(self) -> bool:
        return self._spill is None

    def budget(self) -> MemoryBudget:
        """What is left of the budget for the blocks that are derived from these rows."""
        if self.in_memory:
            return MemoryBudget(self._limit - self._bytes)
        return MemoryBudget(self._limit // 4, views=False)

    def fill(self, batches: Iterable[ParsedRows], name: str, at_least_rows: int = 0) -> None:
        known_bytes = at_least_rows * len(self.place) * self._dtype.itemsize
        progress, writing = Progress(), None
        try:
            with ThreadPoolExecutor(1, thread_name_prefix="likelier") as writer:
                for page in self._paginate(batches):
                    self._held.append(page)
                    self._bytes += page.numbers.nbytes + page.labels.get_total_buffer_size()
                    if max(self._bytes, known_bytes) > self._limit:
                        # One page is written while the next is parsed.
                        if writing:
                            writing.result()
                        self._spill = self._spill or Scratch()
                        writing, self._held = writer.submit(self._write, self._held), []
                    progress.show(f"Reading {name}: {self.n_rows:,} rows")
            if writing:
                writing.result()
        except BaseException:
            # A traceback would keep the disk space for as long as it lives.
            if self._spill:
                self._spill.close()
            raise
        finally:
            progress.erase()
        # For a small file, faulting the pages in again would cost more than they are worth.
        if self._bytes > self._limit // 8:
            pa.default_memory_pool().release_unused()

    def _paginate(self, batches: Iterable[ParsedRows]) -> Iterator[_Page]:
        parts: list[tuple[ParsedRows, slice]] = []
        for batch in batches:
            done = 0
            while done < batch.n_rows:
                count = min(self._size - self.n_rows % self._size, batch.n_rows - done)
                parts.append((batch, slice(done, done + count)))
                done, self.n_rows = done + count, self.n_rows + count
                if not self.n_rows % self._size:
                    yield self._new_page(parts, self._size)
                    parts = []
        if parts:
            yield self._new_page(parts, self.n_rows % self._size)

    def _new_page(self, parts: list[tuple[ParsedRows, slice]], n_rows: int) -> _Page:
        numbers = np.empty((n_rows, len(self.place)), self._dtype, order="F")
        for j, column in enumerate(numbers.T):
            np.concatenate([batch.numbers[j][rows] for batch, rows in parts], out=column)
        numbers.flags.writeable = False
        labels = ([cells[rows] for cells in batch.labels] for batch, rows in parts)
        columns = [_compact(_joined(each)) for each in zip(*labels)]
        return _Page(numbers, pa.table(columns, self._labelled))

    def _write(self, pages: list[_Page]) -> None:
        assert self._spill is not None
        while pages:
            numbers, labels = pages.pop(0)
            spans = self._spill.put(numbers.ravel("F").data), self._spill.put_table(labels)
            self._spilled.append(spans)

    def _page(self, number: int) -> _Page:
        if self._spill is None:
            return self._held[number]
        numbers, labels = self._spilled[number]
        shape = min(self._size, self.n_rows - number * self._size), len(self.place)
        return _Page(
            np.frombuffer(self._spill.view(numbers), self._dtype).reshape(shape, order="F"),
            self._spill.table(labels) if self._labelled else None,
        )

    def span(self, start: int, stop: int) -> "RowRange":
        parts = []
        for number in range(start // self._size, (stop - 1) // self._size + 1):
            first = number * self._size
            parts.append((self._page(number), slice(max(start - first, 0), stop - first)))
        return RowRange(parts, self.place)


class RowRange(NamedTuple):
    """Consecutive rows of a `RowStore`."""

    parts: list[tuple[_Page, slice]]
    place: dict[str, int]

    def matrix(self, places: list[int]) -> Array:
        parts = [page.numbers[rows] for page, rows in self.parts]
        first = places[0] if places else 0
        if len(parts) == 1 and places == list(range(first, first + len(places))):
            view = parts[0][:, first : first + len(places)]
            if view.flags.f_contiguous:
                return view
        columns = [part.T[places] for part in parts]
        matrix = (columns[0] if len(parts) == 1 else np.hstack(columns)).T
        return np.asfortranarray(matrix)

    def cells(self, name: str) -> Cells:
        if name in self.place:
            j = self.place[name]
            return np.concatenate([page.numbers[rows, j] for page, rows in self.parts])
        return _joined([page.labels[name].chunk(0)[rows] for page, rows in self.parts])


def _joined(parts: Sequence[pa.Array]) -> pa.Array:
    if len({part.type for part in parts}) > 1:
        # Files may store one column in several ways.
        plain = [pa.table({"cells": decoded(part)}) for part in parts]
        return pa.concat_tables(plain, promote_options="permissive")["cells"].combine_chunks()
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)


def _compact(cells: pa.Array) -> pa.Array:
    """A part of a batch would otherwise carry all the batch's levels."""
    if pa.types.is_dictionary(cells.type) and len(cells.dictionary) > len(cells):
        return cells.dictionary_decode().dictionary_encode()
    return cells
