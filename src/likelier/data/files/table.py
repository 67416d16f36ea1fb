"""The table that `lk.read` returns, over a reader of some format."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likelier.data.cells import Cells, Kind
from likelier.data.files.shelf import Shelf, Stretch
from likelier.data.names import Matcher
from likelier.data.table import Chunk, Expected, RowNamer
from likelier.engine.blocks import rows_per_block
from likelier.engine.local import LocalSource
from likelier.errors import DataError, listing

MAX_COLUMNS = 100_000
LONG = 2**53
"""From here on, a float cannot tell every whole number from the next."""
_MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True, slots=True)
class Column:
    """What a column is, and how its cells are restored from a shelf."""

    kind: Kind
    notation: str | None = None
    """How the reader makes floats of its cells. `None` where it is shelved as labels."""
    whole: bool = False
    long: bool = False
    """Whether it may have digits that a float would lose."""
    truth: bool = False
    """Whether it is shelved as the words true and false."""
    missing: tuple[str, ...] = ()
    """The shelved labels that stand for no value."""
    problem: str | None = None
    """Why it cannot be read. That is an error only if the column is used."""

    def restored(self, cells: Cells) -> Cells:
        if self.notation is None:
            return self._labels(cells) if self.truth or self.missing else cells
        if self.kind is Kind.DATE:
            ticks = pa.array(np.round(cells * np.float64(_MICROSECONDS_A_DAY)), from_pandas=True)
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
        return pa.DictionaryArray.from_arrays(codes, cells.dictionary)


class Contents(NamedTuple):
    columns: dict[str, Column]
    n_rows: int
    name_row: RowNamer


class Reader(Protocol):
    """Files of one format. It remembers what it has parsed, for all the tables over it."""

    name: str
    case: str | None

    def contents(self, expected: Expected) -> Contents: ...

    def shelf(self, columns: Mapping[str, Column], wanted: Sequence[str]) -> Shelf:
        """A shelf that holds at least the wanted columns, in their notations."""

    def records(self) -> Iterator[pa.RecordBatch]: ...


class FileTable:
    """One or more files as a table. They are parsed when they are first needed."""

    named, sparse = True, False

    def __init__(
        self, reader: Reader, expected: Expected | None = None, parsing: Any = None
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

    def chunks(
        self, numeric: Sequence[str], others: Sequence[str], given: Mapping[str, Cells]
    ) -> LocalSource[Chunk]:
        columns, n_rows, name_row = self._contents
        # A target may be taken for classes, which floats would run together.
        long = {name for name in others if columns[name].long and not columns[name].problem}
        if long and (codes := long.difference(numeric, expectations(self._expected, self.names))):
            coded = self.expecting(dict.fromkeys(codes, Kind.CATEGORY))
            return coded.chunks(numeric, others, given)
        for name in numeric:
            self.kind(name)
        # With none asked for, the chunks still tell whether a model's columns fit in memory.
        asked = [*numeric, *others] or expectations(self._expected, self.names) or self.names
        wanted = list(dict.fromkeys(asked))
        with self._parsing:
            shelf = self._reader.shelf(
                columns, [name for name in wanted if not columns[name].problem]
            )
        places = [shelf.place[name] for name in numeric if name in shelf.place]
        bounds = [*range(0, n_rows, rows_per_block(len(numeric) + len(others))), n_rows]

        def cells(stretch: Stretch, name: str) -> Cells:
            self.kind(name)
            return columns[name].restored(stretch.cells(name))

        def load(number: int) -> Chunk:
            rows = range(bounds[number], bounds[number + 1])
            stretch = shelf.stretch(rows.start, rows.stop)
            return Chunk(
                rows,
                partial(cells, stretch),
                {role: values[rows.start : rows.stop] for role, values in given.items()},
                stretch.matrix(places) if len(places) == len(numeric) else None,
                name_row,
            )

        return LocalSource(load, bounds, shelf.allowance(), in_memory=shelf.in_memory)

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

    def to_pandas(self) -> Any:
        """The whole table in memory, as estimators see it."""
        import pandas as pd

        for name in self.names:
            self.kind(name)
        parts = list(map(pa.table, self.exact(self.names)))
        if not parts:
            return pa.table({name: [] for name in self.names}).to_pandas()
        whole = pa.concat_tables(parts, promote_options="permissive")
        frame, nullable = whole.to_pandas(), {pa.int64(): "Int64", pa.uint64(): "UInt64"}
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
    if isinstance(cells, np.ndarray):
        return pa.array(cells, from_pandas=True)
    return cells.dictionary_decode() if isinstance(cells, pa.DictionaryArray) else cells


def expectations(expected: Expected, names: Sequence[str]) -> Expected:
    """What is expected, under the file's own spelling of each name."""
    if not expected:
        return expected
    matcher, exact = Matcher(names), set(names)
    near = {
        names[at]: each for name, each in expected.items() if (at := matcher.find(name)) is not None
    }
    return near | {name: each for name, each in expected.items() if name in exact}


def check_names(names: Sequence[str], file: str) -> None:
    if len(names) > MAX_COLUMNS:
        raise DataError(
            f"{file!r} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Leave some "
            "out, or pass an array."
        )
    last = {name: at for at, name in enumerate(names)}
    if twice := sorted({name for at, name in enumerate(names) if last[name] != at}):
        raise DataError(
            f"The header of {file!r} has a duplicate: more than one column is named "
            f"{listing(twice)}. Rename them, or name every column with lk.read(..., columns=[...], "
            "skip_rows=1) or --columns A,B,... --skip-rows 1."
        )


def same_columns(first: Sequence[str], own: Sequence[str], files: tuple[str, str]) -> list[int]:
    """Where a later file keeps each of the first file's columns."""
    places = list(map(Matcher(own).find, first))
    lacks = [name for name, at in zip(first, places) if at is None]
    extra = [own[at] for at in sorted(set(range(len(own))).difference(places))]
    if lacks or extra or len(first) != len(own):
        faults = [
            f"{verb} {listing(names)}"
            for verb, names in (("lacks", lacks), ("adds", extra))
            if names
        ]
        raise DataError(
            f"The files have different columns: compared with {files[0]!r}, {files[1]!r} "
            f"{' and '.join(faults) or 'has fewer'}. Make them agree, or leave a file out."
        )
    return [at for at in places if at is not None]
