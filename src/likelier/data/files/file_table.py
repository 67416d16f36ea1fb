"""The table that `lk.read` returns, over a reader of some format."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likelier.data.arrow import TICKS_A_DAY, decoded, may_use_threads
from likelier.data.cells import Cells, Kind
from likelier.data.files.row_store import RowRange, RowStore
from likelier.data.names import Matcher
from likelier.data.table import Chunk, Expectation, Expected, RowNamer
from likelier.data.wall_clock import OWN_CLOCK, UTC, Clock
from likelier.engine.blocks import rows_per_block
from likelier.engine.local import LocalSource
from likelier.errors import DataError

if TYPE_CHECKING:
    from pandas import DataFrame

LONG = 2**53
"""From here on, a float cannot tell every whole number from the next."""


@dataclass(frozen=True, slots=True)
class Column:
    """What a column is, and how its cells are restored from a `RowStore`."""

    kind: Kind
    notation: str | None = None
    """How the reader makes floats of its cells. `None` where it is stored as labels."""
    whole: bool = False
    long: bool = False
    """Whether it may have digits that a float would lose."""
    truth: bool = False
    """Whether it is stored as the words true and false."""
    missing: tuple[str, ...] = ()
    """The stored labels that stand for no value."""
    problem: str | None = None
    """Why it cannot be read. That is an error only if the column is used."""
    given: Clock = OWN_CLOCK
    """The zones in which the file gives its times."""
    clock: Clock = OWN_CLOCK
    """The clock to which they are converted."""

    def with_zones(self, given: Clock, expected: Expectation | None) -> "Column":
        clock = expected if isinstance(expected, Clock) and expected.converts(given) else OWN_CLOCK
        return replace(self, given=given, clock=clock)

    def restored(self, cells: Cells) -> Cells:
        if self.notation is None:
            return self._labels(cells) if self.truth or self.missing else cells
        if self.kind is Kind.DATE:
            ticks = pa.array(np.round(cells * np.float64(TICKS_A_DAY["us"])), from_pandas=True)
            return ticks.cast(pa.int64(), safe=False).cast(pa.timestamp("us"))
        if not self.whole or (np.abs(cells) >= LONG).any():
            return cells
        if np.isnan(cells).any():
            return pa.array(cells, from_pandas=True).cast(pa.int64())
        return cells.astype(np.int64)

    def _labels(self, cells: pa.DictionaryArray) -> pa.Array:
        if self.truth:
            places = pc.index_in(pc.ascii_lower(cells.dictionary), pa.array(["false", "true"]))
            return places.cast(pa.bool_()).take(cells.indices)
        absent = pc.is_in(cells.dictionary, pa.array(self.missing))
        if not absent.true_count:
            return cells
        codes = pc.if_else(absent.take(cells.indices), None, cells.indices)
        return pa.DictionaryArray.from_arrays(codes, cells.dictionary, ordered=cells.type.ordered)


class Contents(NamedTuple):
    columns: dict[str, Column]
    n_rows: int
    name_row: RowNamer


class Reader(Protocol):
    """Files of one format. It remembers what it has parsed, for all the tables over it."""

    name: str
    case: str | None

    def contents(self, expected: Expected) -> Contents: ...

    def store(self, columns: Mapping[str, Column], wanted: Sequence[str]) -> RowStore:
        """A store that holds at least the wanted columns, in their notations."""

    def records(self) -> Iterator[pa.RecordBatch]: ...


class FileTable:
    """One or more files as a table. They are parsed when they are first needed."""

    named, sparse = True, False

    def __init__(
        self,
        reader: Reader,
        expected: Expected | None = None,
        parsing: "threading.Lock | None" = None,
    ) -> None:
        self._reader, self._expected = reader, expected or {}
        self.case = reader.case
        self._parsing = parsing or threading.Lock()

    def __repr__(self) -> str:
        return f"likelier.read({self._reader.name!r})"

    def expecting(self, expected: Expected) -> "FileTable":
        """The same files, with some columns' meaning settled by a model."""
        merged = {**self._expected, **expected}
        return self if merged == self._expected else FileTable(self._reader, merged, self._parsing)

    @cached_property
    def _contents(self) -> Contents:
        with self._parsing:
            return self._reader.contents(self._expected)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self._contents.columns)

    @property
    def n_rows(self) -> int:
        return self._contents.n_rows

    def kind(self, name: str) -> Kind:
        column = self._contents.columns[name]
        if column.problem:
            raise DataError(column.problem)
        return column.kind

    def clock(self, name: str) -> Clock:
        column = self._contents.columns[name]
        return column.clock if column.clock.zones else column.given

    def chunks(
        self, numeric: Sequence[str], others: Sequence[str], given: Mapping[str, Cells]
    ) -> LocalSource[Chunk]:
        columns, n_rows, name_row = self._contents
        # A target may be taken for classes, and as floats two long codes could become one.
        long = {name for name in others if columns[name].long and not columns[name].problem}
        if long and (codes := long.difference(numeric, expectations(self._expected, self.names))):
            coded = self.expecting(dict.fromkeys(codes, Kind.CATEGORY))
            return coded.chunks(numeric, others, given)
        for name in numeric:
            self.kind(name)
        # With none asked for, the model's columns are stored, so that `in_memory` is true of them.
        asked = [*numeric, *others] or expectations(self._expected, self.names) or self.names
        wanted = list(dict.fromkeys(asked))
        with self._parsing:
            store = self._reader.store(
                columns, [name for name in wanted if not columns[name].problem]
            )
        places = [store.place[name] for name in numeric if name in store.place]
        bounds = [*range(0, n_rows, rows_per_block(len(numeric) + len(others))), n_rows]

        def cells(span: RowRange, name: str) -> Cells:
            self.kind(name)
            return columns[name].restored(span.cells(name))

        def load(number: int) -> Chunk:
            rows = range(bounds[number], bounds[number + 1])
            span = store.span(rows.start, rows.stop)
            return Chunk(
                rows,
                partial(cells, span),
                {role: values[rows.start : rows.stop] for role, values in given.items()},
                span.matrix(places) if len(places) == len(numeric) else None,
                name_row,
            )

        return LocalSource(load, bounds, store.budget(), in_memory=store.in_memory)

    def records(self) -> Iterator[pa.RecordBatch]:
        """Every column, in row order. The cells of a text file are text, as they were written."""
        return self._reader.records()

    def exact(self, names: Sequence[str]) -> Iterator[dict[str, pa.Array]]:
        """These columns, a chunk at a time, with every digit of their whole numbers."""
        long = [name for name in names if self._contents.columns[name].long]
        chunks = self.expecting(dict.fromkeys(long, Kind.CATEGORY)).chunks((), names, {})

        def integer_type(name: str) -> pa.DataType:
            for candidate in pa.int64(), pa.uint64():
                if all(chunks.map(partial(_fits, name, candidate))):
                    return candidate
            return pa.string()

        types = {name: integer_type(name) for name in long}

        def columns(chunk: Chunk) -> dict[str, pa.Array]:
            found = {name: _plain(chunk.cells(name)) for name in names}
            return found | {name: found[name].cast(wanted) for name, wanted in types.items()}

        return chunks.map(columns)

    def to_pandas(self) -> "DataFrame":
        """The whole table in memory. Times that had a zone are in UTC, to keep their instants."""
        import pandas as pd

        for name in self.names:
            self.kind(name)
        zoned = {name: UTC for name in self.names if self.clock(name).zones}
        parts = list(map(pa.table, (self.expecting(zoned) if zoned else self).exact(self.names)))
        if not parts:
            return pa.table({name: [] for name in self.names}).to_pandas()
        whole = pa.concat_tables(parts, promote_options="permissive")
        frame = whole.to_pandas(use_threads=may_use_threads())
        nullable = {pa.int64(): "Int64", pa.uint64(): "UInt64"}
        for name, cells in zip(self.names, whole.columns):
            # pandas makes floats of integers with gaps.
            if cells.null_count and cells.type in nullable and frame[name].abs().max() >= LONG:
                frame[name] = pd.array(cells.to_pylist(), nullable[cells.type])
        return frame


def _fits(name: str, integers: pa.DataType, chunk: Chunk) -> bool:
    """Whether the cells come back unchanged from this type."""
    cells = _plain(chunk.cells(name))
    with suppress(pa.ArrowInvalid):
        return cells.cast(integers).cast(cells.type).equals(cells)
    return False


def _plain(cells: Cells) -> pa.Array:
    return pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else decoded(cells)


def expectations(expected: Expected, names: Sequence[str]) -> Expected:
    """What is expected, under the file's own spelling of each name."""
    if not expected:
        return expected
    matcher, exact = Matcher(names), set(names)
    near = {
        names[at]: each for name, each in expected.items() if (at := matcher.find(name)) is not None
    }
    return near | {name: each for name, each in expected.items() if name in exact}
